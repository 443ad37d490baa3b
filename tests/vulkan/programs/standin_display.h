// The stand-in layer's display, behind VK_EXT_present_timing. It refreshes every 2 ms, and prints "shown NUMBER TIME" for
// each timed present, on CLOCK_MONOTONIC_RAW. Every seventh is never shown, and has the time 0. Every fifth is two
// refreshes late. A result is ready two presents later, and the display's clock changes with the twentieth. As in Mesa,
// results that find no room in a call are lost. More words:
//   variable  the refresh rate is variable
//   dequeued  the surface times only an earlier stage, as under Xwayland
//   silent    no result is ever ready
//   resized   the tenth present finds its swap chain out of date, and has no result
//   burst     results are ready forty at a time
//   cramped   it has one slot for results, however many were asked for
//   refusing  it cannot make a timed swap chain
//   inflated  the counts of results, stages and clocks that it says it wrote are far too large, and its own clock
//             is not listed before the first present
//   forgetful the tenth present never has a result
//   wild      results are an hour behind the clock that they name
#pragma once

#include <time.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <vector>

#include "../../../capture/recorder/vulkan/present_timing_api.h"
#include "standin.h"

namespace display {

constexpr uint64_t kRefresh = 2'000'000, kSecond = 1'000'000'000, kHour = 3600 * kSecond;
constexpr uint32_t kInflated = 1 << 30;
constexpr VkFlags kDequeued = 0x2, kPixelOut = 0x4;

struct Result {
  uint64_t number, id, time, domain;
};
inline std::deque<Result> results;
inline uint64_t presents, slots;
inline bool is_enabled, is_timed;

inline void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "stand-in display: %s\n", what);
  std::abort();
}

template <typename Structure>
Structure* find(const void* chain, VkStructureType type) {
  auto* at = static_cast<const VkBaseInStructure*>(chain);
  while (at && at->sType != type) at = at->pNext;
  return reinterpret_cast<Structure*>(const_cast<VkBaseInStructure*>(at));
}

inline uint64_t now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC_RAW, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

inline uint64_t current_domain() { return presents < 20 ? 7 : 8; }
inline uint64_t in_domain(uint64_t time, uint64_t domain) { return time + domain * kHour; }

inline VkResult list_extensions(VkPhysicalDevice physical, const char* layer, uint32_t* count, VkExtensionProperties* found) {
  std::vector<VkExtensionProperties> all(1000);
  uint32_t known = all.size();
  NEXT(vkEnumerateDeviceExtensionProperties)(physical, layer, &known, all.data());
  all.resize(known);
  all.insert(all.end(), {{"VK_EXT_present_timing", 3}, {"VK_KHR_present_id2", 1}, {"VK_KHR_calibrated_timestamps", 1}, {"VK_GOOGLE_display_timing", 1}});
  *count = found ? std::min<size_t>(*count, all.size()) : all.size();
  if (found) std::copy_n(all.begin(), *count, found);
  return *count < all.size() ? VK_INCOMPLETE : VK_SUCCESS;
}

inline VkResult list_clocks(VkPhysicalDevice, uint32_t* count, VkTimeDomainEXT* found) {
  const VkTimeDomainEXT all[] = {VK_TIME_DOMAIN_DEVICE_EXT, VK_TIME_DOMAIN_PRESENT_STAGE_LOCAL_EXT};
  *count = found ? std::min(*count, 2u) : 2;
  if (found) std::copy_n(all, *count, found);
  return VK_SUCCESS;
}

inline void note_device(const VkDeviceCreateInfo& info) {
  auto* features = find<VkPhysicalDevicePresentTimingFeaturesEXT>(info.pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PRESENT_TIMING_FEATURES_EXT);
  is_enabled = features && features->presentTiming;
}

inline VkResult describe_surface(VkPhysicalDevice physical, const VkPhysicalDeviceSurfaceInfo2KHR* info, VkSurfaceCapabilities2KHR* all) {
  VkResult result = NEXT(vkGetPhysicalDeviceSurfaceCapabilities2KHR)(physical, info, all);
  if (auto* timing = find<VkPresentTimingSurfaceCapabilitiesEXT>(all->pNext, VK_STRUCTURE_TYPE_PRESENT_TIMING_SURFACE_CAPABILITIES_EXT)) {
    timing->presentTimingSupported = VK_TRUE;
    timing->presentStageQueries = has("dequeued") ? kDequeued : kDequeued | kPixelOut;
  }
  return result;
}

inline VkResult create_swap_chain(VkDevice device, const VkSwapchainCreateInfoKHR* given, const VkAllocationCallbacks* allocator, VkSwapchainKHR* chain) {
  is_timed = given->flags & VK_SWAPCHAIN_CREATE_PRESENT_TIMING_BIT_EXT;
  require(is_enabled || !is_timed, "the feature is not enabled");
  if (is_timed && has("refusing")) return VK_ERROR_INITIALIZATION_FAILED;
  results.clear();
  slots = 0;
  VkSwapchainCreateInfoKHR info = *given;
  info.flags = 0;
  return NEXT(vkCreateSwapchainKHR)(device, &info, allocator, chain);
}

inline VkResult set_slots(VkDevice, VkSwapchainKHR, uint32_t size) {
  require(is_timed, "the swap chain is not timed");
  slots = has("cramped") ? 1 : size;
  return VK_SUCCESS;
}

inline VkResult list_domains(VkDevice, VkSwapchainKHR, VkSwapchainTimeDomainPropertiesEXT* found, uint64_t* counter) {
  if (counter) *counter = current_domain();
  found->timeDomainCount = has("inflated") ? kInflated : 1;
  if (found->pTimeDomains) *found->pTimeDomains = has("inflated") && !presents ? VK_TIME_DOMAIN_DEVICE_EXT : VK_TIME_DOMAIN_PRESENT_STAGE_LOCAL_EXT;
  if (found->pTimeDomainIds) *found->pTimeDomainIds = current_domain();
  return VK_SUCCESS;
}

inline VkResult describe_refresh(VkDevice, VkSwapchainKHR, VkSwapchainTimingPropertiesEXT* found, uint64_t* counter) {
  if (presents < 2) return VK_NOT_READY;
  if (counter) *counter = 1;
  found->refreshDuration = kRefresh;
  found->refreshInterval = has("variable") ? UINT64_MAX : kRefresh;
  return VK_SUCCESS;
}

inline VkResult read_clock(VkDevice, uint32_t, const VkCalibratedTimestampInfoEXT* info, uint64_t* time, uint64_t* deviation) {
  auto* which = find<VkSwapchainCalibratedTimestampInfoEXT>(info->pNext, VK_STRUCTURE_TYPE_SWAPCHAIN_CALIBRATED_TIMESTAMP_INFO_EXT);
  require(which && which->presentStage == kPixelOut && info->timeDomain == VK_TIME_DOMAIN_PRESENT_STAGE_LOCAL_EXT, "another clock was read");
  *time = in_domain(now(), which->timeDomainId);
  *deviation = 1;
  return VK_SUCCESS;
}

// Returns once the image is on screen.
inline uint64_t show(uint64_t number) {
  if (number % 7 == 0) return 0;
  uint64_t time = (now() / kRefresh + (number % 5 ? 1 : 3)) * kRefresh;
  for (timespec pause{0, kRefresh / 10}; now() < time;) nanosleep(&pause, nullptr);
  return time;
}

inline VkResult present(VkQueue queue, const VkPresentInfoKHR* given) {
  auto* timings = find<VkPresentTimingsInfoEXT>(given->pNext, VK_STRUCTURE_TYPE_PRESENT_TIMINGS_INFO_EXT);
  auto* ids = find<VkPresentId2KHR>(given->pNext, VK_STRUCTURE_TYPE_PRESENT_ID_2_KHR);
  require(is_timed || !timings, "the swap chain is not timed");
  bool wants_time = timings && timings->pTimingInfos->presentStageQueries;
  VkPresentInfoKHR info = *given;
  info.pNext = nullptr;
  VkResult result = NEXT(vkQueuePresentKHR)(queue, &info);
  uint64_t number = ++presents;
  if (has("resized") && number == 10) return VK_ERROR_OUT_OF_DATE_KHR;
  if (!wants_time || (has("forgetful") && number == 10)) return result;
  if (results.size() >= slots) return VK_ERROR_PRESENT_TIMING_QUEUE_FULL_EXT;
  uint64_t time = has("silent") ? 0 : show(number);
  std::printf("shown %lu %lu\n", number, time);
  results.push_back({number, ids ? *ids->pPresentIds : 0, time, current_domain()});
  return result;
}

inline bool is_ready(const Result& result) {
  return !has("silent") && result.number + 2 <= (has("burst") ? presents / 40 * 40 + 2 : presents);
}

inline VkResult give_results(VkDevice, const VkPastPresentationTimingInfoEXT* info, VkPastPresentationTimingPropertiesEXT* found) {
  found->timingPropertiesCounter = presents >= 2;
  found->timeDomainsCounter = current_domain();
  uint32_t ready = std::count_if(results.begin(), results.end(), is_ready);
  uint32_t count = found->presentationTimingCount = found->pPresentationTimings ? std::min(ready, found->presentationTimingCount) : ready;
  if (!found->pPresentationTimings) return VK_SUCCESS;
  if (info->flags & VK_PAST_PRESENTATION_TIMING_ALLOW_OUT_OF_ORDER_RESULTS_BIT_EXT) std::reverse(results.begin(), results.begin() + count);
  for (uint32_t at = 0; at < count; at++, results.pop_front()) {
    const Result& result = results.front();
    VkPastPresentationTimingEXT& timing = found->pPresentationTimings[at];
    require(timing.presentStageCount >= 1, "there is no room for the stage");
    timing = {timing.sType, nullptr, result.id, 0, 1, timing.pPresentStages, VK_TIME_DOMAIN_PRESENT_STAGE_LOCAL_EXT, result.domain, VK_TRUE};
    *timing.pPresentStages = {kPixelOut, result.time ? in_domain(result.time, result.domain - has("wild")) : 0};
    if (has("inflated")) timing.presentStageCount = kInflated;
  }
  results.erase(results.begin(), results.begin() + (ready - count));
  if (has("inflated")) found->presentationTimingCount = kInflated;
  return count < ready ? VK_INCOMPLETE : VK_SUCCESS;
}

inline PFN_vkVoidFunction function(const char* name) {
  if (!has("display")) return nullptr;
  HOOK("vkEnumerateDeviceExtensionProperties", list_extensions);
  HOOK("vkGetPhysicalDeviceSurfaceCapabilities2KHR", describe_surface);
  HOOK("vkGetPhysicalDeviceCalibrateableTimeDomainsKHR", list_clocks);
  HOOK("vkCreateSwapchainKHR", create_swap_chain);
  HOOK("vkSetSwapchainPresentTimingQueueSizeEXT", set_slots);
  HOOK("vkGetSwapchainTimeDomainPropertiesEXT", list_domains);
  HOOK("vkGetSwapchainTimingPropertiesEXT", describe_refresh);
  HOOK("vkGetCalibratedTimestampsKHR", read_clock);
  HOOK("vkQueuePresentKHR", present);
  HOOK("vkGetPastPresentationTimingEXT", give_results);
  return nullptr;
}

}  // namespace display

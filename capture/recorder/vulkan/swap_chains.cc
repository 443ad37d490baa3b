// Swap chains, acquires and presents.
#include "vulkan/calls.h"
#include "vulkan/chain.h"
#include "vulkan/device.h"
#include "vulkan/hooks.h"
#include "vulkan/output.h"

namespace lanescope::vulkan {
namespace {

// Programs replace a swap chain when its window is resized, with or without naming the old one. Its lane stays.
uint32_t lane_of_surface(VkSurfaceKHR surface) {
  static auto& lanes = *new HandleMap<VkSurfaceKHR, uint32_t>;
  if (!lanes.get(surface)) lanes.set(surface, new_lane_number());
  return lanes.get(surface);
}

uint32_t lane_of(Device& device, VkSwapchainKHR swap_chain) { return device.swap_chains.get(number_of(swap_chain)).where; }

bool has_display_times(const Device& device, VkSurfaceKHR surface) {
  VkPhysicalDeviceSurfaceInfo2KHR info{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SURFACE_INFO_2_KHR, nullptr, surface};
  VkPresentTimingSurfaceCapabilitiesEXT timing{VK_STRUCTURE_TYPE_PRESENT_TIMING_SURFACE_CAPABILITIES_EXT};
  VkSurfaceCapabilities2KHR all{VK_STRUCTURE_TYPE_SURFACE_CAPABILITIES_2_KHR, &timing};
  if (device.next.GetPhysicalDeviceSurfaceCapabilities2KHR(device.physical, &info, &all) != VK_SUCCESS) return false;
  return timing.presentTimingSupported && timing.presentStageQueries & kShownStage;
}

VkResult VKAPI_CALL create_swap_chain(VkDevice handle, const VkSwapchainCreateInfoKHR* info, const VkAllocationCallbacks* allocator, VkSwapchainKHR* swap_chain) {
  Device& device = device_of(handle);
  VkSwapchainCreateInfoKHR passed = *info;
  bool asks_for_times = device.present_timing == PresentTiming::Layer && has_display_times(device, info->surface);
  if (asks_for_times) passed.flags |= VK_SWAPCHAIN_CREATE_PRESENT_TIMING_BIT_EXT;
  Call call(Function::CreateSwapchain);
  VkResult result = device.next.CreateSwapchainKHR(handle, &passed, allocator, swap_chain);
  if (result != VK_SUCCESS && asks_for_times) {
    asks_for_times = false;
    passed.flags = info->flags;
    // The failed call has retired it.
    passed.oldSwapchain = VK_NULL_HANDLE;
    result = device.next.CreateSwapchainKHR(handle, &passed, allocator, swap_chain);
  }
  if (call.end(result) != VK_SUCCESS) return result;
  if (asks_for_times || device.present_timing == PresentTiming::Program)
    device.display_times.set(*swap_chain, std::make_shared<DisplayTimes>(device, *swap_chain, asks_for_times));
  Row row = make_row(Type::SwapChain);
  row.where = lane_of_surface(info->surface);
  row.detail[0] = info->imageExtent.width;
  row.detail[1] = info->imageExtent.height;
  row.detail[2] = info->presentMode;
  device.swap_chains.set(number_of(*swap_chain), row);
  write_row(&Spool::names, row);
  return result;
}

void VKAPI_CALL destroy_swap_chain(VkDevice handle, VkSwapchainKHR swap_chain, const VkAllocationCallbacks* allocator) {
  Device& device = device_of(handle);
  device.swap_chains.take(number_of(swap_chain));
  if (auto times = device.display_times.take(swap_chain)) times->finish();
  device.next.DestroySwapchainKHR(handle, swap_chain, allocator);
}

VkResult end_acquire(Device& device, Call& call, VkResult result, const VkAcquireNextImageInfoKHR& info) {
  if (device.checked(result) == VK_NOT_READY) return call.discard(result);
  if (result == VK_SUCCESS || result == VK_SUBOPTIMAL_KHR) {
    SyncPoint point{call.id, lane_of(device, info.swapchain)};
    if (info.semaphore) device.semaphores.signal(number_of(info.semaphore), 0, point);
    if (info.fence) device.fences.signal(number_of(info.fence), 0, point);
  }
  return call.end(result);
}

VkResult VKAPI_CALL acquire(VkDevice handle, VkSwapchainKHR swap_chain, uint64_t timeout, VkSemaphore semaphore, VkFence fence, uint32_t* image) {
  Device& device = device_of(handle);
  Call call(Function::AcquireNextImage);
  VkResult result = device.next.AcquireNextImageKHR(handle, swap_chain, timeout, semaphore, fence, image);
  return end_acquire(device, call, result, {VK_STRUCTURE_TYPE_ACQUIRE_NEXT_IMAGE_INFO_KHR, nullptr, swap_chain, timeout, semaphore, fence});
}

VkResult VKAPI_CALL acquire2(VkDevice handle, const VkAcquireNextImageInfoKHR* info, uint32_t* image) {
  Device& device = device_of(handle);
  Call call(Function::AcquireNextImage2);
  return end_acquire(device, call, device.next.AcquireNextImage2KHR(handle, info, image), *info);
}

// A mode that a present names also holds for the later ones.
void switch_modes(Device& device, const VkPresentInfoKHR& info) {
  auto* modes = find_in_chain<VkSwapchainPresentModeInfoEXT>(info.pNext, VK_STRUCTURE_TYPE_SWAPCHAIN_PRESENT_MODE_INFO_EXT);
  for (uint32_t i = 0; modes && i < info.swapchainCount; i++) {
    Row chain = device.swap_chains.get(number_of(info.pSwapchains[i]));
    chain.detail[2] = modes->pPresentModes[i];
    if (chain.where) device.swap_chains.set(number_of(info.pSwapchains[i]), chain);
  }
}

// The layer's request for each swap chain of a present. Vulkan allows none unless all of them were made for it.
std::vector<VkPresentTimingInfoEXT> timing_requests(Device& device, const VkPresentInfoKHR& info, const Call& call) {
  std::vector<VkPresentTimingInfoEXT> requests;
  for (uint32_t i = 0; device.present_timing == PresentTiming::Layer && i < info.swapchainCount; i++) {
    auto times = device.display_times.get(info.pSwapchains[i]);
    auto request = times ? times->request() : std::nullopt;
    if (!request || !call.is_recorded || device.refused_timing) return {};
    requests.push_back(*request);
  }
  return requests;
}

void begin_display_times(Device& device, const VkPresentInfoKHR& info, const Call& call) {
  if (device.why_presents_untimed && call.is_recorded) count_untimed(*device.why_presents_untimed, info.swapchainCount);
  auto* timings = find_in_chain<VkPresentTimingsInfoEXT>(info.pNext, VK_STRUCTURE_TYPE_PRESENT_TIMINGS_INFO_EXT);
  auto* ids = find_in_chain<VkPresentId2KHR>(info.pNext, VK_STRUCTURE_TYPE_PRESENT_ID_2_KHR);
  for (uint32_t i = 0; i < info.swapchainCount; i++) {
    auto times = device.display_times.get(info.pSwapchains[i]);
    if (!times) continue;
    Row chain = device.swap_chains.get(number_of(info.pSwapchains[i]));
    VkFlags stages = timings && timings->pTimingInfos ? timings->pTimingInfos[i].presentStageQueries : 0;
    uint64_t id = ids && ids->pPresentIds ? ids->pPresentIds[i] : 0;
    times->begin({call.is_recorded, call.id, chain.where, static_cast<VkPresentModeKHR>(chain.detail[2]), stages, id});
  }
}

// The program does not know this error, and the present cannot be repeated, since it has used its semaphores. An
// out-of-date swap chain has the same effects, and programs expect that.
VkResult hide_full_queue(Device& device, const VkPresentInfoKHR& info, VkResult result) {
  auto hide = [&](VkResult& it) {
    if (it != VK_ERROR_PRESENT_TIMING_QUEUE_FULL_EXT) return;
    it = VK_ERROR_OUT_OF_DATE_KHR;
    device.refused_timing = true;
  };
  for (uint32_t i = 0; info.pResults && i < info.swapchainCount; i++) hide(info.pResults[i]);
  hide(result);
  return result;
}

void end_display_times(Device& device, const VkPresentInfoKHR& info, VkResult result) {
  // One error for several swap chains does not say which of them failed.
  if (result < VK_SUCCESS && info.swapchainCount > 1) result = VK_ERROR_UNKNOWN;
  for (uint32_t i = 0; i < info.swapchainCount; i++)
    if (auto times = device.display_times.get(info.pSwapchains[i])) times->end(info.pResults ? info.pResults[i] : result);
}

VkResult VKAPI_CALL present(VkQueue queue, const VkPresentInfoKHR* info) {
  Device& device = device_of(queue);
  Call call(Function::QueuePresent);
  switch_modes(device, *info);
  std::vector<VkPresentTimingInfoEXT> requests = timing_requests(device, *info, call);
  VkPresentTimingsInfoEXT timings{VK_STRUCTURE_TYPE_PRESENT_TIMINGS_INFO_EXT, info->pNext, info->swapchainCount, requests.data()};
  VkPresentInfoKHR passed = *info;
  if (!requests.empty()) passed.pNext = &timings;
  begin_display_times(device, passed, call);
  for (uint32_t i = 0; i < info->waitSemaphoreCount; i++)
    if (uint32_t lane = lane_of(device, info->pSwapchains[0])) device.semaphores.wait(number_of(info->pWaitSemaphores[i]), 0, {call.id, lane});
  VkResult result = device.checked(device.next.QueuePresentKHR(queue, &passed));
  if (!requests.empty()) result = hide_full_queue(device, *info, result);
  call.end(result);
  for (uint32_t i = 0; call.is_recorded && i < info->swapchainCount; i++) {
    Row chain = device.swap_chains.get(number_of(info->pSwapchains[i]));
    // A present that failed shows nothing. Its call has the error.
    if (!chain.where || (info->pResults ? info->pResults[i] : result) < VK_SUCCESS) continue;
    chain.type = Type::Present;
    chain.start = call.start_ns;
    chain.end = call.end_ns;
    chain.correlation = call.id;
    write_row(&Spool::cpu, chain);
  }
  end_display_times(device, *info, result);
  return result;
}

VkResult VKAPI_CALL get_past_timings(VkDevice handle, const VkPastPresentationTimingInfoEXT* info, VkPastPresentationTimingPropertiesEXT* results) {
  Device& device = device_of(handle);
  VkResult result = device.next.GetPastPresentationTimingEXT(handle, info, results);
  auto times = device.display_times.get(info->swapchain);
  if (!times || result < VK_SUCCESS || !results->pPresentationTimings) return result;
  times->read(*results, info->flags);
  if (result == VK_INCOMPLETE) times->note_possible_loss();
  return result;
}

VkResult VKAPI_CALL wait_for_present(VkDevice handle, VkSwapchainKHR swap_chain, uint64_t id, uint64_t timeout) {
  Device& device = device_of(handle);
  Call call(Function::WaitForPresent);
  VkResult result = device.checked(device.next.WaitForPresentKHR(handle, swap_chain, id, timeout));
  return result == VK_TIMEOUT && !timeout ? call.discard(result) : call.end(result);
}

}  // namespace

Hooks swap_chain_hooks() {
  return {
      LANESCOPE_HOOK(CreateSwapchainKHR, create_swap_chain),
      LANESCOPE_HOOK(DestroySwapchainKHR, destroy_swap_chain),
      LANESCOPE_HOOK(AcquireNextImageKHR, acquire),
      LANESCOPE_HOOK(AcquireNextImage2KHR, acquire2),
      LANESCOPE_HOOK(QueuePresentKHR, present),
      LANESCOPE_HOOK(WaitForPresentKHR, wait_for_present),
      LANESCOPE_HOOK(GetPastPresentationTimingEXT, get_past_timings),
  };
}

}  // namespace lanescope::vulkan

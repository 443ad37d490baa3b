// Presents 30 images and times them itself. It prints "got ID TIME" for each result. Usage: own_timing HOW
//   ordered    it gives no ids
//   partial    it gives no ids, and has room for only two results
//   numbered   it gives ids
//   unordered  it gives ids, and takes results in any order
//   unmatched  it gives no ids, and takes results in any order
//   google     it only enables VK_GOOGLE_display_timing
#include "window.h"

#include "../../../capture/recorder/vulkan/present_timing_api.h"

#define FUNCTION(name) reinterpret_cast<PFN_##name>(vkGetDeviceProcAddr(gpu.device, #name))

void print_results(const Gpu& gpu, VkSwapchainKHR chain, VkFlags flags, uint32_t room) {
  VkPastPresentationTimingInfoEXT info{VK_STRUCTURE_TYPE_PAST_PRESENTATION_TIMING_INFO_EXT, nullptr, flags, chain};
  VkPastPresentationTimingPropertiesEXT results{VK_STRUCTURE_TYPE_PAST_PRESENTATION_TIMING_PROPERTIES_EXT};
  CHECK(FUNCTION(vkGetPastPresentationTimingEXT)(gpu.device, &info, &results));
  results.presentationTimingCount = std::min(results.presentationTimingCount, room);
  std::vector<VkPresentStageTimeEXT> stages(results.presentationTimingCount);
  std::vector<VkPastPresentationTimingEXT> timings;
  for (auto& stage : stages) timings.push_back({VK_STRUCTURE_TYPE_PAST_PRESENTATION_TIMING_EXT, nullptr, 0, 0, 1, &stage});
  results.pPresentationTimings = timings.data();
  if (VkResult given = FUNCTION(vkGetPastPresentationTimingEXT)(gpu.device, &info, &results); given != VK_INCOMPLETE) CHECK(given);
  for (const auto& timing : timings) std::printf("got %lu %lu\n", timing.presentId, timing.pPresentStages->time);
}

int main(int, char** arguments) {
  std::string how = arguments[1];
  bool is_timed = how != "google", has_ids = how == "numbered" || how == "unordered", is_ordered = how != "unordered" && how != "unmatched";
  add_window_extensions();
  VkPhysicalDevicePresentTimingFeaturesEXT features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PRESENT_TIMING_FEATURES_EXT, nullptr, VK_TRUE};
  if (is_timed) {
    Gpu::device_features = &features;
    Gpu::device_extensions.insert(Gpu::device_extensions.end(), {"VK_EXT_present_timing", "VK_KHR_present_id2", "VK_KHR_calibrated_timestamps"});
  } else {
    Gpu::device_extensions.push_back("VK_GOOGLE_display_timing");
  }
  Gpu gpu;
  VkSwapchainKHR chain = open_window(gpu, 32, is_timed ? VkFlags{VK_SWAPCHAIN_CREATE_PRESENT_TIMING_BIT_EXT} : 0);
  if (is_timed) CHECK(FUNCTION(vkSetSwapchainPresentTimingQueueSizeEXT)(gpu.device, chain, 8));
  std::vector<VkCommandBuffer> finish = finishing_buffers(gpu, chain);
  VkSemaphore acquired = gpu.semaphore(VK_SEMAPHORE_TYPE_BINARY), drawn = gpu.semaphore(VK_SEMAPHORE_TYPE_BINARY);
  VkFence done = gpu.fence();

  for (uint64_t id = 1; id <= 30; id++) {
    uint32_t image;
    CHECK(vkAcquireNextImageKHR(gpu.device, chain, UINT64_MAX, acquired, nullptr, &image));
    gpu.submit(gpu.first, {{{finish[image]}, {{acquired}}, {{drawn}}}}, done);
    VkPresentId2KHR ids{VK_STRUCTURE_TYPE_PRESENT_ID_2_KHR, nullptr, 1, &id};
    VkPresentTimingInfoEXT timing{VK_STRUCTURE_TYPE_PRESENT_TIMING_INFO_EXT};
    timing.presentStageQueries = VK_PRESENT_STAGE_IMAGE_FIRST_PIXEL_OUT_BIT_EXT;
    VkPresentTimingsInfoEXT timings{VK_STRUCTURE_TYPE_PRESENT_TIMINGS_INFO_EXT, has_ids ? &ids : nullptr, 1, &timing};
    VkPresentInfoKHR present{VK_STRUCTURE_TYPE_PRESENT_INFO_KHR, is_timed ? &timings : nullptr, 1, &drawn, 1, &chain, &image};
    CHECK(vkQueuePresentKHR(gpu.first.handle, &present));
    gpu.wait(done);
    if (is_timed && id % 3 == 0) print_results(gpu, chain, is_ordered ? 0 : VkFlags{VK_PAST_PRESENTATION_TIMING_ALLOW_OUT_OF_ORDER_RESULTS_BIT_EXT}, how == "partial" ? 2 : 8);
  }
  vkDestroySwapchainKHR(gpu.device, chain, nullptr);
}

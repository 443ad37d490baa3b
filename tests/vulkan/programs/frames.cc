// A frame loop with one fault, or none. Usage: frames FAULT [FRAMES]
#include <chrono>
#include <future>
#include <thread>

#include "window.h"

using namespace std::chrono_literals;

// A sleep takes as long on a busy machine, and leaves the cores to lavapipe.
void simulate(std::chrono::milliseconds length) { std::this_thread::sleep_for(length); }

// An empty compute shader, whose local size makes each a new one.
void compile(const Gpu& gpu, uint32_t size) {
  const uint32_t code[] = {0x07230203, 0x00010000, 0, 5, 0, 0x00020011, 1, 0x0003000e, 0, 1, 0x0005000f, 5, 1, 0x6e69616d, 0,
                           0x00060010, 1, 17, size, 1, 1, 0x00020013, 2, 0x00030021, 3, 2, 0x00050036, 2, 1, 0, 3,
                           0x000200f8, 4, 0x000100fd, 0x00010038};
  VkShaderModuleCreateInfo source{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0, sizeof code, code};
  VkPipelineLayoutCreateInfo empty{VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO};
  VkComputePipelineCreateInfo info{VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO};
  info.stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, nullptr, 0, VK_SHADER_STAGE_COMPUTE_BIT, nullptr, "main"};
  CHECK(vkCreateShaderModule(gpu.device, &source, nullptr, &info.stage.module));
  CHECK(vkCreatePipelineLayout(gpu.device, &empty, nullptr, &info.layout));
  std::vector<VkComputePipelineCreateInfo> infos(600, info);
  std::vector<VkPipeline> pipelines(infos.size());
  CHECK(vkCreateComputePipelines(gpu.device, nullptr, infos.size(), infos.data(), nullptr, pipelines.data()));
  for (VkPipeline pipeline : pipelines) vkDestroyPipeline(gpu.device, pipeline, nullptr);
  vkDestroyPipelineLayout(gpu.device, info.layout, nullptr);
  vkDestroyShaderModule(gpu.device, info.stage.module, nullptr);
}

int main(int count, char** arguments) {
  std::string fault = arguments[1];
  int frames = count > 2 ? std::atoi(arguments[2]) : 40;
  add_window_extensions();
  Gpu gpu;
  // lavapipe presents by copying the image to the X server, so a large window presents slowly.
  VkSwapchainKHR chain = open_window(gpu, fault == "presentation" ? 1900 : 32);

  Buffers buffers = gpu.buffers(8 << 20);
  auto pass = [&](const char* name, int copies) {
    return gpu.commands(gpu.first, name, 0, [&](VkCommandBuffer it) {
      gpu.push(it, name);
      gpu.work(it, buffers, copies);
      gpu.pop(it);
    });
  };
  bool is_light = fault == "cpu" || fault == "presentation";
  VkCommandBuffer shadows = pass("shadows", is_light ? 1 : 30);
  std::vector<VkCommandBuffer> finish = finishing_buffers(gpu, chain);
  VkSemaphore acquired = gpu.semaphore(VK_SEMAPHORE_TYPE_BINARY), drawn = gpu.semaphore(VK_SEMAPHORE_TYPE_BINARY);
  VkSemaphore streamed = gpu.semaphore(VK_SEMAPHORE_TYPE_TIMELINE);
  VkFence shadows_done = gpu.fence(), frame_done = gpu.fence();
  compile(gpu, 1);

  for (uint64_t frame = 0; frame <= uint64_t(frames); frame++) {
    uint32_t image;
    CHECK(vkAcquireNextImageKHR(gpu.device, chain, UINT64_MAX, acquired, nullptr, &image));
    if (fault == "compilation" && frame % 15 == 10) compile(gpu, frame);
    if (fault == "cpu") simulate(20ms);
    auto streaming = std::async(std::launch::async, [&] {
      if (fault == "semaphore") simulate(20ms);
      gpu.signal({streamed, frame + 1});
    });
    if (fault != "semaphore") streaming.wait();
    gpu.submit(gpu.first, {{{shadows}, {{streamed, frame + 1}}}}, fault == "fence" ? shadows_done : nullptr);
    if (fault == "fence") gpu.wait(shadows_done);
    if (!is_light) simulate(10ms);
    gpu.submit(gpu.first, {{{finish[image]}, {{acquired}}, {{drawn}}}}, frame_done);
    VkPresentInfoKHR present{VK_STRUCTURE_TYPE_PRESENT_INFO_KHR, nullptr, 1, &drawn, 1, &chain, &image};
    CHECK(vkQueuePresentKHR(gpu.first.handle, &present));
    gpu.wait(frame_done);
  }
  vkDestroySwapchainKHR(gpu.device, chain, nullptr);
}

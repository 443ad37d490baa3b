// What the layer keeps for each logical device.
#pragma once

#include <atomic>
#include <list>
#include <shared_mutex>
#include <string>

#include "vulkan/display_times.h"
#include "vulkan/gpu_clock.h"
#include "vulkan/handle_map.h"
#include "vulkan/queue.h"
#include "vulkan/signals.h"

namespace lanescope::vulkan {

// The program synchronises its use of each command buffer, so this needs no lock.
struct CommandBuffer {
  VkCommandPool pool = VK_NULL_HANDLE;
  bool is_secondary = false;
  std::string name = {};

  // Since vkBeginCommandBuffer.
  struct State {
    std::shared_ptr<Contents> contents;  // null if it has no markers
    std::optional<Untimed> why_untimed;  // if no timestamp may be written anywhere in it
    Timestamps::Reset reset = Timestamps::Reset::AtSubmit;
    std::vector<uint32_t> view_masks;  // of the current render pass, by subpass
    uint32_t subpass = 0;
    bool takes_only_secondaries = false;
    bool may_be_suspended = false;  // it may start inside another buffer's suspended render pass
    bool will_suspend = false, is_suspended = false;
    bool begins_or_ends_pass = false;  // so `is_suspended` also holds for the buffers after it
    std::string graphics_pipeline, compute_pipeline, ray_pipeline;
  } state = {};
};

struct CommandPool {
  uint32_t family;
  bool is_protected;
};

struct Allocation {
  VkDeviceSize bytes;
  bool is_local;
};

// Who enabled VK_EXT_present_timing.
enum class PresentTiming { Nobody, Layer, Program };

struct Device {
  Queue* find_queue(VkQueue queue);
  // Returns `result`, and notes whether the device is lost.
  VkResult checked(VkResult result);
  void write_queue(const Queue& queue, const char* name) const;

  VkDevice handle = VK_NULL_HANDLE;
  VkPhysicalDevice physical = VK_NULL_HANDLE;
  Functions next{};
  SetLoaderData set_loader_data = nullptr;
  PFN_vkResetQueryPool reset_on_host = nullptr;
  PFN_vkGetCalibratedTimestampsEXT read_clock = nullptr;
  PresentTiming present_timing = PresentTiming::Nobody;
  std::atomic<bool> refused_timing = false;  // a present failed for the layer's request
  std::optional<Untimed> why_presents_untimed;  // where the driver could time them
  bool is_active = false;  // otherwise every call passes through

  uint8_t gpu = 0;  // numbers the physical devices of this process
  uint32_t ordinal = 0;  // numbers the logical devices of that one
  double tick_ns = 1;
  uint32_t clock_bits = 0;
  VkPhysicalDeviceMemoryProperties memory{};
  std::vector<Family> families;
  std::vector<uint32_t> used_families;

  std::atomic<bool> is_lost{false};
  std::atomic<bool> suspends_passes{false};
  // Declared before all that holds its blocks.
  QueryBlocks blocks{*this};
  GpuClock clock{*this};
  Signals semaphores, fences;
  // Shared while a thread signals a semaphore, and exclusive while the collector polls a fence. Older validation layers
  // stall for 10 s if they learn that a fence is done before they have noted the signal that released its work.
  std::shared_mutex signalling;
  std::list<Queue> queues;  // complete once the device is made

  HandleMap<VkCommandPool, CommandPool> pools;
  HandleMap<VkCommandBuffer, CommandBuffer> buffers;
  HandleMap<VkRenderPass, std::vector<uint32_t>> view_masks;
  HandleMap<uint64_t, std::string> pass_names, pipeline_names;
  HandleMap<uint64_t, Row> swap_chains;
  HandleMap<VkSwapchainKHR, std::shared_ptr<DisplayTimes>> display_times;
  HandleMap<VkDeviceMemory, Allocation> allocations;
};

// By dispatch key.
HandleMap<void*, Device*>& devices();

// For a device, a queue or a command buffer.
inline Device& device_of(const void* handle) { return *devices().get(dispatch_key(handle)); }

}  // namespace lanescope::vulkan

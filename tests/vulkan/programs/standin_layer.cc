// A layer below the recorder's that makes lavapipe look like other drivers. STANDIN_VULKAN holds any of these words:
//   copy          the queue only copies, so timestamps are reset and read on the host
//   narrow        timestamps have 28 bits, and wrap every 268 ms
//   blind         the queue has no timestamps
//   uncalibrated  the clock cannot be read from the host
//   three         there are also a compute and a copy family, whose queues feed the one real queue
//   lost          the device is lost with the fourth submit that has work
//   display       it has VK_EXT_present_timing; standin_display.h has further words
#include <algorithm>
#include <atomic>

#include "standin.h"
#include "standin_display.h"

namespace {

constexpr uint64_t kNarrow = (1 << 28) - 1;
PFN_vkGetInstanceProcAddr next_instance_function;
PFN_vkGetDeviceProcAddr next_device_function;
std::atomic<int> submits;
// A handle points at its dispatch table.
void* queue_handles[3];
VkQueue real_queue;

bool is_lost() { return has("lost") && submits >= 4; }
VkQueue real(VkQueue queue) { return has("three") ? real_queue : queue; }

template <typename Info>
Info* link_in(const void* chain, VkStructureType type) {
  auto* info = static_cast<const Info*>(chain);
  while (info->sType != type || info->function != VK_LAYER_LINK_INFO) info = static_cast<const Info*>(info->pNext);
  return const_cast<Info*>(info);
}

VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator, VkInstance* instance) {
  auto& link = link_in<VkLayerInstanceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)->u.pLayerInfo;
  next_instance_function = link->pfnNextGetInstanceProcAddr;
  link = link->pNext;
  VkResult result = reinterpret_cast<PFN_vkCreateInstance>(next_instance_function(nullptr, "vkCreateInstance"))(info, allocator, instance);
  for (const char* name : {"vkCreateDevice", "vkGetPhysicalDeviceQueueFamilyProperties", "vkEnumerateDeviceExtensionProperties",
                           "vkGetPhysicalDeviceSurfaceCapabilities2KHR"})
    next[name] = next_instance_function(*instance, name);
  return result;
}

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info, const VkAllocationCallbacks* allocator, VkDevice* device) {
  auto& link = link_in<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO)->u.pLayerInfo;
  next_device_function = link->pfnNextGetDeviceProcAddr;
  link = link->pNext;
  VkDeviceCreateInfo one_queue = *info;
  one_queue.queueCreateInfoCount = 1;
  display::note_device(*info);
  VkResult result = NEXT(vkCreateDevice)(physical, &one_queue, allocator, device);
  for (const char* name : {"vkGetCalibratedTimestampsEXT", "vkGetQueryPoolResults", "vkQueueSubmit2", "vkGetFenceStatus", "vkWaitForFences",
                           "vkGetDeviceQueue", "vkCreateCommandPool", "vkQueueSubmit", "vkCreateSwapchainKHR", "vkQueuePresentKHR"})
    next[name] = next_device_function(*device, name);
  return result;
}

void list_families(VkPhysicalDevice physical, uint32_t* count, VkQueueFamilyProperties* families) {
  NEXT(vkGetPhysicalDeviceQueueFamilyProperties)(physical, count, families);
  if (has("three")) *count = 3;
  if (!families) return;
  if (has("three")) {
    std::fill_n(families + 1, 2, families[0]);
    families[1].queueFlags = VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT;
    families[2].queueFlags = VK_QUEUE_TRANSFER_BIT;
  }
  if (has("copy")) families->queueFlags = VK_QUEUE_TRANSFER_BIT;
  if (has("narrow")) families->timestampValidBits = 28;
  if (has("blind")) families->timestampValidBits = 0;
}

void get_queue(VkDevice device, uint32_t family, uint32_t, VkQueue* queue) {
  NEXT(vkGetDeviceQueue)(device, 0, 0, &real_queue);
  queue_handles[family] = *reinterpret_cast<void**>(device);
  *queue = has("three") ? reinterpret_cast<VkQueue>(&queue_handles[family]) : real_queue;
}

VkResult create_pool(VkDevice device, const VkCommandPoolCreateInfo* given, const VkAllocationCallbacks* allocator, VkCommandPool* pool) {
  VkCommandPoolCreateInfo info = *given;
  info.queueFamilyIndex = 0;
  return NEXT(vkCreateCommandPool)(device, &info, allocator, pool);
}

VkResult old_submit(VkQueue queue, uint32_t count, const VkSubmitInfo* infos, VkFence fence) { return NEXT(vkQueueSubmit)(real(queue), count, infos, fence); }

VkResult read_clock(VkDevice device, uint32_t count, const VkCalibratedTimestampInfoEXT* infos, uint64_t* ticks, uint64_t* deviation) {
  VkResult result = NEXT(vkGetCalibratedTimestampsEXT)(device, count, infos, ticks, deviation);
  if (has("narrow")) *ticks &= kNarrow;
  return result;
}

VkResult read_queries(VkDevice device, VkQueryPool pool, uint32_t first, uint32_t count, size_t size, void* data, VkDeviceSize stride, VkQueryResultFlags flags) {
  VkResult result = NEXT(vkGetQueryPoolResults)(device, pool, first, count, size, data, stride, flags);
  for (uint32_t at = 0; has("narrow") && at < count; at++) static_cast<uint64_t*>(data)[at] &= kNarrow;
  return result;
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo2* infos, VkFence fence) {
  if (is_lost()) return VK_ERROR_DEVICE_LOST;
  submits += count > 0;
  return is_lost() ? VK_SUCCESS : NEXT(vkQueueSubmit2)(real(queue), count, infos, fence);
}

VkResult fence_status(VkDevice device, VkFence fence) { return is_lost() ? VK_ERROR_DEVICE_LOST : NEXT(vkGetFenceStatus)(device, fence); }

VkResult wait_for_fences(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 all, uint64_t timeout) {
  return is_lost() ? VK_ERROR_DEVICE_LOST : NEXT(vkWaitForFences)(device, count, fences, all, timeout);
}

PFN_vkVoidFunction device_function(VkDevice device, const char* name) {
  HOOK("vkGetDeviceProcAddr", device_function);
  HOOK("vkGetCalibratedTimestampsEXT", has("uncalibrated") ? nullptr : read_clock);
  HOOK("vkGetQueryPoolResults", read_queries);
  HOOK("vkGetDeviceQueue", get_queue);
  HOOK("vkCreateCommandPool", create_pool);
  HOOK("vkQueueSubmit", old_submit);
  HOOK("vkQueueSubmit2", submit);
  HOOK("vkGetFenceStatus", fence_status);
  HOOK("vkWaitForFences", wait_for_fences);
  if (auto found = display::function(name)) return found;
  return next_device_function(device, name);
}

PFN_vkVoidFunction instance_function(VkInstance instance, const char* name) {
  HOOK("vkGetInstanceProcAddr", instance_function);
  HOOK("vkCreateInstance", create_instance);
  HOOK("vkCreateDevice", create_device);
  HOOK("vkGetPhysicalDeviceQueueFamilyProperties", list_families);
  if (auto found = display::function(name)) return found;
  return next_instance_function ? next_instance_function(instance, name) : nullptr;
}

}  // namespace

extern "C" VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface* interface) {
  interface->loaderLayerInterfaceVersion = 2;
  interface->pfnGetInstanceProcAddr = instance_function;
  interface->pfnGetDeviceProcAddr = device_function;
  interface->pfnGetPhysicalDeviceProcAddr = nullptr;
  return VK_SUCCESS;
}

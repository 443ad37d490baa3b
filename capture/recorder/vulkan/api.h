// Vulkan's declarations, the structures that its loader passes to layers, and the tables of hooks.
#pragma once

#include <glad/vulkan.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "vulkan/present_timing_api.h"

namespace lanescope::vulkan {

// These are newer than the header. A render pass may end with them.
using PFN_vkCmdEndRendering2EXT = void(VKAPI_PTR*)(VkCommandBuffer buffer, const void* info);
using PFN_vkCmdEndRendering2KHR = PFN_vkCmdEndRendering2EXT;

// The entry points of the next layer, or of the driver. Only those that this layer calls are filled.
struct Functions : GladVulkanContext {
  PFN_vkCmdEndRendering2EXT CmdEndRendering2EXT, CmdEndRendering2KHR;
  PFN_vkSetSwapchainPresentTimingQueueSizeEXT SetSwapchainPresentTimingQueueSizeEXT;
  PFN_vkGetSwapchainTimingPropertiesEXT GetSwapchainTimingPropertiesEXT;
  PFN_vkGetSwapchainTimeDomainPropertiesEXT GetSwapchainTimeDomainPropertiesEXT;
  PFN_vkGetPastPresentationTimingEXT GetPastPresentationTimingEXT;
};

// These follow the loader's interface for layers, version 2.
struct InstanceLink {
  InstanceLink* next;
  PFN_vkGetInstanceProcAddr get_instance_function;
};

struct DeviceLink {
  DeviceLink* next;
  PFN_vkGetInstanceProcAddr get_instance_function;
  PFN_vkGetDeviceProcAddr get_device_function;
};

using SetLoaderData = VkResult(VKAPI_PTR*)(VkDevice device, void* object);

struct LoaderInfo {
  enum Function : uint32_t { kLink = 0, kDataCallback = 1 };

  VkStructureType sType;
  const void* pNext;
  Function function;
  union {
    InstanceLink* instance_link;
    DeviceLink* device_link;
    SetLoaderData set_loader_data;
  };
};

struct Negotiation {
  uint32_t type;
  void* next;
  uint32_t version;
  PFN_vkGetInstanceProcAddr get_instance_function;
  PFN_vkGetDeviceProcAddr get_device_function;
  void* get_physical_device_function;
};

// An instance shares this with its physical devices, and a device with its queues and command buffers.
inline void* dispatch_key(const void* handle) { return *static_cast<void* const*>(handle); }

template <typename Handle>
uint64_t number_of(Handle handle) { return reinterpret_cast<uint64_t>(handle); }

struct Hook {
  const char* name;
  PFN_vkVoidFunction function;
  void (*set_next)(Functions& functions, PFN_vkVoidFunction next);
};
using Hooks = std::vector<Hook>;

#define LANESCOPE_HOOK(Name, ...) \
  Hook { \
    "vk" #Name, reinterpret_cast<PFN_vkVoidFunction>(static_cast<PFN_vk##Name>(__VA_ARGS__)), \
        [](Functions& functions, PFN_vkVoidFunction next) { functions.Name = reinterpret_cast<PFN_vk##Name>(next); } \
  }
// For a template that takes the next function, so that each alias of a command is passed on under its own name.
#define LANESCOPE_ALIAS_HOOK(Name, function) LANESCOPE_HOOK(Name, function<&Functions::Name>)

}  // namespace lanescope::vulkan

// Makes a device with what the layer needs of it, and describes it.
#pragma once

#include <string_view>

#include "vulkan/chain.h"
#include "vulkan/device.h"

namespace lanescope::vulkan {

struct Instance {
  // Call this before vkCreateInstance returns. Later, the loader answers for these names with the top of the chain.
  void load_functions();

  template <typename Function = PFN_vkVoidFunction>
  Function function(std::string_view name) const {
    auto found = functions.find(name);
    return found == functions.end() ? nullptr : reinterpret_cast<Function>(found->second);
  }

  VkInstance handle;
  PFN_vkGetInstanceProcAddr get_function;
  uint32_t version;  // that the program asked for
  bool is_active;
  std::unordered_map<std::string_view, PFN_vkVoidFunction> functions = {};
};

// The program's extensions, and those that the layer adds.
class Extensions {
 public:
  Extensions(const char* const* names, uint32_t count) : names_(names, names + count) {}

  bool has(const char* name) const;
  void add(const char* name);

  template <typename CreateInfo>
  void put_in(CreateInfo& info) const {
    info.enabledExtensionCount = names_.size();
    info.ppEnabledExtensionNames = names_.data();
  }

 private:
  std::vector<const char*> names_;
};

class DeviceSetup {
 public:
  // Adds calibrated timestamps and present timing to `info`, and the host's reset of queries where a queue needs it.
  DeviceSetup(const Instance& instance, VkPhysicalDevice physical, Device& device, VkDeviceCreateInfo& info);

  // Call this once the device is made.
  void finish();

 private:
  template <typename Function>
  Function device_function(const char* name) const { return reinterpret_cast<Function>(device_.next.GetDeviceProcAddr(device_.handle, name)); }

  bool supports(const char* extension) const;
  void read_families();
  void enable_calibration();
  void enable_host_reset();
  void enable_present_timing();
  bool has_old_validation() const;
  void load_functions();
  void write_device();
  void add_queues();

  const Instance& instance_;
  const VkPhysicalDevice physical_;
  Device& device_;
  VkDeviceCreateInfo& info_;
  VkPhysicalDeviceProperties properties_;
  uint32_t version_;
  std::vector<VkExtensionProperties> supported_;
  Extensions extensions_;
  ChainCopies chains_;
  VkPhysicalDeviceHostQueryResetFeatures host_reset_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_HOST_QUERY_RESET_FEATURES};
  VkPhysicalDevicePresentTimingFeaturesEXT present_timing_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PRESENT_TIMING_FEATURES_EXT};
  const char *clock_function_ = nullptr, *reset_function_ = nullptr;
};

}  // namespace lanescope::vulkan

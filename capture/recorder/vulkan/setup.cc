#include "vulkan/setup.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/control.h"
#include "vulkan/output.h"

namespace lanescope::vulkan {
namespace {

struct KnownGpu {
  uint8_t uuid[VK_UUID_SIZE];
  uint32_t device_count;
};
std::mutex numbering_gpus;

}  // namespace

void Instance::load_functions() {
  for (const char* name : {
           "vkDestroyInstance", "vkEnumerateDeviceExtensionProperties", "vkGetPhysicalDeviceProperties", "vkGetPhysicalDeviceProperties2",
           "vkGetPhysicalDeviceProperties2KHR", "vkGetPhysicalDeviceMemoryProperties", "vkGetPhysicalDeviceQueueFamilyProperties",
           "vkGetPhysicalDeviceCalibrateableTimeDomainsEXT", "vkGetPhysicalDeviceCalibrateableTimeDomainsKHR",
           "vkGetPhysicalDeviceSurfaceCapabilities2KHR", "vkGetPhysicalDeviceToolPropertiesEXT",
           // Older loaders and layers give the device commands of an instance extension only through the instance.
           "vkSetDebugUtilsObjectNameEXT", "vkCmdBeginDebugUtilsLabelEXT", "vkCmdInsertDebugUtilsLabelEXT", "vkCmdEndDebugUtilsLabelEXT",
           "vkQueueBeginDebugUtilsLabelEXT", "vkQueueInsertDebugUtilsLabelEXT", "vkQueueEndDebugUtilsLabelEXT",
       })
    functions[name] = get_function(handle, name);
}

bool Extensions::has(const char* name) const {
  return std::any_of(names_.begin(), names_.end(), [&](const char* it) { return !std::strcmp(it, name); });
}

void Extensions::add(const char* name) {
  if (!has(name)) names_.push_back(name);
}

DeviceSetup::DeviceSetup(const Instance& instance, VkPhysicalDevice physical, Device& device, VkDeviceCreateInfo& info)
    : instance_(instance), physical_(physical), device_(device), info_(info),
      extensions_(info.ppEnabledExtensionNames, info.enabledExtensionCount) {
  instance_.function<PFN_vkGetPhysicalDeviceProperties>("vkGetPhysicalDeviceProperties")(physical, &properties_);
  instance_.function<PFN_vkGetPhysicalDeviceMemoryProperties>("vkGetPhysicalDeviceMemoryProperties")(physical, &device.memory);
  device.physical = physical;
  version_ = std::min(instance.version, properties_.apiVersion);
  if (properties_.limits.timestampPeriod > 0) device.tick_ns = properties_.limits.timestampPeriod;

  auto list = instance_.function<PFN_vkEnumerateDeviceExtensionProperties>("vkEnumerateDeviceExtensionProperties");
  uint32_t count = 0;
  if (list(physical, nullptr, &count, nullptr) == VK_SUCCESS) supported_.resize(count);
  if (count && list(physical, nullptr, &count, supported_.data()) < VK_SUCCESS) supported_.clear();

  read_families();
  enable_calibration();
  auto needs_host_reset = [](const Family& it) { return it.queue_count && !it.why_untimed && !it.copies_results(); };
  if (std::any_of(device.families.begin(), device.families.end(), needs_host_reset)) enable_host_reset();
  if (control().display_times && extensions_.has(VK_KHR_SWAPCHAIN_EXTENSION_NAME)) enable_present_timing();
  extensions_.put_in(info);
}

bool DeviceSetup::supports(const char* extension) const {
  return std::any_of(supported_.begin(), supported_.end(), [&](const auto& it) { return !std::strcmp(it.extensionName, extension); });
}

void DeviceSetup::read_families() {
  auto list = instance_.function<PFN_vkGetPhysicalDeviceQueueFamilyProperties>("vkGetPhysicalDeviceQueueFamilyProperties");
  uint32_t count = 0;
  list(physical_, &count, nullptr);
  std::vector<VkQueueFamilyProperties> found(count);
  list(physical_, &count, found.data());
  auto* group = find_in_chain<VkDeviceGroupDeviceCreateInfo>(info_.pNext, VK_STRUCTURE_TYPE_DEVICE_GROUP_DEVICE_CREATE_INFO);
  for (const VkQueueFamilyProperties& properties : found) {
    Family& family = device_.families.emplace_back(Family{properties.queueFlags, properties.timestampValidBits});
    device_.clock_bits = std::max(device_.clock_bits, family.timestamp_bits);
    if (!family.timestamp_bits || !(family.flags & ~(VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT))) family.why_untimed = Untimed::NoTimestamps;
    // Each GPU of a group has its own clock and its own copy of every query.
    if (group && group->physicalDeviceCount > 1) family.why_untimed = Untimed::DeviceGroup;
  }
  for (uint32_t i = 0; i < info_.queueCreateInfoCount; i++)
    if (const auto& queues = info_.pQueueCreateInfos[i]; queues.queueFamilyIndex < count)
      device_.families[queues.queueFamilyIndex].queue_count += queues.queueCount;
  for (uint32_t index = 0; index < count; index++)
    if (device_.families[index].queue_count) device_.used_families.push_back(index);
}

void DeviceSetup::enable_calibration() {
  struct Names {
    const char *extension, *list_domains, *read;
  };
  for (const Names& names : {
           Names{"VK_EXT_calibrated_timestamps", "vkGetPhysicalDeviceCalibrateableTimeDomainsEXT", "vkGetCalibratedTimestampsEXT"},
           Names{"VK_KHR_calibrated_timestamps", "vkGetPhysicalDeviceCalibrateableTimeDomainsKHR", "vkGetCalibratedTimestampsKHR"},
       }) {
    auto list = instance_.function<PFN_vkGetPhysicalDeviceCalibrateableTimeDomainsEXT>(names.list_domains);
    uint32_t count = 0;
    if (!supports(names.extension) || !list || list(physical_, &count, nullptr) != VK_SUCCESS) continue;
    std::vector<VkTimeDomainEXT> domains(count);
    if (list(physical_, &count, domains.data()) != VK_SUCCESS) continue;
    if (std::find(domains.begin(), domains.end(), VK_TIME_DOMAIN_DEVICE_EXT) == domains.end()) continue;
    extensions_.add(names.extension);
    clock_function_ = names.read;
    return;
  }
}

// Vulkan 1.2 and the extension each require the feature to be supported.
void DeviceSetup::enable_host_reset() {
  bool is_core = version_ >= VK_API_VERSION_1_2;
  if (!is_core && !supports(VK_EXT_HOST_QUERY_RESET_EXTENSION_NAME)) return;
  auto turn_on = [&](auto* features) {
    if (features->hostQueryReset) return true;
    auto* copy = chains_.writable(info_.pNext, features);
    if (copy) copy->hostQueryReset = VK_TRUE;
    return copy != nullptr;
  };
  // A chain may not have both of these structures.
  if (auto* all = find_in_chain<VkPhysicalDeviceVulkan12Features>(info_.pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)) {
    if (!turn_on(all)) return;
  } else if (auto* own = find_in_chain<VkPhysicalDeviceHostQueryResetFeatures>(info_.pNext, host_reset_.sType)) {
    if (!turn_on(own)) return;
  } else {
    host_reset_.pNext = const_cast<void*>(info_.pNext);
    host_reset_.hostQueryReset = VK_TRUE;
    info_.pNext = &host_reset_;
  }
  if (!is_core) extensions_.add(VK_EXT_HOST_QUERY_RESET_EXTENSION_NAME);
  reset_function_ = is_core ? "vkResetQueryPool" : "vkResetQueryPoolEXT";
}

// The extension requires the feature to be supported.
void DeviceSetup::enable_present_timing() {
  if (extensions_.has(VK_EXT_PRESENT_TIMING_EXTENSION_NAME)) {
    device_.present_timing = PresentTiming::Program;
    return;
  }
  const auto needed = {VK_EXT_PRESENT_TIMING_EXTENSION_NAME, VK_KHR_PRESENT_ID_2_EXTENSION_NAME, VK_KHR_CALIBRATED_TIMESTAMPS_EXTENSION_NAME};
  if (!std::all_of(needed.begin(), needed.end(), [&](const char* it) { return supports(it); })) return;
  device_.next.GetPhysicalDeviceSurfaceCapabilities2KHR =
      instance_.function<PFN_vkGetPhysicalDeviceSurfaceCapabilities2KHR>("vkGetPhysicalDeviceSurfaceCapabilities2KHR");
  if (!device_.next.GetPhysicalDeviceSurfaceCapabilities2KHR) return;
  // Mesa gives a swap chain's times through only one of the two extensions.
  if (extensions_.has("VK_GOOGLE_display_timing")) device_.why_presents_untimed = Untimed::PresentTimedByProgram;
  else if (has_old_validation()) device_.why_presents_untimed = Untimed::PresentUnderOldValidation;
  if (device_.why_presents_untimed) return;

  if (auto* given = find_in_chain<VkPhysicalDevicePresentTimingFeaturesEXT>(info_.pNext, present_timing_.sType)) {
    auto* copy = chains_.writable(info_.pNext, given);
    if (!copy) return;
    copy->presentTiming = VK_TRUE;
  } else {
    present_timing_.pNext = const_cast<void*>(info_.pNext);
    present_timing_.presentTiming = VK_TRUE;
    info_.pNext = &present_timing_;
  }
  for (const char* extension : needed) extensions_.add(extension);
  device_.present_timing = PresentTiming::Layer;
}

// The validation layers replace handles, and pass their own on to the driver in a command that they do not know.
bool DeviceSetup::has_old_validation() const {
  constexpr int kFirstHeaderWithPresentTiming = 335;
  auto list = instance_.function<PFN_vkGetPhysicalDeviceToolPropertiesEXT>("vkGetPhysicalDeviceToolPropertiesEXT");
  uint32_t count = 0;
  if (!list || list(physical_, &count, nullptr) != VK_SUCCESS) return false;
  std::vector<VkPhysicalDeviceToolProperties> tools(count, {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TOOL_PROPERTIES});
  if (count && list(physical_, &count, tools.data()) < VK_SUCCESS) return false;
  return std::any_of(tools.begin(), tools.end(), [](const VkPhysicalDeviceToolProperties& it) {
    // Their version is the number of their header.
    const char* dot = std::strrchr(it.version, '.');
    return !std::strcmp(it.layer, "VK_LAYER_KHRONOS_validation") && std::atoi(dot ? dot + 1 : it.version) < kFirstHeaderWithPresentTiming;
  });
}

void DeviceSetup::finish() {
  load_functions();
  for (Family& family : device_.families)
    if (!family.why_untimed && !family.copies_results() && !device_.reset_on_host) family.why_untimed = Untimed::NoHostReset;
  write_device();
  add_queues();
}

// Those that the layer also intercepts are loaded with their hooks.
void DeviceSetup::load_functions() {
#define LANESCOPE_LOAD(Name) device_.next.Name = device_function<PFN_vk##Name>("vk" #Name)
  LANESCOPE_LOAD(GetDeviceQueue);
  LANESCOPE_LOAD(CreateQueryPool);
  LANESCOPE_LOAD(DestroyQueryPool);
  LANESCOPE_LOAD(CreateBuffer);
  LANESCOPE_LOAD(DestroyBuffer);
  LANESCOPE_LOAD(GetBufferMemoryRequirements);
  LANESCOPE_LOAD(BindBufferMemory);
  LANESCOPE_LOAD(MapMemory);
  LANESCOPE_LOAD(CreateFence);
  LANESCOPE_LOAD(GetFenceStatus);
  LANESCOPE_LOAD(EndCommandBuffer);
  LANESCOPE_LOAD(CmdResetQueryPool);
  LANESCOPE_LOAD(CmdWriteTimestamp);
  LANESCOPE_LOAD(CmdCopyQueryPoolResults);
  LANESCOPE_LOAD(CmdPipelineBarrier);
  if (version_ >= VK_API_VERSION_1_1) LANESCOPE_LOAD(GetDeviceQueue2);
  if (device_.present_timing != PresentTiming::Nobody) {
    const bool has_all = (LANESCOPE_LOAD(SetSwapchainPresentTimingQueueSizeEXT)) && (LANESCOPE_LOAD(GetSwapchainTimingPropertiesEXT)) &&
                         (LANESCOPE_LOAD(GetSwapchainTimeDomainPropertiesEXT)) && (LANESCOPE_LOAD(GetCalibratedTimestampsKHR));
    if (!has_all || !device_.next.GetPastPresentationTimingEXT) device_.present_timing = PresentTiming::Nobody;
  }
#undef LANESCOPE_LOAD
  if (clock_function_) device_.read_clock = device_function<PFN_vkGetCalibratedTimestampsEXT>(clock_function_);
  if (reset_function_) device_.reset_on_host = device_function<PFN_vkResetQueryPool>(reset_function_);
}

void DeviceSetup::write_device() {
  VkPhysicalDeviceIDProperties ids{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &ids};
  const char* name = instance_.version >= VK_API_VERSION_1_1 ? "vkGetPhysicalDeviceProperties2" : "vkGetPhysicalDeviceProperties2KHR";
  if (auto get = instance_.function<PFN_vkGetPhysicalDeviceProperties2>(name)) get(physical_, &properties);
  if (std::count(ids.deviceUUID, ids.deviceUUID + VK_UUID_SIZE, 0) == VK_UUID_SIZE) {
    // The driver gives no UUID.
    const uint32_t model[] = {properties_.vendorID, properties_.deviceID, 1};
    std::memcpy(ids.deviceUUID, model, sizeof model);
  }

  std::lock_guard lock(numbering_gpus);
  static auto& gpus = *new std::vector<KnownGpu>;
  auto gpu = std::find_if(gpus.begin(), gpus.end(), [&](const KnownGpu& it) { return !std::memcmp(it.uuid, ids.deviceUUID, VK_UUID_SIZE); });
  if (gpu == gpus.end()) gpu = gpus.emplace(gpu);
  std::memcpy(gpu->uuid, ids.deviceUUID, VK_UUID_SIZE);
  device_.gpu = gpu - gpus.begin();
  device_.ordinal = gpu->device_count++;

  Row row = make_row(Type::VulkanDevice, os::wall_ns());
  row.device = device_.gpu;
  std::memcpy(row.detail, ids.deviceUUID, VK_UUID_SIZE);
  write_row(&Spool::names, row, properties_.deviceName);
}

void DeviceSetup::add_queues() {
  std::vector<uint32_t> counts(device_.families.size());
  for (uint32_t i = 0; i < info_.queueCreateInfoCount; i++) {
    const VkDeviceQueueCreateInfo& asked = info_.pQueueCreateInfos[i];
    uint32_t family = asked.queueFamilyIndex;
    for (uint32_t index = 0; family < counts.size() && index < asked.queueCount; index++) {
      VkDeviceQueueInfo2 which{VK_STRUCTURE_TYPE_DEVICE_QUEUE_INFO_2, nullptr, asked.flags, family, index};
      VkQueue handle = nullptr;
      if (!asked.flags) device_.next.GetDeviceQueue(device_.handle, family, index, &handle);
      else if (device_.next.GetDeviceQueue2) device_.next.GetDeviceQueue2(device_.handle, &which, &handle);
      if (!handle) continue;
      device_.write_queue(device_.queues.emplace_back(handle, new_lane_number(), family, counts[family]++, device_.families[family]), nullptr);
    }
  }
}

}  // namespace lanescope::vulkan

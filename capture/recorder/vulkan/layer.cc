// The Vulkan layer's entry point, and the lives of instances and devices.
#include <string_view>

#include "core/control.h"
#include "vulkan/collector.h"
#include "vulkan/hooks.h"
#include "vulkan/objects.h"
#include "vulkan/setup.h"

namespace lanescope::vulkan {
namespace {

HandleMap<void*, Instance>& instances() {
  static auto& all = *new HandleMap<void*, Instance>;
  return all;
}

// Call this only in a recording.
const Hooks& recording_hooks() {
  static const Hooks& all = *[] {
    auto* joined = new Hooks;
    for (const Hooks& hooks : {command_buffer_hooks(), object_hooks(), submit_hooks(), swap_chain_hooks(), wait_hooks(),
                               control().vulkan_draws ? draw_hooks() : Hooks()})
      joined->insert(joined->end(), hooks.begin(), hooks.end());
    return joined;
  }();
  return all;
}

// A command that the next layer lacks must stay missing.
PFN_vkVoidFunction hook_or_next(std::string_view name, PFN_vkVoidFunction next, bool is_active) {
  if (!next || !is_active) return next;
  for (const Hook& hook : recording_hooks())
    if (name == hook.name) return hook.function;
  return next;
}

// The loader expects each layer to advance its link in place.
LoaderInfo* find_loader_info(const void* chain, VkStructureType type, LoaderInfo::Function function) {
  auto* info = find_in_chain<LoaderInfo>(chain, type);
  while (info && info->function != function) info = find_in_chain<LoaderInfo>(info->pNext, type);
  return const_cast<LoaderInfo*>(info);
}

VkResult VKAPI_CALL create_instance(const VkInstanceCreateInfo* given, const VkAllocationCallbacks* allocator, VkInstance* handle) {
  LoaderInfo* loader = find_loader_info(given->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO, LoaderInfo::kLink);
  if (!loader) return VK_ERROR_INITIALIZATION_FAILED;
  Instance instance{nullptr, loader->instance_link->get_instance_function, VK_API_VERSION_1_0, join_recording() && !is_stopped()};
  loader->instance_link = loader->instance_link->next;
  if (given->pApplicationInfo) instance.version = std::max(instance.version, given->pApplicationInfo->apiVersion);

  VkInstanceCreateInfo info = *given;
  Extensions extensions(info.ppEnabledExtensionNames, info.enabledExtensionCount);
  if (instance.is_active && instance.version < VK_API_VERSION_1_1) {
    // Calibration and the GPU's UUID depend on these. The loader passes each driver only those that it has.
    extensions.add("VK_KHR_get_physical_device_properties2");
    extensions.add("VK_KHR_external_memory_capabilities");
  }
  // Display times depend on this.
  if (instance.is_active && extensions.has(VK_KHR_SURFACE_EXTENSION_NAME)) extensions.add(VK_KHR_GET_SURFACE_CAPABILITIES_2_EXTENSION_NAME);
  extensions.put_in(info);
  VkResult result = reinterpret_cast<PFN_vkCreateInstance>(instance.get_function(nullptr, "vkCreateInstance"))(&info, allocator, handle);
  if (result != VK_SUCCESS) return result;
  instance.handle = *handle;
  instance.load_functions();
  instances().set(dispatch_key(*handle), instance);
  return result;
}

void VKAPI_CALL destroy_instance(VkInstance handle, const VkAllocationCallbacks* allocator) {
  if (!handle) return;
  instances().take(dispatch_key(handle)).function<PFN_vkDestroyInstance>("vkDestroyInstance")(handle, allocator);
}

VkResult VKAPI_CALL create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* given, const VkAllocationCallbacks* allocator, VkDevice* handle) {
  Instance instance = instances().get(dispatch_key(physical));
  LoaderInfo* loader = find_loader_info(given->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO, LoaderInfo::kLink);
  LoaderInfo* callback = find_loader_info(given->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO, LoaderInfo::kDataCallback);
  if (!loader || !callback || !instance.handle) return VK_ERROR_INITIALIZATION_FAILED;
  DeviceLink link = *loader->device_link;
  loader->device_link = link.next;

  auto device = std::make_unique<Device>();
  device->is_active = instance.is_active;
  device->set_loader_data = callback->set_loader_data;
  device->next.GetDeviceProcAddr = link.get_device_function;
  VkDeviceCreateInfo info = *given;
  std::optional<DeviceSetup> setup;
  if (device->is_active) setup.emplace(instance, physical, *device, info);
  auto create = reinterpret_cast<PFN_vkCreateDevice>(link.get_instance_function(instance.handle, "vkCreateDevice"));
  VkResult result = create(physical, &info, allocator, handle);
  if (result != VK_SUCCESS) return result;

  device->handle = *handle;
  device->next.DestroyDevice = reinterpret_cast<PFN_vkDestroyDevice>(link.get_device_function(*handle, "vkDestroyDevice"));
  if (setup) {
    for (const Hook& hook : recording_hooks()) {
      PFN_vkVoidFunction next = link.get_device_function(*handle, hook.name);
      hook.set_next(device->next, next ? next : instance.function(hook.name));
    }
    setup->finish();
    collector::add(*device);
  }
  devices().set(dispatch_key(*handle), device.release());
  return result;
}

void VKAPI_CALL destroy_device(VkDevice handle, const VkAllocationCallbacks* allocator) {
  if (!handle) return;
  std::unique_ptr<Device> device(devices().take(dispatch_key(handle)));
  if (device->is_active) {
    collector::remove(*device);
    release_allocations(*device);
  }
  device->next.DestroyDevice(handle, allocator);
}

template <typename Function>
PFN_vkVoidFunction untyped(Function function) { return reinterpret_cast<PFN_vkVoidFunction>(function); }

PFN_vkVoidFunction VKAPI_CALL get_device_function(VkDevice handle, const char* given) {
  std::string_view name = given;
  if (name == "vkGetDeviceProcAddr") return untyped(get_device_function);
  if (name == "vkDestroyDevice") return untyped(destroy_device);
  Device* device = handle ? devices().get(dispatch_key(handle)) : nullptr;
  return device ? hook_or_next(name, device->next.GetDeviceProcAddr(handle, given), device->is_active) : nullptr;
}

PFN_vkVoidFunction VKAPI_CALL get_instance_function(VkInstance handle, const char* given) {
  std::string_view name = given;
  if (name == "vkGetInstanceProcAddr") return untyped(get_instance_function);
  if (name == "vkCreateInstance") return untyped(create_instance);
  if (name == "vkDestroyInstance") return untyped(destroy_instance);
  if (name == "vkCreateDevice") return untyped(create_device);
  if (name == "vkGetDeviceProcAddr" || name == "vkDestroyDevice") return get_device_function(nullptr, given);
  const Instance* instance = handle ? instances().find(dispatch_key(handle)) : nullptr;
  return instance ? hook_or_next(name, instance->get_function(handle, given), instance->is_active) : nullptr;
}

}  // namespace
}  // namespace lanescope::vulkan

// The layer's manifest names this. Under Vulkan's own name, it could be mistaken for another layer's.
extern "C" __attribute__((visibility("default"))) VkResult VKAPI_CALL LanescopeNegotiateLayer(lanescope::vulkan::Negotiation* negotiation) {
  constexpr uint32_t kVersion = 2;
  if (negotiation->version < kVersion) return VK_ERROR_INITIALIZATION_FAILED;
  negotiation->version = kVersion;
  negotiation->get_instance_function = lanescope::vulkan::get_instance_function;
  negotiation->get_device_function = lanescope::vulkan::get_device_function;
  negotiation->get_physical_device_function = nullptr;
  return VK_SUCCESS;
}

#include "vulkan/chain.h"

#include <cstring>

namespace lanescope::vulkan {
namespace {

struct FeatureStructure {
  uint32_t type, flags;
};
constexpr FeatureStructure kFeatureStructures[] = {
#include <vulkan_features.inc>
};

// 0 if it is unknown.
size_t structure_size(VkStructureType type) {
  switch (static_cast<uint32_t>(type)) {
    case VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO: return sizeof(LoaderInfo);
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2: return sizeof(VkPhysicalDeviceFeatures2);
    case VK_STRUCTURE_TYPE_DEVICE_GROUP_DEVICE_CREATE_INFO: return sizeof(VkDeviceGroupDeviceCreateInfo);
    case VK_STRUCTURE_TYPE_DEVICE_GROUP_SUBMIT_INFO: return sizeof(VkDeviceGroupSubmitInfo);
    case VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO: return sizeof(VkTimelineSemaphoreSubmitInfo);
    case VK_STRUCTURE_TYPE_PROTECTED_SUBMIT_INFO: return sizeof(VkProtectedSubmitInfo);
    case VK_STRUCTURE_TYPE_PERFORMANCE_QUERY_SUBMIT_INFO_KHR: return sizeof(VkPerformanceQuerySubmitInfoKHR);
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PRESENT_TIMING_FEATURES_EXT: return sizeof(VkPhysicalDevicePresentTimingFeaturesEXT);
    default: break;
  }
  for (const FeatureStructure& known : kFeatureStructures)
    if (known.type == static_cast<uint32_t>(type)) return sizeof(VkBaseInStructure) + known.flags * sizeof(VkBool32);
  return 0;
}

}  // namespace

void* ChainCopies::copy_up_to(const void*& chain, const void* wanted) {
  VkBaseOutStructure head{}, *last = &head;
  for (auto* at = static_cast<const VkBaseInStructure*>(chain); at; at = at->pNext) {
    size_t size = structure_size(at->sType);
    if (!size) break;
    // With room for the padding at its end.
    char* copy = copies_.emplace_back(new char[size + sizeof(void*)]()).get();
    std::memcpy(copy, at, size);
    last = last->pNext = reinterpret_cast<VkBaseOutStructure*>(copy);
    if (at != wanted) continue;
    chain = head.pNext;
    return copy;
  }
  return nullptr;
}

}  // namespace lanescope::vulkan

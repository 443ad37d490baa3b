// What the layer uses of VK_EXT_present_timing and VK_KHR_present_id2, which are newer than its Vulkan header.
// Include this after such a header.
#pragma once

#ifndef VK_EXT_present_timing

#define VK_EXT_PRESENT_TIMING_EXTENSION_NAME "VK_EXT_present_timing"

constexpr VkStructureType present_timing_type(int offset) { return static_cast<VkStructureType>(1000208000 + offset); }
constexpr auto VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PRESENT_TIMING_FEATURES_EXT = present_timing_type(0);
constexpr auto VK_STRUCTURE_TYPE_SWAPCHAIN_TIMING_PROPERTIES_EXT = present_timing_type(1);
constexpr auto VK_STRUCTURE_TYPE_SWAPCHAIN_TIME_DOMAIN_PROPERTIES_EXT = present_timing_type(2);
constexpr auto VK_STRUCTURE_TYPE_PRESENT_TIMINGS_INFO_EXT = present_timing_type(3);
constexpr auto VK_STRUCTURE_TYPE_PRESENT_TIMING_INFO_EXT = present_timing_type(4);
constexpr auto VK_STRUCTURE_TYPE_PAST_PRESENTATION_TIMING_INFO_EXT = present_timing_type(5);
constexpr auto VK_STRUCTURE_TYPE_PAST_PRESENTATION_TIMING_PROPERTIES_EXT = present_timing_type(6);
constexpr auto VK_STRUCTURE_TYPE_PAST_PRESENTATION_TIMING_EXT = present_timing_type(7);
constexpr auto VK_STRUCTURE_TYPE_PRESENT_TIMING_SURFACE_CAPABILITIES_EXT = present_timing_type(8);
constexpr auto VK_STRUCTURE_TYPE_SWAPCHAIN_CALIBRATED_TIMESTAMP_INFO_EXT = present_timing_type(9);

constexpr auto VK_ERROR_PRESENT_TIMING_QUEUE_FULL_EXT = static_cast<VkResult>(-1000208000);
constexpr auto VK_TIME_DOMAIN_PRESENT_STAGE_LOCAL_EXT = static_cast<VkTimeDomainEXT>(1000208000);
constexpr auto VK_TIME_DOMAIN_SWAPCHAIN_LOCAL_EXT = static_cast<VkTimeDomainEXT>(1000208001);
constexpr VkFlags VK_SWAPCHAIN_CREATE_PRESENT_TIMING_BIT_EXT = 0x200;
constexpr VkFlags VK_PRESENT_STAGE_IMAGE_FIRST_PIXEL_OUT_BIT_EXT = 0x4;
constexpr VkFlags VK_PAST_PRESENTATION_TIMING_ALLOW_OUT_OF_ORDER_RESULTS_BIT_EXT = 0x2;

struct VkPhysicalDevicePresentTimingFeaturesEXT {
  VkStructureType sType;
  void* pNext;
  VkBool32 presentTiming, presentAtAbsoluteTime, presentAtRelativeTime;
};

struct VkPresentTimingSurfaceCapabilitiesEXT {
  VkStructureType sType;
  void* pNext;
  VkBool32 presentTimingSupported, presentAtAbsoluteTimeSupported, presentAtRelativeTimeSupported;
  VkFlags presentStageQueries;
};

struct VkSwapchainCalibratedTimestampInfoEXT {
  VkStructureType sType;
  const void* pNext;
  VkSwapchainKHR swapchain;
  VkFlags presentStage;
  uint64_t timeDomainId;
};

struct VkSwapchainTimingPropertiesEXT {
  VkStructureType sType;
  void* pNext;
  uint64_t refreshDuration, refreshInterval;
};

struct VkSwapchainTimeDomainPropertiesEXT {
  VkStructureType sType;
  void* pNext;
  uint32_t timeDomainCount;
  VkTimeDomainEXT* pTimeDomains;
  uint64_t* pTimeDomainIds;
};

struct VkPresentTimingInfoEXT {
  VkStructureType sType;
  const void* pNext;
  VkFlags flags;
  uint64_t targetTime, timeDomainId;
  VkFlags presentStageQueries, targetTimeDomainPresentStage;
};

struct VkPresentTimingsInfoEXT {
  VkStructureType sType;
  const void* pNext;
  uint32_t swapchainCount;
  const VkPresentTimingInfoEXT* pTimingInfos;
};

struct VkPastPresentationTimingInfoEXT {
  VkStructureType sType;
  const void* pNext;
  VkFlags flags;
  VkSwapchainKHR swapchain;
};

struct VkPresentStageTimeEXT {
  VkFlags stage;
  uint64_t time;
};

struct VkPastPresentationTimingEXT {
  VkStructureType sType;
  void* pNext;
  uint64_t presentId, targetTime;
  uint32_t presentStageCount;
  VkPresentStageTimeEXT* pPresentStages;
  VkTimeDomainEXT timeDomain;
  uint64_t timeDomainId;
  VkBool32 reportComplete;
};

struct VkPastPresentationTimingPropertiesEXT {
  VkStructureType sType;
  void* pNext;
  uint64_t timingPropertiesCounter, timeDomainsCounter;
  uint32_t presentationTimingCount;
  VkPastPresentationTimingEXT* pPresentationTimings;
};

using PFN_vkSetSwapchainPresentTimingQueueSizeEXT = VkResult(VKAPI_PTR*)(VkDevice, VkSwapchainKHR, uint32_t size);
using PFN_vkGetSwapchainTimingPropertiesEXT = VkResult(VKAPI_PTR*)(VkDevice, VkSwapchainKHR, VkSwapchainTimingPropertiesEXT*, uint64_t* counter);
using PFN_vkGetSwapchainTimeDomainPropertiesEXT = VkResult(VKAPI_PTR*)(VkDevice, VkSwapchainKHR, VkSwapchainTimeDomainPropertiesEXT*, uint64_t* counter);
using PFN_vkGetPastPresentationTimingEXT = VkResult(VKAPI_PTR*)(VkDevice, const VkPastPresentationTimingInfoEXT*, VkPastPresentationTimingPropertiesEXT*);

#endif
#ifndef VK_KHR_present_id2

#define VK_KHR_PRESENT_ID_2_EXTENSION_NAME "VK_KHR_present_id2"

constexpr auto VK_STRUCTURE_TYPE_PRESENT_ID_2_KHR = static_cast<VkStructureType>(1000479001);

struct VkPresentId2KHR {
  VkStructureType sType;
  const void* pNext;
  uint32_t swapchainCount;
  const uint64_t* pPresentIds;
};

#endif

// An X window with a swap chain, for the tests' programs.
#pragma once

#define VK_USE_PLATFORM_XCB_KHR
#include "gpu.h"

// Call this before the Gpu is made.
inline void add_window_extensions() {
  Gpu::instance_extensions.insert(Gpu::instance_extensions.end(), {VK_KHR_SURFACE_EXTENSION_NAME, VK_KHR_XCB_SURFACE_EXTENSION_NAME});
  Gpu::device_extensions.push_back(VK_KHR_SWAPCHAIN_EXTENSION_NAME);
}

inline VkSwapchainKHR open_window(const Gpu& gpu, uint16_t side, VkSwapchainCreateFlagsKHR flags = 0) {
  xcb_connection_t* connection = xcb_connect(nullptr, nullptr);
  xcb_screen_t* screen = xcb_setup_roots_iterator(xcb_get_setup(connection)).data;
  xcb_window_t window = xcb_generate_id(connection);
  xcb_create_window(connection, XCB_COPY_FROM_PARENT, window, screen->root, 0, 0, side, side, 0, XCB_WINDOW_CLASS_INPUT_OUTPUT, screen->root_visual, 0, nullptr);
  xcb_map_window(connection, window);
  VkXcbSurfaceCreateInfoKHR shown{VK_STRUCTURE_TYPE_XCB_SURFACE_CREATE_INFO_KHR, nullptr, 0, connection, window};
  VkSwapchainCreateInfoKHR info{VK_STRUCTURE_TYPE_SWAPCHAIN_CREATE_INFO_KHR, nullptr, flags};
  CHECK(vkCreateXcbSurfaceKHR(gpu.instance, &shown, nullptr, &info.surface));
  info.minImageCount = 3;
  info.imageFormat = VK_FORMAT_B8G8R8A8_UNORM;
  info.imageExtent = {side, side};
  info.imageArrayLayers = 1;
  info.imageUsage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT;
  info.preTransform = VK_SURFACE_TRANSFORM_IDENTITY_BIT_KHR;
  info.compositeAlpha = VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR;
  info.presentMode = VK_PRESENT_MODE_FIFO_KHR;
  VkSwapchainKHR chain;
  CHECK(vkCreateSwapchainKHR(gpu.device, &info, nullptr, &chain));
  return chain;
}

// For each image, a buffer that readies it for a present.
inline std::vector<VkCommandBuffer> finishing_buffers(Gpu& gpu, VkSwapchainKHR chain) {
  uint32_t image_count = 8;
  VkImage images[8];
  CHECK(vkGetSwapchainImagesKHR(gpu.device, chain, &image_count, images));
  std::vector<VkCommandBuffer> finish;
  for (uint32_t at = 0; at < image_count; at++)
    finish.push_back(gpu.commands(gpu.first, "finish", 0, [&](VkCommandBuffer it) {
      VkImageMemoryBarrier barrier{VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER, nullptr, 0, 0, VK_IMAGE_LAYOUT_UNDEFINED, VK_IMAGE_LAYOUT_PRESENT_SRC_KHR,
                                   VK_QUEUE_FAMILY_IGNORED, VK_QUEUE_FAMILY_IGNORED, images[at], {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1}};
      vkCmdPipelineBarrier(it, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, nullptr, 0, nullptr, 1, &barrier);
    }));
  return finish;
}

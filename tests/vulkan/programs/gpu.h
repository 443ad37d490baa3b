// A Vulkan 1.3 device for the tests' programs. Their work is copies between buffers, which every queue can run.
#pragma once

#include <vulkan/vulkan.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define CHECK(call) \
  if (VkResult result = (call); result != VK_SUCCESS) { \
    std::fprintf(stderr, "%s gave %d\n", #call, result); \
    std::exit(1); \
  }

constexpr VkCommandBufferUsageFlags kOnce = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT;

struct Queue {
  VkQueue handle;
  VkCommandPool pool;
  uint32_t family, timestamp_bits;
};

struct Signal {
  VkSemaphore semaphore;
  uint64_t value = 0;
};

// One VkSubmitInfo2.
struct Work {
  std::vector<VkCommandBuffer> buffers;
  std::vector<Signal> waits = {}, signals = {};
};

// The source and the target of a copy.
struct Buffers {
  VkBuffer from, to;
  VkDeviceSize bytes;
  uint32_t* result;  // null unless the host may read it
};

struct Gpu {
  VkInstance instance;
  VkPhysicalDevice physical;
  VkPhysicalDeviceProperties properties;
  VkDevice device;
  // Where the GPU has no family just for compute or for copies, those are the first queue.
  Queue first, compute, copy;

  Gpu() {
    make_instance();
    uint32_t count = 16;
    VkQueueFamilyProperties families[16];
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    auto family_with = [&](VkQueueFlags wanted) {
      for (uint32_t at = 0; at < count; at++)
        if ((families[at].queueFlags & ~(VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT)) == wanted) return at;
      return 0u;
    };
    first.family = 0;
    compute.family = family_with(VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT);
    copy.family = family_with(VK_QUEUE_TRANSFER_BIT);
    make_device();
    for (Queue* queue : {&first, &compute, &copy}) {
      queue->timestamp_bits = families[queue->family].timestampValidBits;
      vkGetDeviceQueue(device, queue->family, 0, &queue->handle);
      VkCommandPoolCreateInfo pool{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr, VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, queue->family};
      CHECK(vkCreateCommandPool(device, &pool, nullptr, &queue->pool));
    }
  }

  // The validation layers then name any object that the layer has left.
  ~Gpu() {
    vkDeviceWaitIdle(device);
    for (VkSemaphore semaphore : semaphores_) vkDestroySemaphore(device, semaphore, nullptr);
    for (VkFence fence : fences_) vkDestroyFence(device, fence, nullptr);
    for (VkBuffer buffer : buffers_) vkDestroyBuffer(device, buffer, nullptr);
    for (VkDeviceMemory memory : memories_) vkFreeMemory(device, memory, nullptr);
    for (Queue* queue : {&first, &compute, &copy}) vkDestroyCommandPool(device, queue->pool, nullptr);
    vkDestroyDevice(device, nullptr);
    vkDestroyInstance(instance, nullptr);
  }

#define EXTENSION(name) reinterpret_cast<PFN_##name>(vkGetInstanceProcAddr(instance, #name))
  void name(VkObjectType type, void* object, const char* text) const {
    VkDebugUtilsObjectNameInfoEXT info{VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT, nullptr, type, reinterpret_cast<uint64_t>(object), text};
    CHECK(EXTENSION(vkSetDebugUtilsObjectNameEXT)(device, &info));
  }
  void push(VkCommandBuffer buffer, const char* text) const { EXTENSION(vkCmdBeginDebugUtilsLabelEXT)(buffer, label(text)); }
  void mark(VkCommandBuffer buffer, const char* text) const { EXTENSION(vkCmdInsertDebugUtilsLabelEXT)(buffer, label(text)); }
  void pop(VkCommandBuffer buffer) const { EXTENSION(vkCmdEndDebugUtilsLabelEXT)(buffer); }
  void push(VkQueue queue, const char* text) const { EXTENSION(vkQueueBeginDebugUtilsLabelEXT)(queue, label(text)); }
  void pop(VkQueue queue) const { EXTENSION(vkQueueEndDebugUtilsLabelEXT)(queue); }
#undef EXTENSION

  // Records a command buffer. With `inherited`, it is a secondary one.
  template <typename Record>
  VkCommandBuffer commands(const Queue& queue, const char* text, VkCommandBufferUsageFlags usage, Record record,
                           const VkCommandBufferInheritanceInfo* inherited = nullptr) const {
    auto level = inherited ? VK_COMMAND_BUFFER_LEVEL_SECONDARY : VK_COMMAND_BUFFER_LEVEL_PRIMARY;
    VkCommandBufferAllocateInfo allocation{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, queue.pool, level, 1};
    VkCommandBuffer buffer;
    CHECK(vkAllocateCommandBuffers(device, &allocation, &buffer));
    name(VK_OBJECT_TYPE_COMMAND_BUFFER, buffer, text);
    VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr, usage, inherited};
    CHECK(vkBeginCommandBuffer(buffer, &begin));
    record(buffer);
    CHECK(vkEndCommandBuffer(buffer));
    return buffer;
  }

  // Puts `value` at the start of the source, and copies all of that `times` times.
  static void work(VkCommandBuffer buffer, const Buffers& buffers, int times = 1, uint32_t value = 7) {
    VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_TRANSFER_WRITE_BIT, VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT};
    VkBufferCopy all{0, 0, buffers.bytes};
    for (int step = 0; step <= times; step++) {
      vkCmdPipelineBarrier(buffer, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 1, &barrier, 0, nullptr, 0, nullptr);
      if (step) vkCmdCopyBuffer(buffer, buffers.from, buffers.to, 1, &all);
      else vkCmdFillBuffer(buffer, buffers.from, 0, 4, value);
    }
  }

  static VkResult try_submit(const Queue& queue, const std::vector<Work>& works, VkFence fence = VK_NULL_HANDLE) {
    std::vector<std::vector<VkSemaphoreSubmitInfo>> signals;
    std::vector<std::vector<VkCommandBufferSubmitInfo>> buffers;
    auto listed = [&](const std::vector<Signal>& given) {
      auto& list = signals.emplace_back();
      for (const Signal& it : given) list.push_back({VK_STRUCTURE_TYPE_SEMAPHORE_SUBMIT_INFO, nullptr, it.semaphore, it.value, VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT});
      return list.data();
    };
    std::vector<VkSubmitInfo2> infos;
    for (const Work& it : works) {
      auto& list = buffers.emplace_back();
      for (VkCommandBuffer buffer : it.buffers) list.push_back({VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO, nullptr, buffer});
      infos.push_back({VK_STRUCTURE_TYPE_SUBMIT_INFO_2, nullptr, 0, uint32_t(it.waits.size()), listed(it.waits), uint32_t(list.size()), list.data(),
                       uint32_t(it.signals.size()), listed(it.signals)});
    }
    return vkQueueSubmit2(queue.handle, infos.size(), infos.data(), fence);
  }

  static void submit(const Queue& queue, const std::vector<Work>& works, VkFence fence = VK_NULL_HANDLE) { CHECK(try_submit(queue, works, fence)); }

  void wait(VkFence fence) const {
    CHECK(vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX));
    CHECK(vkResetFences(device, 1, &fence));
  }

  void wait(Signal signal) const {
    VkSemaphoreWaitInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &signal.semaphore, &signal.value};
    CHECK(vkWaitSemaphores(device, &info, UINT64_MAX));
  }

  void signal(Signal signal) const {
    VkSemaphoreSignalInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, nullptr, signal.semaphore, signal.value};
    CHECK(vkSignalSemaphore(device, &info));
  }

  VkSemaphore semaphore(VkSemaphoreType type) {
    VkSemaphoreTypeCreateInfo typed{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr, type};
    VkSemaphoreCreateInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &typed};
    CHECK(vkCreateSemaphore(device, &info, nullptr, &semaphores_.emplace_back()));
    return semaphores_.back();
  }

  VkFence fence() {
    VkFenceCreateInfo info{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    CHECK(vkCreateFence(device, &info, nullptr, &fences_.emplace_back()));
    return fences_.back();
  }

  Buffers buffers(VkDeviceSize bytes, bool is_read = false) {
    Buffers made{buffer(bytes, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT), nullptr, bytes, nullptr};
    made.to = buffer(bytes, is_read ? VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    if (is_read) CHECK(vkMapMemory(device, memories_.back(), 0, bytes, 0, reinterpret_cast<void**>(&made.result)));
    return made;
  }

  // Set before a Gpu is made, by a program that takes timestamps of its own.
  static inline bool resets_queries = false;
  // Added to before a Gpu is made, by a program that presents.
  static inline std::vector<const char*> instance_extensions{VK_EXT_DEBUG_UTILS_EXTENSION_NAME}, device_extensions;
  static inline void* device_features = nullptr;

 private:
  static const VkDebugUtilsLabelEXT* label(const char* text) {
    static thread_local VkDebugUtilsLabelEXT made;
    made = {VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, nullptr, text};
    return &made;
  }

  void make_instance() {
    VkApplicationInfo application{VK_STRUCTURE_TYPE_APPLICATION_INFO, nullptr, nullptr, 0, nullptr, 0, VK_API_VERSION_1_3};
    VkInstanceCreateInfo info{VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, nullptr, 0, &application, 0, nullptr, uint32_t(instance_extensions.size()), instance_extensions.data()};
    CHECK(vkCreateInstance(&info, nullptr, &instance));
    uint32_t count = 16;
    VkPhysicalDevice all[16];
    CHECK(vkEnumeratePhysicalDevices(instance, &count, all));
    for (VkPhysicalDeviceType type : {VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU,
                                      VK_PHYSICAL_DEVICE_TYPE_CPU})
      for (uint32_t at = 0; at < count; at++) {
        vkGetPhysicalDeviceProperties(physical = all[at], &properties);
        if (properties.deviceType == type) return;
      }
    std::fputs("vkEnumeratePhysicalDevices gave no GPU\n", stderr);
    std::exit(1);
  }

  void make_device() {
    float priority = 1;
    std::vector<VkDeviceQueueCreateInfo> queues;
    for (Queue* queue : {&first, &compute, &copy})
      if (queue == &first || queue->family) queues.push_back({VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, queue->family, 1, &priority});
    VkPhysicalDeviceVulkan12Features newer{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, device_features};
    newer.timelineSemaphore = VK_TRUE;
    newer.hostQueryReset = resets_queries;
    VkPhysicalDeviceVulkan11Features older{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &newer};
    older.multiview = VK_TRUE;
    VkPhysicalDeviceVulkan13Features newest{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, &older};
    newest.synchronization2 = newest.dynamicRendering = VK_TRUE;
    VkDeviceCreateInfo info{VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &newest, 0, uint32_t(queues.size()), queues.data(), 0, nullptr,
                            uint32_t(device_extensions.size()), device_extensions.data()};
    CHECK(vkCreateDevice(physical, &info, nullptr, &device));
    if (newer.hostQueryReset != resets_queries) CHECK(VK_ERROR_UNKNOWN);  // A layer wrote to the program's structure.
  }

  VkBuffer buffer(VkDeviceSize bytes, VkMemoryPropertyFlags flags) {
    VkBufferCreateInfo info{VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, nullptr, 0, bytes, VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    CHECK(vkCreateBuffer(device, &info, nullptr, &buffers_.emplace_back()));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, buffers_.back(), &needs);
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(physical, &memory);
    VkMemoryAllocateInfo allocation{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size};
    for (uint32_t& type = allocation.memoryTypeIndex; !(needs.memoryTypeBits >> type & 1) || (memory.memoryTypes[type].propertyFlags & flags) != flags;) type++;
    CHECK(vkAllocateMemory(device, &allocation, nullptr, &memories_.emplace_back()));
    CHECK(vkBindBufferMemory(device, buffers_.back(), memories_.back(), 0));
    return buffers_.back();
  }

  std::vector<VkSemaphore> semaphores_;
  std::vector<VkFence> fences_;
  std::vector<VkBuffer> buffers_;
  std::vector<VkDeviceMemory> memories_;
};

// Vulkan programs with known contents. The first argument chooses one.
#include <chrono>
#include <cstring>
#include <ctime>
#include <map>
#include <set>
#include <thread>

#include "gpu.h"

using namespace std::chrono_literals;
constexpr VkDeviceSize kMegabyte = 1 << 20;
constexpr VkCommandBufferInheritanceInfo kNothingInherited{VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO};

// A command buffer with one label of its own name.
VkCommandBuffer labelled(Gpu& gpu, const Buffers& buffers, const char* name, VkCommandBufferUsageFlags usage = kOnce, int times = 1) {
  return gpu.commands(gpu.first, name, usage, [&](VkCommandBuffer it) {
    gpu.push(it, name);
    gpu.work(it, buffers, times);
    gpu.pop(it);
  });
}

void labels(int) {
  Gpu gpu;
  Buffers buffers = gpu.buffers(kMegabyte, true);
  gpu.name(VK_OBJECT_TYPE_QUEUE, gpu.first.handle, "Main queue");
  VkCommandBuffer secondary = gpu.commands(gpu.first, "secondary", 0, [&](VkCommandBuffer it) {
    gpu.push(it, "in secondary");
    gpu.work(it, buffers);
    gpu.pop(it);
  }, &kNothingInherited);
  VkCommandBuffer opening = gpu.commands(gpu.first, "opening", kOnce, [&](VkCommandBuffer it) {
    gpu.push(it, "outer");
    gpu.work(it, buffers);
    gpu.push(it, "inner ü");
    vkCmdExecuteCommands(it, 1, &secondary);
    gpu.work(it, buffers);
    gpu.pop(it);
    gpu.mark(it, "mark");
  });
  VkCommandBuffer closing = gpu.commands(gpu.first, "closing", kOnce, [&](VkCommandBuffer it) {
    // More than a block of queries.
    for (int i = 0; i < 40; i++) {
      gpu.push(it, "many");
      gpu.pop(it);
    }
    gpu.work(it, buffers, 1, 1234);
    gpu.pop(it);
  });
  gpu.push(gpu.first.handle, "on the queue");
  VkSubmitInfo old_form{VK_STRUCTURE_TYPE_SUBMIT_INFO, nullptr, 0, nullptr, nullptr, 1, &opening};
  CHECK(vkQueueSubmit(gpu.first.handle, 1, &old_form, VK_NULL_HANDLE));
  VkFence fence = gpu.fence();
  gpu.submit(gpu.first, {{{closing}}}, fence);
  gpu.pop(gpu.first.handle);
  gpu.wait(fence);
  std::printf("result %u\n", buffers.result[0]);
}

// Two writes with no barrier between them.
void hazard(int) {
  Gpu gpu;
  Buffers buffers = gpu.buffers(kMegabyte);
  gpu.commands(gpu.first, "hazard", kOnce, [&](VkCommandBuffer it) {
    for (uint32_t value : {1, 2}) vkCmdFillBuffer(it, buffers.from, 0, 4, value);
  });
}

void semaphores(int) {
  Gpu gpu;
  Buffers buffers = gpu.buffers(kMegabyte);
  auto batch = [&](const char* name, int times = 1) { return labelled(gpu, buffers, name, kOnce, times); };
  VkSemaphore binary = gpu.semaphore(VK_SEMAPHORE_TYPE_BINARY);
  VkSemaphore timeline = gpu.semaphore(VK_SEMAPHORE_TYPE_TIMELINE), gate = gpu.semaphore(VK_SEMAPHORE_TYPE_TIMELINE);
  VkFence fence = gpu.fence();
  // The signals and the wait lie between the batches of their calls.
  gpu.submit(gpu.first, {{{batch("a")}, {}, {{binary}, {timeline, 5}}}, {{batch("b", 200)}}});
  gpu.wait(Signal{timeline, 5});
  gpu.submit(gpu.first, {{{batch("c")}}, {{batch("d"), batch("e")}, {{binary}}}}, fence);
  gpu.wait(fence);
  // This wait is submitted before its signal.
  gpu.submit(gpu.first, {{{batch("f")}, {{gate, 1}}}});
  std::this_thread::sleep_for(30ms);
  gpu.signal({gate, 1});
  CHECK(vkQueueWaitIdle(gpu.first.handle));
  gpu.submit(gpu.first, {{{batch("g")}, {{timeline, 3}}}});
}

// One buffer runs `count` times, one after another, and another runs twice in each of `count` submits that are all pending.
void again(int count) {
  Gpu gpu;
  Buffers buffers = gpu.buffers(kMegabyte);
  VkCommandBuffer reused = labelled(gpu, buffers, "reused", 0);
  VkCommandBuffer shared = labelled(gpu, buffers, "shared", VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT);
  VkFence fence = gpu.fence();
  for (int i = 0; i < count; i++) {
    gpu.submit(gpu.first, {{{reused}}}, fence);
    gpu.wait(fence);
  }
  VkSemaphore gate = gpu.semaphore(VK_SEMAPHORE_TYPE_TIMELINE);
  for (int i = 0; i < count; i++) gpu.submit(gpu.first, {{{shared, shared}, {{gate, 1}}}});
  gpu.signal({gate, 1});
}

void passes(int) {
  Gpu gpu;
  VkRect2D area{{0, 0}, {16, 16}};
  uint32_t two_views = 3;
  VkSubpassDescription subpass{0, VK_PIPELINE_BIND_POINT_GRAPHICS};
  VkRenderPassMultiviewCreateInfo views{VK_STRUCTURE_TYPE_RENDER_PASS_MULTIVIEW_CREATE_INFO, nullptr, 1, &two_views};
  VkRenderPassCreateInfo pass_info{VK_STRUCTURE_TYPE_RENDER_PASS_CREATE_INFO, &views, 0, 0, nullptr, 1, &subpass};
  VkRenderPass pass;
  CHECK(vkCreateRenderPass(gpu.device, &pass_info, nullptr, &pass));
  gpu.name(VK_OBJECT_TYPE_RENDER_PASS, pass, "stereo");
  VkFramebufferCreateInfo frame_info{VK_STRUCTURE_TYPE_FRAMEBUFFER_CREATE_INFO, nullptr, 0, pass, 0, nullptr, 16, 16, 1};
  VkFramebuffer frame;
  CHECK(vkCreateFramebuffer(gpu.device, &frame_info, nullptr, &frame));
  auto empty_label = [&](VkCommandBuffer it, const char* name) {
    gpu.push(it, name);
    gpu.pop(it);
  };

  VkCommandBufferInheritanceInfo inherited{VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO, nullptr, pass};
  VkCommandBuffer secondary = gpu.commands(gpu.first, "secondary", VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT,
                                           [&](VkCommandBuffer it) { empty_label(it, "in secondary"); }, &inherited);
  VkCommandBuffer classic = gpu.commands(gpu.first, "classic", kOnce, [&](VkCommandBuffer it) {
    VkRenderPassBeginInfo begin{VK_STRUCTURE_TYPE_RENDER_PASS_BEGIN_INFO, nullptr, pass, frame, area};
    vkCmdBeginRenderPass(it, &begin, VK_SUBPASS_CONTENTS_INLINE);
    empty_label(it, "inline");
    vkCmdEndRenderPass(it);
    vkCmdBeginRenderPass(it, &begin, VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS);
    gpu.push(it, "among secondaries");
    vkCmdExecuteCommands(it, 1, &secondary);
    gpu.pop(it);
    vkCmdEndRenderPass(it);
  });
  auto dynamic = [&](const char* name, VkRenderingFlags flags) {
    return gpu.commands(gpu.first, name, kOnce, [&](VkCommandBuffer it) {
      VkRenderingInfo rendering{VK_STRUCTURE_TYPE_RENDERING_INFO, nullptr, flags, area, 1};
      vkCmdBeginRendering(it, &rendering);
      vkCmdEndRendering(it);
    });
  };
  gpu.submit(gpu.first, {{{classic, dynamic("suspends", VK_RENDERING_SUSPENDING_BIT), dynamic("resumes", VK_RENDERING_RESUMING_BIT)}}});
  CHECK(vkDeviceWaitIdle(gpu.device));
  vkDestroyFramebuffer(gpu.device, frame, nullptr);
  vkDestroyRenderPass(gpu.device, pass, nullptr);
}

// `count` submits of a batch that takes some milliseconds. It ends early if the device is lost.
void steady(int count) {
  Gpu gpu;
  Buffers buffers = gpu.buffers(kMegabyte);
  VkFence fence = gpu.fence();
  for (int i = 0; i < count; i++) {
    VkResult result = gpu.try_submit(gpu.first, {{{labelled(gpu, buffers, "steady", kOnce, 10)}}}, fence);
    if (result == VK_SUCCESS) result = vkWaitForFences(gpu.device, 1, &fence, VK_TRUE, UINT64_MAX);
    if (result != VK_SUCCESS) return (void)std::printf("result %d\n", result);
    CHECK(vkResetFences(gpu.device, 1, &fence));
    std::this_thread::sleep_for(10ms);
  }
}

void devices(int count) {
  std::thread other(steady, count);
  steady(count);
  other.join();
}

// For each line of its input, a batch of that name. "hang" waits for ever.
void lines(int) {
  Gpu gpu;
  Buffers buffers = gpu.buffers(kMegabyte);
  VkSemaphore never = gpu.semaphore(VK_SEMAPHORE_TYPE_TIMELINE);
  VkCommandBuffer reused = labelled(gpu, buffers, "reused", 0);
  VkFence fence = gpu.fence();
  for (char name[100]; std::puts("ready"), std::fflush(stdout), std::scanf("%99s", name) == 1; gpu.wait(fence))
    gpu.submit(gpu.first, {{{labelled(gpu, buffers, name), reused}, {{never, !std::strcmp(name, "hang")}}}}, fence);
}

// Each round's upload runs beside the last round's compute, which waits for its own upload. Uploads run at most two
// rounds ahead. It prints the start and the end of each batch by its own timestamps, in nanoseconds.
void queues(int megabytes) {
  constexpr uint32_t kRounds = 12;
  Gpu::resets_queries = true;
  Gpu gpu;
  Buffers uploads = gpu.buffers(megabytes * kMegabyte), computes = gpu.buffers(megabytes * kMegabyte);
  VkSemaphore uploaded = gpu.semaphore(VK_SEMAPHORE_TYPE_TIMELINE), computed = gpu.semaphore(VK_SEMAPHORE_TYPE_TIMELINE);
  VkQueryPoolCreateInfo info{VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, nullptr, 0, VK_QUERY_TYPE_TIMESTAMP, 4 * kRounds};
  VkQueryPool pool;
  CHECK(vkCreateQueryPool(gpu.device, &info, nullptr, &pool));
  vkResetQueryPool(gpu.device, pool, 0, info.queryCount);
  auto timed = [&](const Queue& queue, const char* name, const Buffers& buffers, uint32_t query) {
    return gpu.commands(queue, name, kOnce, [&](VkCommandBuffer it) {
      vkCmdWriteTimestamp(it, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, query);
      gpu.work(it, buffers, 20);
      vkCmdWriteTimestamp(it, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, query + 1);
    });
  };
  // Nothing starts until all is submitted, so the overlap does not depend on the host's speed.
  VkSemaphore gate = gpu.semaphore(VK_SEMAPHORE_TYPE_TIMELINE);
  for (uint32_t round = 0; round < kRounds; round++) {
    Signal awaited = round < 2 ? Signal{gate, 1} : Signal{computed, round - 1};
    gpu.submit(gpu.copy, {{{timed(gpu.copy, "upload", uploads, 4 * round)}, {awaited}, {{uploaded, round + 1}}}});
    gpu.submit(gpu.compute, {{{timed(gpu.compute, "compute", computes, 4 * round + 2)}, {{uploaded, round + 1}}, {{computed, round + 1}}}});
  }
  gpu.signal({gate, 1});
  gpu.wait(Signal{computed, kRounds});
  uint64_t ticks[4 * kRounds];
  CHECK(vkGetQueryPoolResults(gpu.device, pool, 0, info.queryCount, sizeof ticks, ticks, 8, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT));
  for (uint32_t at = 0; at < info.queryCount; at += 2) {
    uint64_t mask = UINT64_MAX >> (64 - (at % 4 ? gpu.compute : gpu.copy).timestamp_bits);
    auto ns = [&](uint32_t query) { return ((ticks[query] - ticks[0]) & mask) * double(gpu.properties.limits.timestampPeriod); };
    std::printf("%.0f %.0f\n", ns(at), ns(at + 1));
  }
  CHECK(vkDeviceWaitIdle(gpu.device));
  vkDestroyQueryPool(gpu.device, pool, nullptr);
}

// For the benchmark: submits for 0.8 s after a warm-up, with two in flight, each with 8 labels around copies of that many kilobytes.
// It prints the nanoseconds of a round, of the CPU time of all threads in it, and of the median submit call.
void loop(int kilobytes) {
  Gpu gpu;
  Buffers buffers = gpu.buffers(kilobytes * 1024);
  VkSemaphore done = gpu.semaphore(VK_SEMAPHORE_TYPE_TIMELINE);
  VkCommandBuffer commands[2];
  for (VkCommandBuffer& made : commands)
    made = gpu.commands(gpu.first, "round", 0, [&](VkCommandBuffer it) {
      for (int i = 0; i < 8; i++) {
        gpu.push(it, "pass");
        gpu.work(it, buffers);
        gpu.pop(it);
      }
    });
  auto now = std::chrono::steady_clock::now;
  uint64_t round = 0;
  std::multiset<int64_t> submits_ns;
  auto run_for = [&](auto length) {
    submits_ns.clear();
    for (auto end = now() + length; now() < end; round++) {
      gpu.wait(Signal{done, round ? round - 1 : 0});
      auto before = now();
      gpu.submit(gpu.first, {{{commands[round % 2]}, {}, {{done, round + 1}}}});
      submits_ns.emplace((now() - before) / 1ns);
    }
    gpu.wait(Signal{done, round});
  };
  // The layer's pools of fences and command buffers grow during this.
  run_for(300ms);
  auto began = now();
  std::clock_t began_cpu = std::clock();
  run_for(800ms);
  long rounds = submits_ns.size();
  std::printf("%ld %.0f %ld %s\n", long((now() - began) / 1ns / rounds), 1e9 * (std::clock() - began_cpu) / CLOCKS_PER_SEC / rounds,
              long(*std::next(submits_ns.begin(), rounds / 2)), gpu.properties.deviceName);
}

int main(int count, char** arguments) {
  std::map<std::string, void (*)(int)> scenes{
      {"labels", labels}, {"semaphores", semaphores}, {"again", again},   {"passes", passes}, {"steady", steady},
      {"devices", devices}, {"lines", lines},         {"queues", queues}, {"loop", loop}, {"hazard", hazard},
  };
  scenes.at(arguments[1])(count > 2 ? std::atoi(arguments[2]) : 0);
}

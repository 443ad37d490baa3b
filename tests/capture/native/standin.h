// The pretend GPU behind the stand-in CUPTI. Work starts as its call ends, and lasts exactly as long as asked.
#pragma once

#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <time.h>

#include <atomic>
#include <cstdint>
#include <functional>

#define DRIVER(name) CUPTI_DRIVER_TRACE_CBID_##name

constexpr uint32_t kLaunch = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
                   kCopy = CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020,
                   kMemset = CUPTI_RUNTIME_TRACE_CBID_cudaMemsetAsync_v3020,
                   kRecord = CUPTI_RUNTIME_TRACE_CBID_cudaEventRecord_v3020,
                   kWait = CUPTI_RUNTIME_TRACE_CBID_cudaStreamWaitEvent_v3020,
                   kSynchronize = CUPTI_RUNTIME_TRACE_CBID_cudaStreamSynchronize_v3020,
                   kGetDevice = CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020;

// As in the real driver, everything reaches CUPTI through one pointer. Beside the domains of callbacks there are these.
constexpr uint32_t kRecordDomain = 100, kDawdleDomain = 101, kFinishDomain = 102;
using Tool = void (*)(uint32_t domain, uint32_t id, const void* data);

struct StandinDriver {
  std::atomic<Tool> tool, other_way;
  std::atomic<uint32_t> correlation, busy_contexts, contexts;
  std::atomic<bool> capturing;
  std::atomic<uint64_t> busy_until;
};
extern StandinDriver standin_driver;
bool standin_is_busy();
void tell(uint32_t domain, uint32_t id, const void* data = nullptr);
// A runtime call around a driver call, which share a correlation id. An id of 0 leaves that one out.
uint32_t call(uint32_t runtime_id, uint32_t driver_id = 0, uintptr_t first = 0, uintptr_t second = 0,
              const std::function<void()>& body = [] {});
// Ends the program where the real libraries would have harmed it.
[[noreturn]] void standin_fail(const char* harm);

inline uint64_t now() {
  timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

extern "C" {
// Keeps the driver's lock for so long, and takes another inside it.
void standin_stay_in_driver(int ms);
// The same with a lock that only attaching needs too.
void standin_load_module(int ms);
// A call that is in CUPTI for so long before any callback of ours.
void standin_stay_in_cupti(int ms);
// Work that CUPTI does not see, in the primary context or the one that was created, until `standin_finish`.
void standin_keep_busy(bool in_created_context);
// Adds so much work, unseen too, to the GPU's queue. Returns when there is less than `most_ms` in it.
void standin_queue(int ms, int most_ms);
// A thread of the driver that always has a lock.
void standin_start_driver_thread();
// A negative duration is a kernel that runs until `standin_finish`.
void standin_launch(const char* name, uint32_t stream, int64_t duration_ns);
// Like any call that reaches the GPU, this waits while CUPTI comes or goes.
void standin_finish();
void standin_copy(uint32_t stream, uint64_t bytes, int direction, int source, int target);
void standin_memset(uint32_t stream, uint64_t bytes);
// A negative size frees.
void standin_allocate(int64_t bytes);
void standin_record_event(uintptr_t event, uintptr_t stream);
void standin_wait_event(uintptr_t stream, uintptr_t event);
void standin_synchronize(uint32_t stream);
void standin_synchronize_device();
void standin_synchronize_event(uintptr_t event);
void standin_get_device();
void standin_profiler(bool start);
// One that only CUPTI knows of.
void standin_add_context();
void standin_add_way_into_cupti();

// The rest are in CUPTI. This starts the driver through a static pointer, as the CUDA runtime does.
void standin_start();
// Whether allocations are followed, and whether launches are slowed by tracing.
bool standin_attached();
bool standin_tracing();
// Whether CUPTI has had no call since it left.
bool standin_away();
bool standin_on_its_way();
}

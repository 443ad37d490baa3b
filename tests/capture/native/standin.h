// The simulated GPU behind the stand-in driver and CUPTI. Work starts as its call ends, and lasts as long as asked.
#pragma once

#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <dlfcn.h>
#include <time.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <functional>

#define DRIVER(name) CUPTI_DRIVER_TRACE_CBID_##name

constexpr uint32_t kLaunch = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
                   kCopy = CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020,
                   kMemset = CUPTI_RUNTIME_TRACE_CBID_cudaMemsetAsync_v3020,
                   kRecord = CUPTI_RUNTIME_TRACE_CBID_cudaEventRecord_v3020,
                   kWait = CUPTI_RUNTIME_TRACE_CBID_cudaStreamWaitEvent_v3020,
                   kSynchronize = CUPTI_RUNTIME_TRACE_CBID_cudaStreamSynchronize_v3020,
                   kGetDevice = CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020;

// As in the real driver, everything reaches CUPTI through one pointer. These domains add to CUPTI's own.
constexpr uint32_t kRecordDomain = 100, kSleepDomain = 101, kFinishDomain = 102;
using Tool = void (*)(uint32_t domain, uint32_t id, const void* data);

struct StandinDriver {
  std::atomic<Tool> tool, second_pointer;
  std::atomic<uint32_t> correlation, busy_contexts, contexts;
  std::atomic<bool> capturing;
  std::atomic<uint64_t> busy_until;
  std::atomic<uint64_t (*)()> given_clock;
};
extern StandinDriver standin_driver;
bool standin_is_busy();
void notify_tool(uint32_t domain, uint32_t id, const void* data = nullptr);
// A runtime call around a driver call, which share a correlation id. An id of 0 leaves that one out.
uint32_t call(uint32_t runtime_id, uint32_t driver_id = 0, uintptr_t first = 0, uintptr_t second = 0,
              const std::function<void()>& body = [] {});
// Ends the program where the real libraries would have harmed it.
[[noreturn]] void standin_fail(const char* harm);

// A context's handle is its id, with its device above the low byte. A stream's is its id, with the context that owns
// it, unless that is the current one, in the upper half.
extern thread_local uintptr_t current_context;
// Calls that the headers of CUDA 13.0 lack or the stand-in does not make itself have ids from here on.
constexpr uint32_t kNamedCalls = 1900;

#ifdef _WIN32
inline uint64_t now() { return (standin_driver.given_clock.load() ?: own_clock_ns)(); }
#else
inline uint64_t now() {
  static const clockid_t clock = std::getenv("STANDIN_WSL") ? CLOCK_MONOTONIC_RAW : CLOCK_REALTIME;
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}
#endif

extern "C" {
// Holds the driver's main lock for this long, and takes another lock inside it.
void standin_stay_in_driver(int ms);
// The same with a lock that otherwise only attaching takes.
void standin_load_module(int ms);
// A call that spends this long in CUPTI, outside any callback of the recorder.
void standin_stay_in_cupti(int ms);
// Work that CUPTI does not see, in the primary context or the one that was created, until `standin_finish`.
void standin_keep_busy(bool in_created_context);
// Queues `ms` of work that CUPTI does not see. Returns when less than `max_ms` is queued.
void standin_queue(int ms, int max_ms);
// A thread of the driver that always holds a lock.
void standin_start_driver_thread();
// A negative duration is a kernel that runs until `standin_finish`.
void standin_launch(const char* name, uint32_t stream, int64_t duration_ns);
void standin_launch_forever();
// Ends all running kernels. It takes the driver's lock, like any call that reaches the GPU.
void standin_finish();
void standin_copy(uint32_t stream, uint64_t bytes, int direction, int source, int target);
void standin_memset(uint32_t stream, uint64_t bytes);
// As a capture does for each launch: adds a node to the one graph.
void standin_add_graph_node(const char* name);
void standin_add_graph_node_from_another_thread(const char* name);
// Clones the nodes, and reports each clone as both made and cloned.
void standin_instantiate_graph();
void standin_launch_graph(uint32_t stream);
// A negative size frees.
void standin_allocate(int64_t bytes);
void standin_record_event(uintptr_t event, uintptr_t stream);
void standin_wait_event(uintptr_t stream, uintptr_t event);
void standin_synchronize(uintptr_t stream);
void standin_slow_synchronize(uint32_t stream, int ms);
void standin_synchronize_device();
void standin_synchronize_event(uintptr_t event);
void standin_synchronize_context(uintptr_t context);
void standin_set_context(uintptr_t context);
// Makes the runtime call that has this place in STANDIN_CALLS, a list of names.
void standin_call(uint32_t index);
void standin_get_device();
void standin_profiler(bool start);
// Adds a context that only CUPTI reports.
void standin_add_context();
void standin_add_pointer_into_cupti();

// The rest are in CUPTI. This starts the driver through a static pointer, as the CUDA runtime does.
void standin_start();
// Whether allocations are followed, and whether launches are slowed by tracing.
bool standin_attached();
bool standin_tracing();
// Whether CUPTI has had no call since it detached.
bool standin_detached();
bool standin_attaching_or_detaching();
}

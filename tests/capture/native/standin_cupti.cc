// Stands in for libcupti, with the habits of the real one that the recorder depends on: a buffer for each
// thread, which is kept while it holds unfinished work; a thread's work that finishes in the order of its launch;
// records that are dropped when there is no buffer; and a way out that forgets everything.
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "standin.h"

#define DRIVER(name) CUPTI_DRIVER_TRACE_CBID_##name

namespace {

constexpr size_t kStride = 256;
constexpr uint32_t kUnfinishedBit = 1u << 31;
constexpr uint32_t kLaunch = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
                   kCopy = CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020,
                   kMemset = CUPTI_RUNTIME_TRACE_CBID_cudaMemsetAsync_v3020,
                   kRecord = CUPTI_RUNTIME_TRACE_CBID_cudaEventRecord_v3020,
                   kWait = CUPTI_RUNTIME_TRACE_CBID_cudaStreamWaitEvent_v3020,
                   kSynchronize = CUPTI_RUNTIME_TRACE_CBID_cudaStreamSynchronize_v3020,
                   kGetDevice = CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020;

struct Buffer {
  uint8_t* memory = nullptr;
  size_t size = 0, used = 0;
  bool unfinished = false;
};

// Work whose record is marked, since it or earlier work of its thread is still running.
struct Queued {
  uint8_t* record;
  uint64_t start, end;
};

struct State {
  std::recursive_mutex mutex;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  CUpti_CallbackFunc subscriber = nullptr;
  std::set<uint32_t> kinds, callbacks;
  std::set<std::string> names;
  std::map<pid_t, std::vector<Buffer>> buffers;
  std::map<pid_t, std::vector<Queued>> queued;
  size_t dropped = 0;
  int contexts = 1;
  bool was_disabled = false;
  std::atomic<bool> started{false}, leaving{false};
  std::atomic<uint32_t> correlation{0};
};
State& state = *new State;
#define LOCK std::lock_guard<std::recursive_mutex> lock(state.mutex)

// Any call does this.
void attach() {
  if (state.started) return;
  if (standin_driver.busy) standin_fail("attaching blocked launches until a running kernel ended");
  state.started = true;
}

uint64_t now() {
  timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

void deliver(const Buffer& buffer) { state.complete(nullptr, 0, buffer.memory, buffer.size, buffer.used); }

template <typename Record>
uint8_t* emit(CUpti_ActivityKind kind, Record record) {
  LOCK;
  if (!state.kinds.count(kind)) return nullptr;
  std::vector<Buffer>& mine = state.buffers[gettid()];
  if (mine.empty() || mine.back().used + kStride > mine.back().size) {
    if (!mine.empty() && !mine.back().unfinished) deliver(mine.back()), mine.pop_back();
    Buffer fresh;
    size_t most;
    state.request(&fresh.memory, &fresh.size, &most);
    if (!fresh.memory) return state.dropped++, nullptr;
    mine.push_back(fresh);
  }
  record.kind = kind;
  uint8_t* place = mine.back().memory + mine.back().used;
  std::memcpy(place, &record, sizeof record);
  mine.back().used += kStride;
  return place;
}

void emit_kernel(CUpti_ActivityKernel10 kernel, bool running) {
  LOCK;
  std::vector<Queued>& queued = state.queued[gettid()];
  if (running) standin_driver.busy = true;
  if (!running && queued.empty()) return void(emit(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, kernel));
  Queued work{nullptr, kernel.start, running ? 0 : kernel.end};
  kernel.start = kernel.end = 0;
  if (!(work.record = emit(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, kernel))) return;
  *reinterpret_cast<uint32_t*>(work.record) |= kUnfinishedBit;
  state.buffers[gettid()].back().unfinished = true;
  queued.push_back(work);
}

// Running work gets this end, or no times at all.
void fill_in_queued(uint64_t end) {
  for (auto& [thread, queued] : state.queued) {
    for (const Queued& work : queued) {
      auto* kernel = reinterpret_cast<CUpti_ActivityKernel10*>(work.record);
      if (work.end || end) kernel->start = work.start, kernel->end = work.end ? work.end : end;
      kernel->kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    }
    for (Buffer& buffer : state.buffers[thread]) buffer.unfinished = false;
  }
  state.queued.clear();
}

void call_back(CUpti_CallbackDomain domain, uint32_t id, const CUpti_CallbackData& data) {
  CUpti_CallbackFunc subscriber;
  {
    LOCK;
    subscriber = state.callbacks.count(domain << 16 | id) ? state.subscriber : nullptr;
  }
  if (subscriber) subscriber(nullptr, domain, id, &data);
}

// A runtime call around a driver call, which share a correlation id. An id of 0 leaves that one out.
uint32_t call(uint32_t runtime_id, uint32_t driver_id = 0, uintptr_t first = 0, uintptr_t second = 0) {
  uintptr_t arguments[] = {first, second};
  int result = 0;
  CUpti_CallbackData data{};
  data.functionParams = arguments;
  data.functionReturnValue = &result;
  data.correlationId = ++state.correlation;
  data.callbackSite = CUPTI_API_ENTER;
  call_back(CUPTI_CB_DOMAIN_RUNTIME_API, runtime_id, data);
  call_back(CUPTI_CB_DOMAIN_DRIVER_API, driver_id, data);
  data.callbackSite = CUPTI_API_EXIT;
  call_back(CUPTI_CB_DOMAIN_DRIVER_API, driver_id, data);
  call_back(CUPTI_CB_DOMAIN_RUNTIME_API, runtime_id, data);
  return data.correlationId;
}

template <typename Record>
Record work(uint32_t correlation, uint32_t stream, int64_t duration_ns) {
  Record record{};
  record.start = now();
  record.end = record.start + duration_ns;
  record.streamId = stream;
  record.correlationId = correlation;
  return record;
}

CUptiResult set(std::set<uint32_t>& enabled, uint32_t id, bool on) {
  LOCK;
  if (on) enabled.insert(id);
  else enabled.erase(id);
  return CUPTI_SUCCESS;
}

void emit_device() {
  CUpti_ActivityDevice5 device{};
  device.name = "Stand-in GPU";
  device.isCudaVisible = 1;
  std::memset(&device.uuid, 0xAB, sizeof device.uuid);
  emit(CUPTI_ACTIVITY_KIND_DEVICE, device);
}

// So that a forked child finds the lock free.
const int forks_safely =
    pthread_atfork([] { state.mutex.lock(); }, [] { state.mutex.unlock(); }, [] { new (&state.mutex) std::recursive_mutex; });
const bool hooked = standin_driver.on_version_call = [] { call(0, DRIVER(cuDriverGetVersion)); };

}  // namespace

extern "C" {

void standin_launch(const char* name, uint32_t stream, int64_t duration_ns) {
  auto kernel = work<CUpti_ActivityKernel10>(call(kLaunch, DRIVER(cuLaunchKernel)), stream, duration_ns);
  kernel.gridX = 2147483647, kernel.gridY = 65535, kernel.gridZ = 3;
  kernel.blockX = 1024, kernel.blockY = 2, kernel.blockZ = 64;
  kernel.registersPerThread = 255;
  kernel.staticSharedMemory = 49152, kernel.dynamicSharedMemory = 100000;
  LOCK;
  kernel.name = state.names.insert(name).first->c_str();
  emit_kernel(kernel, duration_ns < 0);
}

void standin_finish() {
  LOCK;
  fill_in_queued(now());
  standin_driver.busy = false;
}

void standin_copy(uint32_t stream, uint64_t bytes, int direction, int source, int target) {
  auto fill = [&](auto copy) {
    copy.bytes = bytes, copy.copyKind = direction, copy.srcKind = source, copy.dstKind = target;
    return copy;
  };
  if (direction != CUPTI_ACTIVITY_MEMCPY_KIND_PTOP)
    return void(emit(CUPTI_ACTIVITY_KIND_MEMCPY, fill(work<CUpti_ActivityMemcpy6>(call(kCopy), stream, 500))));
  auto copy = fill(work<CUpti_ActivityMemcpyPtoP4>(call(kCopy), stream, 500));
  copy.dstDeviceId = 1;
  emit(CUPTI_ACTIVITY_KIND_MEMCPY2, copy);
}

void standin_memset(uint32_t stream, uint64_t bytes) {
  auto memset = work<CUpti_ActivityMemset4>(call(kMemset), stream, 100);
  memset.bytes = bytes;
  emit(CUPTI_ACTIVITY_KIND_MEMSET, memset);
}

void standin_allocate(int64_t bytes) {
  CUpti_ActivityMemory4 memory{};
  memory.memoryOperationType =
      bytes > 0 ? CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION : CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE;
  memory.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  memory.bytes = std::abs(bytes);
  memory.timestamp = now();
  emit(CUPTI_ACTIVITY_KIND_MEMORY2, memory);
}

void standin_record_event(uintptr_t event, uintptr_t stream) { call(kRecord, DRIVER(cuEventRecord), event, stream); }
void standin_wait_event(uintptr_t stream, uintptr_t event) { call(kWait, DRIVER(cuStreamWaitEvent), stream, event); }
void standin_synchronize(uint32_t stream) { call(kSynchronize, DRIVER(cuStreamSynchronize), stream); }
void standin_synchronize_device() { call(0, DRIVER(cuCtxSynchronize)); }
void standin_synchronize_event(uintptr_t event) { call(0, DRIVER(cuEventSynchronize), event); }
void standin_get_device() { call(kGetDevice); }
void standin_profiler(bool start) { call(0, start ? DRIVER(cuProfilerStart) : DRIVER(cuProfilerStop)); }

void standin_capture(bool begin) {
  if (!begin) standin_driver.capturing = false;
  call(0, begin ? DRIVER(cuStreamBeginCapture_v2) : DRIVER(cuStreamEndCapture));
  if (begin) standin_driver.capturing = true;
}

void standin_make_node(bool by_capture) {
  CUpti_CallbackData data{};
  if (!by_capture) call_back(CUPTI_CB_DOMAIN_DRIVER_API, DRIVER(cuGraphClone), data);
  call_back(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, data);
  data.callbackSite = CUPTI_API_EXIT;
  if (!by_capture) call_back(CUPTI_CB_DOMAIN_DRIVER_API, DRIVER(cuGraphClone), data);
}

void standin_add_context() {
  LOCK;
  state.contexts++;
}

bool standin_attached() {
  LOCK;
  return state.subscriber && (state.was_disabled || state.kinds.count(CUPTI_ACTIVITY_KIND_MEMORY2));
}

bool standin_tracing() {
  LOCK;
  return state.was_disabled || state.kinds.count(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

bool standin_leaving() { return state.leaving; }
bool standin_away() { return !state.started; }

CUptiResult cuptiGetVersion(uint32_t* version) {
  attach();
  const char* chosen = std::getenv("STANDIN_CUPTI_VERSION");
  return *version = chosen ? std::atoi(chosen) : 130000, CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult, const char** text) { return *text = "STANDIN_ERROR", CUPTI_SUCCESS; }
CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute, size_t*, void*) { return CUPTI_SUCCESS; }

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  attach();
  LOCK;
  state.was_disabled = true;
  return set(state.kinds, kind, false);
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  LOCK;
  if (state.was_disabled && kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) standin_fail("a thread's kernels were lost");
  set(state.kinds, kind, true);
  if (kind == CUPTI_ACTIVITY_KIND_DEVICE) emit_device();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind) {
  LOCK;
  cuptiActivityEnable(kind);
  for (int i = 0; kind == CUPTI_ACTIVITY_KIND_CONTEXT && i < state.contexts; i++) emit(kind, CUpti_ActivityContext{});
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
  // Launches go on for a while before it blocks them.
  state.leaving = true;
  usleep(30'000);
  LOCK;
  if (standin_driver.busy) standin_fail("launches were blocked until a running kernel ended");
  state.subscriber = nullptr;
  state.kinds.clear(), state.callbacks.clear(), state.buffers.clear();
  state.correlation = 0;
  state.started = state.was_disabled = false;
  state.leaving = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext, uint32_t* id) { return *id = 0, CUPTI_SUCCESS; }

CUptiResult cuptiGetStreamIdEx(CUcontext, CUstream stream, uint8_t, uint32_t* id) {
  attach();
  return *id = reinterpret_cast<uintptr_t>(stream), CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  constexpr std::pair<uint32_t, const char*> kNames[] = {
      {kLaunch, "cudaLaunchKernel_v7000"}, {kCopy, "cudaMemcpyAsync_v3020"},
      {kMemset, "cudaMemsetAsync_v3020"},  {kRecord, "cudaEventRecord_v3020"},
      {kWait, "cudaStreamWaitEvent_v3020"}, {kSynchronize, "cudaStreamSynchronize_v3020"},
      {kGetDevice, "cudaGetDevice_v3020"}};
  for (auto [known, text] : kNames)
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && known == id) return *name = text, CUPTI_SUCCESS;
#define NAME(call) if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id == DRIVER(call)) return *name = #call, CUPTI_SUCCESS;
  NAME(cuLaunchKernel) NAME(cuEventRecord) NAME(cuStreamWaitEvent) NAME(cuStreamSynchronize) NAME(cuCtxSynchronize)
  NAME(cuEventSynchronize) NAME(cuProfilerStart) NAME(cuProfilerStop) NAME(cuDriverGetVersion)
  NAME(cuStreamBeginCapture_v2) NAME(cuStreamEndCapture) NAME(cuGraphClone)
  return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void*) {
  attach();
  LOCK;
  if (const char* error = std::getenv("STANDIN_ERROR")) return static_cast<CUptiResult>(std::atoi(error));
  if (state.subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  state.subscriber = callback;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&state);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  attach();
  LOCK;
  state.subscriber = nullptr;
  state.callbacks.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  return set(state.callbacks, domain << 16 | id, on);
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  LOCK;
  state.request = request, state.complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  attach();
  LOCK;
  if (flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) fill_in_queued(0);
  for (auto& [thread, buffers] : state.buffers) {
    std::vector<Buffer> kept;
    for (const Buffer& buffer : buffers)
      if (buffer.unfinished) kept.push_back(buffer);
      else deliver(buffer);
    buffers = kept;
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + kStride : buffer;
  if (next >= buffer + used) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  return *record = reinterpret_cast<CUpti_Activity*>(next), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
  LOCK;
  *dropped = state.dropped;
  state.dropped = 0;
  return CUPTI_SUCCESS;
}
}

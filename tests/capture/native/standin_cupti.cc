// Stands in for libcupti, with the behaviour of the real one that the recorder depends on. Each thread has a buffer,
// which is held back while it has unfinished work. A thread's records are completed in launch order. Records are
// dropped when there is no buffer. Detaching resets everything.
#include <cupti_activity.h>
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <iterator>
#include <mutex>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "standin.h"

namespace {

constexpr size_t kStride = 256;
constexpr uint32_t kUnfinishedBit = 1u << 31;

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
  uint32_t last_untraced_call = 0;
  bool was_disabled = false;
  std::atomic<bool> started{false}, detaching{false}, attaching{false};
  std::atomic<int> threads_inside{0};
};
State& state = *new State;
#define LOCK std::lock_guard<std::recursive_mutex> lock(state.mutex)

void handle(uint32_t domain, uint32_t id, const void* data);

// Any call to CUPTI attaches it.
void attach() {
  if (state.started) return;
  // Launches go on for a while before it blocks them.
  state.attaching = true;
  standin_load_module(0);
  usleep(10'000);
  state.attaching = false;
  if (!std::getenv("STANDIN_NO_CALLBACKS")) standin_driver.tool = handle;
  if (standin_is_busy()) standin_fail("attaching blocked launches until a running kernel ended");
  standin_driver.correlation = 0;
  state.started = true;
}

void deliver(const Buffer& buffer) { state.complete(nullptr, 0, buffer.memory, buffer.size, buffer.used); }

template <typename Record>
uint8_t* emit(CUpti_ActivityKind kind, Record record) {
  LOCK;
  if (!state.kinds.count(kind)) return nullptr;
  std::vector<Buffer>& mine = state.buffers[gettid()];
  if (mine.empty() || mine.back().used + kStride > mine.back().size) {
    if (!mine.empty() && !mine.back().unfinished) {
      deliver(mine.back());
      mine.pop_back();
    }
    Buffer fresh;
    size_t most;
    state.request(&fresh.memory, &fresh.size, &most);
    if (!fresh.memory) {
      state.dropped++;
      return nullptr;
    }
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
  if (!running && queued.empty()) {
    emit(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, kernel);
    return;
  }
  Queued work{nullptr, kernel.start, running ? 0 : kernel.end};
  kernel.start = kernel.end = 0;
  work.record = emit(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, kernel);
  if (!work.record) return;
  *reinterpret_cast<uint32_t*>(work.record) |= kUnfinishedBit;
  state.buffers[gettid()].back().unfinished = true;
  queued.push_back(work);
}

// Running work gets this end, or no times at all.
void fill_in_queued(uint64_t end) {
  for (auto& [thread, queued] : state.queued) {
    for (const Queued& work : queued) {
      auto* kernel = reinterpret_cast<CUpti_ActivityKernel10*>(work.record);
      if (work.end || end) {
        kernel->start = work.start;
        kernel->end = work.end ? work.end : end;
      }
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

void take_record(const CUpti_Activity* record, size_t size) {
  union {
    CUpti_ActivityKernel10 kernel;
    struct {
      CUpti_ActivityKind kind;
      uint8_t rest[kStride - sizeof kind];
    } other;
  } copy{};
  std::memcpy(&copy, record, size);
  if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
    emit(record->kind, copy.other);
    return;
  }
  LOCK;
  copy.kernel.name = state.names.insert(copy.kernel.name).first->c_str();
  bool running = !copy.kernel.end;
  // A launch that was under way as tracing began has a record, and no times.
  if (copy.kernel.correlationId <= state.last_untraced_call) copy.kernel.start = copy.kernel.end = 0;
  emit_kernel(copy.kernel, running);
}

void handle(uint32_t domain, uint32_t id, const void* data) {
  if (!state.started) return;
  state.threads_inside++;
  if (state.detaching) standin_fail("a thread went into memory that CUPTI was freeing");
  if (domain == kRecordDomain) take_record(static_cast<const CUpti_Activity*>(data), id);
  else if (domain == kSleepDomain) usleep(1000 * id);
  else if (domain == kFinishDomain) { LOCK; fill_in_queued(now()); }
  else call_back(static_cast<CUpti_CallbackDomain>(domain), id, *static_cast<const CUpti_CallbackData*>(data));
  state.threads_inside--;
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

}  // namespace

extern "C" {

void standin_start() { cuInit(0); }

bool standin_attached() {
  LOCK;
  return state.subscriber && (state.was_disabled || state.kinds.count(CUPTI_ACTIVITY_KIND_MEMORY2));
}

bool standin_tracing() {
  LOCK;
  return state.was_disabled || state.kinds.count(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

bool standin_attaching_or_detaching() { return state.detaching || state.attaching; }
bool standin_detached() { return !state.started; }

CUptiResult cuptiGetVersion(uint32_t* version) {
  attach();
  const char* chosen = std::getenv("STANDIN_CUPTI_VERSION");
  *version = chosen ? std::atoi(chosen) : 130000;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult, const char** text) {
  *text = "STANDIN_ERROR";
  return CUPTI_SUCCESS;
}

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
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) state.last_untraced_call = standin_driver.correlation;
  if (kind == CUPTI_ACTIVITY_KIND_DEVICE) emit_device();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind) {
  LOCK;
  cuptiActivityEnable(kind);
  for (uint32_t i = 0; kind == CUPTI_ACTIVITY_KIND_CONTEXT && i <= standin_driver.contexts; i++) emit(kind, CUpti_ActivityContext{});
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
  // Launches go on for a while before it blocks them.
  state.detaching = true;
  if (state.threads_inside) standin_fail("CUPTI freed memory that a thread was using");
  usleep(30'000);
  LOCK;
  if (standin_is_busy()) standin_fail("launches were blocked until a running kernel ended");
  state.subscriber = nullptr;
  state.kinds.clear();
  state.callbacks.clear();
  state.buffers.clear();
  state.started = state.was_disabled = false;
  state.detaching = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* time) {
  *time = now();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  standin_driver.given_clock = clock;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetContextId(CUcontext context, uint32_t* id) {
  *id = reinterpret_cast<uintptr_t>(context) & 0xFF;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t* id) {
  *id = reinterpret_cast<uintptr_t>(context) >> 8;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) {
  *id = reinterpret_cast<uintptr_t>(node);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t, uint32_t* id) {
  attach();
  uintptr_t owner = reinterpret_cast<uintptr_t>(stream) >> 32;
  if (context && owner && owner != reinterpret_cast<uintptr_t>(context)) return CUPTI_ERROR_INVALID_STREAM;
  *id = reinterpret_cast<uintptr_t>(stream);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  constexpr std::pair<uint32_t, const char*> kNames[] = {
      {kLaunch, "cudaLaunchKernel_v7000"}, {kCopy, "cudaMemcpyAsync_v3020"},
      {kMemset, "cudaMemsetAsync_v3020"},  {kRecord, "cudaEventRecord_v3020"},
      {kWait, "cudaStreamWaitEvent_v3020"}, {kSynchronize, "cudaStreamSynchronize_v3020"},
      {kGetDevice, "cudaGetDevice_v3020"}};
  *name = nullptr;
  for (auto [known, text] : kNames)
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && known == id) *name = text;
#define NAME(call) if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id == DRIVER(call)) *name = #call;
  NAME(cuLaunchKernel) NAME(cuEventRecord) NAME(cuStreamWaitEvent) NAME(cuStreamSynchronize) NAME(cuCtxSynchronize)
  NAME(cuEventSynchronize) NAME(cuProfilerStart) NAME(cuProfilerStop) NAME(cuDriverGetVersion)
  NAME(cuStreamBeginCapture_v2) NAME(cuStreamEndCapture) NAME(cuCtxCreate_v4) NAME(cuCtxDestroy_v2)
  NAME(cuGraphLaunch) NAME(cuCtxSynchronize_v2)
  static const auto& named = *[] {
    std::istringstream words(std::getenv("STANDIN_CALLS") ?: "");
    return new std::vector<std::string>(std::istream_iterator<std::string>(words), {});
  }();
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && id - kNamedCalls < named.size()) *name = named[id - kNamedCalls].c_str();
  return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void*) {
  Dl_info self;
  dladdr(&kStride, &self);
  const char* refusing = std::getenv("STANDIN_REFUSING_FILE");
  if (refusing && std::strstr(self.dli_fname, refusing)) return CUPTI_ERROR_INVALID_DEVICE;
  attach();
  LOCK;
  if (const char* error = std::getenv("STANDIN_ERROR")) return static_cast<CUptiResult>(std::atoi(error));
  if (state.subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  state.subscriber = callback;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&state);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* data, CUpti_SubscriberParams*) {
  return cuptiSubscribe(handle, callback, data);
}

// Its buffers are never used. It fails while CUPTI still serves another profiler.
CUptiResult cuptiActivityRegisterCallbacks_v2(CUpti_SubscriberHandle, void (*)(), void (*)()) {
  LOCK;
  return state.kinds.empty() ? CUPTI_SUCCESS : CUPTI_ERROR_NOT_COMPATIBLE;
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
  state.request = request;
  state.complete = complete;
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
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
  LOCK;
  *dropped = state.dropped;
  state.dropped = 0;
  return CUPTI_SUCCESS;
}
}

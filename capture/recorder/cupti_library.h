// Finds and loads CUPTI. The recorder links to nothing of CUDA.
#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include <atomic>

namespace lanescope {

struct Spool;

#define LANESCOPE_CUPTI_FUNCTIONS(X)                                                                     \
  X(GetVersion) X(GetResultString) X(GetCallbackName) X(GetStreamIdEx) X(GetDeviceId) X(SetThreadIdType) \
  X(Subscribe) X(Unsubscribe) X(EnableCallback) X(ActivityEnable) X(ActivityEnableAndDump)               \
  X(ActivityDisable) X(ActivityRegisterCallbacks) X(ActivityGetNextRecord) X(ActivityFlushAll)           \
  X(ActivityGetNumDroppedRecords) X(ActivitySetAttribute)

struct Cupti {
#define X(name) decltype(&cupti##name) name;
  LANESCOPE_CUPTI_FUNCTIONS(X)
#undef X
  // The process that is tracing. A forked child must leave its parent's CUPTI alone.
  std::atomic<uint32_t> owner;
};
extern Cupti cupti;

// Fills `cupti`, or tells the spool why not.
bool load_cupti(Spool& out);
// Tells the spool when `result` is a failure.
bool succeeded(Spool& out, CUptiResult result);
// The number that activity records give this stream, or 0.
uint32_t stream_id(CUcontext context, CUstream stream, bool per_thread);

}  // namespace lanescope

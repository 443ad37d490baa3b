#include "tracing.h"

#include "buffers.h"
#include "calls.h"
#include "control.h"

namespace lanescope::tracing {
namespace {

CUptiResult set_kind(CUpti_ActivityKind kind, bool enabled) {
  return enabled ? cupti.ActivityEnable(kind) : cupti.ActivityDisable(kind);
}

void set_flag(CUpti_ActivityAttribute attribute) {
  uint8_t on = 1;
  size_t size = sizeof on;
  cupti.ActivitySetAttribute(attribute, &size, &on);
}

}  // namespace

bool begin(Spool& out) {
  buffers::allocate();
  set_flag(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER);
  set_flag(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER);
  cupti.SetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
  if (!succeeded(out, cupti.ActivityRegisterCallbacks(buffers::lend, buffers::take_back))) return false;
  if (!succeeded(out, cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_DEVICE))) return false;
  // The memory in use is known only if no allocation is missed.
  cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_MEMORY2);
  return true;
}

bool set_enabled(Spool& out, bool enabled) {
  // Calls are followed first and left last, so that work at the edge of a pause has its call.
  if (enabled) calls::follow(true);
  if (!succeeded(out, set_kind(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, enabled))) return false;
  for (auto kind : {CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET})
    set_kind(kind, enabled);
  if (control().apis != Apis::None) set_kind(CUPTI_ACTIVITY_KIND_OVERHEAD, enabled);
  calls::follow(enabled);
  return true;
}

void end() {
  cupti.ActivityDisable(CUPTI_ACTIVITY_KIND_MEMORY2);
  cupti.ActivityDisable(CUPTI_ACTIVITY_KIND_DEVICE);
}

}  // namespace lanescope::tracing

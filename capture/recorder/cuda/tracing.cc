#include "cuda/tracing.h"

#include "core/control.h"
#include "core/spool.h"
#include "cuda/buffers.h"
#include "cuda/callbacks.h"
#include "cuda/calls.h"
#include "cuda/cupti_clock.h"

namespace lanescope::tracing {
namespace {

constexpr CUpti_ActivityKind kTransfers[] = {CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
                                             CUPTI_ACTIVITY_KIND_MEMSET};

void set_flag(CUpti_ActivityAttribute attribute) {
  uint8_t on = 1;
  size_t size = sizeof on;
  cupti.ActivitySetAttribute(attribute, &size, &on);
}

bool connect_buffers(Spool& out) {
  buffers::allocate();
  set_flag(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER);
  set_flag(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER);
  cupti.SetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
  return succeeded(out, cupti.ActivityRegisterCallbacks(buffers::lend, buffers::take_back));
}

}  // namespace

bool attach(Spool& out) {
  if (!callbacks::subscribe(out)) return false;
  cupti.detached = false;
  cupti_clock::identify();
  if (!connect_buffers(out) || !succeeded(out, cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_DEVICE))) {
    callbacks::unsubscribe();
    return false;
  }
  // Resets the count. After a detach it includes a record that CUPTI made before it had buffers again.
  size_t dropped;
  cupti.ActivityGetNumDroppedRecords(nullptr, 0, &dropped);
  // The memory in use is known only if no allocation is missed.
  cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_MEMORY2);
  return true;
}

bool begin(Spool& out) {
  // Calls come first, so that the first work has its call.
  calls::set_enabled(true);
  if (control().apis != Apis::None) callbacks::watch_calls();
  if (!succeeded(out, cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL))) {
    calls::set_enabled(false);
    return false;
  }
  for (auto kind : kTransfers) cupti.ActivityEnable(kind);
  if (control().apis != Apis::None) cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_OVERHEAD);
  return true;
}

void end() {
  if (cupti.detached) return;
  for (auto kind : kTransfers) cupti.ActivityDisable(kind);
  for (auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_OVERHEAD, CUPTI_ACTIVITY_KIND_MEMORY2,
                    CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONTEXT})
    cupti.ActivityDisable(kind);
}

}  // namespace lanescope::tracing

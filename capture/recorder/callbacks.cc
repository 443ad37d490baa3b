#include "callbacks.h"

#include <cupti_driver_cbid.h>

#include "capture_range.h"
#include "collector.h"
#include "control.h"
#include "cupti_library.h"
#include "os.h"
#include "spool.h"
#include "tune.h"

#define DRIVER(name) CUPTI_DRIVER_TRACE_CBID_##name

namespace lanescope::callbacks {
namespace {

CUpti_SubscriberHandle subscriber;
std::atomic<bool> profiler_started;
std::atomic<int> messages;

// Each of these calls takes its event and its stream as its first two arguments, in some order.
void note_event(Spool& out, uint32_t id, const CUpti_CallbackData& call) {
  auto* arguments = static_cast<void* const*>(call.functionParams);
  bool waits = id == DRIVER(cuStreamWaitEvent) || id == DRIVER(cuStreamWaitEvent_ptsz);
  bool records = !waits && id != DRIVER(cuEventSynchronize);
  Row row = make_row(records ? Type::EventRecord : Type::EventUse, os::wall_ns());
  row.correlation = call.correlationId;
  row.set_wide(0, reinterpret_cast<uintptr_t>(arguments[waits]));
  if (records) {
    bool per_thread = id == DRIVER(cuEventRecord_ptsz) || id == DRIVER(cuEventRecordWithFlags_ptsz);
    cupti.GetStreamIdEx(call.context, static_cast<CUstream>(arguments[1]), per_thread, &row.where);
  }
  out.cpu.append(row);
}

void on_call(Spool& out, uint32_t id, const CUpti_CallbackData& call) {
  bool entering = call.callbackSite == CUPTI_API_ENTER;
  if (id == DRIVER(cuProfilerStart)) {
    if (!entering && !profiler_started.exchange(true)) capture_range::enter();
  } else if (id == DRIVER(cuProfilerStop)) {
    if (entering && profiler_started.exchange(false)) capture_range::leave();
  } else if (entering) {
    note_event(out, id, call);
  }
}

void on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  Spool* out = spool();
  if (!out || out->process != cupti.owner) return;
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) on_call(*out, id, *static_cast<const CUpti_CallbackData*>(data));
  if (domain == CUPTI_CB_DOMAIN_STATE && messages++ < 4) {
    auto& said = static_cast<const CUpti_StateData*>(data)->notification;
    out->problem(Problem::CuptiSaid, said.result, said.message);
    if (id == CUPTI_CBID_STATE_FATAL_ERROR) collector::abandon();
  }
}

}  // namespace

bool subscribe(Spool& out) {
  if (!tune("SUBSCRIBE", 1)) return true;
  if (!succeeded(out, cupti.Subscribe(&subscriber, on_callback, nullptr))) return false;
  cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
  if (control().trigger == Trigger::CudaProfiler)
    for (uint32_t id : {DRIVER(cuProfilerStart), DRIVER(cuProfilerStop)})
      cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  return true;
}

void unsubscribe() { cupti.Unsubscribe(subscriber); }

void follow_events(bool enabled) {
  if (!subscriber || !tune("EVENTS", 1)) return;
  for (uint32_t id : {DRIVER(cuEventRecord), DRIVER(cuEventRecord_ptsz), DRIVER(cuEventRecordWithFlags),
                      DRIVER(cuEventRecordWithFlags_ptsz), DRIVER(cuStreamWaitEvent), DRIVER(cuStreamWaitEvent_ptsz),
                      DRIVER(cuEventSynchronize)})
    cupti.EnableCallback(enabled, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
}

}  // namespace lanescope::callbacks

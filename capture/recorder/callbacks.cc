#include "callbacks.h"

#include <cupti_driver_cbid.h>

#include "calls.h"
#include "capture_range.h"
#include "collector.h"
#include "control.h"
#include "cupti_library.h"
#include "spool.h"

#define DRIVER(name) CUPTI_DRIVER_TRACE_CBID_##name

namespace lanescope::callbacks {
namespace {

CUpti_SubscriberHandle subscriber;
std::atomic<bool> profiler_started;
std::atomic<int> messages;

void on_call(CUpti_CallbackDomain domain, uint32_t id, const CUpti_CallbackData& call) {
  bool entering = call.callbackSite == CUPTI_API_ENTER;
  bool triggers = domain == CUPTI_CB_DOMAIN_DRIVER_API && control().trigger == Trigger::CudaProfiler;
  if (triggers && id == DRIVER(cuProfilerStart)) {
    if (!entering && !profiler_started.exchange(true)) capture_range::enter();
  } else if (triggers && id == DRIVER(cuProfilerStop)) {
    if (entering && profiler_started.exchange(false)) capture_range::leave();
  } else {
    calls::note(domain, id, call);
  }
}

void on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API || domain == CUPTI_CB_DOMAIN_RUNTIME_API)
    return on_call(domain, id, *static_cast<const CUpti_CallbackData*>(data));
  Spool* out = spool();
  if (domain == CUPTI_CB_DOMAIN_STATE && out && out->process == cupti.owner && messages++ < 4) {
    auto& said = static_cast<const CUpti_StateData*>(data)->notification;
    out->problem(Problem::CuptiSaid, said.result, said.message);
    if (id == CUPTI_CBID_STATE_FATAL_ERROR) collector::abandon();
  }
}

}  // namespace

bool subscribe(Spool& out) {
  if (!succeeded(out, cupti.Subscribe(&subscriber, on_callback, nullptr))) return false;
  cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
  calls::subscribe(subscriber);
  if (control().trigger == Trigger::CudaProfiler)
    for (uint32_t id : {DRIVER(cuProfilerStart), DRIVER(cuProfilerStop)})
      cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  return true;
}

void unsubscribe() { cupti.Unsubscribe(subscriber); }

}  // namespace lanescope::callbacks

#include "cuda/callbacks.h"

#include <cupti_driver_cbid.h>

#include <utility>

#include "core/capture_range.h"
#include "core/control.h"
#include "core/spool.h"
#include "cuda/calls.h"
#include "cuda/collector.h"
#include "cuda/cupti_library.h"
#include "cuda/detacher.h"
#include "cuda/driver.h"
#include "cuda/graph_stacks.h"

namespace lanescope::callbacks {
namespace {

constexpr uint32_t kProfilerStart = CUPTI_DRIVER_TRACE_CBID_cuProfilerStart;
constexpr uint32_t kProfilerStop = CUPTI_DRIVER_TRACE_CBID_cuProfilerStop;
constexpr int kMaxMessages = 4;

CUpti_SubscriberHandle subscriber;
bool watching;
std::atomic<bool> profiler_started;
std::atomic<int> messages;
thread_local bool ignored;
uint32_t own_latest_id;
uint64_t own_callback_count;

void on_profiler_call(bool starts) {
  if (profiler_started.exchange(starts) == starts) return;
  if (starts) capture_range::enter();
  else capture_range::leave();
}

void on_call(CUpti_CallbackDomain domain, uint32_t id, const CUpti_CallbackData& call) {
  if (ignored) {
    own_latest_id = call.correlationId;
    own_callback_count++;
    return;
  }
  bool entering = call.callbackSite == CUPTI_API_ENTER;
  bool is_trigger = control().trigger == Trigger::CudaProfiler && domain == CUPTI_CB_DOMAIN_DRIVER_API &&
                    (id == kProfilerStart || id == kProfilerStop);
  if (is_trigger) {
    if (entering) on_profiler_call(id == kProfilerStart);
    return;
  }
  if (entering) detacher->call_begins(domain, id, call);
  calls::on_callback(domain, id, call);
  if (!entering) detacher->call_ends(domain, id, call);
}

void on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API || domain == CUPTI_CB_DOMAIN_RUNTIME_API) {
    on_call(domain, id, *static_cast<const CUpti_CallbackData*>(data));
    return;
  }
  if (domain == CUPTI_CB_DOMAIN_RESOURCE) graph_stacks::on_callback(id, *static_cast<const CUpti_ResourceData*>(data));
  Spool* out = spool();
  if (domain == CUPTI_CB_DOMAIN_STATE && out && out->process == cupti.owner && messages++ < kMaxMessages) {
    auto& notification = static_cast<const CUpti_StateData*>(data)->notification;
    out->problem(Problem::CuptiMessage, notification.result, notification.message);
    if (id == CUPTI_CBID_STATE_FATAL_ERROR) collector::abandon();
  }
}

}  // namespace

bool subscribe(Spool& out) {
  CUptiResult result = cupti.Subscribe(&subscriber, on_callback, nullptr);
  while (result != CUPTI_SUCCESS && replace_cupti(result)) result = cupti.Subscribe(&subscriber, on_callback, nullptr);
  if (!succeeded(out, result)) return false;
  watching = false;
  detacher->subscribed(subscriber);
  graph_stacks::subscribe(subscriber);
  if (control().trigger == Trigger::CudaProfiler)
    for (uint32_t id : {kProfilerStart, kProfilerStop}) cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
  cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion);
  return true;
}

void watch_calls() {
  if (!std::exchange(watching, true)) calls::subscribe(subscriber);
}

void unsubscribe() {
  if (!cupti.detached) cupti.Unsubscribe(subscriber);
}

void ignore_this_thread() { ignored = true; }

uint32_t next_id() {
  driver::cuda_version();
  return own_latest_id;
}

uint64_t own_callbacks() { return own_callback_count; }

}  // namespace lanescope::callbacks

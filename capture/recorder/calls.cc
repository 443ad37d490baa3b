#include "calls.h"

#include <initializer_list>
#include <string_view>

#include "control.h"
#include "os.h"
#include "row_queue.h"
#include "spool.h"

namespace lanescope::calls {
namespace {

// Well above today's ids, so that a newer CUPTI's calls are found too.
constexpr uint32_t kIds = 2048;
// Indices for the two APIs.
constexpr int kDriver = 0, kRuntime = 1;
constexpr CUpti_CallbackDomain kDomains[] = {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API};

// The numbers of the waits are in the spool.
enum class Role : uint8_t { Plain, WaitsForEvent, HoldsStream, WaitsForStream, WaitsForDevice, RecordsEvent };

struct Function {
  Text name;
  Role role;
  bool per_thread_stream, returns_status;
};
Function functions[2][kIds];
RowQueue queue;
std::atomic<bool> following;
bool has_callbacks;

struct Caller {
  uint32_t thread;
  struct {
    uint32_t correlation;
    int64_t start;
  } latest[2];
};
thread_local Caller caller;

bool holds_any(std::string_view name, std::initializer_list<const char*> words) {
  for (const char* word : words)
    if (name.find(word) != name.npos) return true;
  return false;
}

// The calls that start work, wait for it, or are known to stall.
bool is_chosen(std::string_view name) {
  return !holds_any(name, {"Node", "Get", "Attribute"}) &&
         holds_any(name, {"Launch", "Memcpy", "Memset", "Synchronize", "Malloc", "MemAlloc", "HostAlloc", "Free",
                          "WaitEvent", "EventRecord", "HostRegister", "HostUnregister", "MemPrefetch", "MemCreate",
                          "MemMap", "MemUnmap", "MemRelease", "GraphInstantiate", "GraphUpload"});
}

// The runtime's waits pass through these too.
Role role_of(std::string_view name) {
  if (name == "cuEventSynchronize") return Role::WaitsForEvent;
  if (name == "cuStreamWaitEvent") return Role::HoldsStream;
  if (name == "cuStreamSynchronize") return Role::WaitsForStream;
  if (name == "cuCtxSynchronize") return Role::WaitsForDevice;
  if (name == "cuEventRecord" || name == "cuEventRecordWithFlags") return Role::RecordsEvent;
  return Role::Plain;
}

void note_role(const Function& function, const CUpti_CallbackData& call, Row row) {
  // Each of these calls has its event and its stream, if any, as its first arguments.
  auto* arguments = static_cast<void* const*>(call.functionParams);
  Role role = function.role;
  bool records = role == Role::RecordsEvent;
  row.type = records ? Type::EventRecord : Type::Wait;
  row.detail[2] = static_cast<uint32_t>(role);
  if (role == Role::WaitsForDevice) {
    uint32_t device = UINT8_MAX;
    cupti.GetDeviceId(call.context, &device);
    row.device = device;
  } else if (role != Role::WaitsForEvent) {
    cupti.GetStreamIdEx(call.context, static_cast<CUstream>(arguments[records]), function.per_thread_stream, &row.where);
  }
  if (role != Role::WaitsForDevice && role != Role::WaitsForStream)
    row.set_wide(0, reinterpret_cast<uintptr_t>(arguments[role == Role::HoldsStream]));
  queue.push(row);
}

}  // namespace

void subscribe(CUpti_SubscriberHandle subscriber) {
  bool wanted = control().apis != Apis::None, will_switch = !control().recording() || control().trigger != Trigger::None;
  if (!wanted && !will_switch) return;
  has_callbacks = true;
  if (wanted) queue.prepare();
  for (int api : {kDriver, kRuntime}) {
    for (uint32_t id = 1; id < kIds; id++) {
      const char* full = nullptr;
      if (cupti.GetCallbackName(kDomains[api], id, &full) != CUPTI_SUCCESS || !full) continue;
      // Without the suffixes of cudaMemcpy_ptds_v7000 and cuMemAlloc_v2.
      std::string_view name(full, std::strcspn(full, "_"));
      if (control().apis != Apis::All && !is_chosen(name)) continue;
      functions[api][id] = {Text(name.data(), name.size()), role_of(name), holds_any(full, {"_ptsz"}),
                            !holds_any(name, {"cudaGetError", "cudaCreateChannelDesc"})};
      cupti.EnableCallback(1, subscriber, kDomains[api], id);
    }
  }
}

bool subscribed() { return has_callbacks; }

void follow(bool enabled) { following = enabled && control().apis != Apis::None; }

void note(CUpti_CallbackDomain domain, uint32_t id, const CUpti_CallbackData& call) {
  int api = domain == kDomains[kRuntime] ? kRuntime : kDriver;
  bool entering = call.callbackSite == CUPTI_API_ENTER;
  if (id >= kIds || (entering && !following.load(std::memory_order_relaxed))) return;
  const Function& function = functions[api][id];
  Caller& me = caller;
  // A driver call has the correlation id of the runtime call that makes it, which stands for both.
  bool inner = api == kDriver && call.correlationId == me.latest[kRuntime].correlation;
  if (inner && function.role == Role::Plain) return;
  if (entering) return void(me.latest[api] = {call.correlationId, os::wall_ns()});
  // A call that began during a pause.
  if (call.correlationId != me.latest[api].correlation) return;

  Row row = make_row(Type::Api, me.latest[api].start, os::wall_ns());
  row.correlation = call.correlationId;
  auto* result = static_cast<const uint32_t*>(call.functionReturnValue);
  uint32_t error = function.returns_status && result ? *result : 0;
  if (function.role != Role::Plain && !error) note_role(function, call, row);
  if (inner) return;
  if (!me.thread) me.thread = os::thread_id();
  row.where = me.thread;
  row.detail[0] = error;
  row.name = api * kIds + id;
  queue.push(row);
}

uint64_t drain(Spool& out) {
  if (uint64_t dropped = queue.take_dropped()) out.status.dropped(Loss::Buffers, dropped);
  return queue.drain([&](const Row& row) {
    if (row.type != Type::Api) return void(out.gpu.append(row));
    out.name_thread_once(row.where);
    out.gpu.append(row, functions[row.name / kIds][row.name % kIds].name);
  });
}

}  // namespace lanescope::calls

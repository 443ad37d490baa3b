#include "tracing.h"

#include <string_view>

#include "buffers.h"
#include "callbacks.h"
#include "control.h"
#include "tune.h"

namespace lanescope::tracing {
namespace {

// Well above today's ids, so that a newer CUPTI's calls are found too.
constexpr uint32_t kApiIds = 2048;

struct Api {
  CUpti_ActivityKind kind;
  CUpti_CallbackDomain domain;
  Text names[kApiIds];
};
Api runtime{CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_CB_DOMAIN_RUNTIME_API, {}};
Api driver{CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_CB_DOMAIN_DRIVER_API, {}};

// The calls that start work, wait for it, or are known to stall.
bool is_chosen(std::string_view name) {
  for (const char* word : {"Node", "Get", "Attribute"})
    if (name.find(word) != name.npos) return false;
  for (const char* word : {"Launch", "Memcpy", "Memset", "Synchronize", "Malloc", "MemAlloc", "HostAlloc", "Free",
                           "WaitEvent", "EventRecord", "HostRegister", "HostUnregister", "MemPrefetch", "MemCreate",
                           "MemMap", "MemUnmap", "MemRelease", "GraphInstantiate", "GraphUpload"})
    if (name.find(word) != name.npos) return true;
  return false;
}

void find_names(Api& api) {
  for (uint32_t id = 1; id < kApiIds; id++) {
    const char* name = nullptr;
    if (cupti.GetCallbackName(api.domain, id, &name) != CUPTI_SUCCESS || !name) continue;
    // Without the suffixes of cudaMemcpy_ptds_v7000 and cuMemAlloc_v2.
    if (control().apis == Apis::All || is_chosen(name)) api.names[id] = Text(name, std::strcspn(name, "_"));
  }
}

CUptiResult set_kind(CUpti_ActivityKind kind, bool enabled) {
  return enabled ? cupti.ActivityEnable(kind) : cupti.ActivityDisable(kind);
}

void set_api(const Api& api, decltype(cupti.ActivityEnableDriverApi) set_one, bool enabled) {
  // Before CUDA 12.5 CUPTI reports every call, and `api_name` filters them.
  if (control().apis == Apis::All || !set_one) return void(set_kind(api.kind, enabled));
  int mode = tune("MODE", 0), bad = 0;
  if (mode == 1) {
    set_kind(api.kind, enabled);
    for (uint32_t id = 1; enabled && id < kApiIds; id++) if (!api.names[id].size) set_one(id, 0);
    return;
  }
  if (mode == 3 && enabled) set_kind(api.kind, true), set_kind(api.kind, false);
  for (uint32_t id = 1; id < kApiIds; id++)
    if (api.names[id].size) bad |= set_one(id, enabled);
  if (bad) fprintf(stderr, "set_one %d\n", bad);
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
  if (tune("PINNED", 0)) set_flag(CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED);
  cupti.SetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
  if (!succeeded(out, cupti.ActivityRegisterCallbacks(buffers::lend, buffers::take_back))) return false;
  if (control().apis != Apis::None) {
    find_names(runtime);
    find_names(driver);
  }
  // Polling an unfinished event is no wait.
  if (cupti.ActivityEnableAllSyncRecords) cupti.ActivityEnableAllSyncRecords(0);
  if (!succeeded(out, cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_DEVICE))) return false;
  // The memory in use is known only if no allocation is missed.
  if (tune("MEMORY", 1)) cupti.ActivityEnable(CUPTI_ACTIVITY_KIND_MEMORY2);
  return true;
}

bool set_enabled(Spool& out, bool enabled) {
  if (!succeeded(out, set_kind(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, enabled))) return false;
  for (auto kind : {CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET})
    set_kind(kind, enabled);
  if (control().apis == Apis::None) return true;
  if (tune("OVERHEAD", 1)) set_kind(CUPTI_ACTIVITY_KIND_OVERHEAD, enabled);
  if (tune("SYNC", 1)) set_kind(CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, enabled);
  set_api(runtime, cupti.ActivityEnableRuntimeApi, enabled);
  set_api(driver, cupti.ActivityEnableDriverApi, enabled);
  callbacks::follow_events(enabled);
  return true;
}

void end() {
  cupti.ActivityDisable(CUPTI_ACTIVITY_KIND_MEMORY2);
  cupti.ActivityDisable(CUPTI_ACTIVITY_KIND_DEVICE);
}

const Text* api_name(CUpti_ActivityKind kind, uint32_t id) {
  const Api& api = kind == runtime.kind ? runtime : driver;
  return id < kApiIds && api.names[id].size ? &api.names[id] : nullptr;
}

}  // namespace lanescope::tracing

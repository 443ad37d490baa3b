#include "hold.h"

#include <string_view>

#include "os.h"

namespace lanescope::hold {
namespace {

constexpr int64_t kLongest = 5 * os::kSecond, kQuietAfterGraphNode = 400 * os::kMillisecond;

enum class Effect : uint8_t { None, BeginsCapture, EndsCapture, ChangesContext };
std::atomic<Effect> effects[kCallIds];
std::atomic<uint32_t> holding, under_way;
std::atomic<int64_t> graph_node_ns;
int64_t began_ns;
std::atomic<CUcontext> held_contexts[64];

Effect effect_of(std::string_view name) {
  if (holds_any(name, {"cuStreamBeginCapture"})) return Effect::BeginsCapture;
  if (holds_any(name, {"cuStreamEndCapture"})) return Effect::EndsCapture;
  bool changes = holds_any(name, {"CtxCreate", "CtxDestroy", "PrimaryCtxRetain", "PrimaryCtxRelease", "PrimaryCtxReset"});
  return changes ? Effect::ChangesContext : Effect::None;
}

void wait_out(CUcontext context) {
  for (auto& slot : held_contexts)
    if (CUcontext none = nullptr; slot.compare_exchange_strong(none, context) || none == context) break;
  for (int64_t deadline = os::steady_ns() + kLongest; holding && os::steady_ns() < deadline;)
    os::wait(holding, 1, os::kSecond);
}

// The start of a capture may have come before CUPTI did.
void finish_one() {
  for (uint32_t count = under_way; count && !under_way.compare_exchange_weak(count, count - 1);) {}
}

}  // namespace

void subscribe(CUpti_SubscriberHandle subscriber) {
  under_way = 0;
  for_each_call(CUPTI_CB_DOMAIN_DRIVER_API, [&](uint32_t id, const char* name) {
    if ((effects[id] = effect_of(name)) != Effect::None) cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  });
  cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED);
}

void pass(CUpti_CallbackDomain domain, uint32_t id, const CUpti_CallbackData& call) {
  bool known = domain == CUPTI_CB_DOMAIN_DRIVER_API && id < kCallIds;
  Effect effect = known ? effects[id].load(std::memory_order_relaxed) : Effect::None;
  if (call.callbackSite == CUPTI_API_ENTER) {
    // Counted first: either `begin` sees the count, or this thread sees the hold.
    if (effect == Effect::BeginsCapture || effect == Effect::ChangesContext) under_way++;
    if (holding) wait_out(call.context);
  } else if (effect != Effect::None) {
    auto* result = static_cast<const CUresult*>(call.functionReturnValue);
    if (effect != Effect::BeginsCapture || (result && *result != CUDA_SUCCESS)) finish_one();
  }
}

// This shows a capture whose start we did not see.
void note_graph_node() { graph_node_ns = os::steady_ns(); }

bool begin() {
  if (under_way || os::steady_ns() - graph_node_ns < kQuietAfterGraphNode) return false;
  for (auto& slot : held_contexts) slot = nullptr;
  began_ns = os::steady_ns();
  holding = 1;
  if (under_way) return end(), false;
  return true;
}

std::vector<CUcontext> contexts() {
  std::vector<CUcontext> found;
  for (CUcontext context : held_contexts)
    if (context) found.push_back(context);
  return found;
}

bool unbroken() { return os::steady_ns() - began_ns < kLongest - os::kSecond; }

void end() {
  holding = 0;
  os::wake(holding);
}

}  // namespace lanescope::hold

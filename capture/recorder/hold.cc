#include "hold.h"

#include <pthread.h>

#include <cerrno>
#include <string_view>

#include "control.h"
#include "os.h"

namespace lanescope::hold {
namespace {

constexpr int64_t kLongest = 5 * os::kSecond, kLongestWhileDetaching = 30 * os::kSecond;
constexpr int64_t kQuietAfterGraphNode = 400 * os::kMillisecond;

enum class Effect : uint8_t { None, MakesNodes, Watched, BeginsCapture, EndsCapture, ChangesContext };
std::atomic<Effect> effects[kCallIds];
std::atomic<uint32_t> holding, waiting, delicate, attachment, threads;
std::atomic<int64_t> graph_node_ns, began_ns;
std::atomic<CUcontext> held_contexts[64];

// One for each thread, up to this many, so that threads do not fight over a cache line.
struct alignas(64) Tally {
  std::atomic<uint64_t> count;  // calls begun, times kBegun, plus calls under way
} tallies[64];
constexpr uint64_t kBegun = 1 << 16;

struct Thread {
  Tally* tally;
  uint32_t attachment, depth;
  bool makes_nodes;
};
thread_local Thread this_thread;

Thread& current_thread() {
  Thread& thread = this_thread;
  if (uint32_t now = attachment.load(std::memory_order_relaxed); thread.attachment != now)
    thread = {&tallies[threads++ % std::size(tallies)], now, 0, false};
  return thread;
}

Effect effect_of(std::string_view name) {
  if (holds_any(name, {"cuStreamBeginCapture"})) return Effect::BeginsCapture;
  if (holds_any(name, {"cuStreamEndCapture"})) return Effect::EndsCapture;
  if (holds_any(name, {"CtxCreate", "CtxDestroy", "PrimaryCtxRetain", "PrimaryCtxRelease", "PrimaryCtxReset"}))
    return Effect::ChangesContext;
  if (holds_any(name, {"GraphAdd", "GraphClone", "GraphInstantiate", "GraphExecUpdate"})) return Effect::MakesNodes;
  bool watched = holds_any(name, {"Load", "Unload", "LibraryGetModule", "StreamCreate", "StreamDestroy", "GraphDestroy",
                                  "GraphExecDestroy", "WaitValue", "BatchMemOp", "WaitExternal", "AddCallback"});
  return watched ? Effect::Watched : Effect::None;
}

Effect effect_of(CUpti_CallbackDomain domain, uint32_t id) {
  return domain == CUPTI_CB_DOMAIN_DRIVER_API && id < kCallIds ? effects[id].load(std::memory_order_relaxed) : Effect::None;
}

// `now_waiting` runs once the thread is counted.
template <typename Then>
void wait_out(Then now_waiting) {
  os::SignalsBlocked blocked;
  waiting++;
  now_waiting();
  wait_while(holding);
  waiting--;
}

bool ends_something(Effect effect, CUresult result) {
  if (effect == Effect::BeginsCapture) return result != CUDA_SUCCESS;
  return effect == Effect::ChangesContext || result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
         result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
}

// The start of a capture may have come while CUPTI was away.
void finish_delicate() {
  for (uint32_t count = delicate; count && !delicate.compare_exchange_weak(count, count - 1);) {}
}

}  // namespace

bool wait_while(std::atomic<uint32_t>& flag) {
  int error = errno;
  int64_t since = os::steady_ns();
  uint32_t value;
  while ((value = flag) && os::steady_ns() - since < (cupti_is_away() ? kLongestWhileDetaching : kLongest))
    os::wait(flag, value, os::kSecond);
  errno = error;
  return !value;
}

void subscribe(CUpti_SubscriberHandle subscriber) {
  delicate = 0;
  for (Tally& tally : tallies) tally.count = 0;
  if (!attachment++) pthread_atfork(nullptr, nullptr, [] { holding = 0; });
  for_each_call(CUPTI_CB_DOMAIN_DRIVER_API, [&](uint32_t id, const char* name) {
    if ((effects[id] = effect_of(name)) != Effect::None) cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  });
  // Not CUPTI_CBID_RESOURCE_MODULE_LOADED too: it hands over each module's code, which CUPTI then has to hold.
  cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED);
}

void enter(CUpti_CallbackDomain domain, uint32_t id) {
  if (Thread& thread = current_thread(); !thread.depth++) thread.tally->count += kBegun + 1;
  Effect effect = effect_of(domain, id);
  if (effect == Effect::MakesNodes) current_thread().makes_nodes = true;
  if (effect != Effect::BeginsCapture && effect != Effect::ChangesContext) return;
  // Counted first: either `begin` sees the count, or this thread sees the hold. CUPTI stays while it waits here.
  delicate++;
  if (!holding) return;
  if (CuptiInUse use; use) wait_out([] {});
}

void leave(CUpti_CallbackDomain domain, uint32_t id, const CUpti_CallbackData& call) {
  if (Effect effect = effect_of(domain, id); effect > Effect::Watched) {
    auto* result = static_cast<const CUresult*>(call.functionReturnValue);
    if (ends_something(effect, result ? *result : CUDA_SUCCESS)) finish_delicate();
  }
  Thread& thread = current_thread();
  if (!thread.depth || --thread.depth) return;
  thread.makes_nodes = false;
  bool held = holding;
  // After a call that makes or destroys a context, this one may be gone.
  if (held && effect_of(domain, id) == Effect::None)
    for (auto& slot : held_contexts)
      if (CUcontext found = nullptr; slot.compare_exchange_strong(found, call.context) || found == call.context) break;
  auto finish_call = [&] { thread.tally->count--; };
  held ? wait_out(finish_call) : finish_call();
}

// This shows a capture that began while CUPTI was away.
void note_graph_node() {
  graph_node_ns = os::steady_ns();
  if (uint32_t none = 0; control().bare_pauses && !current_thread().makes_nodes) delicate.compare_exchange_strong(none, 1);
}

bool begin() {
  if (delicate || os::steady_ns() - graph_node_ns < kQuietAfterGraphNode) return false;
  for (auto& slot : held_contexts) slot = nullptr;
  began_ns = os::steady_ns();
  holding = 1;
  if (delicate) return end(), false;
  return true;
}

bool unbroken() { return !delicate && graph_node_ns < began_ns && os::steady_ns() - began_ns < kLongest - os::kSecond; }

bool holds_a_thread() { return waiting; }

std::optional<uint64_t> finished_calls() {
  uint64_t calls = 0;
  for (Tally& tally : tallies) {
    uint64_t count = tally.count;
    if (count % kBegun) return {};
    calls += count / kBegun;
  }
  return calls;
}

std::vector<CUcontext> contexts() {
  std::vector<CUcontext> found;
  for (CUcontext context : held_contexts)
    if (context) found.push_back(context);
  return found;
}

void end() {
  holding = 0;
  os::wake(holding);
  while (waiting) os::sleep_ns(100'000);
  // They still have to return through CUPTI.
  os::sleep_ns(os::kMillisecond);
}

}  // namespace lanescope::hold

#include "leaving.h"

#include "control.h"
#include "hold.h"
#include "idle.h"
#include "tracing.h"

namespace lanescope {
namespace {

// A shorter pause is not worth the stalls.
constexpr int64_t kLeaveAfter = 500 * os::kMillisecond;
constexpr int64_t kPatience = 100 * os::kMillisecond, kLongestDrain = 3 * os::kSecond;
// Each thread that wakes up makes one more call before it is held, and the GPUs must be asked again.
constexpr int kMostRounds = 8;
constexpr int64_t kPoll = 100'000, kNextCallWithin = 5 * os::kMillisecond;

}  // namespace

void Leaver::pause_began() {
  paused_ns_ = os::steady_ns();
  next_try_ns_ = paused_ns_ + kLeaveAfter;
}

int64_t Leaver::try_to_leave() {
  if (!control().bare_pauses || os::steady_ns() < next_try_ns_) return 0;
  if (!is_possible() || flusher_.stalled() || !hold::begin()) return 0;
  if (!catches_a_call()) {
    next_try_ns_ = os::steady_ns() + Flusher::kEvery / 2;
    return hold::end(), 0;
  }
  Gate gate;
  uint64_t contexts = contexts_at_rest(gate);
  if (contexts) gate_works_ = gate.works();
  // That held the program up, so tries become rarer.
  if (!contexts && still_wanted_()) next_try_ns_ = 2 * os::steady_ns() - paused_ns_;
  // Coming back would deadlock a collective, whose kernels wait for launches on the process's other GPUs.
  bool stays = contexts > 1 && !control().stopped;
  if (stays) next_try_ns_ = INT64_MAX;
  int64_t left_ns = os::wall_ns();
  bool left = contexts && !stays && gate_works_ && hold::holds_a_thread() && tracing::detach();
  if (left) flusher_.detached();
  hold::end();
  return left ? left_ns : 0;
}

// A program that makes no calls pays nothing, and might begin again just when we cannot hold it.
bool Leaver::catches_a_call() {
  for (int64_t until = os::steady_ns() + kNextCallWithin; !hold::holds_a_thread() && os::steady_ns() < until;)
    os::sleep_ns(os::kMillisecond);
  return hold::holds_a_thread() || !hold::finished_calls();
}

// While queued work keeps finishing, the GPU is busy and the hold costs the program little.
std::optional<uint64_t> Leaver::await_calls_and_work() {
  int64_t began = os::steady_ns(), moved = began;
  for (; hold::unbroken() && still_wanted_(); os::sleep_ns(kPoll)) {
    uint64_t seen = flusher_.activity.work_seen;
    std::optional<uint64_t> finished = hold::finished_calls();
    if (!flusher_.flush() && finished) return finished;
    int64_t now = os::steady_ns();
    if (flusher_.activity.work_seen != seen) moved = now;
    if (now - moved > kPatience || now - began > kLongestDrain) break;
  }
  return {};
}

uint64_t Leaver::contexts_at_rest(Gate& gate) {
  std::optional<uint64_t> calls;
  for (int round = 0; round < kMostRounds && (calls = await_calls_and_work()); round++) {
    // No context is heard of when another profiler has taken CUPTI, which must then stay too.
    uint64_t before = flusher_.activity.contexts_seen;
    cupti.ActivityEnableAndDump(CUPTI_ACTIVITY_KIND_CONTEXT);
    flusher_.flush();
    uint64_t contexts = flusher_.activity.contexts_seen - before;
    gate.close();
    if (count_idle_contexts(hold::contexts(), kPatience) < contexts) break;
    if (hold::finished_calls() == calls) return hold::unbroken() && still_wanted_() && gate.bar() ? contexts : 0;
    gate.open();
  }
  return 0;
}

}  // namespace lanescope

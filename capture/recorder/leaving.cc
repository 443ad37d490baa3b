#include "leaving.h"

#include <algorithm>

#include "control.h"
#include "hold.h"
#include "idle.h"
#include "tracing.h"

namespace lanescope {
namespace {

// A shorter pause is not worth the stalls.
constexpr int64_t kLeaveAfter = 500 * os::kMillisecond;
// A cudaProfilerStart is missed while CUPTI is away. In a long gap, that moment is unlikely to hit one.
constexpr int64_t kLeaveBetweenProfilerCallsAfter = 5 * os::kSecond;
constexpr int64_t kPatience = 100 * os::kMillisecond, kLongestDrain = 3 * os::kSecond, kLongestRehearsal = os::kSecond;
// Each thread that wakes up makes one more call before it is held, and the GPUs must be asked again.
constexpr int kMostRounds = 8;
constexpr int kMostRehearsals = 320, kCallsRehearsed = 12;
constexpr int64_t kPoll = 100'000, kNextCallWithin = 5 * os::kMillisecond;

}  // namespace

void Leaver::pause_began() {
  paused_ns_ = os::steady_ns();
  bool listens = control().trigger == Trigger::CudaProfiler && !control().stopped;
  next_try_ns_ = paused_ns_ + (listens ? kLeaveBetweenProfilerCallsAfter : kLeaveAfter);
  rehearsals_ = 0;
}

int64_t Leaver::try_to_leave(bool coming_back) {
  if (!is_possible() || os::steady_ns() < next_try_ns_ || flusher_.stalled() || !hold::begin()) return 0;
  int64_t left_ns = 0;
  if (!catches_a_call()) {
    next_try_ns_ = os::steady_ns() + Flusher::kEvery / 2;
  } else if (coming_back && rehearsals_ < rehearsals_needed_) {
    if (rehearse()) rehearsals_++;
    else fail();
  } else if (uint64_t contexts = contexts_at_rest(); !contexts) {
    fail();
  } else if (coming_back && contexts > 1) {
    // The kernels of a collective wait for launches on the other GPUs, which a rehearsal may well miss.
    next_try_ns_ = INT64_MAX;
  } else if (int64_t now = os::wall_ns(); hold::holds_a_thread() && tracing::detach()) {
    left_ns = now;
    flusher_.detached();
  }
  hold::end();
  return left_ns;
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

bool Leaver::rehearse() {
  int64_t enough_ns = os::steady_ns() + kLongestRehearsal;
  std::optional<uint64_t> calls = await_calls_and_work();
  for (int step = 0; calls && step < kCallsRehearsed && (!step || os::steady_ns() < enough_ns); step++) {
    hold::allow_one_call();
    for (int64_t until = os::steady_ns() + kNextCallWithin; hold::finished_calls() == calls; os::sleep_ns(kPoll))
      if (os::steady_ns() > until) return true;
    calls = await_calls_and_work();
  }
  return calls.has_value();
}

uint64_t Leaver::contexts_at_rest() {
  std::optional<uint64_t> calls;
  for (int round = 0; round < kMostRounds && (calls = await_calls_and_work()); round++) {
    // No context is heard of when another profiler has taken CUPTI, which must then stay too.
    uint64_t before = flusher_.activity.contexts_seen;
    cupti.ActivityEnableAndDump(CUPTI_ACTIVITY_KIND_CONTEXT);
    flusher_.flush();
    uint64_t contexts = flusher_.activity.contexts_seen - before;
    if (count_idle_contexts(hold::contexts(), kPatience) < contexts) break;
    if (hold::finished_calls() == calls) return hold::unbroken() && still_wanted_() ? contexts : 0;
  }
  return 0;
}

// It has held the program up, and speaks against it. So tries become rarer, and need more evidence.
void Leaver::fail() {
  if (!still_wanted_()) return;
  next_try_ns_ = 2 * os::steady_ns() - paused_ns_;
  if (!hold::unbroken()) return;
  rehearsals_ = 0;
  rehearsals_needed_ = std::min(2 * rehearsals_needed_, kMostRehearsals);
}

}  // namespace lanescope

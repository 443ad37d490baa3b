#include "leaving.h"

#include "hold.h"
#include "idle.h"
#include "tracing.h"

namespace lanescope {
namespace {

constexpr int64_t kPatience = 100 * os::kMillisecond, kLongestDrain = 3 * os::kSecond;
// Each thread that wakes up makes one more call before it is held, and the GPUs must be asked again.
constexpr int kMostRounds = 8;

// While queued work keeps finishing, the GPU is busy and the hold costs the program little.
std::optional<uint64_t> await_calls_and_work(Flusher& flusher, const std::function<bool()>& still_wanted) {
  int64_t began = os::steady_ns(), moved = began;
  for (uint64_t seen = flusher.activity.work_seen; hold::unbroken() && still_wanted(); seen = flusher.activity.work_seen) {
    os::sleep_ns(os::kMillisecond);
    std::optional<uint64_t> calls = hold::finished_calls();
    if (!flusher.flush() && calls) return calls;
    int64_t now = os::steady_ns();
    if (flusher.activity.work_seen != seen) moved = now;
    if (now - moved > kPatience || now - began > kLongestDrain) break;
  }
  return {};
}

// No context is heard of when another profiler has taken CUPTI, which must then stay too.
bool every_context_is_idle(Flusher& flusher) {
  uint64_t before = flusher.activity.contexts_seen;
  cupti.ActivityEnableAndDump(CUPTI_ACTIVITY_KIND_CONTEXT);
  flusher.flush();
  uint64_t contexts = flusher.activity.contexts_seen - before;
  return contexts && count_idle_contexts(hold::contexts(), kPatience) >= contexts;
}

bool all_comes_to_rest(Flusher& flusher, const std::function<bool()>& still_wanted) {
  for (int round = 0; round < kMostRounds; round++) {
    std::optional<uint64_t> calls = await_calls_and_work(flusher, still_wanted);
    if (!calls || !every_context_is_idle(flusher)) break;
    flusher.flush();
    if (hold::finished_calls() == calls) return hold::holds_a_thread() && hold::unbroken() && still_wanted();
  }
  return false;
}

}  // namespace

Leaving try_to_leave(Flusher& flusher, const std::function<bool()>& still_wanted,
                     const std::function<void(int64_t left_ns)>& come_back) {
  if (flusher.stalled() || !hold::begin()) return Leaving::NotNow;
  // A program that makes no calls pays nothing, and might begin again just while we cannot hold it.
  for (int ms = 0; ms < 5 && !hold::holds_a_thread(); ms++) os::sleep_ns(os::kMillisecond);
  if (!hold::holds_a_thread() && hold::finished_calls()) return hold::end(), Leaving::NotNow;
  bool at_rest = all_comes_to_rest(flusher, still_wanted);
  int64_t left_ns = os::wall_ns();
  bool left = at_rest && tracing::detach();
  if (left) flusher.detached(), come_back(left_ns);
  hold::end();
  return left ? Leaving::Done : Leaving::Failed;
}

}  // namespace lanescope

#include "leaving.h"

#include "hold.h"
#include "idle.h"
#include "tracing.h"

namespace lanescope {
namespace {

constexpr int64_t kPatience = 100 * os::kMillisecond, kLongestDrain = 3 * os::kSecond;

// While queued work keeps finishing, the GPU is busy and the hold costs the program little.
bool traced_work_finishes(Flusher& flusher, const std::function<bool()>& still_wanted) {
  int64_t began = os::steady_ns(), moved = began;
  for (uint64_t seen = flusher.activity.work_seen;; seen = flusher.activity.work_seen) {
    os::sleep_ns(os::kMillisecond);
    if (!flusher.flush()) return true;
    int64_t now = os::steady_ns();
    if (flusher.activity.work_seen != seen) moved = now;
    if (now - moved > kPatience || now - began > kLongestDrain || !still_wanted()) return false;
  }
}

// No context is heard of when another profiler has taken CUPTI, which must then stay too.
bool every_context_is_idle(Flusher& flusher) {
  uint64_t before = flusher.activity.contexts_seen;
  cupti.ActivityEnableAndDump(CUPTI_ACTIVITY_KIND_CONTEXT);
  flusher.flush();
  uint64_t contexts = flusher.activity.contexts_seen - before;
  return contexts && count_idle_contexts(hold::contexts(), kPatience) >= contexts;
}

}  // namespace

Leaving try_to_leave(Flusher& flusher, const std::function<bool()>& still_wanted, const std::function<void()>& after) {
  if (flusher.stalled() || !hold::begin()) return Leaving::NotNow;
  bool safe = traced_work_finishes(flusher, still_wanted) && every_context_is_idle(flusher) && still_wanted() &&
              hold::unbroken();
  if (safe) {
    flusher.force();
    tracing::detach();
    flusher.detached();
    after();
  }
  hold::end();
  return safe ? Leaving::Done : Leaving::GpuBusy;
}

}  // namespace lanescope

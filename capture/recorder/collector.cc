#include "collector.h"

#include <algorithm>
#include <utility>

#include "activity.h"
#include "buffers.h"
#include "callbacks.h"
#include "calls.h"
#include "control.h"
#include "os.h"
#include "tracing.h"

namespace lanescope::collector {
namespace {

constexpr int64_t kTick = 20 * os::kMillisecond, kFlushEvery = 100 * os::kMillisecond;
constexpr int64_t kHangAfter = 10 * os::kSecond, kProbeAfter = os::kSecond, kAnswerWithin = 5 * os::kSecond;
constexpr int kMostUnheard = 5;

std::atomic<uint32_t> asked, answered;
std::atomic<Ending> ending{Ending::None};
std::atomic<bool> handing_over, done;

bool tracing_here() { return cupti.owner == os::process_id() && !done; }

void ask() {
  uint32_t ticket = ++asked;
  os::wake(asked);
  int64_t deadline = os::steady_ns() + kAnswerWithin;
  for (uint32_t seen; static_cast<int32_t>(ticket - (seen = answered)) > 0 && !done && os::steady_ns() < deadline;)
    os::wait(answered, seen, kTick);
}

class Collector {
 public:
  explicit Collector(Spool& out) : out_(out) {}

  bool set_enabled(bool enabled) {
    if (enabled != enabled_ && !tracing::set_enabled(out_, enabled)) return false;
    enabled_ = enabled;
    return true;
  }

  void run() {
    out_.name(Type::ThreadName, os::thread_id(), "Lanescope recorder");
    for (bool going = true; going;) {
      uint32_t ticket = asked;
      going = !done && step();
      if (!going) done = true;
      answered = ticket;
      os::wake(answered);
      if (going) os::wait(asked, ticket, kTick);
    }
  }

 private:
  bool step() {
    if (handing_over || control().stopped) return detach(), false;
    if (Ending how = ending; how != Ending::None) {
      flush_everything();
      out_.end(how);
      ended_ = true;
      return how == Ending::Exec;
    }
    if (ended_) out_.end(Ending::None);
    ended_ = false;
    if (!follow(control().recording())) return false;
    int64_t now = os::steady_ns();
    if (now - flushed_ns_ < kFlushEvery) return drain(), true;
    flushed_ns_ = now;
    if (buffers::oldest_loan_ns()) flush(0);
    else drain();
    note_progress(now);
    if (!still_ours(now)) return false;
    watch_for_hang(now);
    return true;
  }

  bool follow(bool recording) {
    if (calls::subscribed() || !enabled_) return set_enabled(recording);
    // CUPTI cannot be switched safely, so it runs on through a pause.
    if (std::exchange(discarding_, !recording) == recording) flush(0), activity::discard_work(discarding_);
    return true;
  }

  void drain() {
    uint64_t before = activity::written();
    int64_t began = os::wall_ns();
    uint64_t calls = calls::drain(out_);
    if (buffers::drain(activity::write_buffer)) delivered_ns_ = os::steady_ns();
    if (activity::written() != before) moved_ns_ = delivered_ns_;
    if (calls || activity::written() != before) {
      active_ = true;
      Row row = make_row(Type::Overhead, began, os::wall_ns());
      row.where = os::thread_id();
      out_.gpu.append(row);
    }
  }

  void flush(uint32_t flags) {
    cupti.ActivityFlushAll(flags);
    drain();
    size_t dropped = 0;
    if (cupti.ActivityGetNumDroppedRecords(nullptr, 0, &dropped) == CUPTI_SUCCESS && dropped)
      out_.status.dropped(Loss::Buffers, dropped);
  }

  // A forced flush hands over running work with no end, and it never comes again.
  void flush_everything() {
    flush(0);
    flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  }

  void note_progress(int64_t flush_began_ns) {
    int64_t oldest = buffers::oldest_loan_ns();
    int64_t complete_ns = oldest ? std::min(oldest, flush_began_ns) : flush_began_ns;
    out_.status.progressed(os::wall_ns() - (os::steady_ns() - complete_ns));
  }

  // A queue of long kernels holds a buffer back too. Forcing it out would lose their times.
  void watch_for_hang(int64_t now) {
    int64_t oldest = buffers::oldest_loan_ns(), still_ns = now - std::max(oldest, moved_ns_);
    if (!oldest || still_ns < kFlushEvery) return;
    uint64_t fingerprint = buffers::oldest_loan_fingerprint();
    if (std::exchange(fingerprint_, fingerprint) != fingerprint) moved_ns_ = now;
    else if (still_ns > kHangAfter) flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED), moved_ns_ = now;
  }

  // Silence means an idle or hung program, or a profiler that has replaced our callbacks with its own.
  bool still_ours(int64_t now) {
    if (!enabled_ || !active_ || now - std::max(delivered_ns_, probed_ns_) < kProbeAfter) return true;
    probed_ns_ = now;
    uint64_t requests = buffers::requests(), fingerprint = buffers::oldest_loan_fingerprint();
    int64_t delivered = delivered_ns_;
    if (cupti.ActivityEnableAndDump(CUPTI_ACTIVITY_KIND_DEVICE) != CUPTI_SUCCESS) return true;
    flush(0);
    bool heard = buffers::requests() != requests || delivered_ns_ != delivered;
    delivered_ns_ = delivered;
    // Before CUDA 12.3 all threads share a buffer, so the probe may have gone into one that is held back.
    if (!heard && buffers::oldest_loan_fingerprint() != fingerprint) {
      heard = true;
      if (fingerprint_ == fingerprint) fingerprint_ = buffers::oldest_loan_fingerprint();
    }
    if (heard || (buffers::oldest_loan_ns() && ++unheard_ < kMostUnheard)) {
      if (heard) unheard_ = 0;
      return true;
    }
    out_.problem(Problem::TakenOver, 0, {});
    out_.end(Ending::Stopped);
    return false;
  }

  void detach() {
    set_enabled(false);
    tracing::end();
    // Give work that is already queued a moment to finish.
    for (int tries = 0; flush(0), buffers::oldest_loan_ns() && tries < 50; tries++) os::sleep_ns(kTick);
    flush_everything();
    callbacks::unsubscribe();
    if (handing_over) out_.problem(Problem::TakenOver, 0, {});
    out_.end(Ending::Stopped);
  }

  Spool& out_;
  bool enabled_ = false, discarding_ = false, active_ = false, ended_ = false;
  int unheard_ = 0;
  uint64_t fingerprint_ = 0;
  int64_t flushed_ns_ = 0, probed_ns_ = 0, moved_ns_ = 0, delivered_ns_ = os::steady_ns();
};

}  // namespace

bool start(Spool& out) {
  if (!callbacks::subscribe(out)) return false;
  auto* collector = new Collector(out);
  out.gpu.prepare();
  if (tracing::begin(out) && collector->set_enabled(control().recording())) {
    cupti.owner = out.process;
    out.traces_gpu = true;
    out.status.progressed(os::wall_ns());
    if (os::start_thread([](void* it) { static_cast<Collector*>(it)->run(); }, collector)) return true;
    done = true;
    collector->set_enabled(false);
  }
  callbacks::unsubscribe();
  delete collector;
  return false;
}

void follow_control() {
  if (tracing_here()) ask();
}

void finish(Ending how) {
  if (!tracing_here()) return;
  ending = how;
  ask();
}

void resume() {
  Ending exec = Ending::Exec;
  if (tracing_here() && ending.compare_exchange_strong(exec, Ending::None)) ask();
}

void hand_over() {
  if (!tracing_here()) return;
  handing_over = true;
  ask();
}

void abandon() { done = true; }

}  // namespace lanescope::collector

#include "collector.h"

#include <utility>

#include "callbacks.h"
#include "calls.h"
#include "control.h"
#include "flusher.h"
#include "leaving.h"
#include "os.h"
#include "tracing.h"

namespace lanescope::collector {
namespace {

constexpr int64_t kTick = 20 * os::kMillisecond, kAnswerWithin = 5 * os::kSecond;
// A shorter pause is not worth the milliseconds that it takes to detach and attach.
constexpr int64_t kLeaveAfter = 500 * os::kMillisecond;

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
  explicit Collector(Spool& out) : out_(out), flusher_(out) {}

  bool start() {
    if (!tracing::attach(out_)) return false;
    return follow(control().recording()) || (give_up(), false);
  }

  void run() {
    callbacks::ignore_this_thread();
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

  void give_up() {
    calls::follow(false);
    tracing::end();
    callbacks::unsubscribe();
  }

 private:
  bool step() {
    if (handing_over || (control().stopped && !closed_)) close();
    if (closed_) return linger();
    if (Ending how = ending; how != Ending::None) {
      flusher_.force();
      out_.end(how);
      ended_ = true;
      return how == Ending::Exec;
    }
    if (ended_) out_.end(Ending::None);
    ended_ = false;
    if (!follow(control().recording())) return give_up(), out_.end(Ending::Stopped), false;
    if (!is_due()) return flusher_.drain(), true;
    flusher_.keep_up();
    if (tracing_ && !flusher_.still_ours()) {
      out_.problem(Problem::TakenOver, 0, {});
      out_.end(Ending::Stopped);
      return false;
    }
    if (tracing_ && !recording_) leave_in_time();
    return true;
  }

  bool is_due() {
    int64_t now = os::steady_ns();
    if (now - flushed_ns_ < Flusher::kEvery) return false;
    flushed_ns_ = now;
    return true;
  }

  bool follow(bool recording) {
    if (recording == recording_) return true;
    recording_ = recording;
    if (!tracing_) return tracing_ = tracing::begin(out_);
    // Calls are followed first and left last, so that work at the edge of a pause has its call.
    if (recording) calls::follow(true);
    flusher_.activity.edges.add(callbacks::next_id(), os::wall_ns());
    calls::follow(recording);
    if (!recording && cupti.can_detach) callbacks::watch_calls();
    paused_ns_ = os::steady_ns();
    leave_after_ns_ = kLeaveAfter;
    return true;
  }

  void leave_in_time() {
    if (!cupti.can_detach || os::steady_ns() - paused_ns_ < leave_after_ns_) return;
    auto still_wanted = [] { return !done && !handing_over && ending == Ending::None && !control().recording(); };
    // A try that fails has held the program up, so they become ever rarer.
    if (try_to_leave(flusher_, still_wanted, [this](int64_t left_ns) { come_back(left_ns); }) == Leaving::Failed)
      leave_after_ns_ = 2 * (os::steady_ns() - paused_ns_);
  }

  void come_back(int64_t left_ns) {
    tracing_ = false;
    if (closed_) return void(done = true);
    if (tracing::attach(out_)) flusher_.activity.restarted(left_ns);
    else out_.end(Ending::Stopped), done = true;
  }

  void close() {
    if (std::exchange(closed_, true)) return;
    follow(false);
    tracing::end();
    // Give work that is already queued a moment to finish.
    for (int tries = 0; flusher_.flush() && tries < 50; tries++) os::sleep_ns(kTick);
    flusher_.force();
    flusher_.close();
    if (handing_over) out_.problem(Problem::TakenOver, 0, {});
    out_.end(Ending::Stopped);
  }

  // The recording is over and the program runs on. All that is left is to get out of its way.
  bool linger() {
    if (handing_over || !tracing_ || !cupti.can_detach || ending == Ending::Exit) return give_up(), false;
    if (ending == Ending::None && is_due()) leave_in_time();
    return true;
  }

  Spool& out_;
  Flusher flusher_;
  bool tracing_ = false, recording_ = false, ended_ = false, closed_ = false;
  int64_t flushed_ns_ = 0, paused_ns_ = os::steady_ns(), leave_after_ns_ = kLeaveAfter;
};

}  // namespace

bool start(Spool& out) {
  auto* collector = new Collector(out);
  out.gpu.prepare();
  if (collector->start()) {
    cupti.owner = out.process;
    out.traces_gpu = true;
    out.status.progressed(os::wall_ns());
    if (os::start_thread([](void* it) { static_cast<Collector*>(it)->run(); }, collector)) return true;
    done = true;
    collector->give_up();
  }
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

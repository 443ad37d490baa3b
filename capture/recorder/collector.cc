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

// Without CUPTI we would not see cudaProfilerStart.
bool must_listen() { return control().trigger == Trigger::CudaProfiler && !control().stopped; }

class Collector {
 public:
  explicit Collector(Spool& out) : out_(out), flusher_(out) {}

  bool start() {
    bool recording = control().recording();
    if ((recording || must_listen() || !cupti.can_detach) && !attach(true)) return false;
    return follow(recording);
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
    if (stage_ != Stage::Detached) tracing::end(), callbacks::unsubscribe();
  }

 private:
  enum class Stage { Detached, Attached, Tracing };

  bool step() {
    if (handing_over || (control().stopped && !closed_)) close();
    if (closed_) return linger();
    if (Ending how = ending; how != Ending::None) {
      if (stage_ != Stage::Detached) flusher_.force();
      out_.end(how);
      ended_ = true;
      return how == Ending::Exec;
    }
    if (ended_) out_.end(Ending::None);
    ended_ = false;
    if (!follow(control().recording())) return give_up(), out_.end(Ending::Stopped), false;
    int64_t now = os::steady_ns();
    if (now - flushed_ns_ < Flusher::kEvery) return flusher_.drain(), true;
    flushed_ns_ = now;
    flusher_.keep_up();
    if (stage_ == Stage::Tracing && !flusher_.still_ours()) {
      out_.problem(Problem::TakenOver, 0, {});
      out_.end(Ending::Stopped);
      return false;
    }
    if (!recording_ && stage_ == Stage::Tracing) leave_in_time();
    return true;
  }

  bool attach(bool from_start) {
    flusher_.activity.attached(from_start);
    if (!tracing::attach(out_, from_start)) return false;
    stage_ = Stage::Attached;
    return true;
  }

  bool follow(bool recording) {
    if (recording == recording_) return true;
    recording_ = recording;
    if (stage_ != Stage::Tracing) {
      if ((stage_ == Stage::Detached && !attach(false)) || !tracing::begin(out_)) return false;
      stage_ = Stage::Tracing;
      return true;
    }
    // Calls are followed first and left last, so that work at the edge of a pause has its call.
    if (recording) calls::follow(true);
    flusher_.activity.edges.add(callbacks::next_id(), os::wall_ns());
    calls::follow(recording);
    paused_ns_ = os::steady_ns();
    leave_after_ns_ = kLeaveAfter;
    return true;
  }

  void leave_in_time() {
    if (!cupti.can_detach || os::steady_ns() - paused_ns_ < leave_after_ns_) return;
    callbacks::watch_calls();
    auto still_wanted = [] { return !done && !handing_over && ending == Ending::None && !control().recording(); };
    auto after = [this] {
      stage_ = Stage::Detached;
      if (must_listen() && !attach(false)) out_.end(Ending::Stopped), done = true;
    };
    // A try that fails has held the program up, so they become ever rarer.
    if (try_to_leave(flusher_, still_wanted, after) == Leaving::GpuBusy) leave_after_ns_ = 2 * (os::steady_ns() - paused_ns_);
  }

  void close() {
    if (std::exchange(closed_, true)) return;
    if (stage_ != Stage::Detached) {
      follow(false);
      tracing::end();
      // Give work that is already queued a moment to finish.
      for (int tries = 0; flusher_.flush() && tries < 50; tries++) os::sleep_ns(kTick);
      flusher_.force();
    }
    flusher_.close();
    if (handing_over) out_.problem(Problem::TakenOver, 0, {});
    out_.end(Ending::Stopped);
  }

  // The recording is over and the program runs on. All that is left is to get out of its way.
  bool linger() {
    if (stage_ == Stage::Detached) return false;
    if (handing_over || !cupti.can_detach || ending == Ending::Exit) return give_up(), false;
    if (ending == Ending::None) leave_in_time();
    return true;
  }

  Spool& out_;
  Flusher flusher_;
  Stage stage_ = Stage::Detached;
  bool recording_ = false, ended_ = false, closed_ = false;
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
  }
  collector->give_up();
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

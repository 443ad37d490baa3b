// Detaches CUPTI from a program that is not being recorded, under --bare-pauses.
//
// The target's threads are held as their calls end, and CUPTI goes only if the GPUs then run dry. A gate keeps the other
// threads from launching meanwhile. One of them can still begin a call after the last check, and go on into memory that
// CUPTI has freed. Nothing closes that gap, so CUPTI never leaves unless the user asks.
#pragma once

#include <functional>
#include <optional>

#include "flusher.h"
#include "gate.h"

namespace lanescope {

class Leaver {
 public:
  Leaver(Flusher& flusher, std::function<bool()> still_wanted) : flusher_(flusher), still_wanted_(still_wanted) {}

  // Detaching after a forced flush has been seen to hang the next launch of a graph.
  bool is_possible() const { return !flusher_.was_forced() && gate_works_ && !cupti_is_away() && cupti_can_detach(); }
  void pause_began();
  // Call this often during a pause. Returns when CUPTI left, on the wall clock, or 0.
  int64_t try_to_leave();

 private:
  bool catches_a_call();
  // How many calls there have been, unless they or their work did not finish.
  std::optional<uint64_t> await_calls_and_work();
  // How many contexts there are, with the gate barred; or 0 if they did not all come to rest.
  uint64_t contexts_at_rest(Gate& gate);

  Flusher& flusher_;
  const std::function<bool()> still_wanted_;
  int64_t paused_ns_ = 0, next_try_ns_ = 0;
  bool gate_works_ = true;
};

}  // namespace lanescope

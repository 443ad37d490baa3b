// Detaches CUPTI from a program that is not being recorded, once that can be done safely.
//
// The target's threads are held as their calls end, and CUPTI goes only if the GPUs then run dry. To bring it back, the
// threads must first go on, since they are held inside it. A gate keeps them from launching meanwhile: attaching would
// block for good behind work that waits for a later call of theirs.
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
  // Call this often during a pause. Once CUPTI has left, `then` runs while attaching is still safe. It is told when
  // that was, on the wall clock, and how many contexts there are.
  bool try_to_leave(const std::function<void(int64_t left_ns, uint64_t contexts)>& then);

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

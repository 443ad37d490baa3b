// Detaches CUPTI from a program that is not being recorded, once that can be done safely.
//
// The target's threads are held, and CUPTI goes only if the GPUs then run dry. To bring it back, the threads must
// first go on, since they are held inside it. They have 5 ms to launch work that waits for a later call of theirs,
// which attaching would block for good. So first the program is stepped through its calls at several moments, and
// its work must finish after each of them.
#pragma once

#include <functional>
#include <optional>

#include "flusher.h"

namespace lanescope {

class Leaver {
 public:
  Leaver(Flusher& flusher, std::function<bool()> still_wanted) : flusher_(flusher), still_wanted_(still_wanted) {}

  // Detaching after a forced flush has been seen to hang the next launch of a graph.
  bool is_possible() const { return cupti.can_detach && !flusher_.was_forced(); }
  void pause_began();
  // Call this often during a pause. Returns when CUPTI left, on the wall clock, or 0.
  int64_t try_to_leave(bool coming_back);

 private:
  bool catches_a_call();
  // How many calls there have been, unless they or their work did not finish.
  std::optional<uint64_t> await_calls_and_work();
  // How many contexts there are, or 0 if they did not all come to rest.
  uint64_t contexts_at_rest();
  bool rehearse();
  void fail();

  Flusher& flusher_;
  const std::function<bool()> still_wanted_;
  int64_t paused_ns_ = 0, next_try_ns_ = 0;
  int rehearsals_ = 0, rehearsals_needed_ = 10;
};

}  // namespace lanescope

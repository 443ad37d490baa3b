// Keeps the target's threads from giving the GPUs work while CUPTI, which cannot hold them then, leaves.
//
// No work is submitted without one of the driver's locks. So for this moment its calls to take a lock come here, and a
// thread that has none yet waits. To the driver, that is no more than a thread which the system is slow to run.
#pragma once

namespace lanescope {

// There may be one at a time. It never stops the thread that made it, and the others give up as they do in a hold.
class Gate {
 public:
  // It starts open, and learns from now on which threads have locks.
  Gate();
  ~Gate();
  Gate(const Gate&) = delete;

  // Ask after a call to the driver. False if that took its locks in some other way.
  bool works() const;
  // A thread that has waited 250 ms opens it again, unless it has been barred. Barring fails after that.
  void close();
  bool bar();
  void open();
};

}  // namespace lanescope

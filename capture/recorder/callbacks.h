// The few CUDA calls that we see as they happen. None of them is a launch.
#pragma once

namespace lanescope {
struct Spool;
}

namespace lanescope::callbacks {

// Fails when another profiler has CUPTI.
bool subscribe(Spool& out);
void unsubscribe();
// Notes which event each record and wait call used. CUPTI's own event records disturb programs in 12.8 and 12.9.
void follow_events(bool enabled);

}  // namespace lanescope::callbacks

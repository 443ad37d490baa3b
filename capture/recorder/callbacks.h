// Our subscription to CUPTI's callbacks.
#pragma once

namespace lanescope {
struct Spool;
}

namespace lanescope::callbacks {

// Fails when another profiler has CUPTI.
bool subscribe(Spool& out);
void unsubscribe();

}  // namespace lanescope::callbacks

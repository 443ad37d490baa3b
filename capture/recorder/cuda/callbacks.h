// The recorder's subscription to CUPTI's callbacks.
#pragma once

#include <cstdint>

namespace lanescope {
struct Spool;
}

namespace lanescope::callbacks {

// Fails when another profiler has CUPTI.
bool subscribe(Spool& out);
// Adds callbacks for the calls that `--apis` chooses. With `--apis none` those are the default ones, and go unrecorded.
void watch_calls();
void unsubscribe();

// Marks this thread as the recorder's, so that its calls are not recorded.
void ignore_this_thread();
// Makes a driver call, and returns its correlation id, which lies between those of all earlier and all later calls.
// Only the ignored thread may call this.
uint32_t next_id();
// How many callbacks have come from the ignored thread.
uint64_t own_callbacks();

}  // namespace lanescope::callbacks

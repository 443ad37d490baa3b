// What CUPTI reports to us. It goes from detached, to attached, to tracing, and only `detach` leads back.
//
// Once it has traced a kernel, CUPTI slows every launch until it is detached. Both attaching and detaching wait until
// the GPUs are idle, and block every launch meanwhile, which deadlocks a kernel that waits for its host. So CUPTI is
// attached before there is any work, and stays so. Only the user, who knows whether the program has such a kernel, can
// let it go (--bare-pauses).
#pragma once

#include "cupti_library.h"

namespace lanescope::tracing {

// Subscribes, connects our buffers, and follows allocations.
bool attach(Spool& out);
// Adds calls, kernels, copies and memsets.
bool begin(Spool& out);
// Turns every record off, for good. Tracing again could lose a thread's kernels, and detaching breaks graphs.
void end();
// Fails while a thread is using CUPTI. Any later call to CUPTI attaches it again.
bool detach();

}  // namespace lanescope::tracing

// What CUPTI reports to us. It goes from detached, to attached, to tracing, and only `detach` leads back.
#pragma once

#include "cupti_library.h"

namespace lanescope::tracing {

// Subscribes, connects our buffers, and follows allocations.
bool attach(Spool& out, bool from_start);
// Adds calls, kernels, copies and memsets.
bool begin(Spool& out);
// Makes CUPTI as cheap as it gets while attached. Tracing cannot begin again after this.
void end();
// Takes CUPTI out of the driver, which alone gives the program its whole speed back. This waits until the GPUs are
// idle, and blocks every launch meanwhile: make sure that they are.
void detach();

}  // namespace lanescope::tracing

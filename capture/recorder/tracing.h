// Which activities CUPTI reports.
#pragma once

#include "cupti_library.h"

namespace lanescope::tracing {

// Connects our buffers, and turns on what stays on while recording is paused.
bool begin(Spool& out);
bool set_enabled(Spool& out, bool enabled);
void end();

}  // namespace lanescope::tracing

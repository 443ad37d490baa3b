// Which activities CUPTI reports.
#pragma once

#include "cupti_library.h"
#include "row.h"

namespace lanescope::tracing {

// Connects our buffers, and turns on what stays on while recording is paused.
bool begin(Spool& out);
bool set_enabled(Spool& out, bool enabled);
void end();

// The name of an API call, or null for one that is not recorded.
const Text* api_name(CUpti_ActivityKind kind, uint32_t id);

}  // namespace lanescope::tracing

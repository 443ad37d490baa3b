// Takes CUPTI out of a paused program, if that can be done safely just now.
#pragma once

#include <functional>

#include "flusher.h"

namespace lanescope {

enum class Leaving { Done, NotNow, GpuBusy };

// Detaching blocks launches until the GPUs are idle, which would deadlock a kernel that waits for its host. So the
// target's threads are held, and CUPTI goes only if the GPUs then run dry. `after` runs before the threads go on.
Leaving try_to_leave(Flusher& flusher, const std::function<bool()>& still_wanted, const std::function<void()>& after);

}  // namespace lanescope

// Detaches CUPTI from a program that is not being recorded, if that can be done safely just now.
#pragma once

#include <functional>

#include "flusher.h"

namespace lanescope {

enum class Leaving { Done, NotNow, Failed };

// Holds the target's threads, and detaches only if the GPUs then run dry. `come_back` runs before they go on.
Leaving try_to_leave(Flusher& flusher, const std::function<bool()>& still_wanted,
                     const std::function<void(int64_t left_ns)>& come_back);

}  // namespace lanescope

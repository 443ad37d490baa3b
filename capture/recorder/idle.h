// Asks the driver whether the GPUs have finished everything, including work that CUPTI never saw.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <vector>

namespace lanescope {

// How many contexts there are, of these and the primary ones; 0 if any is still busy after `patience_ns`.
// Asking would spoil a graph capture, so the target's threads must be held.
size_t count_idle_contexts(std::vector<CUcontext> contexts, int64_t patience_ns);

}  // namespace lanescope

// Turns CUPTI's activity records into rows. Only the collector's thread calls this.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lanescope::activity {

void write_buffer(uint8_t* buffer, size_t used);
// While this is set, kernels, copies and memsets are left out.
void discard_work(bool discard);
// How many kernels, copies and memsets have been written.
uint64_t written();

}  // namespace lanescope::activity

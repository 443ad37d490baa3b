// The fixed pool of buffers that CUPTI writes its records into. CUPTI asks for them on the target's threads,
// so handing one out takes no lock and allocates nothing.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>

namespace lanescope::buffers {

void allocate();

// CUPTI's two callbacks.
void lend(uint8_t** buffer, size_t* size, size_t* most_records);
void take_back(CUcontext, uint32_t, uint8_t* buffer, size_t size, size_t used);

// Passes each returned buffer to `read`, and frees it for reuse. Returns how many there were.
int drain(void (*read)(uint8_t* buffer, size_t used));

uint64_t requests();
// When the oldest buffer that CUPTI still has was lent, on the steady clock; 0 if it has none.
int64_t oldest_loan_ns();
// A hash of that buffer's contents, which CUPTI changes as the work in it finishes.
uint64_t oldest_loan_fingerprint();

}  // namespace lanescope::buffers

// The pretend GPU behind the stand-in CUPTI. Work starts as its call ends, and lasts exactly as long as asked.
#pragma once

#include <cstdint>

extern "C" {
// A negative duration is a kernel that never finishes.
void standin_launch(const char* name, uint32_t stream, int64_t duration_ns);
void standin_copy(uint32_t stream, uint64_t bytes, int direction, int source, int target);
void standin_memset(uint32_t stream, uint64_t bytes);
// A negative size frees.
void standin_allocate(int64_t bytes);
void standin_record_event(uintptr_t event, uintptr_t stream);
void standin_wait_event(uintptr_t stream, uintptr_t event);
void standin_synchronize(uint32_t stream);
void standin_synchronize_device();
void standin_synchronize_event(uintptr_t event);
void standin_get_device();
void standin_profiler(bool start);
}

// The pretend GPU behind the stand-in CUPTI. Work starts as its call ends, and lasts exactly as long as asked.
#pragma once

#include <atomic>
#include <cstdint>

struct StandinDriver {
  std::atomic<bool> busy, capturing;
  void (*on_version_call)();
};
extern StandinDriver standin_driver;
// Ends the program where the real libraries would have harmed it.
[[noreturn]] void standin_fail(const char* harm);

extern "C" {
// Takes the driver's lock, as a real launch does. The other functions lie in CUPTI, where no thread is stopped.
void standin_enter_driver();
// Keeps that lock for so long, and takes another inside it.
void standin_stay_in_driver(int ms);
// Work that CUPTI does not see, until `standin_finish`.
void standin_keep_busy();
// A negative duration is a kernel that runs until `standin_finish`.
void standin_launch(const char* name, uint32_t stream, int64_t duration_ns);
void standin_finish();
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
void standin_capture(bool begin);
void standin_make_node(bool by_capture);
void standin_add_context();
// Whether allocations are followed, and whether launches are slowed by tracing.
bool standin_attached();
bool standin_tracing();
// Whether CUPTI has had no call since it left.
bool standin_away();
bool standin_leaving();
}

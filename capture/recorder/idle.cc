#include "idle.h"

#include <algorithm>

#include "driver.h"
#include "os.h"

namespace lanescope {
namespace {

bool becomes_idle(CUcontext context, int64_t deadline_ns) {
  if (driver.cuCtxPushCurrent(context) != CUDA_SUCCESS) return false;
  CUevent event = nullptr;
  CUresult result = driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  if (result == CUDA_SUCCESS) {
    result = driver.cuCtxRecordEvent(context, event);
    if (result == CUDA_SUCCESS)
      while ((result = driver.cuEventQuery(event)) == CUDA_ERROR_NOT_READY && os::steady_ns() < deadline_ns)
        os::sleep_ns(100'000);
    driver.cuEventDestroy(event);
  }
  driver.cuCtxPopCurrent(&context);
  return result == CUDA_SUCCESS;
}

}  // namespace

size_t count_idle_contexts(std::vector<CUcontext> contexts, int64_t patience_ns) {
  int devices = 0;
  driver.cuDeviceGetCount(&devices);
  std::vector<CUdevice> retained;
  for (CUdevice device = 0; device < devices; device++) {
    unsigned flags;
    int active = 0;
    CUcontext primary;
    driver.cuDevicePrimaryCtxGetState(device, &flags, &active);
    if (!active || driver.cuDevicePrimaryCtxRetain(&primary, device) != CUDA_SUCCESS) continue;
    retained.push_back(device);
    if (std::find(contexts.begin(), contexts.end(), primary) == contexts.end()) contexts.push_back(primary);
  }
  int64_t deadline_ns = os::steady_ns() + patience_ns;
  bool idle = std::all_of(contexts.begin(), contexts.end(), [&](CUcontext it) { return becomes_idle(it, deadline_ns); });
  for (CUdevice device : retained) driver.cuDevicePrimaryCtxRelease(device);
  return idle ? contexts.size() : 0;
}

}  // namespace lanescope

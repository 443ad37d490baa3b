// Stands in for libcuda.so.1: it loads the injection library as the real driver does, and has one context.
#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "standin.h"

StandinDriver standin_driver;

void standin_fail(const char* harm) {
  std::fprintf(stderr, "stand-in: %s\n", harm);
  std::abort();
}

void standin_keep_busy() { standin_driver.busy = true; }

static std::mutex context_lock, inner_lock;

void standin_stay_in_driver(int ms) {
  std::lock_guard<std::mutex> outer(context_lock);
  for (; ms; ms--, usleep(1000)) std::lock_guard<std::mutex> inner(inner_lock);
}

void standin_enter_driver() {
  if (!std::getenv("STANDIN_NO_LOCKS")) std::lock_guard<std::mutex> lock(context_lock);
}

CUresult cuDriverGetVersion(int* version) {
  const char* chosen = std::getenv("STANDIN_DRIVER_VERSION");
  *version = chosen ? std::atoi(chosen) : 13000;
  if (standin_driver.on_version_call) standin_driver.on_version_call();
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  if (void* library = path ? dlopen(path, RTLD_NOW) : nullptr)
    reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) { return *count = 1, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned*, int* active) { return *active = 1, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return CUDA_SUCCESS; }
CUresult cuEventCreate(CUevent*, unsigned) { return CUDA_SUCCESS; }
CUresult cuEventDestroy(CUevent) { return CUDA_SUCCESS; }
CUresult cuEventQuery(CUevent) { return standin_driver.busy ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS; }

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return *context = reinterpret_cast<CUcontext>(&standin_driver), CUDA_SUCCESS;
}

CUresult cuCtxRecordEvent(CUcontext, CUevent) {
  standin_enter_driver();
  if (standin_driver.capturing) standin_fail("a graph capture was spoiled");
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return *status = standin_driver.capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  if (standin_driver.capturing) standin_fail("a graph capture was spoiled");
  return *id = reinterpret_cast<uintptr_t>(stream), CUDA_SUCCESS;
}

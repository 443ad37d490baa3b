// Usage: launches THREADS LAUNCHES_EACH ENDING. Prints its peak memory in kB at a fifth of the way and at the end.
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

__global__ void counted() {}
__global__ void profiled() {}
__global__ void fails() { assert(false); }
__global__ void spins(long long cycles) {
  for (long long began = clock64(); clock64() - began < cycles;) {}
}

void print_peak_memory() {
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%ld\n", usage.ru_maxrss);
  fflush(stdout);
}

void launch(int thread, int count) {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  for (int i = 0; i < count; i++) {
    counted<<<1, 1, 0, stream>>>();
    if (thread == 0 && i == count / 5) print_peak_memory();
  }
  cudaStreamSynchronize(stream);
}

int main(int, char** argv) {
  std::vector<std::thread> threads;
  for (int i = 0; i < atoi(argv[1]); i++) threads.emplace_back(launch, i, atoi(argv[2]));
  for (auto& thread : threads) thread.join();
  print_peak_memory();

  std::string ending = argv[3];
  if (ending == "_exit") _exit(0);
  if (ending == "exec") execl(argv[0], argv[0], argv[1], argv[2], "return", nullptr);
  if (ending == "profile") {
    cudaProfilerStart();
    for (int i = 0; i < 10; i++) profiled<<<1, 1>>>();
    cudaProfilerStop();
    counted<<<1, 1>>>();
  }
  if (ending == "hang") {
    for (int i = 0; i < 5; i++) counted<<<1, 1>>>();
    spins<<<1, 1>>>(100'000'000'000);
  }
  for (int i = 0; ending == "slow" && i < 12; i++) spins<<<1, 1>>>(2'000'000'000);
  void* memory;
  if (ending == "steps") cudaMalloc(&memory, 64 << 20);
  for (int step = 0; ending == "steps" && step < 1500; step++) {
    nvtxRangePushA("step");
    for (int i = 0; i < 10; i++) profiled<<<1, 1>>>();
    cudaDeviceSynchronize();
    nvtxRangePop();
    usleep(1000);
  }
  if (ending == "kill" || ending == "segfault" || ending == "assert") usleep(250'000);
  if (ending == "kill") raise(SIGKILL);
  if (ending == "segfault") raise(SIGSEGV);
  if (ending == "assert") fails<<<1, 1>>>();
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 3;
}

// Usage: launches THREADS LAUNCHES_EACH ENDING. Prints its peak memory in kB at a fifth of the way and at the end.
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>
#include <signal.h>
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

__global__ void counted() {}
__global__ void profiled() {}
__global__ void fails() { assert(false); }
__device__ long long now_ns() {
  long long ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}
__global__ void spins(long long seconds) {
  for (long long began = now_ns(); now_ns() - began < seconds * 1'000'000'000;) {}
}

// getrusage would give the parent's peak, if that is higher.
void print_peak_memory() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {}
  status >> word;
  puts(word.c_str());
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
  if (ending.rfind("hang", 0) == 0) {
    for (int i = 0; i < 5; i++) counted<<<1, 1>>>();
    spins<<<1, 1>>>(50);
    if (ending == "hang-beside") launch(1, 3);
    if (ending == "hang-beside-many") launch(1, 1'000'000), print_peak_memory();
  }
  if (ending == "slow") spins<<<1, 1>>>(12), spins<<<1, 1>>>(1);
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

// solve() returns at once, and leaves 50 ms of work on the GPU. The host works for 20 ms, and waits for the rest.
#include <chrono>
#include <nvtx3/nvToolsExt.h>

__global__ void spin(long long ns) {
  long long began, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(began));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - began < ns);
}

void solve() {
  nvtxRangePushA("solve");
  for (int i = 0; i < 5; i++) spin<<<1, 1>>>(10000000);
  nvtxRangePop();
}

int main() {
  spin<<<1, 1>>>(0);
  cudaDeviceSynchronize();
  solve();
  auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
  while (std::chrono::steady_clock::now() < end) {}
  return cudaDeviceSynchronize();
}

// The empty-launch workload of recorder_overhead.py. Usage: recorder_launches ORDERS ANSWERS, two named pipes.
#include <dlfcn.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

__global__ void empty() {}

// For paused_overhead.py: "a" attaches the CUPTI that LANESCOPE_CUPTI names, and "d" detaches it.
void obey(int order) {
  if (order == '.') return;
  void *cupti = dlopen(getenv("LANESCOPE_CUPTI"), RTLD_NOW), *subscriber;
  auto subscribe = reinterpret_cast<int (*)(void**, void (*)(), void*)>(dlsym(cupti, "cuptiSubscribe"));
  auto finalize = reinterpret_cast<int (*)()>(dlsym(cupti, "cuptiFinalize"));
  if (order == 'a' ? subscribe(&subscriber, [] {}, nullptr) : finalize()) abort();
}

int main(int, char** argv) {
  constexpr int kLaunches = 20000;
  FILE *orders = fopen(argv[1], "r"), *answers = fopen(argv[2], "w");
  for (int order = '.'; order != EOF; order = fgetc(orders)) {
    obey(order);
    auto began = std::chrono::steady_clock::now();
    for (int i = 0; i < kLaunches; i++) empty<<<1, 1>>>();
    if (cudaDeviceSynchronize() != cudaSuccess) return 1;
    std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - began;
    fprintf(answers, "%f\n", taken.count() / kLaunches);
    fflush(answers);
  }
}

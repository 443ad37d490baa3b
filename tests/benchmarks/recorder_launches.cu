// The empty-launch workload of recorder_overhead.py. Usage: recorder_launches ORDERS ANSWERS, two named pipes.
#include <chrono>
#include <cstdio>

__global__ void empty() {}

int main(int, char** argv) {
  constexpr int kLaunches = 20000;
  FILE *orders = fopen(argv[1], "r"), *answers = fopen(argv[2], "w");
  do {
    auto began = std::chrono::steady_clock::now();
    for (int i = 0; i < kLaunches; i++) empty<<<1, 1>>>();
    if (cudaDeviceSynchronize() != cudaSuccess) return 1;
    std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - began;
    fprintf(answers, "%f\n", taken.count() / kLaunches);
    fflush(answers);
  } while (fgetc(orders) != EOF);
}

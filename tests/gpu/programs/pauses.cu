// Usage: pauses CASE NUMBER [LONGEST_GAP_MS]
// Each case has NVTX ranges `burst`, for --capture-range, and fails if its own result is wrong.
#include <dlfcn.h>
#include <nvtx3/nvToolsExtCudaRt.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#define CHECK(call) \
  if (int error = (call)) fprintf(stderr, "line %d: error %d\n", __LINE__, error), _exit(3)

constexpr int kThreads = 4, kLongPauseMs = 2000;
__device__ unsigned total, released;
__global__ void counted() { atomicAdd(&total, 1); }
__global__ void filler() { atomicAdd(&total, 1); }
__global__ void persistent() { while (!*(volatile unsigned*)&released) {} }
__global__ void slow() { for (long long began = clock64(); clock64() - began < 400'000;) {} }

std::atomic<unsigned> expected;
int longest_gap_ms = 1200;

void sleep_ms(int ms) { usleep(1000 * ms); }
auto now() { return std::chrono::steady_clock::now(); }

cudaStream_t new_stream() {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

void launch(void (*kernel)(), cudaStream_t stream, int count = 1) {
  for (int i = 0; i < count; i++) kernel<<<1, 1, 0, stream>>>();
  expected += count;
}

void keep_launching(cudaStream_t stream, int ms) {
  for (int i = 0; i < ms; i++) launch(filler, stream), sleep_ms(1);
}

cudaGraphExec_t end_capture(cudaStream_t stream) {
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&ready, graph, 0));
  return ready;
}

template <typename Body>
void burst(Body body, bool allocates = true) {
  nvtxRangePushA("burst");
  void* memory;
  if (allocates) CHECK(cudaMalloc(&memory, 1 << 20));
  body();
  nvtxRangePop();
}

// Threads that never stop launching kernels and graphs. In each burst, each has 100 counted kernels and a graph of 10.
void busy_threads(int bursts, int gap_ms) {
  std::atomic<int> begun{0}, finished{0}, ready{0};
  std::vector<std::thread> threads;
  for (int i = 0; i < kThreads; i++) {
    threads.emplace_back([&] {
      cudaStream_t stream = new_stream();
      auto graph_of = [&](void (*kernel)()) {
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
        for (int node = 0; node < 10; node++) kernel<<<1, 1, 0, stream>>>();
        return end_capture(stream);
      };
      cudaGraphExec_t graph = graph_of(counted), filler_graph = graph_of(filler);
      ready++;
      for (int done = 0; begun >= 0;) {
        unsigned copy;
        launch(filler, stream, 30);
        CHECK(cudaGraphLaunch(filler_graph, stream));
        expected += 10;
        CHECK(cudaMemcpyFromSymbolAsync(&copy, total, sizeof copy, 0, cudaMemcpyDefault, stream));
        if (begun <= done) continue;
        launch(counted, stream, 100);
        CHECK(cudaGraphLaunch(graph, stream));
        expected += 10, done++, finished++;
      }
    });
  }
  while (ready < kThreads) sleep_ms(1);
  for (; begun < bursts; sleep_ms(gap_ms)) burst([&] { for (begun++; finished < begun * kThreads;) sleep_ms(1); });
  begun = -1;
  for (std::thread& thread : threads) thread.join();
}

// A kernel that ends only after later calls of its host. Detaching beside it would be a deadlock.
void beside_a_persistent_kernel(bool traced) {
  cudaStream_t own = new_stream(), stream = new_stream();
  unsigned* one;
  CHECK(cudaMallocHost(&one, sizeof *one));
  *one = 1;
  // Loading a kernel waits for the GPU.
  launch(counted, stream), launch(filler, stream);
  CHECK(cudaDeviceSynchronize());
  if (!traced) persistent<<<1, 1, 0, own>>>();
  burst([&] {
    launch(counted, stream, 100);
    if (traced) persistent<<<1, 1, 0, own>>>();
  });
  keep_launching(stream, kLongPauseMs);
  CHECK(cudaMemcpyToSymbolAsync(released, one, sizeof *one, 0, cudaMemcpyDefault, stream));
  keep_launching(stream, 2 * kLongPauseMs);
}

// Runs `step` in each of some threads, again and again. A burst may come at any moment of CUPTI's leaving.
template <typename Step>
void beside_threads(int count, int bursts, Step step) {
  cudaStream_t stream = new_stream();
  // Loading a kernel waits for the GPU.
  cudaFuncAttributes unused;
  for (auto kernel : {counted, filler, persistent}) CHECK(cudaFuncGetAttributes(&unused, kernel));
  std::atomic<bool> over{false};
  std::vector<std::thread> threads;
  for (unsigned i = 0; i < count; i++) threads.emplace_back([&, seed = i]() mutable { while (!over) step(rand_r(&seed)); });
  for (int i = 0; i < bursts; i++) {
    for (auto until = now() + std::chrono::milliseconds(longest_gap_ms * (40 + rand() % 61) / 100); now() < until;)
      keep_launching(stream, 1);
    burst([&] { launch(counted, stream, 100); }, false);
  }
  over = true;
  for (std::thread& thread : threads) thread.join();
}

// A kernel waits for the host's next call, which comes through any of more streams than the GPU has queues.
void handshake(int chance) {
  static cudaStream_t own = new_stream(), streams[40];
  static unsigned* values = [] {
    for (cudaStream_t& stream : streams) stream = new_stream();
    unsigned* made;
    CHECK(cudaMallocHost(&made, 2 * sizeof *made));
    return made[0] = 0, made[1] = 1, made;
  }();
  cudaStream_t stream = streams[chance % 40];
  CHECK(cudaMemcpyToSymbolAsync(released, values, sizeof *values, 0, cudaMemcpyDefault, stream));
  CHECK(cudaStreamSynchronize(stream));
  persistent<<<1, 1, 0, own>>>();
  sleep_ms(1);
  CHECK(cudaMemcpyToSymbolAsync(released, values + 1, sizeof *values, 0, cudaMemcpyDefault, stream));
  CHECK(cudaStreamSynchronize(own));
  sleep_ms(3);
}

void capture_and_launch(cudaStream_t stream, cudaStreamCaptureMode mode, int ms) {
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  CHECK(cudaStreamBeginCapture(stream, mode));
  launch(filler, stream, 3), sleep_ms(ms);
  CHECK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&ready, graph, 0));
  CHECK(cudaGraphLaunch(ready, stream) || cudaStreamSynchronize(stream));
  CHECK(cudaGraphExecDestroy(ready) || cudaGraphDestroy(graph));
}

void capture_often(int chance) {
  static cudaStream_t stream = new_stream();
  capture_and_launch(stream, cudaStreamCaptureModeGlobal, chance % 20);
  sleep_ms(chance / 20 % 20);
}

void rare_call(int chance) {
  thread_local cudaStream_t stream = new_stream();
  sleep_ms(chance / 7 % 200);
  void* memory;
  if (chance % 7 == 0) launch(filler, stream);
  if (chance % 7 == 1) CHECK(cudaStreamSynchronize(stream));
  if (chance % 7 == 2) CHECK(cudaStreamDestroy(new_stream()));
  if (chance % 7 == 3) CHECK(cudaMalloc(&memory, 256) || cudaFree(memory));
  if (chance % 7 == 4) CHECK(cudaLaunchHostFunc(stream, [](void*) { sleep_ms(1); }, nullptr));
  if (chance % 7 == 5) capture_and_launch(stream, cudaStreamCaptureModeThreadLocal, 0);
  if (chance % 7 == 6) std::thread([own = stream, chance] { launch(filler, own), sleep_ms(chance / 1400 % 50); }).join();
}

void call_in_own_context(int chance) {
  static void *context, *driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (!context) CHECK(reinterpret_cast<int (*)(void**, unsigned, int)>(dlsym(driver, "cuCtxCreate_v2"))(&context, 0, 0));
  // This context has a `total` of its own.
  filler<<<1, 1>>>();
  CHECK(cudaDeviceSynchronize());
  sleep_ms(1);
  if (chance % 500) return;
  CHECK(reinterpret_cast<int (*)(void*)>(dlsym(driver, "cuCtxDestroy_v2"))(context));
  context = nullptr;
}

void during_a_capture(bool begins_early) {
  cudaStream_t stream = new_stream(), other = new_stream();
  launch(counted, other);
  if (begins_early) CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  burst([&] { launch(counted, other, 100); });
  if (!begins_early) CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launch(filler, stream);
  keep_launching(other, kLongPauseMs);
  CHECK(cudaGraphLaunch(end_capture(stream), stream));
  keep_launching(other, kLongPauseMs);
  burst([] {});
}

void naming_during_a_capture() {
  cudaStream_t stream = new_stream(), other = new_stream();
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  nvtxNameCudaStreamA(stream, "capturing"), nvtxNameCudaStreamA(other, "other");
  launch(filler, stream);
  CHECK(cudaGraphLaunch(end_capture(stream), stream));
  burst([&] { launch(counted, other, 100); });
}

// The GPU is never idle by itself: about 200 ms of work is always queued.
void with_a_full_queue() {
  cudaStream_t stream = new_stream();
  burst([&] { launch(counted, stream, 100); });
  for (int i = 0; i < 30'000; i++) slow<<<1, 1, 0, stream>>>();
  burst([] {});
}

void with_resets(int bursts) {
  for (int i = 0; i < bursts; i++) {
    keep_launching(new_stream(), 400 + 100 * i);
    CHECK(cudaDeviceReset());
    expected = 0;
    burst([] { launch(counted, new_stream(), 100); });
  }
}

int main(int count, char** argv) {
  if (count > 3) longest_gap_ms = atoi(argv[3]);
  std::string name = argv[1];
  int number = atoi(argv[2]);
  CHECK(cudaSetDevice(0));
  if (name == "reset") with_resets(number);
  if (name == "long-gaps") busy_threads(number, kLongPauseMs);
  if (name == "short-gaps") busy_threads(number, 3);
  if (name == "exit-after-ms") busy_threads(1, number);
  if (name == "persistent") beside_a_persistent_kernel(number);
  if (name == "handshakes") beside_threads(1, number, handshake);
  if (name == "captures") beside_threads(1, number, capture_often);
  if (name == "rare-calls") beside_threads(32, number, rare_call);
  if (name == "two-contexts") beside_threads(1, number, call_in_own_context);
  if (name == "capture") during_a_capture(number);
  if (name == "naming") naming_during_a_capture();
  if (name == "full-queue") with_a_full_queue();
  unsigned found;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpyFromSymbol(&found, total, sizeof found));
  CHECK(found != expected);
}

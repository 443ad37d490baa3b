// Launches a graph whose WHILE node runs the kernel `body` 10 times, 3 times over, inside the NVTX range "counted".
// The argument says when the graph is made: "inside" that range, "early", or early and also "launched" once.
#include <nvtx3/nvToolsExt.h>

#include <cstdlib>
#include <cstring>

__device__ int turns;

__global__ void body(cudaGraphConditionalHandle handle) { cudaGraphSetConditional(handle, ++turns % 10 != 0); }

static void check(cudaError_t error) {
  if (error != cudaSuccess) exit(1);
}

static cudaGraphExec_t make_loop(cudaStream_t stream) {
  cudaGraph_t graph;
  check(cudaGraphCreate(&graph, 0));
  cudaGraphConditionalHandle handle;
  check(cudaGraphConditionalHandleCreate(&handle, graph, 1, cudaGraphCondAssignDefault));
  cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
  loop.conditional.handle = handle;
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  cudaGraphNode_t node;
  check(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
  check(cudaStreamBeginCaptureToGraph(stream, loop.conditional.phGraph_out[0], nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
  body<<<1, 1, 0, stream>>>(handle);
  check(cudaStreamEndCapture(stream, nullptr));
  cudaGraphExec_t executable;
  check(cudaGraphInstantiate(&executable, graph));
  return executable;
}

int main(int, char** arguments) {
  cudaStream_t stream;
  check(cudaStreamCreate(&stream));
  cudaGraphExec_t loop = std::strcmp(arguments[1], "inside") == 0 ? nullptr : make_loop(stream);
  bool is_launched = std::strcmp(arguments[1], "launched") == 0;
  if (is_launched) check(cudaGraphLaunch(loop, stream));
  check(cudaStreamSynchronize(stream));
  nvtxRangePushA("counted");
  if (!loop) loop = make_loop(stream);
  for (int i = 0; i < 3; i++) check(cudaGraphLaunch(loop, stream));
  check(cudaStreamSynchronize(stream));
  nvtxRangePop();
  int counted = 0;
  check(cudaMemcpyFromSymbol(&counted, turns, sizeof counted));
  return counted == (is_launched ? 40 : 30) ? 0 : 2;
}

// The calls of a program, as the stand-in driver reports them to CUPTI.
#include <cupti_activity.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "standin.h"

namespace {

template <typename Record>
void report(CUpti_ActivityKind kind, Record record) {
  record.kind = kind;
  notify_tool(kRecordDomain, sizeof record, &record);
}

template <typename Record>
Record work(uint32_t correlation, uint32_t stream, int64_t duration_ns) {
  Record record{};
  record.start = now();
  record.end = record.start + duration_ns;
  record.streamId = stream;
  record.contextId = current_context & 0xFF;
  record.deviceId = current_context >> 8;
  record.correlationId = correlation;
  return record;
}

// A node's handle is its id: the graph's id above the node's index.
constexpr uint64_t kCapturedGraph = 1, kExecutableGraph = 2;
std::vector<std::string> node_names;

void report_node(uint32_t id, uint64_t graph, uint64_t index) {
  CUpti_GraphData data{};
  data.node = reinterpret_cast<CUgraphNode>(graph << 32 | index);
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) data.originalNode = reinterpret_cast<CUgraphNode>(kCapturedGraph << 32 | index);
  CUpti_ResourceData resource{};
  resource.resourceDescriptor = &data;
  notify_tool(CUPTI_CB_DOMAIN_RESOURCE, id, &resource);
}

}  // namespace

extern "C" {

void standin_launch(const char* name, uint32_t stream, int64_t duration_ns) {
  uint32_t correlation = call(kLaunch, DRIVER(cuLaunchKernel), 0, 0, [&] { standin_driver.busy_contexts |= duration_ns < 0; });
  auto kernel = work<CUpti_ActivityKernel10>(correlation, stream, duration_ns);
  kernel.gridX = 2147483647;
  kernel.gridY = 65535;
  kernel.gridZ = 3;
  kernel.blockX = 1024;
  kernel.blockY = 2;
  kernel.blockZ = 64;
  kernel.registersPerThread = 255;
  kernel.staticSharedMemory = 49152;
  kernel.dynamicSharedMemory = 100000;
  kernel.name = name;
  if (duration_ns < 0) kernel.end = 0;
  report(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, kernel);
}

void standin_launch_forever() {
  for (;; usleep(50)) standin_launch("daemon", 8, 100);
}

void standin_launch_around(const char* name, void (*during_launch)()) {
  auto kernel = work<CUpti_ActivityKernel10>(call(kLaunch, DRIVER(cuLaunchKernel), 0, 0, during_launch), 7, 1000);
  kernel.name = name;
  report(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, kernel);
}

void standin_copy(uint32_t stream, uint64_t bytes, int direction, int source, int target) {
  auto fill = [&](auto copy) {
    copy.bytes = bytes;
    copy.copyKind = direction;
    copy.srcKind = source;
    copy.dstKind = target;
    return copy;
  };
  if (direction != CUPTI_ACTIVITY_MEMCPY_KIND_PTOP) {
    report(CUPTI_ACTIVITY_KIND_MEMCPY, fill(work<CUpti_ActivityMemcpy6>(call(kCopy), stream, 500)));
    return;
  }
  auto copy = fill(work<CUpti_ActivityMemcpyPtoP4>(call(kCopy), stream, 500));
  copy.dstDeviceId = 1;
  report(CUPTI_ACTIVITY_KIND_MEMCPY2, copy);
}

void standin_memset(uint32_t stream, uint64_t bytes) {
  auto memset = work<CUpti_ActivityMemset4>(call(kMemset), stream, 100);
  memset.bytes = bytes;
  report(CUPTI_ACTIVITY_KIND_MEMSET, memset);
}

void standin_add_graph_node(const char* name) {
  call(kLaunch, DRIVER(cuLaunchKernel), 0, 0,
       [] { report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, kCapturedGraph, node_names.size()); });
  node_names.push_back(name);
}

void standin_add_graph_node_from_another_thread(const char* name) { std::thread(standin_add_graph_node, name).join(); }

void standin_instantiate_graph() {
  for (uint64_t index = 0; index < node_names.size(); index++)
    for (uint32_t id : {CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED})
      report_node(id, kExecutableGraph, index);
}

void standin_launch_graph(uint32_t stream) {
  uint32_t correlation = call(0, DRIVER(cuGraphLaunch));
  for (uint64_t index = 0; index < node_names.size(); index++) {
    auto kernel = work<CUpti_ActivityKernel10>(correlation, stream, 10);
    kernel.name = node_names[index].c_str();
    kernel.graphId = kExecutableGraph;
    kernel.graphNodeId = kExecutableGraph << 32 | index;
    report(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, kernel);
  }
}

void standin_allocate(int64_t bytes) {
  CUpti_ActivityMemory4 memory{};
  memory.memoryOperationType =
      bytes > 0 ? CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION : CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE;
  memory.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  memory.bytes = std::abs(bytes);
  memory.timestamp = now();
  report(CUPTI_ACTIVITY_KIND_MEMORY2, memory);
}

void standin_record_event(uintptr_t event, uintptr_t stream) { call(kRecord, DRIVER(cuEventRecord), event, stream); }
void standin_wait_event(uintptr_t stream, uintptr_t event) { call(kWait, DRIVER(cuStreamWaitEvent), stream, event); }
void standin_synchronize(uintptr_t stream) { call(kSynchronize, DRIVER(cuStreamSynchronize), stream); }
void standin_slow_synchronize(uint32_t stream, int ms) {
  call(kSynchronize, DRIVER(cuStreamSynchronize), stream, 0, [&] { usleep(1000 * ms); });
}
void standin_synchronize_device() { call(0, DRIVER(cuCtxSynchronize)); }
void standin_synchronize_event(uintptr_t event) { call(0, DRIVER(cuEventSynchronize), event); }
void standin_synchronize_context(uintptr_t context) { call(0, DRIVER(cuCtxSynchronize_v2), context); }
void standin_set_context(uintptr_t context) { current_context = context; }
void standin_call(uint32_t index) { call(kNamedCalls + index); }
void standin_get_device() { call(kGetDevice); }
void standin_profiler(bool start) { call(0, start ? DRIVER(cuProfilerStart) : DRIVER(cuProfilerStop)); }
}

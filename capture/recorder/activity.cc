#include "activity.h"

#include <bitset>

#include "cupti_library.h"
#include "spool.h"

namespace lanescope::activity {
namespace {

// The fields read here are at the same place in every version of these records from CUDA 12.0 on.
using Kernel = CUpti_ActivityKernel9;
using Copy = CUpti_ActivityMemcpy5;
using PeerCopy = CUpti_ActivityMemcpyPtoP4;
using Memset = CUpti_ActivityMemset4;
using Memory = CUpti_ActivityMemory3;
using Device = CUpti_ActivityDevice4;
using Overhead = CUpti_ActivityOverhead3;

uint64_t events;
bool discarding;
int64_t bytes_in_use[256];
std::bitset<256> devices_named;

template <typename Record>
Row work_row(Type type, const Record& record) {
  Row row = make_row(type, record.start, record.end);
  row.where = record.streamId;
  row.correlation = record.correlationId;
  row.device = record.deviceId;
  row.detail[5] = record.graphId;
  events++;
  return row;
}

void write(Spool& out, const Kernel& kernel) {
  Row row = work_row(Type::Kernel, kernel);
  row.detail[0] = kernel.gridX;
  row.detail[1] = kernel.gridY | static_cast<uint32_t>(kernel.gridZ) << 16;
  row.detail[2] = kernel.blockX | kernel.blockY << 12 | kernel.blockZ << 24;
  row.detail[3] = kernel.staticSharedMemory | kernel.registersPerThread << 20;
  row.detail[4] = kernel.dynamicSharedMemory;
  out.gpu.append(row, kernel.name);
}

template <typename Record>
Row copy_row(const Record& copy) {
  Row row = work_row(Type::Copy, copy);
  row.set_wide(0, copy.bytes);
  row.detail[2] = copy.copyKind | copy.srcKind << 8 | copy.dstKind << 16;
  return row;
}

void write(Spool& out, const Copy& copy) {
  Row row = copy_row(copy);
  row.detail[3] = row.detail[4] = copy.deviceId;
  out.gpu.append(row);
}

void write(Spool& out, const PeerCopy& copy) {
  Row row = copy_row(copy);
  row.detail[3] = copy.srcDeviceId;
  row.detail[4] = copy.dstDeviceId;
  out.gpu.append(row);
}

void write(Spool& out, const Memset& memset) {
  Row row = work_row(Type::Memset, memset);
  row.set_wide(0, memset.bytes);
  row.detail[2] = memset.value;
  out.gpu.append(row);
}

void write(Spool& out, const Overhead& overhead) {
  if (overhead.objectKind != CUPTI_ACTIVITY_OBJECT_THREAD) return;
  Row row = make_row(Type::Overhead, overhead.start, overhead.end);
  row.where = overhead.objectId.pt.threadId;
  row.detail[0] = overhead.overheadKind;
  out.name_thread_once(row.where);
  out.gpu.append(row);
}

void write(Spool& out, const Memory& memory) {
  auto kind = memory.memoryKind;
  if (kind != CUPTI_ACTIVITY_MEMORY_KIND_DEVICE && kind != CUPTI_ACTIVITY_MEMORY_KIND_ARRAY &&
      kind != CUPTI_ACTIVITY_MEMORY_KIND_MANAGED)
    return;
  bool frees = memory.memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE;
  int64_t change = frees ? -memory.bytes : memory.bytes;
  Row row = make_row(Type::Memory, memory.timestamp);
  row.device = memory.deviceId;
  row.set_wide(0, change);
  row.set_wide(1, bytes_in_use[row.device] += change);
  out.gpu.append(row);
}

void write(Spool& out, const Device& device) {
  Row row = make_row(Type::Device);
  row.device = device.id;
  if (!device.isCudaVisible || devices_named[row.device]) return;
  devices_named[row.device] = true;
  std::memcpy(row.detail, device.isMigEnabled ? &device.migUuid : &device.uuid, sizeof device.uuid);
  row.detail[4] = device.numMultiprocessors;
  out.names.append(row, device.name);
}

template <typename Record>
void write_as(Spool& out, const CUpti_Activity* record) { write(out, *reinterpret_cast<const Record*>(record)); }

}  // namespace

void write_buffer(uint8_t* buffer, size_t used) {
  Spool& out = *spool();
  for (CUpti_Activity* record = nullptr; used && cupti.ActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
    if (discarding && record->kind != CUPTI_ACTIVITY_KIND_MEMORY2 && record->kind != CUPTI_ACTIVITY_KIND_DEVICE) continue;
    switch (record->kind) {
      case CUPTI_ACTIVITY_KIND_KERNEL:
      case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: write_as<Kernel>(out, record); break;
      case CUPTI_ACTIVITY_KIND_MEMCPY: write_as<Copy>(out, record); break;
      case CUPTI_ACTIVITY_KIND_MEMCPY2: write_as<PeerCopy>(out, record); break;
      case CUPTI_ACTIVITY_KIND_MEMSET: write_as<Memset>(out, record); break;
      case CUPTI_ACTIVITY_KIND_OVERHEAD: write_as<Overhead>(out, record); break;
      case CUPTI_ACTIVITY_KIND_MEMORY2: write_as<Memory>(out, record); break;
      case CUPTI_ACTIVITY_KIND_DEVICE: write_as<Device>(out, record); break;
      default: break;
    }
  }
}

void discard_work(bool discard) { discarding = discard; }

uint64_t written() { return events; }

}  // namespace lanescope::activity

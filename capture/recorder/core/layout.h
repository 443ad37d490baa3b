// The one definition of what the recorder, the launcher and the reader exchange through the spool.
//
// generate_layout.py turns this file into lanescope_capture/spool/layout.py; run it after any change. It accepts only
// constants, enums and structs, with one member on each line. Released numbers and offsets must not change.
#pragma once

#include <atomic>
#include <cstdint>

namespace lanescope {

constexpr uint32_t kSpoolVersion = 1;
// A log is a series of files ("windows") of this many rows.
constexpr uint32_t kNamesWindowRows = 2048;
constexpr uint32_t kCpuWindowRows = 16384;
constexpr uint32_t kGpuWindowRows = 32768;
constexpr uint32_t kStacksWindowRows = 4096;
constexpr uint32_t kSamplesWindowRows = 4096;
constexpr uint32_t kStatusRows = 8;
constexpr uint32_t kTextBytesPerRow = 40;
// A longer text is cut.
constexpr uint32_t kMaxTextBytes = 32768;
constexpr uint32_t kWrittenShift = 24;
constexpr uint32_t kMaxRangeDepth = 512;
// A deeper stack keeps its innermost frames.
constexpr uint32_t kMaxStackDepth = 512;
// In one process image. Frames have the same limit.
constexpr uint32_t kMaxStacks = 1000000;
// With this bit, the rest of a work row's detail 5 is the number of a GraphStack.
constexpr uint32_t kGraphStackFlag = 2147483648;
// A stream's number is unique only in its context. So a row with a stream has the low byte of the context's id in
// detail 4, shifted left by this.
constexpr uint32_t kContextShift = 24;
// Of one event, with their headers.
constexpr uint32_t kMaxPayloadBytes = 4096;
constexpr uint32_t kGpmPercentScale = 100;
constexpr uint32_t kRangeNameBytes = 468;
constexpr uint32_t kCuptiFoldersBytes = 3568;
// A row's checksum is the upper half of the weighted sum of its eight 64-bit words, with `check` taken as 0.
constexpr uint64_t kChecksumWeights[] = {
    0x9E3779B97F4A7C15,
    0xC2B2AE3D27D4EB4F,
    0x165667B19E3779F9,
    0x85EBCA77C2B2AE63,
    0x27D4EB2F165667C5,
    0xD6E8FEB86659FD93,
    0xA0761D6478BD642F,
    0xE7037ED1A0B428DB,
};

// Each comment says what the row's fields hold. "wide N" is the 64-bit number in detail[2N] and detail[2N + 1].
enum class Type : uint8_t {
  Unwritten = 0,
  Padding = 1,
  Text = 2,  // the bytes before `name`: a piece of text; where: its offset; correlation: the text's length
  // GPU work has where: stream; detail 5: graph; end: 0 if it had not finished. `start` may then be a ticket,
  // which is the time when it was listed as unfinished.
  Kernel = 3,  // detail: grid x, y | z << 16, block x | y << 12 | z << 24, static | registers << 20, dynamic
  Copy = 4,  // wide 0: bytes; detail 2: direction | source << 8 | target << 16; detail 3, 4: the two devices
  Memset = 5,  // wide 0: bytes; detail 2: value
  Api = 6,  // where: thread; detail 0: result; detail 1: stack
  Wait = 7,  // where: stream; wide 0: the CUDA event; detail 2: CallRole; detail 3: StreamOwner
  Overhead = 8,  // where: thread; detail 0: CUPTI's kind, or 0 for the recorder's own
  Memory = 9,  // where: number of the last bare pause; wide 0: the change; wide 1: the total since that pause
  RangeOpen = 10,  // end: id; where: thread; detail: domain, colour, category; wide 2: hash of its payloads;
                   // correlation: 1 + a PyTorch operator's sequence number, or 0;
                   // detail 3: 1 if wide 2 is the hash of an operator's shapes instead, in Bytes rows as its library wrote them
  RangeClose = 11,  // start: the time; end: id; wide 2: hash of its payloads
  Mark = 12,  // as RangeOpen
  EventRecord = 13,  // as Wait
  Process = 14,  // where: pid; name: command line; end: when it was first seen; detail: rank, ranks
  ThreadName = 15,  // where: thread; detail 0: 1 if the program chose the name through NVTX; detail 1: 1 if in Python
  StreamName = 16,
  Device = 17,  // detail 0 to 3: UUID; detail 4: multiprocessors
  DeviceName = 18,
  DomainName = 19,
  Cupti = 20,  // name: path; where: its version; correlation: the driver's CUDA version
  Problem = 21,  // where: Problem; correlation: a code
  CaptureRange = 22,  // where: 1 as it opens, 0 as it closes
  End = 23,  // where: Ending; wide 0, 1: rows in the cpu and gpu logs
  Progress = 24,  // start: GPU work that finished before this time is in the spool
  Dropped = 25,  // where: Loss; wide 0: count
  Settled = 26,  // start: the ticket of work that has finished since, or the start of an OpenCall that was lost sight of
  Detached = 27,  // start to end: CUPTI was detached; where: number of the bare pause; wide 0: ns to attach
  Notice = 28,  // where: Notice
  Bytes = 29,  // as Text, for binary data
  // Definitions have detail 0: domain; wide 1: the id that is defined.
  CategoryName = 30,
  RegisteredString = 31,  // the id is the string's handle
  Schema = 32,  // wide 2: hash of a SchemaHeader and its SchemaEntry list
  Enum = 33,  // wide 2: hash of a SchemaHeader and its EnumEntry list
  // The "stacks" log defines frames and stacks, each before its first use in any log. They have where: their number.
  Frame = 40,  // name: function; wide 2: hash of the path, as Bytes; detail 0: line; detail 1: FrameKind; wide 1: offset
  Stack = 41,  // detail 0: the caller's stack, or 0; detail 1: frame
  GraphStack = 42,  // detail 0: graph; detail 1: the stack that made one of its nodes; detail 2: 1 if inferred
  // The "samples" log has these two, with where: thread; detail 1: stack.
  StackSample = 43,  // start: when it was taken; end: when the next was; detail 0: ThreadActivity
  Collection = 44,  // a garbage collection; detail 0: generation; detail 2: objects collected
  OpenCall = 45,  // as Api, for a call that is taking long. Its Api row follows if it returns
  StackNotice = 46,  // where: StackNotice; name: Python's version
  LibraryFolder = 47,  // in the "stacks" log; name: a folder of the standard library or of installed packages
  Module = 48,  // in the "stacks" log; where: its number; name: build id, in hex; wide 0: its first load address;
                // wide 1: when its file was last changed, or 0 if that was gone; wide 2: hash of the path, as Bytes
  // Vulkan. Its calls have their own correlation ids, and its GPUs their own numbers. A "lane" is the number of a queue
  // or a swap chain, from 1.
  VulkanDevice = 49,  // detail 0 to 3: UUID
  Queue = 50,  // where: lane; name: its debug name; detail: QueueKind, family, index, its logical device's number
  SwapChain = 51,  // where: lane; name: its debug name; detail: width, height, VkPresentModeKHR
  VulkanCall = 52,  // as Api; wide 1: bytes, or a number of pipelines
  VulkanOpenCall = 53,  // as OpenCall
  Batch = 54,  // where: lane; name: the command buffer's debug name
  QueueRange = 55,  // where: lane; detail: QueueRangeKind, colour, then vertices and instances, or groups
  UnfinishedSubmit = 56,  // as Batch; start: its submit's time; detail 0: 1 as it is listed, 0 if it has finished since
  Present = 57,  // as SwapChain, with the times and the correlation of its call
  SyncEdge = 58,  // correlation: the call that waits; where: the lane that it holds, or 0 for its thread; detail: the call
                  // that signals or 0, its lane or 0, the batches before the wait, the batches after the signal
  VulkanMemory = 59,  // where: 1 if it is local to the GPU; wide 0: the total
  Calibration = 60,  // of the GPU's clock; wide 0: its uncertainty in ns
  Untimed = 61,  // where: Untimed; wide 0: how many more
  DeviceLost = 62,
  Display = 63,  // of a Present's image; start: when it was shown, or 0 if never; end: when the next was, or 0 if unknown;
                 // wide 0: the duration of a refresh at a fixed rate, or 0; detail 2: the present mode
  // Only the launcher writes the types from here on.
  Session = 64,  // name: JSON
  Clock = 65,  // end: the steady clock; wide 0: wall minus slewed clock, which only a step changes
  Sample = 66,  // where: Counter; end: value; detail: a GPU's UUID
  Exit = 67,  // where: pid; end: status; detail 0: 1 if the status is known
  Pause = 68,  // where: 1 as it begins, 0 as it ends
  Note = 69,  // name: a warning
  Stop = 70,
  MigDevice = 71,  // detail: its UUID
};

// The spool's only record. Times are nanoseconds on the wall clock. A negative one is minus the steady clock's time.
struct Row {
  int64_t start;
  int64_t end;
  uint32_t detail[6];
  uint64_t name;  // the hash of a text that Text rows in the same window hold
  uint32_t where;
  uint32_t correlation;
  Type type;
  uint8_t device;
  uint16_t written;  // the steady clock, shifted right by kWrittenShift
  uint32_t check;
};

// One payload of an NVTX event. Its bytes follow.
struct PayloadHeader {
  uint64_t schema;  // the id of a schema or an enum, or an NVTX_PAYLOAD_ENTRY_TYPE
  uint64_t address;  // where the program had it, for pointers from one payload into another
  uint32_t size;
  uint32_t truncated;
};

struct SchemaHeader {
  uint64_t type;  // an NVTX_PAYLOAD_SCHEMA_TYPE; 0 for an enum
  uint64_t size;  // 0 if not given
  uint64_t pack_align;  // 0 if not packed
  uint64_t truncated;
};

// As nvtxPayloadSchemaEntry_t. Its name follows.
struct SchemaEntry {
  uint64_t flags;
  uint64_t type;
  uint64_t detail;
  uint64_t offset;
  uint64_t name_size;
};

// As nvtxPayloadEnum_t. Its name follows.
struct EnumEntry {
  uint64_t value;
  uint32_t is_flag;
  uint32_t name_size;
};

enum class CallRole : uint8_t {
  Plain = 0,
  WaitsForEvent = 1,
  StreamWaitsForEvent = 2,
  WaitsForStream = 3,
  WaitsForDevice = 4,
  RecordsEvent = 5,
};

// How a wait's stream relates to the calling thread's context, which the row's device and context name.
enum class StreamOwner : uint32_t {
  Unknown = 0,
  ThisContext = 1,
  AnotherContext = 2,
};

// Why a process's GPU work is not recorded.
enum class Problem : uint32_t {
  NoCupti = 0,
  CuptiTooNew = 1,
  CuptiFailed = 2,
  OtherProfiler = 3,
  TakenOver = 4,
  CuptiMessage = 5,
  CannotAttachAgain = 6,
};

enum class Notice : uint32_t {
  // Why CUPTI stays attached in spite of --bare-pauses.
  BarePausesNotBuilt = 0,
  UntriedDriver = 1,  // name: the driver's release, if known
  OldCupti = 2,
  FailedDriverCheck = 3,
  // 4 is in older spools, and is ignored.
  // PyTorch closed the range of an operator that it had not opened.
  UnpairedOperator = 5,
};

enum class FrameKind : uint32_t {
  Python = 0,  // the path is its source file
  Native = 1,  // detail 0 is the number of its Module, and the offset is that of the call's last byte
};

enum class ThreadActivity : uint32_t {
  Unknown = 0,
  Running = 1,
  Sleeping = 2,
  WaitingForGil = 3,
};

// Why some or all of a process's stacks are missing.
enum class StackNotice : uint32_t {
  UnknownPython = 0,
  FreeThreaded = 1,
  OtherLayout = 2,
  Sandboxed = 3,
  NoSampler = 4,
  StartedLate = 5,
  TooManyStacks = 6,
};

enum class QueueKind : uint32_t {
  Direct = 0,
  Compute = 1,
  Copy = 2,
  Video = 3,
};

enum class QueueRangeKind : uint32_t {
  Label = 0,
  QueueLabel = 1,
  RenderPass = 2,
  Draw = 3,
  Dispatch = 4,
  Mark = 5,
};

// Why Vulkan's work has no times.
enum class Untimed : uint32_t {
  // These count command buffers.
  NoTimestamps = 0,
  NoHostReset = 1,
  DeviceGroup = 2,
  Protected = 3,
  UnknownStructure = 4,
  NoResources = 5,
  BadTimestamps = 6,
  Wrapped = 7,
  Uncalibrated = 8,  // they have lengths, and are placed by their submits
  // These count ranges.
  RangeWithoutQuery = 9,
  RangeInSimultaneousBuffer = 10,
  RangeOnCopyQueue = 11,
  RangeAmongSecondaries = 12,
  RangeInSuspendedPass = 13,
  RangeInPause = 14,
  // These count presents.
  PresentWithoutResult = 15,
  PresentBadTime = 16,
  PresentTimedByProgram = 17,
  PresentUnderOldValidation = 18,
};

// Why records were dropped.
enum class Loss : uint32_t {
  DiskFull = 0,
  DiskSlow = 1,
  Buffers = 2,
  TooDeep = 3,
  CuptiDetached = 4,  // the number of records is unknown
};

enum class Ending : uint32_t {
  None = 0,
  Exit = 1,
  Exec = 2,
  Stopped = 3,
};

enum class Counter : uint32_t {
  CpuPercent = 0,
  MemoryBytes = 1,
  GpuPercent = 2,
  SmMhz = 3,
  MemoryMhz = 4,
  Milliwatts = 5,
  GpuMemoryBytes = 6,
  ClockEventReasons = 7,  // NVML's mask
  // From GPM. These four are in percent, times kGpmPercentScale, and the rest in bytes a second.
  SmActivity = 8,
  SmOccupancy = 9,
  TensorActivity = 10,
  DramBandwidth = 11,
  PcieSent = 12,
  PcieReceived = 13,
  NvlinkSent = 14,
  NvlinkReceived = 15,
};

enum class Apis : uint32_t {
  Chosen = 0,
  All = 1,
  None = 2,
};

// What opens the capture range.
enum class Trigger : uint32_t {
  None = 0,
  Nvtx = 1,
  CudaProfiler = 2,
};

enum class Stopped : uint32_t {
  No = 0,
  Saving = 1,
  Done = 2,
};

// The options and the state of a recording: one page that the launcher shares with every recorded process.
struct Control {
  uint32_t version;
  std::atomic<uint32_t> paused;
  std::atomic<Stopped> stopped;
  std::atomic<uint32_t> inside;  // processes that are inside the capture range
  std::atomic<uint32_t> unrecorded;  // processes that could not create their folder
  Apis apis;
  Trigger trigger;
  uint32_t first;  // the first wanted occurrence of the capture range, from 1; 0 for all
  uint32_t last;
  uint32_t torch_ops;
  uint32_t pruner;  // with --keep-last, the process that deletes old windows; else 0
  char range_name[kRangeNameBytes];
  char cupti_folders[kCuptiFoldersBytes];  // searched last; each ends in a newline
  uint32_t display_times;
  uint32_t vulkan_draws;
  std::atomic<uint32_t> stacks;  // the benchmark switches this while the program runs
  uint32_t bare_pauses;
};

}  // namespace lanescope

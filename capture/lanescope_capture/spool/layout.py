"""The layout of the spool. Generated from capture/recorder/core/layout.h by generate_layout.py: do not edit.

The header says what each field holds.
"""

import ctypes
from enum import IntEnum

SPOOL_VERSION = 1
NAMES_WINDOW_ROWS = 2048
CPU_WINDOW_ROWS = 16384
GPU_WINDOW_ROWS = 32768
STACKS_WINDOW_ROWS = 4096
SAMPLES_WINDOW_ROWS = 4096
STATUS_ROWS = 8
TEXT_BYTES_PER_ROW = 40
MAX_TEXT_BYTES = 32768
WRITTEN_SHIFT = 24
MAX_RANGE_DEPTH = 512
MAX_STACK_DEPTH = 512
MAX_STACKS = 1000000
GRAPH_STACK_FLAG = 2147483648
CONTEXT_SHIFT = 24
MAX_PAYLOAD_BYTES = 4096
GPM_PERCENT_SCALE = 100
RANGE_NAME_BYTES = 468
CUPTI_FOLDERS_BYTES = 3568
CHECKSUM_WEIGHTS = (
    0x9E3779B97F4A7C15,
    0xC2B2AE3D27D4EB4F,
    0x165667B19E3779F9,
    0x85EBCA77C2B2AE63,
    0x27D4EB2F165667C5,
    0xD6E8FEB86659FD93,
    0xA0761D6478BD642F,
    0xE7037ED1A0B428DB,
)


class Type(IntEnum):
    UNWRITTEN = 0
    PADDING = 1
    TEXT = 2
    KERNEL = 3
    COPY = 4
    MEMSET = 5
    API = 6
    WAIT = 7
    OVERHEAD = 8
    MEMORY = 9
    RANGE_OPEN = 10
    RANGE_CLOSE = 11
    MARK = 12
    EVENT_RECORD = 13
    PROCESS = 14
    THREAD_NAME = 15
    STREAM_NAME = 16
    DEVICE = 17
    DEVICE_NAME = 18
    DOMAIN_NAME = 19
    CUPTI = 20
    PROBLEM = 21
    CAPTURE_RANGE = 22
    END = 23
    PROGRESS = 24
    DROPPED = 25
    SETTLED = 26
    DETACHED = 27
    NOTICE = 28
    BYTES = 29
    CATEGORY_NAME = 30
    REGISTERED_STRING = 31
    SCHEMA = 32
    ENUM = 33
    FRAME = 40
    STACK = 41
    GRAPH_STACK = 42
    STACK_SAMPLE = 43
    COLLECTION = 44
    OPEN_CALL = 45
    STACK_NOTICE = 46
    LIBRARY_FOLDER = 47
    MODULE = 48
    VULKAN_DEVICE = 49
    QUEUE = 50
    SWAP_CHAIN = 51
    VULKAN_CALL = 52
    VULKAN_OPEN_CALL = 53
    BATCH = 54
    QUEUE_RANGE = 55
    UNFINISHED_SUBMIT = 56
    PRESENT = 57
    SYNC_EDGE = 58
    VULKAN_MEMORY = 59
    CALIBRATION = 60
    UNTIMED = 61
    DEVICE_LOST = 62
    DISPLAY = 63
    SESSION = 64
    CLOCK = 65
    SAMPLE = 66
    EXIT = 67
    PAUSE = 68
    NOTE = 69
    STOP = 70
    MIG_DEVICE = 71


class Row(ctypes.Structure):
    _fields_ = (
        ("start", ctypes.c_int64),
        ("end", ctypes.c_int64),
        ("detail", ctypes.c_uint32 * 6),
        ("name", ctypes.c_uint64),
        ("where", ctypes.c_uint32),
        ("correlation", ctypes.c_uint32),
        ("type", ctypes.c_uint8),
        ("device", ctypes.c_uint8),
        ("written", ctypes.c_uint16),
        ("check", ctypes.c_uint32),
    )


class PayloadHeader(ctypes.Structure):
    _fields_ = (
        ("schema", ctypes.c_uint64),
        ("address", ctypes.c_uint64),
        ("size", ctypes.c_uint32),
        ("truncated", ctypes.c_uint32),
    )


class SchemaHeader(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_uint64),
        ("size", ctypes.c_uint64),
        ("pack_align", ctypes.c_uint64),
        ("truncated", ctypes.c_uint64),
    )


class SchemaEntry(ctypes.Structure):
    _fields_ = (
        ("flags", ctypes.c_uint64),
        ("type", ctypes.c_uint64),
        ("detail", ctypes.c_uint64),
        ("offset", ctypes.c_uint64),
        ("name_size", ctypes.c_uint64),
    )


class EnumEntry(ctypes.Structure):
    _fields_ = (
        ("value", ctypes.c_uint64),
        ("is_flag", ctypes.c_uint32),
        ("name_size", ctypes.c_uint32),
    )


class CallRole(IntEnum):
    PLAIN = 0
    WAITS_FOR_EVENT = 1
    STREAM_WAITS_FOR_EVENT = 2
    WAITS_FOR_STREAM = 3
    WAITS_FOR_DEVICE = 4
    RECORDS_EVENT = 5


class StreamOwner(IntEnum):
    UNKNOWN = 0
    THIS_CONTEXT = 1
    ANOTHER_CONTEXT = 2


class Problem(IntEnum):
    NO_CUPTI = 0
    CUPTI_TOO_NEW = 1
    CUPTI_FAILED = 2
    OTHER_PROFILER = 3
    TAKEN_OVER = 4
    CUPTI_MESSAGE = 5
    CANNOT_ATTACH_AGAIN = 6


class Notice(IntEnum):
    BARE_PAUSES_NOT_BUILT = 0
    UNTRIED_DRIVER = 1
    OLD_CUPTI = 2
    FAILED_DRIVER_CHECK = 3
    UNPAIRED_OPERATOR = 5


class FrameKind(IntEnum):
    PYTHON = 0
    NATIVE = 1


class ThreadActivity(IntEnum):
    UNKNOWN = 0
    RUNNING = 1
    SLEEPING = 2
    WAITING_FOR_GIL = 3


class StackNotice(IntEnum):
    UNKNOWN_PYTHON = 0
    FREE_THREADED = 1
    OTHER_LAYOUT = 2
    SANDBOXED = 3
    NO_SAMPLER = 4
    STARTED_LATE = 5
    TOO_MANY_STACKS = 6


class QueueKind(IntEnum):
    DIRECT = 0
    COMPUTE = 1
    COPY = 2
    VIDEO = 3


class QueueRangeKind(IntEnum):
    LABEL = 0
    QUEUE_LABEL = 1
    RENDER_PASS = 2
    DRAW = 3
    DISPATCH = 4
    MARK = 5


class Untimed(IntEnum):
    NO_TIMESTAMPS = 0
    NO_HOST_RESET = 1
    DEVICE_GROUP = 2
    PROTECTED = 3
    UNKNOWN_STRUCTURE = 4
    NO_RESOURCES = 5
    BAD_TIMESTAMPS = 6
    WRAPPED = 7
    UNCALIBRATED = 8
    RANGE_WITHOUT_QUERY = 9
    RANGE_IN_SIMULTANEOUS_BUFFER = 10
    RANGE_ON_COPY_QUEUE = 11
    RANGE_AMONG_SECONDARIES = 12
    RANGE_IN_SUSPENDED_PASS = 13
    RANGE_IN_PAUSE = 14
    PRESENT_WITHOUT_RESULT = 15
    PRESENT_BAD_TIME = 16
    PRESENT_TIMED_BY_PROGRAM = 17
    PRESENT_UNDER_OLD_VALIDATION = 18


class Loss(IntEnum):
    DISK_FULL = 0
    DISK_SLOW = 1
    BUFFERS = 2
    TOO_DEEP = 3
    CUPTI_DETACHED = 4


class Ending(IntEnum):
    NONE = 0
    EXIT = 1
    EXEC = 2
    STOPPED = 3


class Counter(IntEnum):
    CPU_PERCENT = 0
    MEMORY_BYTES = 1
    GPU_PERCENT = 2
    SM_MHZ = 3
    MEMORY_MHZ = 4
    MILLIWATTS = 5
    GPU_MEMORY_BYTES = 6
    CLOCK_EVENT_REASONS = 7
    SM_ACTIVITY = 8
    SM_OCCUPANCY = 9
    TENSOR_ACTIVITY = 10
    DRAM_BANDWIDTH = 11
    PCIE_SENT = 12
    PCIE_RECEIVED = 13
    NVLINK_SENT = 14
    NVLINK_RECEIVED = 15


class Apis(IntEnum):
    CHOSEN = 0
    ALL = 1
    NONE = 2


class Trigger(IntEnum):
    NONE = 0
    NVTX = 1
    CUDA_PROFILER = 2


class Stopped(IntEnum):
    NO = 0
    SAVING = 1
    DONE = 2


class Control(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32),
        ("paused", ctypes.c_uint32),
        ("stopped", ctypes.c_uint32),
        ("inside", ctypes.c_uint32),
        ("unrecorded", ctypes.c_uint32),
        ("apis", ctypes.c_uint32),
        ("trigger", ctypes.c_uint32),
        ("first", ctypes.c_uint32),
        ("last", ctypes.c_uint32),
        ("torch_ops", ctypes.c_uint32),
        ("pruner", ctypes.c_uint32),
        ("range_name", ctypes.c_char * RANGE_NAME_BYTES),
        ("cupti_folders", ctypes.c_char * CUPTI_FOLDERS_BYTES),
        ("display_times", ctypes.c_uint32),
        ("vulkan_draws", ctypes.c_uint32),
        ("stacks", ctypes.c_uint32),
        ("bare_pauses", ctypes.c_uint32),
    )

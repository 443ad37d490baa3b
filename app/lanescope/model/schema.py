"""What a trace's optional tables hold. A file stores these descriptions beside its tables."""

from enum import IntEnum, StrEnum
from typing import NamedTuple

NONE = -1
"""A missing id or size."""


class Meaning(StrEnum):
    """How a column changes when traces are merged, cropped or moved in time."""

    VALUE = "value"
    TEXT = "text"
    TIME = "time"
    """Nanoseconds from the origin, on the clock of the lane in the column `of`."""
    LANE = "lane"
    EVENT = "event"
    """The id of a recorded event."""
    ROW = "row"
    """A row number in the table `of`. Cropping keeps all rows of that table."""


class Column(NamedTuple):
    dtype: str
    meaning: Meaning = Meaning.VALUE
    of: str = ""
    optional: bool = False
    """If its event is cropped away, an optional column becomes NONE. Any other loses the row."""


class Schema(NamedTuple):
    columns: dict[str, Column]
    order: tuple[str, ...] = ()
    """The columns that rows are sorted by."""
    holds: bool = False
    """A row holds until the next on its lane, so cropping keeps the last one before the range."""

    def named(self, meaning: Meaning) -> list[str]:
        return [name for name, column in self.columns.items() if column.meaning == meaning]


_LANE = Column("<i4", Meaning.LANE)
_TEXT = Column("|u1", Meaning.TEXT)

WAITS = Schema(
    {
        # The API call that asked to wait.
        "call": Column("<i4", Meaning.EVENT),
        # For a wait on a CUDA event, the call that recorded it.
        "record": Column("<i4", Meaning.EVENT, optional=True),
        # The stream or GPU that it waits for, if known.
        "source": _LANE,
        # The stream that is held back, or NONE where the calling thread waits.
        "waiter": _LANE,
    },
    order=("call",),
)

SIGNAL_WAITS = WAITS._replace(
    columns={
        **WAITS.columns,
        # How many of the call's own batches come before the wait, and are not held back.
        "batches_before": Column("<i4"),
        # How many of the record's batches come after the signal, and are not waited for.
        "batches_after": Column("<i4"),
    }
)
"""The table of waits, where it has waits for a graphics API's semaphores and fences.

Their `record` is the call that signals, and `source` and `waiter` may be swap chains. Other rows have NONE
in these columns.
"""

FLOWS = Schema(
    {
        "from_lane": _LANE,
        "to_lane": _LANE,
        "from_ns": Column("<i8", Meaning.TIME, "from_lane"),
        "to_ns": Column("<i8", Meaning.TIME, "to_lane"),
    }
)
"""Arrows from an imported trace that are not launches."""

COUNTERS = Schema(
    {"lane": _LANE, "time": Column("<i8", Meaning.TIME, "lane"), "value": Column("<f8")},
    order=("lane", "time"),
    holds=True,
)

FRAMES = Schema(
    {"function": _TEXT, "file": _TEXT, "line": Column("<i4"), "module": _TEXT, "offset": Column("<i8")}
)
"""See `call_stacks.Frame`. A merged trace may hold the same frame several times."""

_STACK = Column("<i4", Meaning.ROW, "stacks")

STACKS = Schema({"parent": _STACK, "frame": Column("<i4", Meaning.ROW, "frames")})
"""A stack is its innermost frame and the stack of its caller, which is an earlier row."""


class ThreadState(IntEnum):
    """What a thread was doing when it was sampled. Files store these numbers."""

    UNKNOWN = 0
    RUNNING = 1
    SLEEPING = 2
    WAITING_FOR_GIL = 3


SAMPLES = Schema(
    {
        "lane": _LANE,
        # The stretch of the thread's time that the sample stands for.
        "time": Column("<i8", Meaning.TIME, "lane"),
        "end": Column("<i8", Meaning.TIME, "lane"),
        "stack": _STACK,
        "state": Column("|u1"),
    },
    order=("lane", "time"),
)

EVENT_STACKS = Schema(
    {"event": Column("<i4", Meaning.EVENT), "stack": _STACK, "inferred": Column("|u1")}, order=("event",)
)
"""Mostly for API calls. GPU work has a row only where its stack is not its launch's, as in a graph."""

LIBRARY_FOLDERS = Schema({"lane": _LANE, "folder": _TEXT})
"""Where each process has its standard library and installed packages."""

SOURCE_FILES = Schema({"file": _TEXT, "sha256": _TEXT, "line_count": Column("<i4")})
"""The user's files as they were when the program was recorded."""

SOURCE_LINES = Schema(
    {"file": Column("<i4", Meaning.ROW, "source_files"), "line": Column("<i4"), "text": _TEXT},
    order=("file", "line"),
)

UNRECORDED = Schema(
    {"lane": _LANE, "start": Column("<i8", Meaning.TIME, "lane"), "end": Column("<i8", Meaning.TIME, "lane")}
)
"""When a host's recorder was paused, or outside its capture range."""

DISPLAYS = Schema(
    {
        # The call behind a `present` event, and that event's swap chain.
        "call": Column("<i4", Meaning.EVENT),
        "lane": _LANE,
        "time": Column("<i8", Meaning.TIME, "lane"),
    },
    order=("lane", "time"),
)
"""When a presented image reached the screen, where the source says."""

FRAME_TIMES = Schema(
    {
        # The call behind the `present` event that ends the frame, and that event's swap chain.
        "call": Column("<i4", Meaning.EVENT),
        "lane": _LANE,
        **dict.fromkeys(("duration_ns", "cpu_ns", "gpu_busy_ns", "displayed_ns"), Column("<i8")),
        "compile_ns": Column("<i8"),
        "dropped": Column("|i1"),
        "sync_interval": Column("|i1"),
    },
    order=("lane", "call"),
)
"""What a source measured of each frame. One that records the calls gives no duration. NONE is unknown."""

KNOWN = {
    "frame_times": FRAME_TIMES,
    "displays": DISPLAYS,
    "unrecorded": UNRECORDED,
    "waits": WAITS,
    "flows": FLOWS,
    "counters": COUNTERS,
    "frames": FRAMES,
    "stacks": STACKS,
    "samples": SAMPLES,
    "event_stacks": EVENT_STACKS,
    "library_folders": LIBRARY_FOLDERS,
    "source_files": SOURCE_FILES,
    "source_lines": SOURCE_LINES,
}

"""The frames of each swap chain, as columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lanescope.analysis.graph.hidden_waits import hidden_waits
from lanescope.analysis.scope import Window, cached_per_object
from lanescope.model import intervals
from lanescope.model.intervals import Intervals
from lanescope.model.kinds import GPU_WORK, Kind
from lanescope.model.lanes import COMPOSITOR, LaneType
from lanescope.model.query import Query
from lanescope.model.roles import Role
from lanescope.model.schema import NONE
from lanescope.model.table import Table
from lanescope.model.trace import Trace
from lanescope.support.arrays import appended

WAITING = Role.WAIT | Role.PRESENT | Role.ACQUIRE
STUTTER_RATIO = 2
_LEAST_STUTTER_NS = 4_000_000
"""A frame that is late by less is not seen, even at 240 Hz."""
_NEIGHBOURS = 10
_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class Frames:
    """Each column has an entry for each frame, in the order of time. NONE is unknown."""

    swap_chain: int
    process: int
    thread: int
    """The one that presents most."""
    is_reported: bool
    """Whether the source gave the figures, and not the calls and the work behind them."""
    number: np.ndarray
    """From 1."""
    present: np.ndarray
    """The `present` event that ends it."""
    start: np.ndarray
    end: np.ndarray
    cpu_ns: np.ndarray
    """The presenting thread's time outside waits, acquires and presents."""
    gpu_busy_ns: np.ndarray
    """Of the work that was submitted in it, whenever that ran."""
    compile_ns: np.ndarray
    latency_ns: np.ndarray
    """From the present to the screen."""
    displayed_ns: np.ndarray
    """How long it stayed there."""
    dropped: np.ndarray
    sync_interval: np.ndarray
    is_recorded: np.ndarray
    """False where the recorder was paused during it, so that it may be many frames."""

    def __len__(self) -> int:
        return len(self.start)

    @cached_property
    def duration(self) -> np.ndarray:
        return self.end - self.start

    def within(self, window: Window) -> np.ndarray:
        """The indices of the recorded frames that overlap a window."""
        return np.flatnonzero((self.end > window.start) & (self.start < window.end) & self.is_recorded)

    @cached_property
    def is_stutter(self) -> np.ndarray:
        """Against its neighbours, so that a heavier scene is not a run of stutters."""
        found, duration = np.zeros(len(self), bool), self.duration[self.is_recorded]
        if len(duration):
            padded = np.pad(duration, _NEIGHBOURS, "reflect")
            around = np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOURS + 1)
            usual = np.concatenate(
                [np.median(around[at : at + _BLOCK], axis=1) for at in range(0, len(around), _BLOCK)]
            )
            found[self.is_recorded] = duration >= np.maximum(usual * STUTTER_RATIO, usual + _LEAST_STUTTER_NS)
        return found


@cached_per_object
def all_frames(trace: Trace) -> list[Frames]:
    """For each swap chain that has any. The main one is first: it has the most, the desktop's aside."""
    lanes = trace.lanes
    found = [frames for chain in lanes.of_type(LaneType.SWAP_CHAIN) if (frames := _frames(trace, chain.id))]
    return sorted(found, key=lambda it: (COMPOSITOR in lanes[it.process].attrs, -len(it), it.start[0]))


def frames_of_process(trace: Trace, process: int | None) -> Frames | None:
    return next((frames for frames in all_frames(trace) if frames.process == process), None)


def calls_of(trace: Trace, thread: int, roles: Role) -> np.ndarray:
    """By start. Its waits include the hidden ones."""
    calls = Query(kinds=[Kind.API], lanes=[thread], names=trace.names_with(roles)).ids_by_start(trace)
    if roles & Role.WAIT and len(hidden := hidden_waits(trace, thread)):
        calls = np.union1d(calls, hidden)
        calls = calls[np.argsort(trace.events.start[calls], kind="stable")]
    return calls


def time_of(trace: Trace, events: np.ndarray) -> Intervals:
    return intervals.union([trace.events.start[events]], [trace.events.end[events]])


def _frames(trace: Trace, chain: int) -> Frames | None:
    events, process = trace.events, int(trace.lanes.parents[chain])
    presents = Query(kinds=[Kind.PRESENT], lanes=[chain]).ids_by_start(trace)
    calls, times = events.link[presents], events.start[presents]
    reported, displays = (trace.tables[name] for name in ("frame_times", "displays"))
    reported, displays = reported[reported["lane"] == chain], displays[displays["lane"] == chain]
    begins = appended(NONE, times[:-1])
    is_reported = bool((reported["duration_ns"] != NONE).any())
    if is_reported:
        duration = _of_calls(reported, "duration_ns", calls)
        begins = np.where(duration == NONE, NONE, np.maximum(times - duration, NONE))
    at = np.flatnonzero((begins != NONE) & (calls != NONE))
    if not len(at):
        return None
    calls, start, end = calls[at], begins[at], times[at]
    threads, shown_at = trace.lanes_of(calls), _of_calls(displays, "time", calls)
    names = ("cpu_ns", "gpu_busy_ns", "compile_ns", "displayed_ns", "dropped", "sync_interval")
    figures = {name: _of_calls(reported, name, calls) for name in names}
    if not is_reported:
        figures |= {
            "cpu_ns": end - start - _time_in(trace, threads, WAITING, start, end),
            "gpu_busy_ns": _gpu_busy_ns(trace, process, start, end),
            "compile_ns": _time_in(trace, threads, Role.COMPILE, start, end),
        }
    pauses = trace.tables["unrecorded"]
    pauses = pauses[pauses["lane"] == trace.lanes.parents[process]]
    return Frames(
        swap_chain=chain,
        process=process,
        thread=int(np.bincount(threads).argmax()),
        is_reported=is_reported,
        number=np.arange(1, len(at) + 1),
        present=presents[at],
        start=start,
        end=end,
        latency_ns=np.where(shown_at >= end, shown_at - end, NONE),
        is_recorded=intervals.covered(intervals.union([pauses["start"]], [pauses["end"]]), start, end) == 0,
        **figures,
    )


def _of_calls(table: Table, column: str, calls: np.ndarray) -> np.ndarray:
    if not len(table):
        return np.full(len(calls), NONE, np.int64)
    order = np.argsort(table["call"], kind="stable")
    row = order.take(table["call"][order].searchsorted(calls), mode="clip")
    return np.where(table["call"][row] == calls, table[column][row].astype(np.int64), NONE)


def _time_in(
    trace: Trace, threads: np.ndarray, roles: Role, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    found = np.zeros(len(start), np.int64)
    for thread in np.unique(threads).tolist():
        own = threads == thread
        found[own] = intervals.covered(time_of(trace, calls_of(trace, thread, roles)), start[own], end[own])
    return found


def _gpu_busy_ns(trace: Trace, process: int, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    events, queues = trace.events, [lane.id for lane in trace.lanes if lane.process == process]
    work = Query(kinds=GPU_WORK, lanes=queues).ids_by_start(trace)
    work = work[events.link[work] != NONE]
    if not len(work):
        return np.full(len(start), NONE, np.int64)
    submitted = events.start[events.link[work]]
    frame = end.searchsorted(submitted, "right")
    order = np.flatnonzero((submitted >= start[0]) & (frame < len(end)))
    order = order[np.argsort(frame[order], kind="stable")]
    frame, began, ended = frame[order], events.start[work[order]], events.end[work[order]]
    # Ranks in place of times let one running maximum start anew with each frame.
    times, rank = np.unique(ended, return_inverse=True)
    reach = times[np.maximum.accumulate(frame * len(times) + rank) - frame * len(times)]
    began[1:] = np.where(frame[1:] == frame[:-1], np.maximum(began[1:], reach[:-1]), began[1:])
    busy = np.zeros(len(start), np.int64)
    np.add.at(busy, frame, (ended - began).clip(0))
    return busy

"""Waits for a queue that are not a wait call of the thread that they hold up."""

from typing import NamedTuple

import numpy as np

from lanescope.analysis.scope import cached_per_object
from lanescope.model import intervals
from lanescope.model import waits as rules
from lanescope.model.intervals import NOTHING, Intervals
from lanescope.model.kinds import Kind
from lanescope.model.query import Query
from lanescope.model.roles import Role
from lanescope.model.schema import NONE
from lanescope.model.table import Table
from lanescope.model.trace import Trace
from lanescope.support.arrays import appended, distinct

_SHORTEST_HOLD_NS = 200_000
_LEAST_WAITING_SHARE = 0.75


class HeldSubmits(NamedTuple):
    call: np.ndarray
    work: np.ndarray
    """The batch that signalled. Both are event ids."""


@cached_per_object
def held_submits(trace: Trace) -> HeldSubmits:
    """Submits that did not return until their semaphore was signalled, as on lavapipe."""
    events, waits = trace.events, _signalled_waits(trace)
    waits = waits[trace.has_role(waits["call"], Role.LAUNCH) & (waits["record"] != waits["call"])]
    waits = waits[events.end[waits["call"]] - events.start[waits["call"]] >= _SHORTEST_HOLD_NS]
    parts = [np.empty((2, 0), np.intp)]
    for row in trace.rows_with([Kind.BATCH]) if len(waits) else ():
        work, call = rules.last_covered(trace, row, waits)
        held_ns, after_ns = events.end[work] - events.start[call], events.end[call] - events.end[work]
        is_held = (held_ns >= _SHORTEST_HOLD_NS) & (after_ns >= 0) & (after_ns < held_ns)
        parts.append(np.stack([call[is_held], work[is_held]]))
    return HeldSubmits(*np.concatenate(parts, axis=1))


@cached_per_object
def fence_threads(trace: Trace) -> list[int]:
    """The threads that wait for fences or semaphores and submit nothing, as those of wgpu and vkd3d."""
    waits = rules.by_threads(trace, _signalled_waits(trace))
    threads = distinct(trace.lanes_of(waits["call"])).tolist()
    return [thread for thread in threads if not len(_calls(trace, [thread], Role.LAUNCH))]


@cached_per_object
def served_threads(trace: Trace) -> dict[int, int]:
    """For a fence thread, the submitting thread whose samples show it in Python's `wait` during the waits."""
    found: dict[int, int] = {}
    if not len(trace.samples) or not fence_threads(trace):
        return found
    frames = trace.tables["frames"].rows("file", "function")
    is_wait = [file.endswith("threading.py") and function.endswith("wait") for file, function in frames]
    in_wait = np.array([*is_wait, False])[trace.tables["stacks"]["frame"]]
    for helper in fence_threads(trace):
        threads = [lane.id for lane in trace.lanes.children(int(trace.lanes.parents[helper]))]
        if not len(submits := _calls(trace, threads, Role.LAUNCH)):
            continue
        main, waits = int(np.bincount(trace.lanes_of(submits)).argmax()), _calls(trace, [helper], Role.WAIT)
        waiting = intervals.union([trace.events.start[waits]], [trace.events.end[waits]])
        samples = trace.samples_of(main)
        is_during = intervals.covered(waiting, samples["time"], samples["time"] + 1) > 0
        stacks = samples["stack"][is_during & (samples["stack"] != NONE)]
        if len(stacks) and in_wait[stacks].mean() >= _LEAST_WAITING_SHARE:
            found[helper] = main
    return found


@cached_per_object
def repeated_waits(trace: Trace) -> np.ndarray:
    """The calls in which those fence threads ask again for a signal that they have seen, as wgpu's does."""
    waits = _signalled_waits(trace)
    waits = waits[np.isin(trace.lanes_of(waits["call"]), list(served_threads(trace)))]
    signals = np.column_stack(
        [trace.lanes_of(waits["call"]), waits["record"], rules.batches(waits, "batches_after")]
    )
    return np.setdiff1d(waits["call"], waits["call"][np.unique(signals, axis=0, return_index=True)[1]])


def hidden_waits(trace: Trace, thread: int) -> np.ndarray:
    """A thread's held submits, and the waits of the fence threads that serve it."""
    known = _waits_by_thread(trace)
    if thread not in known:
        held = held_submits(trace).call
        known[thread] = held[trace.lanes_of(held) == thread]
        if helpers := [helper for helper, served in served_threads(trace).items() if served == thread]:
            waits = np.setdiff1d(_calls(trace, helpers, Role.WAIT), repeated_waits(trace))
            known[thread] = np.union1d(known[thread], waits)
    return known[thread]


def possible_waits(trace: Trace, thread: int) -> Intervals:
    """When a thread may have waited for a fence thread, with no samples to say so.

    That is the end of each of its waits, for as long as the thread made no call.
    """
    events, parents, served = trace.events, trace.lanes.parents, served_threads(trace)
    helpers = [it for it in fence_threads(trace) if it != thread and it not in served]
    if not (helpers := [helper for helper in helpers if parents[helper] == parents[thread]]):
        return NOTHING
    waits, calls = (
        _calls(trace, helpers, Role.WAIT),
        Query(kinds=[Kind.API], lanes=[thread]).ids_by_start(trace),
    )
    end = events.end[waits]
    returned = appended(0, events.end[calls])[events.start[calls].searchsorted(end)]
    start = np.maximum(events.start[waits], returned)
    return intervals.union([start[start < end]], [end[start < end]])


@cached_per_object
def _signalled_waits(trace: Trace) -> Table:
    return trace.waits[rules.is_signalled(trace.waits)]


@cached_per_object
def _waits_by_thread(trace: Trace) -> dict[int, np.ndarray]:
    return {}


def _calls(trace: Trace, threads: list[int], roles: Role) -> np.ndarray:
    return Query(kinds=[Kind.API], lanes=threads, names=trace.names_with(roles)).ids(trace)

"""What set the length of each frame."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from lanescope.analysis.frames.idleness import Reason, idleness_of
from lanescope.analysis.frames.table import Frames
from lanescope.analysis.graph.hidden_waits import possible_waits
from lanescope.model import intervals
from lanescope.model.schema import NONE
from lanescope.model.trace import Trace
from lanescope.support.units import count_text

_GPU_BOUND_SHARE = 0.85
_HELD_SHARE = 0.25
_REFRESH_TOLERANCE = 0.03
_LEAST_PACED_SHARE = 0.8
_LONGEST_REFRESH_NS = 42_000_000
"""That of 24 Hz."""


class Bound(IntEnum):
    UNKNOWN = 0
    CPU = 1
    GPU = 2
    PRESENTATION = 3
    WAITS = 4
    """The queue was starved by a fence or a semaphore."""

    @property
    def label(self) -> str:
        return self.name.lower()


class Bounds(NamedTuple):
    bound: np.ndarray
    busy_ns: np.ndarray
    idle_ns: np.ndarray
    """A row for each `Reason`, and a column for each frame."""
    is_ambiguous: np.ndarray
    """Whether it has no bound because a wait that cannot be seen would take that from the CPU."""


def bounds_of(trace: Trace, frames: Frames) -> Bounds:
    duration = frames.duration
    idle_ns = np.zeros((len(Reason), len(frames)), np.int64)
    if idleness := idleness_of(trace, frames):
        busy_ns = intervals.covered(idleness.busy, frames.start, frames.end)
        for reason, gaps in idleness.idle.items():
            idle_ns[reason] = intervals.covered(gaps, frames.start, frames.end)
        is_known = np.ones(len(frames), bool)
    else:
        is_known = (frames.cpu_ns != NONE) & (frames.gpu_busy_ns != NONE)
        busy_ns = frames.gpu_busy_ns.clip(0, duration)
        idle = np.where(is_known, duration - busy_ns, 0)
        presenting = np.where(is_paced(frames), idle, (duration - frames.cpu_ns).clip(0, idle))
        idle_ns[Reason.PRESENTATION], idle_ns[Reason.CPU] = presenting, idle - presenting
    held = {
        Bound.PRESENTATION: idle_ns[Reason.PRESENTATION],
        Bound.WAITS: idle_ns[Reason.FENCE] + idle_ns[Reason.SEMAPHORE],
        Bound.UNKNOWN: idle_ns[Reason.UNKNOWN],
    }
    held_ns = np.stack(list(held.values()))
    choices = (
        (~is_known, Bound.UNKNOWN),
        (busy_ns - idle_ns[Reason.SEMAPHORE] >= duration * _GPU_BOUND_SHARE, Bound.GPU),
        (held_ns.max(axis=0) >= duration * _HELD_SHARE, np.array(list(held))[held_ns.argmax(axis=0)]),
        (busy_ns >= frames.cpu_ns, Bound.GPU),
    )
    bound = np.select([when for when, _ in choices], [then for _, then in choices], Bound.CPU)
    unseen_ns = intervals.covered(possible_waits(trace, frames.thread), frames.start, frames.end)
    starved_ns = held[Bound.WAITS] + np.minimum(unseen_ns, idle_ns[Reason.CPU])
    would_change = (starved_ns >= duration * _HELD_SHARE) | (busy_ns >= frames.cpu_ns - unseen_ns)
    is_ambiguous = (bound == Bound.CPU) & would_change
    return Bounds(np.where(is_ambiguous, Bound.UNKNOWN, bound), busy_ns, idle_ns, is_ambiguous)


def ambiguity_notes(bounds: Bounds, at: np.ndarray) -> list[str]:
    if not (count := int(bounds.is_ambiguous[at].sum())):
        return []
    return [
        f"No bound is given for {count_text(count, 'frame')} in which a helper thread waited for the GPU, as "
        "under vkd3d. The main thread may have worked then, or waited for that one. Both count as CPU time."
    ]


def is_paced(frames: Frames) -> np.ndarray:
    """The frames that came as fast as VSync let them, where that is most of them.

    A program may wait for the display outside its present, which the source then counts as CPU time.
    """
    is_synced = (frames.sync_interval > 0) & (frames.displayed_ns > 0)
    if not is_synced.any():
        return is_synced
    refresh_ns = np.percentile((frames.displayed_ns / frames.sync_interval.clip(1))[is_synced], 5)
    allowed_ns = refresh_ns * frames.sync_interval
    on_time = is_synced & (np.abs(frames.displayed_ns - allowed_ns) <= allowed_ns * _REFRESH_TOLERANCE)
    is_steady = on_time.sum() >= is_synced.sum() * _LEAST_PACED_SHARE and refresh_ns <= _LONGEST_REFRESH_NS
    return on_time & is_steady & (frames.duration < allowed_ns + refresh_ns / 2)

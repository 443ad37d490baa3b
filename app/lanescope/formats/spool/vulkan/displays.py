"""When presented images were on screen, and the VSync ticks that this proves."""

import numpy as np

from lanescope.formats.spool.context import Context
from lanescope.model.kinds import Kind
from lanescope.model.schema import DISPLAYS, FRAME_TIMES, NONE
from lanescope.model.table import Table
from lanescope.support.arrays import expanded
from lanescope_capture.spool import rows

PRESENT_MODES = {0: "IMMEDIATE", 1: "MAILBOX", 2: "FIFO", 3: "FIFO_RELAXED", 1000361000: "FIFO_LATEST_READY"}
_NEVER_TEARING = ("MAILBOX", "FIFO", "FIFO_LATEST_READY")
_THROTTLED = ("FIFO", "FIFO_RELAXED")
_MOST_CYCLES = 100
"""Over more, the error of the stated refresh duration could add up to the tolerance."""
_CYCLE_TOLERANCE = 0.05


def add_displays(context: Context, found: np.ndarray, lane: np.ndarray, call: np.ndarray) -> None:
    """A row with no start is a dropped image. One with no end was shown for an unknown time."""
    is_shown, has_end = found["start"] != 0, found["end"] != 0
    start, end = context.clock.times(found), context.clock.times(found, "end")
    name, is_last = context.builder.name("On screen"), is_shown & ~has_end
    context.add(Kind.RANGE, start[has_end], end[has_end], lane=lane[has_end], name=name)
    context.add(Kind.MARK, start[is_last], start[is_last], lane=lane[is_last], name=name)

    displayed_ns = np.where(has_end, end - start, NONE)
    synced = np.flatnonzero(is_shown & _has_mode(found, _NEVER_TEARING))
    image, since_ns = _ticks(displayed_ns[synced], rows.wide(found, 0)[synced])
    ticks = start[synced[image]] + since_ns
    context.add(Kind.MARK, ticks, ticks, lane=lane[synced[image]], name=context.builder.name("VSync"))

    unknown = dict.fromkeys(("duration_ns", "cpu_ns", "gpu_busy_ns", "compile_ns"), NONE)
    figures = {
        "displayed_ns": displayed_ns,
        "dropped": ~is_shown,
        "sync_interval": _has_mode(found, _THROTTLED),
    }
    frames = Table.of(FRAME_TIMES, call=call, lane=lane, **unknown, **figures)
    context.builder.add_table("frame_times", frames[call != NONE])
    displays = Table.of(DISPLAYS, call=call, lane=lane, time=start)
    context.builder.add_table("displays", displays[is_shown & (call != NONE) & (start >= context.since_ns)])


def _has_mode(found: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    return np.isin(found["detail"][:, 2], [mode for mode, name in PRESENT_MODES.items() if name in names])


def _ticks(displayed_ns: np.ndarray, refresh_ns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each tick: its image, and the time since that was shown.

    An image appears at a tick. Further ones are known where it stayed for whole cycles of a fixed rate.
    """
    exact = displayed_ns / np.where(refresh_ns > 0, refresh_ns, np.inf)
    cycles = np.rint(exact)
    is_whole = (np.abs(exact - cycles) <= _CYCLE_TOLERANCE) & (cycles >= 1) & (cycles <= _MOST_CYCLES)
    counts = np.where(is_whole, cycles, 1).astype(np.int64)
    image = np.arange(len(counts)).repeat(counts)
    cycle = expanded(np.zeros_like(counts), counts)
    return image, displayed_ns[image] * cycle // counts[image]

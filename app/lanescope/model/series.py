"""A counter's samples, and their lowest and highest value in each pixel."""

from typing import NamedTuple

import numpy as np

from lanescope.model import scratch
from lanescope.model.viewport import Viewport

GRID_MIN_SAMPLES = 20_000
_SAMPLES_PER_CELL = 8
_COARSEST_CELLS = 4096


class _Level(NamedTuple):
    """The extremes in each stretch of `2**shift` ns. The first lies before every sample, the last after."""

    shift: int
    first_cell: int
    low: np.ndarray
    high: np.ndarray


class Series:
    """A value holds from its sample until the next. Before the first there is none."""

    def __init__(self, time: np.ndarray, value: np.ndarray) -> None:
        self.time, self.value = time, value
        self._levels = self._make_levels() if len(time) >= GRID_MIN_SAMPLES else []
        low, high = self._levels[-1][2:] if self._levels else (value, value)
        extremes = [np.fmin.reduce(low, initial=np.inf), np.fmax.reduce(high, initial=-np.inf)]
        self.low, self.high = np.nan_to_num(extremes, posinf=0.0, neginf=0.0).tolist()

    def end_ns(self, trace_end_ns: int) -> int:
        """Nothing is known after both the trace and the samples have ended."""
        return max([trace_end_ns, *self.time[-1:].tolist()])

    def at(self, time_ns: int) -> float | None:
        index = int(self.time.searchsorted(time_ns, "right")) - 1
        return None if index < 0 else float(self.value[index])

    def envelope(self, view: Viewport) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's lowest and highest value; NaN where there is none."""
        level = next((level for level in reversed(self._levels) if level.shift <= view.shift), None)
        if level is None:
            low, high = self._scan(view.edges)
        else:
            cells = (view.edges >> level.shift) - level.first_cell
            last = len(level.low) - 1
            low, high = _extremes(
                level.low, level.high, cells[:-1].clip(0, last), cells[1:].clip(1, last + 1)
            )
        return view.spread(low), view.spread(high)

    def _scan(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        near, far = self.time.searchsorted(edges[[0, -1]]).tolist()
        time = self.time[near:far]
        lo = np.maximum(time.searchsorted(edges[:-1], "right") + (near - 1), 0)
        return _extremes(self.value, self.value, lo, time.searchsorted(edges[1:]) + near)

    def _make_levels(self) -> list[_Level]:
        begin, end = int(self.time[0]), int(self.time[-1])
        shift = ((end - begin) * _SAMPLES_PER_CELL // len(self.time)).bit_length()
        first, count = (begin >> shift) - 1, (end >> shift) - (begin >> shift) + 3
        low, high = (scratch.empty(count, np.float64, on_disk=count > scratch.BLOCK) for _ in range(2))
        for block in scratch.blocks(0, count):
            low[block], high[block] = self._scan(
                np.arange(first + block.start, first + block.stop + 1) << shift
            )
        levels = [_Level(shift, first, low, high)]
        while len(low) > _COARSEST_CELLS:
            cells = np.arange((first >> 1) - 1, ((first + len(low)) >> 1) + 3)
            fine, last = (cells << 1) - first, len(low) - 1
            low, high = _extremes(low, high, fine[:-1].clip(0, last), fine[1:].clip(1, last + 1))
            shift, first = shift + 1, int(cells[0])
            levels.append(_Level(shift, first, low, high))
        return levels


def _extremes(
    low: np.ndarray, high: np.ndarray, lo: np.ndarray, hi: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of each slice from `lo` to `hi`. The next slice starts where one ends, or at its last element."""
    if hi[-1] <= lo[0]:
        return np.full(len(lo), np.nan), np.full(len(lo), np.nan)
    shown, cuts, ends = slice(lo[0], hi[-1]), lo - lo[0], np.maximum(hi - 1, 0)
    lowest, highest = (
        np.where(hi > lo, pick(pick.reduceat(values[shown], cuts), values[ends]), np.nan)
        for values, pick in ((low, np.fmin), (high, np.fmax))
    )
    return lowest, highest

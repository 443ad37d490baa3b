"""A counter's samples, and their lowest and highest value in each pixel."""

import numpy as np

from lanescope.model import scratch
from lanescope.model.viewport import Viewport

_SCANNED_SAMPLES = 100_000


class Series:
    """A value holds from its sample until the next. Before the first there is none."""

    def __init__(self, time: np.ndarray, value: np.ndarray) -> None:
        self.time, self.value = time, value
        self._lows, self._highs = _pyramid(value, np.fmin), _pyramid(value, np.fmax)
        extremes = np.array([levels[-1][0] if len(value) else 0.0 for levels in (self._lows, self._highs)])
        self.low, self.high = np.nan_to_num(extremes, posinf=0.0, neginf=0.0).tolist()

    def at(self, time_ns: int) -> float | None:
        index = int(self.time.searchsorted(time_ns, "right")) - 1
        return None if index < 0 else float(self.value[index])

    def envelope(self, view: Viewport) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's lowest and highest value; NaN where there is none."""
        lo = np.maximum(self.time.searchsorted(view.edges[:-1], "right") - 1, 0)
        hi = self.time.searchsorted(view.edges[1:], "left")
        low, high = (
            view.spread(_reduce(levels, pick, lo, hi))
            for levels, pick in ((self._lows, np.fmin), (self._highs, np.fmax))
        )
        return low, high


def _pyramid(value: np.ndarray, pick: np.ufunc) -> list[np.ndarray]:
    levels = [value]
    while len(below := levels[-1]) > 1:
        above = scratch.empty((len(below) + 1) // 2, np.float64)
        above[-1] = below[-1]
        pick(below[0:-1:2], below[1::2], out=above[: len(below) // 2])
        levels.append(above)
    return levels


def _reduce(levels: list[np.ndarray], pick: np.ufunc, lo: np.ndarray, hi: np.ndarray) -> np.ndarray:
    if hi[-1] <= lo[0]:
        return np.full(len(lo), np.nan)
    if hi[-1] - lo[0] <= _SCANNED_SAMPLES:
        shown = np.append(levels[0][lo[0] : hi[-1]], np.nan)
        cuts = np.column_stack((lo, np.maximum(hi, lo))).ravel() - lo[0]
        return np.where(hi > lo, pick.reduceat(shown, cuts)[::2], np.nan)
    result = np.full(len(lo), np.nan)
    for level in levels:
        if not (waiting := lo < hi).any():
            break
        # Taking an end twice does no harm to a minimum or a maximum.
        ends = pick(level.take(lo, mode="clip"), level.take(hi - 1, mode="clip"))
        pick(result, ends, out=result, where=waiting)
        lo, hi = (lo + 1) >> 1, hi >> 1
    return result

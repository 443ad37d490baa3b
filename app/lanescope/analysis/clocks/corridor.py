"""The offsets that lower and upper bounds leave open to a clock of limited drift, and the least of them."""

from dataclasses import dataclass, replace

import numpy as np

from lanescope.analysis.clocks.bounds import Points
from lanescope.analysis.clocks.curve import Curve
from lanescope.model.clock import Clock

_FAR = 2**62
_BAND_CELLS = 64
_FEW_BOUNDS = 20


@dataclass(frozen=True, eq=False)
class Corridor:
    lower: Points
    upper: Points
    drift_ppm: int

    def floor(self, time: np.ndarray) -> np.ndarray:
        return self._highest(self.lower, time)

    def ceiling(self, time: np.ndarray) -> np.ndarray:
        return -self._highest(Points(self.upper.time, -self.upper.value), time)

    def broken_by(self, clock: Clock) -> np.ndarray:
        """For each bound that the clock breaks, by how much."""
        excess = np.concatenate(self._excess(clock))
        return excess[excess > 0]

    def dissent_ns(self, clock: Clock) -> int:
        """The most by which the clock breaks a bound that cannot pass for an outlier: one of two in a row,
        or of only a few."""
        most = 0
        for excess in self._excess(clock):
            in_a_row = np.minimum(excess[1:], excess[:-1]).max(initial=0) > 0
            if in_a_row or len(excess) < _FEW_BOUNDS:
                most = max(most, int(excess.max(initial=0)))
        return most

    def without_contradictions(self, most: int) -> "Corridor | None":
        """Set aside the bounds that contradict the most others. None if that takes more than `most`."""
        corridor = self
        for _ in range(most + 1):
            lower, upper = corridor.lower, corridor.upper
            excess = lower.value - corridor.ceiling(lower.time)
            if excess.max(initial=0) <= 0:
                return corridor
            low = int(excess.argmax())
            against_low = lower.value[low] - upper.value - self._reach(upper.time, lower.time[low])
            high = int(against_low.argmax())
            against_high = lower.value - upper.value[high] - self._reach(lower.time, upper.time[high])
            # Of two that contradict only each other, the one that asks for more of a correction goes.
            if ((against_low > 0).sum(), lower.value[low]) > ((against_high > 0).sum(), -upper.value[high]):
                corridor = replace(corridor, lower=lower.where(np.arange(len(lower.time)) != low))
            else:
                corridor = replace(corridor, upper=upper.where(np.arange(len(upper.time)) != high))
        return None

    def least_clock(self) -> Clock:
        """The smallest constant that fits, or else a line that bends only where a bound forces it to."""
        least, most = self.lower.value.max(initial=-_FAR), self.upper.value.min(initial=_FAR)
        if least <= most:
            return Clock.constant(int(np.clip(0, least, most)))
        time, value = (np.concatenate(both) for both in zip(self.lower, self.upper, strict=True))
        floor, ceiling = self.floor(time), self.ceiling(time)
        wanted = np.clip(value, floor, ceiling)
        knots = np.array([time.argmin(), time.argmax()])
        wanted[knots] = np.clip(0, floor[knots], ceiling[knots])
        while True:
            clock = Clock.through(time[knots], wanted[knots])
            excess = np.concatenate(self._excess(clock))
            broken = np.flatnonzero((excess > 0) & ~np.isin(time, clock.time))
            if not len(broken):
                return clock
            broken = broken[np.argsort(-excess[broken], kind="stable")]
            _, worst_of_line = np.unique(clock.time.searchsorted(time[broken]), return_index=True)
            knots = np.append(knots, broken[worst_of_line])

    def around(self, clock: Clock, start_ns: int, end_ns: int) -> Curve:
        """The clock, with margins that hold the whole corridor."""
        grid = np.unique(start_ns + np.linspace(0, end_ns - start_ns, _BAND_CELLS + 1).astype(np.int64))
        if not clock.is_constant:
            grid = np.union1d(grid, clock.time)
        time = np.unique(np.concatenate([grid, self.lower.time, self.upper.time]).clip(grid[0], grid[-1]))
        offset = clock.offset_at(time)
        sides = [
            (offset - self.floor(time)) if len(self.lower.time) else None,
            (self.ceiling(time) - offset) if len(self.upper.time) else None,
        ]
        if sides[0] is not None and sides[1] is not None:
            # Where the bounds contradict each other, either may be the true one.
            sides = [np.maximum(sides[0], -sides[1]), np.maximum(sides[1], -sides[0])]
        below, above = (None if side is None else self._widest(side, time, grid) for side in sides)
        return Curve(grid, clock.offset_at(grid), below, above)

    def _widest(self, margin: np.ndarray, time: np.ndarray, grid: np.ndarray) -> np.ndarray:
        """For each grid point, the most that the margin comes to in the cells on either side of it."""
        if len(time) == 1:
            return margin.clip(min=0)
        # Between two bounds the corridor opens like a tent.
        tent = np.maximum(margin[:-1], margin[1:]) + self._reach(time[1:], time[:-1]) // 2 + 1
        cells = np.maximum.reduceat(tent, time.searchsorted(grid[:-1])).clip(min=0)
        return np.maximum(np.append(cells, 0), np.append(0, cells))

    def _excess(self, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = self.lower, self.upper
        return lower.value - clock.offset_at(lower.time), clock.offset_at(upper.time) - upper.value

    def _drifted(self, time: np.ndarray) -> np.ndarray:
        return time // (10**6 // self.drift_ppm)

    def _reach(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.abs(self._drifted(one) - self._drifted(other))

    def _highest(self, points: Points, time: np.ndarray) -> np.ndarray:
        """The highest of the points, each lowered by as much as a clock can drift between it and `time`."""
        theirs, ours = self._drifted(points.time), self._drifted(time)
        earlier = np.append(-_FAR, np.maximum.accumulate(points.value + theirs))
        later = np.append(np.maximum.accumulate((points.value - theirs)[::-1])[::-1], -_FAR)
        at = points.time.searchsorted(time)
        return np.maximum(earlier[at] - ours, later[at] + ours)

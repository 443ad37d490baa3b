"""Turns the differences between the ends of matched collectives into an offset over time."""

from dataclasses import dataclass
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lanescope.analysis.clocks.bounds import tick_of
from lanescope.analysis.clocks.curve import FASTEST_DRIFT_PPM, USUAL_DRIFT_PPM, Curve

_MAD_TO_SIGMA = 1.4826
_LEAST_SIGMA_NS = 250
"""Even where the ends agree to the last digit, ranks do not finish at the very same instant."""
_LEAST_STEP_NS = 10_000
_FEWEST_FOR_DRIFT = 6
_FEWEST_TO_BEND = 24


class Step(NamedTuple):
    """A jump of the offset, somewhere between two times."""

    after_ns: int
    before_ns: int
    size_ns: int


@dataclass(frozen=True, eq=False)
class Fit:
    curve: Curve
    drift_ppm: float
    steps: list[Step]


class _Line(NamedTuple):
    first: int
    last: int
    centre: int
    offset: float
    slope: float
    margin: float
    slope_margin: float

    def point(self, time: int) -> tuple[int, int, int]:
        away = time - self.centre
        return time, round(self.offset + self.slope * away), ceil(self.margin + self.slope_margin * abs(away))


def fit_offsets(
    time: np.ndarray, offset: np.ndarray, start_ns: int, end_ns: int, edge_doubts_ns: tuple[int, int] = (0, 0)
) -> Fit:
    """`time` rises, and lies between `start_ns` and `end_ns`, which the curve spans."""
    base, tick = int(offset[len(offset) // 2]), tick_of(np.diff(offset))
    offset = offset - base  # Floats cannot hold the whole of a large offset.
    noise = _sigma(np.diff(offset), tick) / sqrt(2)
    jumps = np.abs(np.diff(_smooth(offset, 3))) - np.diff(time) * FASTEST_DRIFT_PPM * 1e-6
    cuts = np.flatnonzero(jumps > max(10 * noise, _LEAST_STEP_NS)) + 1
    stretches = [
        _lines(times, offsets, tick, noise)
        for times, offsets in zip(np.split(time, cuts), np.split(offset, cuts), strict=True)
    ]
    lines = [line for stretch in stretches for line in stretch]
    points = [lines[0].point(start_ns)]
    points += [line.point(at) for line in lines for at in (line.first, line.centre, line.last)]
    points.append(lines[-1].point(end_ns))
    times, offsets, margins = np.array(sorted({point[0]: point for point in points}.values()), np.int64).T
    curve = Curve(times, offsets + base, margins, margins)
    steps = [
        Step(one.last, other.first, other.point(other.first)[1] - one.point(one.last)[1])
        for one, other in ((stretches[i][-1], stretches[i + 1][0]) for i in range(len(cuts)))
    ]
    for step in steps:
        # A clock that was set back shows some times twice, and nothing tells which is which.
        twice = max(step.size_ns, 0)
        curve = _widened(curve, step.after_ns - twice, step.before_ns + twice, abs(step.size_ns))
    curve = _widened(curve, start_ns, lines[0].first, edge_doubts_ns[0])
    curve = _widened(curve, lines[-1].last, end_ns, edge_doubts_ns[1])
    spans = [line.last - line.first + 1 for line in lines]
    return Fit(curve, 1e6 * float(np.average([line.slope for line in lines], weights=spans)), steps)


def _lines(time: np.ndarray, offset: np.ndarray, tick: int, noise: float) -> list[_Line]:
    """One line, or more where the drift changes."""
    count, centre = len(time), int(time[0]) + int(np.mean(time - time[0]))
    away, half = (time - centre).astype(float), (count + 1) // 2
    runs = np.maximum(away[half:] - away[:-half], 1)
    slope = float(np.median((offset[half:] - offset[:-half]) / runs)) if count > 1 else 0.0
    residual = offset - slope * away
    sigma = max(_sigma(residual, tick), noise)
    inliers = np.abs(residual - np.median(residual)) <= 4 * sigma
    spread = away[inliers] - away[inliers].mean()
    leverage = max(float(spread @ spread), 1.0)
    slope += float(spread @ (residual[inliers] - residual[inliers].mean())) / leverage
    # Few pairs tell their own scatter badly.
    factor = 3 + 16 / count
    slope_margin = factor * sigma / sqrt(leverage)
    is_real = count >= _FEWEST_FOR_DRIFT and slope_margin < abs(slope) <= FASTEST_DRIFT_PPM * 1e-6
    if not is_real or abs(slope) * int(time[-1] - time[0]) <= 2 * tick:
        slope, slope_margin = 0.0, min(abs(slope) + slope_margin, USUAL_DRIFT_PPM * 1e-6)
    level = float(np.median(offset - slope * away))
    misfit = float(np.abs(_smooth(offset - slope * away - level, 7)).max())
    if count >= _FEWEST_TO_BEND and misfit > 5 * noise + tick:
        return [
            *_lines(time[:half], offset[:half], tick, noise),
            *_lines(time[half:], offset[half:], tick, noise),
        ]
    # One rank may always end a little before another. Averaging cannot show that, so the scatter counts whole.
    margin = max(factor * sigma, misfit + 2 * noise) + tick
    return [_Line(int(time[0]), int(time[-1]), centre, level, slope, margin, slope_margin)]


def _sigma(values: np.ndarray, tick: int) -> float:
    deviation = float(np.median(np.abs(values - np.median(values))))
    return max(_MAD_TO_SIGMA * deviation, tick / 2, _LEAST_SIGMA_NS)


def _smooth(values: np.ndarray, width: int) -> np.ndarray:
    """A running median, which keeps steps and drops outliers."""
    if len(values) <= width:
        return np.full(len(values), np.median(values))
    return np.pad(np.median(sliding_window_view(values, width), axis=1), width // 2, "edge")


def _widened(curve: Curve, start_ns: int, end_ns: int, by_ns: int) -> Curve:
    if not by_ns:
        return curve
    time = np.array([start_ns - 1, start_ns, end_ns, end_ns + 1]).clip(curve.time[0], curve.time[-1])
    curve = curve.on(np.union1d(curve.time, time))
    extra = np.where((curve.time >= start_ns) & (curve.time <= end_ns), by_ns, 0)
    return curve.plus(Curve(curve.time, np.zeros_like(extra), extra, extra))

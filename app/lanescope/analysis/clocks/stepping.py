"""Explains bounds that no steady clock satisfies by one step of the clock."""

from bisect import bisect_left
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lanescope.analysis.clocks.corridor import Corridor
from lanescope.analysis.clocks.curve import Curve
from lanescope.model.clock import Clock

_FEWEST_BOUNDS = 8


class Stepped(NamedTuple):
    clock: Clock
    curve: Curve
    drift_ppm: float
    at_ns: int
    size_ns: int
    """What the step adds to the offset."""


def with_one_step(corridor: Corridor, start_ns: int, end_ns: int) -> Stepped | None:
    """None unless the bounds on each side agree among themselves, and are too many to be outliers."""
    times = np.union1d(corridor.lower.time, corridor.upper.time)

    def part(first: int, last: int) -> Corridor:
        lower, upper = (
            points.where((points.time >= times[first]) & (points.time <= times[last]))
            for points in (corridor.lower, corridor.upper)
        )
        return replace(corridor, lower=lower, upper=upper)

    def agrees(first: int, last: int) -> bool:
        return part(first, last).without_contradictions(0) is not None

    # The first bound after the step is one of these.
    last = len(times) - 1
    latest = bisect_left(range(last), True, key=lambda index: not agrees(0, index))
    earliest = max(bisect_left(range(last), True, key=lambda index: agrees(index, last)), 1)
    if earliest > latest or latest < _FEWEST_BOUNDS or earliest > last - _FEWEST_BOUNDS:
        return None
    cut = earliest + int(np.diff(times[earliest - 1 : latest + 1]).argmax())
    after = int(times[cut])
    sides = part(0, cut - 1), part(cut, last)
    one, two = (side.least_clock() for side in sides)
    size = int(two.offset_at(after)[0] - one.offset_at(after)[0])
    # Made just before work starts, the step leaves the lengths around it alone.
    before = max(after - 1 + min(size, 0), int(times[cut - 1]))
    knots = np.append(one.time[one.time < before], before), np.append(after, two.time[two.time > after])
    clock = Clock.through(np.concatenate(knots), np.append(one.offset_at(knots[0]), two.offset_at(knots[1])))
    if len(corridor.broken_by(clock)):
        return None
    # In between, a time may belong to either side.
    early = part(0, earliest - 1).around(clock, start_ns, int(times[latest]))
    late = part(latest, last).around(clock, int(times[earliest - 1]), end_ns)
    drifted = int(clock.offset[-1] - clock.offset[0]) - size
    # A clock that was set back shows some times twice.
    twice = max(size, 0)
    curve = _either(early, late, clock).widened(times[earliest - 1] - twice, times[latest] + twice, abs(size))
    return Stepped(clock, curve, 1e6 * drifted / max(end_ns - start_ns, 1), after, size)


def _either(early: Curve, late: Curve, clock: Clock) -> Curve:
    """A band that holds both where they overlap."""
    time = np.union1d(np.union1d(early.time, late.time), [early.time[-1] + 1, late.time[0] - 1])
    one, two = early.on(time), late.on(time)
    below, above = (
        None
        if first is None or second is None
        else np.maximum(first * (time <= early.time[-1]), second * (time >= late.time[0]))
        for first, second in ((one.below, two.below), (one.above, two.above))
    )
    return Curve(time, clock.offset_at(time), below, above)

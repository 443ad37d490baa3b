"""Chooses the stretch of a trace to show first: the work, without the start-up."""

from typing import TYPE_CHECKING

import numpy as np

from lanescope.model.kinds import GPU_WORK
from lanescope.model.schema import NONE
from lanescope.model.trace import Trace

if TYPE_CHECKING:
    from lanescope.analysis.steps import Steps

_SHOWN_STEPS = 3
_NEAR_ENOUGH = 0.02
_SAMPLES = 600
_CORE_SHARE = 0.7
_BRIDGED_GAP = 0.3
"""Work is added to the core across gaps up to this fraction of the core's length."""


def typical_steps(steps: "Steps") -> tuple[int, int]:
    """The most even run of a few steady steps that together take about their mean time."""
    at = steps.typical
    count = min(_SHOWN_STEPS, len(at))
    first, last = at[: len(at) - count + 1], at[count - 1 :]
    # A step's period begins where the one before it ended.
    start, end = steps.end[first] - steps.period[first], steps.end[last]
    periods = steps.period[at]
    usual_ns = periods.mean() * count
    distance = np.maximum(np.abs(end - start - usual_ns), usual_ns * _NEAR_ENOUGH)
    spread = np.ptp([periods[place : place + len(first)] for place in range(count)], axis=0)
    best = np.lexsort((spread, distance, last - first))[0]
    return int(start[best]), int(end[best])


def first_view(trace: Trace) -> tuple[int, int]:
    rows = trace.rows_with(GPU_WORK)
    sizes = np.cumsum([0, *(row.hi - row.lo for row in rows)])
    if not rows:
        return trace.extent if len(trace.samples) else (0, trace.duration_ns)
    picks = np.unique(np.linspace(0, sizes[-1] - 1, _SAMPLES).astype(np.int64))
    owners = sizes.searchsorted(picks, "right") - 1
    firsts = np.array([row.lo for row in rows])
    ids = np.union1d(firsts[owners] + picks - sizes[owners], [(row.lo, row.hi - 1) for row in rows[:20]])
    ids = ids[np.argsort(trace.events.start[ids])]
    start, end = trace.events.start[ids], np.maximum.accumulate(trace.events.end[ids])

    # The core is the shortest stretch that holds most of the work.
    core = max(int(len(ids) * _CORE_SHARE), min(len(ids), 8))
    lo = int((end[core - 1 :] - start[: len(ids) - core + 1]).argmin())
    hi = lo + core - 1
    reach = (end[hi] - start[lo]) * _BRIDGED_GAP
    while lo > 0 and start[lo] - end[lo - 1] <= reach:
        lo -= 1
    while hi < len(ids) - 1 and start[hi + 1] - end[hi] <= reach:
        hi += 1
    start_ns, end_ns = int(start[lo]), int(end[hi])
    if (call := trace.events.link[ids[lo]]) != NONE:
        start_ns = min(start_ns, max(trace.times_of(call)[0], start_ns - int(reach)))
    return (0, trace.duration_ns) if end_ns - start_ns > 0.8 * trace.duration_ns else (start_ns, end_ns)

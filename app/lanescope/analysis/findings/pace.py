"""Rules for a step or a rank that is slower than its like."""

from collections.abc import Iterator

import numpy as np

from lanescope.analysis.findings.scene import STEADY, Finding, Rule, Scene, quoted
from lanescope.analysis.host import Cause
from lanescope.analysis.steady import find_steps
from lanescope.model.lanes import LaneType
from lanescope.units import short_time

_FEWEST_STEPS = 5
_SLOW_RATIO = 1.5
_SLOW_DEVIATIONS = 8


def slow_step(scene: Scene) -> Iterator[Finding]:
    steps, lanes = find_steps(scene.trace), scene.trace.lanes
    if steps is None or scene.phase != STEADY or len(steps.start) < _FEWEST_STEPS:
        return
    if lanes.ancestor(steps.lane, LaneType.HOST) is not lanes.ancestor(scene.gpu, LaneType.HOST):
        return
    start, end = steps.paced_start, steps.end
    length = end - start
    overhead, _ = scene.pieces(Cause.PROFILER)
    step = np.maximum(start.searchsorted(overhead.start, "right") - 1, 0)
    inside = np.minimum(overhead.end, end[step]) - np.maximum(overhead.start, start[step])
    np.subtract.at(length, step, np.maximum(inside, 0))

    usual = int(np.median(length))
    limit = max(usual * _SLOW_RATIO, usual + _SLOW_DEVIATIONS * np.median(np.abs(length - usual)))
    slow = np.flatnonzero((length > limit) & (end > scene.window.start) & (start < scene.window.end))
    if len(slow):
        worst = slow[length[slow].argmax()]
        named = f" ({quoted(steps.name)})" if steps.name else ""
        took = "took" if len(slow) == 1 else "took up to"
        yield Finding(
            f"{len(slow):,} of {len(length):,} steps{named} {took} {short_time(length[worst])}, "
            f"where the median is {short_time(usual)}.",
            (length[slow] - usual).sum(),
            start[worst],
            end[worst],
        )


RULES = (
    Rule(
        "slow-step",
        "A step much slower than its siblings",
        "Compare it with a neighbour. The usual causes are garbage collection, logging, checkpoints, "
        "recompilation for a new shape, and a data loader that ran dry.",
        slow_step,
    ),
)

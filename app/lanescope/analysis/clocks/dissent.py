"""Looks at the collectives that a fitted clock does not bring together, for signs that it is wrong there."""

from typing import NamedTuple

import numpy as np

from lanescope.analysis.clocks.collectives import Collectives
from lanescope.analysis.clocks.curve import Curve
from lanescope.analysis.clocks.fitting import LONE_SHARE
from lanescope.analysis.clocks.matching import Matcher, match

_NEAREST = 4
_FEW = 8
"""With fewer that agree, a handful that do not may be a stretch too short to recognise."""


class Doubt(NamedTuple):
    """Between two times, the offset may be off by this much more."""

    start_ns: int
    end_ns: int
    size_ns: int


def doubts_about(curve: Curve, ours: Collectives, theirs: Collectives) -> list[Doubt]:
    """`curve` takes our times to theirs."""
    assert curve.above is not None
    moved, margin = (
        ours.mapped(curve.clock),
        np.interp(ours.end - curve.time[0], curve.time - curve.time[0], curve.above),
    )
    matcher = Matcher(moved, theirs, True)
    partner = matcher.nearest(np.arange(len(ours)), np.zeros(len(ours), np.int64))
    # Inside a step's wide margin everything would agree.
    agrees = (partner >= 0) & (
        np.abs(theirs.end[partner] - moved.end) <= np.minimum(margin, 2 * np.median(margin))
    )
    mine, other = np.flatnonzero(agrees), np.unique(partner[agrees])
    if not len(mine):
        return []
    start, end = int(curve.time[0]), int(curve.time[-1])
    doubts = [Doubt(start, end, _other_era(moved, theirs, mine, other))]
    for edge, outwards in ((0, -1), (-1, 1)):
        beyond = (
            np.arange(len(side))[: agreeing[0]][::-1]
            if outwards < 0
            else np.arange(agreeing[-1] + 1, len(side))
            for side, agreeing in ((ours, mine), (theirs, other))
        )
        left, right = (indices[:_NEAREST] for indices in beyond)
        alike = matcher.key[left, None] == matcher.their_key[right]
        # In order they should pair up, give or take one that is missing.
        alike &= np.abs(np.arange(len(left))[:, None] - np.arange(len(right))) <= 1 + (
            len(left) != len(right)
        )
        inner = int(ours.end[mine[edge]])
        count = min(alike.any(axis=0).sum(), alike.any(axis=1).sum())
        if count > 1 or (count and abs(ours.end[left[-1]] - inner) > LONE_SHARE * (end - start)):
            size = int(np.abs(theirs.end[right] - moved.end[left, None])[alike].max())
            # Times that come twice, after a clock was set back, reach further in.
            doubts.append(
                Doubt(start, inner + size, size) if outwards < 0 else Doubt(inner - size, end, size)
            )
    return [doubt for doubt in doubts if doubt.size_ns]


def _other_era(ours: Collectives, theirs: Collectives, mine: np.ndarray, other: np.ndarray) -> int:
    """How far off a whole stretch of collectives is, as after a clock was set back over several of them."""
    left, right = np.setdiff1d(np.arange(len(ours)), mine), np.setdiff1d(np.arange(len(theirs)), other)
    if 2 <= min(len(left), len(right)) >= len(mine) / 3 and len(mine) < _FEW:
        return int(max(theirs.end[right[-1]] - ours.end[left[0]], ours.end[left[-1]] - theirs.end[right[0]]))
    found = match(ours.where(left), theirs.where(right), trust_times=True)
    if found is None or found.rival_ns:
        return 0
    left, right = left[found.ours], right[found.theirs]
    # Outliers may be alike too, but they lie scattered among those that agree.
    runs = (
        np.bincount(agreeing.searchsorted(side)).max() for agreeing, side in ((mine, left), (other, right))
    )
    return int(np.abs(theirs.end[right] - ours.end[left]).max()) if max(runs) >= max(len(left) / 2, 3) else 0

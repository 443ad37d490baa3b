"""A swap chain's frames in a few sentences."""

import math

import numpy as np

from lanescope.analysis.frames.table import STUTTER_RATIO, Frames
from lanescope.model.schema import NONE
from lanescope.model.trace import Trace
from lanescope.support.units import count_text, short_time

_PERCENTILES = (90, 95, 99)


def slowest_percent(duration: np.ndarray) -> np.ndarray:
    """The indices of the slowest 1%, rounded up, the slowest first."""
    return np.argsort(-duration, kind="stable")[: math.ceil(len(duration) / 100)]


def title_of(trace: Trace, frames: Frames) -> str:
    return f"{trace.lanes[frames.process].label} / {trace.lanes[frames.swap_chain].label}"


def rate_text(frame_ns: float) -> str:
    rate = 1e9 / max(frame_ns, 1)
    return f"{rate:,.0f} fps" if rate >= 100 else f"{rate:.3g} fps"


def frame_notes(frames: Frames, at: np.ndarray) -> list[str]:
    """For some of its frames, of which there is at least one."""
    duration = frames.duration[at]
    mean_ns, slowest = duration.mean(), slowest_percent(duration)
    slowest_ns = duration[slowest].mean()
    tails = np.percentile(duration, _PERCENTILES, method="inverted_cdf")
    spread = ", ".join(
        f"p{percent} {short_time(ns)}" for percent, ns in zip(_PERCENTILES, tails, strict=True)
    )
    notes = [
        f"{count_text(len(at), 'frame')} at {rate_text(mean_ns)}: mean {short_time(mean_ns)}, "
        f"median {short_time(np.median(duration))}, {spread}.",
        f"Slowest 1% ({count_text(len(slowest), 'frame')}): mean {short_time(slowest_ns)}, or "
        f"{rate_text(slowest_ns)}. The slowest is frame {frames.number[at[slowest[0]]]}, with "
        f"{short_time(duration[slowest[0]])}.",
        stutter_text(frames, at),
    ]
    if (frames.dropped[at] != NONE).any():
        latency = frames.latency_ns[at][frames.latency_ns[at] != NONE]
        delay = (
            f"; the median from present to screen is {short_time(np.median(latency))}" if len(latency) else ""
        )
        dropped = int((frames.dropped[at] == 1).sum())
        notes.append(f"Dropped frames: {dropped:,}{delay}.")
    return notes


def stutter_text(frames: Frames, at: np.ndarray) -> str:
    if not len(stutters := at[frames.is_stutter[at]]):
        return "No stutters."
    return (
        f"{count_text(len(stutters), 'stutter')}, of up to {short_time(frames.duration[stutters].max())}: "
        f"at least {STUTTER_RATIO} times as long as the frames around."
    )

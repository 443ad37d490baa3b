"""Rules for calls that block the host, so that the GPU runs out of work."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lanescope.analysis.findings.lines import event_weights
from lanescope.analysis.findings.rule import Context, Description, Part, Rule, Select, longest_of
from lanescope.analysis.findings.stretch import BLOCKING, Stretch
from lanescope.analysis.findings.verdict import RUN, STEADY
from lanescope.analysis.findings.words import quoted
from lanescope.analysis.graph.host import Cause
from lanescope.analysis.replay.changes import NoWait, Scale, Selection
from lanescope.analysis.scope import Window
from lanescope.model import intervals
from lanescope.model.intervals import Intervals
from lanescope.model.kinds import Kind
from lanescope.model.roles import Role
from lanescope.model.schema import NONE
from lanescope.model.trace import Trace
from lanescope.support.arrays import appended
from lanescope.support.units import rate_text, size_text

_SMALL_BYTES = 64 << 10
"""The driver takes smaller pageable copies in one transfer, so pinning them gains nothing."""
_PINNED_BYTES_PER_SECOND = 25e9
"""What PCIe 4 reaches."""
_WAIT_AFTER_COPY_NS = 100_000
_MIN_CALLS = 3
_LARGE_SHARE = 0.1


def find(stretch: Stretch) -> Iterator[Part]:
    copy, causes = copies_behind(stretch), stretch.call_causes
    has_copy = copy != NONE
    pageable = has_copy & _is_large_pageable(stretch, copy)
    to_host = has_copy & ~pageable & stretch.has_role(copy, Role.TO_HOST)
    for rule, chosen in (
        (PAGEABLE_COPY, pageable),
        (READBACK, to_host),
        (BLOCKING_COPY, has_copy & ~pageable & ~to_host),
        (SYNCHRONISATION, ~has_copy & (causes == Cause.SYNCHRONISATION)),
        (ALLOCATION, causes == Cause.ALLOCATION),
    ):
        if chosen.any():
            yield _part(stretch, rule, stretch.calls[chosen], np.unique(copy[chosen & has_copy]))


def copies_behind(stretch: Stretch) -> np.ndarray:
    """For each blocking call, the copy to or from the host that it makes or directly follows, or NONE."""
    work, start = stretch.work, stretch.trace.events.start[stretch.calls]
    own = stretch.operations[work.call[stretch.operations] != NONE]
    if not len(own):
        return np.full(len(start), NONE)
    # By thread and then by time, so that one search finds each thread's latest launch.
    times = np.unique(appended(work.call_start[own], start), return_inverse=True)[1]
    place = appended(stretch.thread[own], stretch.call_threads).astype(np.int64) * len(times) + times
    order = np.argsort(place[: len(own)], kind="stable")
    before = place[order].searchsorted(place[len(own) :], "right") - 1
    last = own[order[before]]
    is_copy = (
        stretch.is_kind(last, Kind.COPY) & (before >= 0) & (stretch.thread[last] == stretch.call_threads)
    )
    is_copy &= ~stretch.has_role(last, Role.WITHIN_DEVICE | Role.BETWEEN_DEVICES)
    follows = (stretch.call_causes == Cause.SYNCHRONISATION) & (
        start - work.call_end[last] < _WAIT_AFTER_COPY_NS
    )
    return np.where(is_copy & ((work.call[last] == stretch.calls) | follows), last, NONE)


def _is_large_pageable(stretch: Stretch, copies: np.ndarray) -> np.ndarray:
    size = stretch.size(copies)
    return stretch.has_role(copies, Role.PAGEABLE) & ((size > _SMALL_BYTES) | (size == NONE))


def _part(stretch: Stretch, rule: Rule, calls: np.ndarray, copies: np.ndarray) -> Part:
    """The cost is the idle time inside the calls. One that waited for the GPU is also charged with the time
    until the next launch, up to the length of its wait: the host could have prepared that launch then."""
    events, slices, gaps = stretch.trace.events, stretch.slices, stretch.gaps
    inside = np.isin(slices.event, calls) & np.isin(slices.cause, BLOCKING)
    gap, left_ns = stretch.gap_of_slice[inside], stretch.left_ns[inside]
    waited = np.maximum(gaps.start[gap] - events.start[slices.event[inside]], 0)
    is_short = ~stretch.is_stalled & ~stretch.is_launch_bound
    charged = np.zeros(len(gaps.start), np.int64)
    drained = (slices.start[inside] == gaps.start[gap]) & is_short[gap]
    charged[gap[drained]] = np.minimum(stretch.starved_ns[gap], waited)[drained]
    for_copy = np.isin(gaps.following, copies) & is_short & stretch.ends_in_readback
    charged[for_copy] = stretch.starved_ns[for_copy]

    start, end = events.start[calls].clip(*stretch.window), events.end[calls].clip(*stretch.window)
    blocked, all_idle = intervals.union([start], [end]), Intervals(gaps.start, gaps.end)
    copy_ns, size = int(stretch.duration(copies).sum()), stretch.size(copies)
    figures = {
        "count": len(copies) or len(calls),
        "host_ns": blocked.total,
        "idle_ns": int(left_ns.sum() + charged.sum()),
        "copy_ns": copy_ns,
        "bytes": int(size.clip(0).sum()),
        "synchronous": int(stretch.work.blocks[copies].sum()),
        "reach_ns": min(blocked.total, all_idle.total + copy_ns),
    }
    idle = stretch.idle_in(inside | (charged > 0)[stretch.gap_of_slice])
    ids = appended(calls, stretch.work.ids[copies])
    return Part(rule, figures["idle_ns"] + copy_ns, longest_of(start, end), idle, ids, figures=dict(figures))


def _calls(trace: Trace, ids: np.ndarray) -> np.ndarray:
    return ids[trace.events.kind[ids] == Kind.API]


def _only_calls(trace: Trace, select: Select, *, wanted: bool = True) -> Select:
    def narrowed(window: Window) -> Selection:
        found = select(window)
        return replace(found, events=found.events[(trace.events.kind[found.events] == Kind.API) == wanted])

    return narrowed


def _weights(trace: Trace, part: Part) -> np.ndarray:
    calls = _calls(trace, part.events)
    return event_weights(trace, calls, trace.events.end[calls] - trace.events.start[calls])


def _main_call(trace: Trace, part: Part) -> str:
    calls = _calls(trace, part.events)
    times = np.bincount(trace.events.name[calls], trace.events.end[calls] - trace.events.start[calls])
    return quoted(trace.names[int(times.argmax())])


def _effect(context: Context, part: Part) -> str:
    blocked, idle = (context.time(part.figures[name]) for name in ("host_ns", "idle_ns"))
    return f"That blocks it for {blocked}, so it cannot launch ahead, and leaves the GPU idle for {idle}."


def _waiting(
    context: Context, part: Part, select: Select, opening: str, assumption: str
) -> Description | None:
    is_large = part.cost_ns >= context.recorded_ns * _LARGE_SHARE
    if part.figures["count"] < min(_MIN_CALLS, context.steps or _MIN_CALLS) and not is_large:
        return None
    is_copy = part.figures["synchronous"] > part.figures["count"] / 2
    return Description(
        f"{opening}. {_effect(context, part)}",
        _weights(context.trace, part),
        (NoWait(_only_calls(context.trace, select)),),
        assumption,
        rule="synchronous-copy" if is_copy else "",
    )


def _readback(context: Context, part: Part, select: Select) -> Description | None:
    opening = f"The host reads a result from the GPU {context.count(part.figures['count'], 'time')}"
    return _waiting(context, part, select, opening, "the host no longer waits for these values")


def _blocking_copy(context: Context, part: Part, select: Select) -> Description | None:
    opening = f"The host waits for {context.count(part.figures['count'], 'copy', 'copies')} to the GPU"
    return _waiting(context, part, select, opening, "the host no longer waits for these copies")


def _synchronisation(context: Context, part: Part, select: Select) -> Description | None:
    times = context.count(part.figures["count"], "time")
    opening = f"The host waits for the GPU {times}, mostly in {_main_call(context.trace, part)}"
    return _waiting(context, part, select, opening, "these waits are removed")


def _allocation(context: Context, part: Part, select: Select) -> Description | None:
    trace, calls = context.trace, part.events[np.argsort(context.trace.events.start[part.events])]
    # Frees that are followed by allocations show that this is not just set-up, as does one in most steps.
    frees = trace.has_role(calls, Role.FREE)
    cycles = int(np.sum(frees[:-1] & ~frees[1:]))
    grows = context.steps >= 2 * _MIN_CALLS and part.figures["count"] >= context.steps / 2
    repeats = context.phase in (STEADY, RUN) and (grows or cycles >= (2 if context.steps else 2 * _MIN_CALLS))
    message = (
        f"The host allocates or frees memory {context.count(part.figures['count'], 'time')}, mostly in "
        f"{_main_call(trace, part)}. {_effect(context, part)}"
    )
    if repeats:
        return Description(message, _weights(trace, part), (Scale(select, 0),), "the memory is reused")
    if part.cost_ns < context.recorded_ns * _LARGE_SHARE:
        return None
    return Description(
        message, _weights(trace, part), traits=("once",), rule="start-up", title="Setting up memory"
    )


def _pageable_copy(context: Context, part: Part, select: Select) -> Description:
    trace, figures = context.trace, part.figures
    copies = context.count(figures["count"], "pageable copy", "pageable copies")
    rate = figures["bytes"] * 1e9 / max(figures["copy_ns"], 1)
    message = f"{copies} {'takes' if copies.startswith('1 ') else 'take'} {context.time(figures['copy_ns'])}"
    if rate:
        moved = size_text(figures["bytes"] / (context.steps or 1), binary=context.binary)
        message += f" for {moved}, at {rate_text(rate, binary=context.binary)}"
    message += f". The GPU is idle for {context.time(figures['idle_ns'])} more while the host is blocked."
    faster = Scale(_only_calls(trace, select, wanted=False), min(rate / _PINNED_BYTES_PER_SECOND, 1) or 1)
    reach = f"pinned copies reach {rate_text(_PINNED_BYTES_PER_SECOND, binary=context.binary)}"
    if trace.has_role(part.events[trace.events.kind[part.events] == Kind.COPY], Role.TO_HOST).mean() > 0.5:
        # The program reads what it copies back, so pinning alone does not end its wait.
        assumption = f"{reach}, and the host still waits for them"
        return Description(message, _weights(trace, part), (faster,), assumption, ("to-host",))
    changes = Scale(_only_calls(trace, select), 0), faster
    return Description(message, _weights(trace, part), changes, f"{reach} and do not block the host")


READBACK = Rule("readback", "synchronisation", "Reading values back", _readback)
SYNCHRONISATION = Rule("synchronisation", "synchronisation", "Synchronisation", _synchronisation)
BLOCKING_COPY = Rule("blocking-copy", "synchronous-copy", "Blocking copies", _blocking_copy)
PAGEABLE_COPY = Rule("pageable-copy", "pageable-copy", "Pageable copies", _pageable_copy)
ALLOCATION = Rule("allocation", "allocation", "Allocation in the loop", _allocation)

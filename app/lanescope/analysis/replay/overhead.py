"""What the tool that made a trace added to the program's time.

docs/internals/replay.md says where each figure comes from.
"""

from typing import NamedTuple

import numpy as np

from lanescope.analysis.graph.host import lazy_loading_names, overhead_rows
from lanescope.analysis.replay.changes import HostSpans
from lanescope.analysis.replay.parts import shares
from lanescope.analysis.replay.program import Program
from lanescope.analysis.replay.timing import Timing
from lanescope.model.kinds import Kind, Track
from lanescope.model.query import Query, overlapping
from lanescope.model.roles import Role
from lanescope.model.schema import NONE
from lanescope.model.trace import OPERATOR_SHAPES, Trace

_MOST_FOR_THE_CALL = 0.4
"""Of a call with the host time before it: the share in a loop that does nothing but launch."""
_MOST_IN_ALL = 0.75
_BETWEEN_WORK_NS = 1_000
_SUBMIT_NS = 13_000
"""A Vulkan submit that takes longer spends the rest in the driver, or off its core."""


class ToolCost(NamedTuple):
    """In units of the trace's median launch call, so that the cost follows the host's speed."""

    tool: str
    call: float
    operator: float
    frame: float


_COSTS = (
    ToolCost("Lanescope recorder", call=0.9, operator=0.15, frame=0),
    ToolCost("Nsight Systems", call=1.5, operator=0.15, frame=0),
    ToolCost("PyTorch profiler", call=1.0, operator=0.2, frame=0.1),
)
_WITH_SHAPES = 1.0


def tool_cost(trace: Trace) -> ToolCost | None:
    """None for a tool that has not been measured."""
    cost = next((cost for cost in _COSTS if cost.tool in str(trace.meta.get("source", ""))), None)
    return cost._replace(operator=_WITH_SHAPES) if cost and trace.meta.get(OPERATOR_SHAPES) else cost


def unit_ns(trace: Trace, program: Program) -> int:
    """The unit of a `ToolCost`."""
    is_vulkan = (trace.events.kind[program.ids] == Kind.BATCH).all()
    return min(program.typical_call_ns, _SUBMIT_NS) if is_vulkan else program.typical_call_ns


class Overhead(NamedTuple):
    """The share that is the tool's, of each call and of the host time before it."""

    call: np.ndarray
    gap: np.ndarray
    between_work_ns: int
    """What it adds to the GPU's time from one piece of work to the next."""

    def remove_from(self, timing: Timing) -> None:
        timing.call_factor *= 1 - self.call
        timing.gap *= 1 - self.gap
        timing.order_delay -= timing.order_delay.clip(0, self.between_work_ns)


def find_overhead(trace: Trace, program: Program) -> Overhead:
    calls, gap = program.calls, program.gap
    spans = _own_events(trace, program)
    in_gap = shares(program, spans, calls.previous_end, calls.start)
    in_call = shares(program, spans, calls.start, calls.end) * (program.own == calls.end - calls.start)
    left = gap * (1 - in_gap) + program.own * (1 - in_call)
    for_call, for_ranges = _costs_ns(trace, program) / np.maximum(left, 1)
    spread = np.minimum(np.minimum(for_call, _MOST_FOR_THE_CALL) + for_ranges, _MOST_IN_ALL)
    return Overhead(
        call=1 - (1 - in_call) * (1 - spread),
        gap=1 - (1 - in_gap) * (1 - spread),
        between_work_ns=_BETWEEN_WORK_NS if tool_cost(trace) else 0,
    )


def _own_events(trace: Trace, program: Program) -> HostSpans:
    """The work that the tool itself reports. Work that names no thread holds up one in each process."""
    rows = [(row.lane, row) for row in trace.rows_with([Kind.OVERHEAD])]
    one_for_each = {
        trace.lanes[lane].parent: lane
        for lane in program.calls.sequences.keys() - program.calls.follows.keys()
    }
    rows += [(lane, row) for lane in one_for_each.values() if rows for row in overhead_rows(trace, lane)]
    parts, is_lazy_loading = [], lazy_loading_names(trace)
    for thread, row in rows:
        ids = np.arange(*overlapping(trace, row, *program.window))
        ids = ids[~is_lazy_loading[trace.events.name[ids]]]
        parts.append(HostSpans(np.full(len(ids), thread), trace.events.start[ids], trace.events.end[ids]))
    return HostSpans.joined(parts)


def _costs_ns(trace: Trace, program: Program) -> np.ndarray:
    """For each call, the cost of recording it, and that of the ranges that began since the call before it."""
    calls, cost = program.calls, tool_cost(trace)
    if cost is None:
        return np.zeros((2, len(calls.start)))
    total = np.zeros((2, len(calls.start) + 1))
    queues = Role.LAUNCH | Role.COPY | Role.MEMSET | Role.WAIT | Role.ALLOCATE | Role.FREE
    total[0, calls.index_of_id[trace.has_role(calls.ids, queues)]] = cost.call
    for row in Query(kinds=[Kind.RANGE]).rows(trace):
        if row.track == Track.RANGE and (lane := calls.sequence_of_lane[row.lane]) != NONE:
            ids, part = np.arange(*overlapping(trace, row, *program.window)), calls.sequences[lane]
            at = calls.start[part].searchsorted(trace.events.start[ids]) + part.start
            each = cost.operator * trace.has_role(ids, Role.OPERATOR) + cost.frame * trace.has_role(
                ids, Role.FRAME
            )
            np.add.at(total[1], np.where(at < part.stop, at, NONE), each)
    return total[:, :-1] * unit_ns(trace, program)

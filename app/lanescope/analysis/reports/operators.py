"""The operators and efficiency reports: GPU time and rates by operator, by shape and by module."""

import numpy as np
import pyarrow as pa

from lanescope.analysis.groups import Groups, dense_keys, sums_by
from lanescope.analysis.launched import Slices, all_launches
from lanescope.analysis.operators.backward import backward_launches
from lanescope.analysis.operators.calls import OperatorCalls, operator_calls
from lanescope.analysis.operators.costs import costs_of
from lanescope.analysis.operators.efficiency import efficiency_columns, own_amounts, total_amounts
from lanescope.analysis.operators.inputs import inputs_of
from lanescope.analysis.operators.modules import modules_of
from lanescope.analysis.reports.operator_notes import NO_MODULES, efficiency_notes, share_note
from lanescope.analysis.scope import Report, ratios
from lanescope.formats.columns import Numbering
from lanescope.model.kinds import GPU_WORK
from lanescope.model.query import Query
from lanescope.model.schema import NONE
from lanescope.model.trace import Trace
from lanescope.support.arrays import appended
from lanescope.support.arrow import texts_at

_TIMES_NOTE = (
    "Self GPU is the work that an operator launched itself. GPU busy adds that of the operators inside it, "
    "and With backward that of its gradient. An operator inside itself counts once."
)
_MODULES_NOTE = (
    "GPU busy is a module's work and its submodules', forward and backward together. Self GPU leaves the "
    "submodules out. Count is of kernels, copies and memsets."
)
_NO_BACKWARD_NOTE = (
    "No work here is known to belong to a backward pass. Leading it to its module needs PyTorch's operators."
)
_EFFICIENCY_NOTE = (
    "A row for each operator, shape and type whose cost is known. Intensity is FLOPs for each byte."
)
_EFFICIENCY_COLUMNS = (
    *("name", "gpu_busy_ns", "peak_share", "bandwidth_share", "bound", "share"),
    *("flops_per_second", "bytes_per_second", "intensity", "count", "dtype", "shapes"),
)
"""The judgement comes first, since a narrow panel shows few columns."""


def operators_report(trace: Trace, query: Query) -> Report:
    calls = operator_calls(trace)
    return _operators(trace, query, calls.name, {})


def shapes_report(trace: Trace, query: Query) -> Report:
    calls = operator_calls(trace)
    number, inputs = inputs_of(trace, calls.ids)
    texts = Numbering()
    shape = texts.of(one.shapes_text for one in inputs)[number]
    key = dense_keys(calls.name.astype(np.int64) * len(texts) + shape)[0]
    return _operators(trace, query, key, {"shapes": texts_at(list(texts), shape)})


def efficiency_report(trace: Trace, query: Query) -> Report:
    calls, costs, numbers = operator_calls(trace), costs_of(trace), Numbering()
    at = np.flatnonzero(costs.is_outermost & _chosen_calls(trace, calls, query))
    cost, gpu = costs.of_call[at], calls.launches.gpu[calls.slices.lo[at]]
    variant = numbers.of((one.shapes, one.dtype, one.flops) for one in costs.distinct)[cost]
    row, keys = dense_keys(
        (calls.name[at].astype(np.int64) * len(numbers) + variant) * len(trace.lanes) + gpu
    )
    groups, amounts = Groups(row, calls.busy_ns[at]), own_amounts(trace).summed(at, row, len(keys))
    longest, busy_ns = groups.longest, calls.launches.busy_ns(calls.slices.where(at), row, len(keys))
    total_ns = _work_ns(trace, query)
    table = pa.table(
        {
            "name": texts_at(calls.names, calls.name[at[longest]]),
            "shapes": texts_at([one.shapes for one in costs.distinct], cost[longest]),
            "dtype": texts_at([one.dtype for one in costs.distinct], cost[longest]),
            "category": texts_at([one.category.label for one in costs.distinct], cost[longest]),
            "gpu": texts_at(trace.lanes.titles, gpu[longest]),
            "count": groups.count,
            "gpu_busy_ns": busy_ns,
            "share": ratios(busy_ns, total_ns),
            "intensity": ratios(amounts.computed_flops, amounts.bytes * (amounts.flops > 0)),
            **efficiency_columns(amounts, busy_ns),
            **_links(trace, calls.longest_work(at[longest])),
        }
    )
    notes = efficiency_notes(trace, query, table) + ([_EFFICIENCY_NOTE] if len(table) else [])
    rest = [key for key in table.column_names if key not in (*_EFFICIENCY_COLUMNS, "counted_share")]
    return Report(table.select([*_EFFICIENCY_COLUMNS, *rest]).sort_by([("gpu_busy_ns", "descending")]), notes)


def modules_report(trace: Trace, query: Query) -> Report:
    launches, (tree, names, paths, of_launch, is_backward) = all_launches(trace), modules_of(trace)
    places = np.flatnonzero(_chosen_work(trace, launches.work, query) & (of_launch != NONE))
    module, count = of_launch[places], len(names)
    self_ns = sums_by(module, launches.duration[places], count)
    busy_ns, backward_ns, longest = np.zeros((3, count), np.int64)
    for depth in range(len(tree.levels)):
        # Each launch counts for the module around it at this depth.
        around = tree.innermost(tree.depth == depth)[module]
        own, around = places[around != NONE], around[around != NONE]
        slices, backward, groups = (
            Slices(own, own + 1),
            is_backward[own],
            Groups(around, launches.duration[own]),
        )
        busy_ns += launches.busy_ns(slices, around, count)
        backward_ns += launches.busy_ns(slices.where(backward), around[backward], count)
        longest[groups.key] = launches.work[own[groups.longest]]

    calls = operator_calls(trace)
    at = np.flatnonzero(costs_of(trace).is_outermost & _chosen_calls(trace, calls, query))
    at = at[of_launch[calls.slices.lo[at]] != NONE]
    amounts = own_amounts(trace).summed(at, of_launch[calls.slices.lo[at]], count)
    for level in reversed(tree.levels[1:]):
        for column in amounts:
            np.add.at(column, tree.parent[level], column[level])
    counts = tree.totals(np.bincount(module, minlength=count + 1))[:-1]
    total_ns = _work_ns(trace, query)
    table = pa.table(
        {
            "name": pa.array(names, pa.string()),
            "inside": texts_at(names, tree.parent[:-1]),
            "path": pa.array(paths, pa.string()),
            "count": counts,
            "self_gpu_ns": self_ns,
            "share": ratios(self_ns, total_ns),
            "gpu_busy_ns": busy_ns,
            "backward_gpu_ns": pa.array(backward_ns, mask=backward_ns == 0),
            **efficiency_columns(amounts, busy_ns),
            **_links(trace, longest),
        }
    ).filter(pa.array(counts > 0))
    if not len(table):
        return Report(table, [NO_MODULES])
    notes = [share_note(total_ns, int(self_ns.sum()), "module"), _MODULES_NOTE]
    notes += [] if is_backward.any() else [_NO_BACKWARD_NOTE]
    notes += efficiency_notes(trace, query, table)
    return Report(table.sort_by([("gpu_busy_ns", "descending"), ("path", "ascending")]), notes)


def _operators(trace: Trace, query: Query, key: np.ndarray, labels: dict[str, pa.Array]) -> Report:
    """`key` and `labels` have an element for each call."""
    calls = operator_calls(trace)
    outer, chosen = calls.outermost_alike(calls.name), _chosen_calls(trace, calls, query)
    at, every = np.flatnonzero(chosen & (outer == np.arange(len(calls)))), np.flatnonzero(chosen[outer])
    row, keys = dense_keys(key[at])
    count, groups = len(keys), Groups(row, calls.busy_ns[at])
    self_ns = sums_by(row[at.searchsorted(outer[every])], calls.self_ns[every], count)
    busy_ns, backward = calls.launches.busy_ns(calls.slices.where(at), row, count), backward_launches(trace)
    backward_ns = backward.busy_ns(backward.slices_of(trace, calls.ids[at]), row, count)
    longest, total_ns = at[groups.longest], _work_ns(trace, query)
    table = pa.table(
        {
            "name": texts_at(calls.names, calls.name[longest]),
            **{label: column.take(longest) for label, column in labels.items()},
            "count": groups.count,
            "self_gpu_ns": self_ns,
            "share": ratios(self_ns, total_ns),
            "gpu_busy_ns": busy_ns,
            "backward_gpu_ns": pa.array(backward_ns, mask=backward_ns == 0),
            "with_backward_ns": pa.array(busy_ns + backward_ns, mask=backward_ns == 0),
            **efficiency_columns(total_amounts(trace).summed(at, row, count), busy_ns),
            **_links(trace, calls.ids[longest]),
        }
    )
    owned = _chosen_work(trace, calls.launches.work, query) & (calls.owner != NONE)
    owned_ns = int(calls.launches.duration[owned].sum())
    notes = [share_note(total_ns, owned_ns, "operator"), _TIMES_NOTE] if len(table) else []
    notes += efficiency_notes(trace, query, table)
    order = [("self_gpu_ns", "descending"), ("gpu_busy_ns", "descending"), ("name", "ascending")]
    return Report(table.sort_by(order), notes)


def _chosen_work(trace: Trace, work: np.ndarray, query: Query) -> np.ndarray:
    """A lane chooses the work that ran on it, and the work that it launched."""
    chosen = np.zeros(trace.event_count, bool)
    for ids in Query(query.start_ns, query.end_ns, GPU_WORK).blocks(trace):
        chosen[ids] = True
    chosen = chosen[work]
    if query.lanes is not None:
        lanes = np.isin(np.arange(len(trace.lanes)), list(query.lanes))
        lanes |= appended(lanes, False)[trace.lanes.parents]
        calls = trace.events.link[work]
        chosen &= lanes[trace.lanes_of(work)] | (lanes[trace.lanes_of(calls)] & (calls != NONE))
    return chosen


def _chosen_calls(trace: Trace, calls: OperatorCalls, query: Query) -> np.ndarray:
    """A call counts whole if any of its work is chosen."""
    chosen = calls.slices.sums(_chosen_work(trace, calls.launches.work, query)) > 0
    return chosen if query.names is None else chosen & query.names[trace.events.name[calls.ids]]


def _work_ns(trace: Trace, query: Query) -> int:
    work = Query(query.start_ns, query.end_ns, GPU_WORK).ids(trace)
    work = work if query.lanes is None else work[_chosen_work(trace, work, query)]
    return int((trace.events.end[work] - trace.events.start[work]).sum())


def _links(trace: Trace, events: np.ndarray) -> dict[str, np.ndarray]:
    start, end = trace.events.start[events], trace.events.end[events]
    return {"start_ns": start, "end_ns": end, "event": events.astype(np.int64)}

"""Rates of operator calls, and their shares of the card's peaks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lanescope.analysis.groups import sums_by
from lanescope.analysis.operators.calls import operator_calls
from lanescope.analysis.operators.costs import costs_of
from lanescope.analysis.operators.formulas import MATRIX_CATEGORIES
from lanescope.analysis.operators.peaks import BANDWIDTH, peaks_of
from lanescope.analysis.scope import ratios
from lanescope.formats.categories import Category
from lanescope.formats.columns import for_distinct
from lanescope.model.lanes import LaneType
from lanescope.model.schema import NONE
from lanescope.model.trace import Trace

_MOST_FLOPS = 2.0**63
_LEAST_RATED_SHARE = 0.5


class Amounts(NamedTuple):
    """Columns that add up over calls."""

    flops: np.ndarray
    computed_flops: np.ndarray
    """Less those that a causal mask skips. A float, which cannot overflow."""
    masked_flops: np.ndarray
    bytes: np.ndarray
    counted_ns: np.ndarray
    sized_ns: np.ndarray
    """The part of `counted_ns` whose bytes are known."""
    arithmetic_ns: np.ndarray
    memory_ns: np.ndarray
    """What the arithmetic, and what the bytes, would take at the card's peak."""
    arithmetic_rated_ns: np.ndarray
    memory_rated_ns: np.ndarray
    """The parts of `counted_ns` for which those two are known."""

    def map(self, convert: Callable[[np.ndarray], np.ndarray]) -> "Amounts":
        return Amounts(*map(convert, self))

    def summed(self, chosen: np.ndarray, group: np.ndarray, count: int) -> "Amounts":
        """`group` has an element for each that is chosen."""
        return self.map(lambda column: sums_by(group, column[chosen], count))


def peak_key(category: Category, dtype: str | None) -> str | None:
    """Outside tensor cores, narrower types are computed as float32. Complex work counts real FLOPs."""
    dtype = {"complex64": "float32", "complex128": "float64"}.get(dtype or "", dtype)
    if dtype is None or dtype == "float64":
        return dtype
    if category not in MATRIX_CATEGORIES:
        return "float32"
    return "float8" if dtype.startswith("float8") else dtype


def own_amounts(trace: Trace) -> Amounts:
    """Of each call that is counted, and 0 for the others."""
    calls, costs = operator_calls(trace), costs_of(trace)
    peaks = {gpu.id: peaks_of(gpu) for gpu in trace.lanes.of_type(LaneType.GPU)}
    gpu = calls.launches.gpu[calls.slices.lo]
    keys = [peak_key(cost.category, cost.dtype) for cost in costs.distinct]

    def arithmetic_peak(lane: int, cost: int) -> int:
        return 0 if cost == NONE else round(peaks[lane].get(keys[cost] or "", 0))

    rate = for_distinct(arithmetic_peak, gpu, costs.of_call)
    bandwidth = for_distinct(lambda lane: round(peaks[lane].get(BANDWIDTH, 0)), gpu)
    flops = costs.column([cost.flops for cost in costs.distinct])
    masked = costs.column([cost.masked_flops for cost in costs.distinct])
    size = costs.column([cost.bytes or 0 for cost in costs.distinct])
    counted_ns, computed = calls.busy_ns * (costs.of_call != NONE), (flops - masked).astype(float)
    sized_ns = counted_ns * (size > 0)
    return Amounts(
        flops=flops,
        computed_flops=computed,
        masked_flops=masked,
        bytes=size,
        counted_ns=counted_ns,
        sized_ns=sized_ns,
        arithmetic_ns=computed * 1e9 / np.where(rate > 0, rate, np.inf),
        memory_ns=size * 1e9 / np.where(bandwidth > 0, bandwidth, np.inf),
        arithmetic_rated_ns=counted_ns * ((rate > 0) | (flops == 0)),
        memory_rated_ns=sized_ns * (bandwidth > 0),
    )


def total_amounts(trace: Trace) -> Amounts:
    """As `own_amounts`, where a call that is not counted has the sums of the calls inside it."""
    tree, is_counted, amounts = (
        operator_calls(trace).tree,
        costs_of(trace).of_call != NONE,
        own_amounts(trace),
    )
    for level in reversed(tree.levels[1:]) if is_counted.any() else ():
        level = level[~is_counted[tree.parent[level]]]
        for column in amounts:
            np.add.at(column, tree.parent[level], column[level])
    return amounts


def efficiency_columns(amounts: Amounts, busy_ns: np.ndarray) -> dict[str, pa.Array]:
    """Rates are over the time that is counted. Null stands for what is unknown."""
    # Calls that overlap on a GPU take less time together than their sum.
    overlap = np.minimum(busy_ns / np.maximum(amounts.counted_ns, 1), 1)
    computes, is_counted = amounts.computed_flops > 0, amounts.counted_ns > 0
    # A copy inside an operator that has no formula says nothing of that operator.
    is_counted &= computes | (amounts.counted_ns >= busy_ns * _LEAST_RATED_SHARE)
    is_sized, has_arithmetic, has_memory = (
        is_counted & (known_ns >= amounts.counted_ns * _LEAST_RATED_SHARE)
        for known_ns in (amounts.sized_ns, amounts.arithmetic_rated_ns, amounts.memory_rated_ns)
    )
    fits = amounts.computed_flops + amounts.masked_flops < _MOST_FLOPS
    bound = np.where(amounts.arithmetic_ns > amounts.memory_ns, "arithmetic", "memory")
    return {
        "flops": pa.array(amounts.flops, pa.int64(), mask=~(is_counted & fits)),
        "masked_flops": pa.array(amounts.masked_flops, pa.int64(), mask=amounts.masked_flops == 0),
        "bytes": pa.array(amounts.bytes, pa.int64(), mask=~is_sized),
        "flops_per_second": ratios(amounts.computed_flops * 1e9, amounts.counted_ns * overlap * computes),
        "peak_share": ratios(
            amounts.arithmetic_ns,
            amounts.arithmetic_rated_ns * overlap * has_arithmetic * (amounts.arithmetic_ns > 0),
        ),
        "bytes_per_second": ratios(amounts.bytes * 1e9, amounts.sized_ns * overlap * is_sized),
        "bandwidth_share": ratios(amounts.memory_ns, amounts.memory_rated_ns * overlap * has_memory),
        "bound": pa.array(bound, pa.string(), mask=~(has_arithmetic & has_memory)),
        "counted_share": ratios(amounts.counted_ns * overlap, busy_ns * is_counted),
    }

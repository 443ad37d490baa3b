"""The FLOPs and bytes of each operator call."""

from typing import NamedTuple

import numpy as np

from lanescope.analysis.operators.calls import operator_calls
from lanescope.analysis.operators.formulas import MATRIX_CATEGORIES, cost_of, formula_for
from lanescope.analysis.operators.inputs import Inputs, inputs_of
from lanescope.analysis.operators.results import with_results
from lanescope.analysis.scope import cached_per_object
from lanescope.formats.categories import Category
from lanescope.formats.columns import for_distinct
from lanescope.formats.kernel_types import TF32, kernel_dtype
from lanescope.model.kinds import Kind
from lanescope.model.roles import Role
from lanescope.model.schema import NONE
from lanescope.model.trace import Trace


class CallCost(NamedTuple):
    category: Category
    flops: int
    masked_flops: int
    bytes: int | None
    dtype: str | None
    shapes: str | None
    has_settings: bool
    """Whether the inputs that are no tensors were recorded."""


class Costs(NamedTuple):
    """A call is *counted* if a formula gives its cost. One that is not has the sum of those inside it."""

    distinct: list[CallCost]
    of_call: np.ndarray
    """An index into `distinct`, or NONE."""
    is_outermost: np.ndarray
    """The counted calls that are in no other, so that they add up to the whole."""

    def column(self, values: list[int]) -> np.ndarray:
        """For each call, from a value for each of `distinct`. 0 where it is not counted."""
        return np.array([*values, 0])[self.of_call]


@cached_per_object
def costs_of(trace: Trace) -> Costs:
    calls = operator_calls(trace)
    at = np.flatnonzero(np.array([bool(formula_for(name)) for name in calls.names], bool)[calls.name])
    number, inputs = with_results(trace, at, *inputs_of(trace, calls.ids[at]))
    has_shapes = np.array([bool(one.shapes) for one in inputs], bool)[number]
    at, number, found = at[has_shapes], number[has_shapes], list[CallCost]()
    main = calls.longest_work(at)
    kind, name = trace.events.kind[main], trace.events.name[main]
    # A copy between memories does not run at the speed of the card's own.
    is_transfer = (kind == Kind.COPY) & ~trace.has_role(main, Role.WITHIN_DEVICE)

    def add(operator: int, given: int, work_name: int, work_kind: int) -> int:
        kernel = trace.names[work_name] if work_kind == Kind.KERNEL else ""
        if not (cost := _call_cost(calls.names[operator], inputs[given], kernel)):
            return NONE
        found.append(cost)
        return len(found) - 1

    of_call = np.full(len(calls), NONE)
    of_call[at] = np.where(is_transfer, NONE, for_distinct(add, calls.name[at], number, name, kind))
    # Under autocast, and where an operator passes its work on, the innermost has the types that were used.
    category, parent = np.array([*(cost.category for cost in found), NONE])[of_call], calls.tree.parent
    around = calls.tree.innermost(of_call != NONE)[parent[:-1]]
    of_call[around[(around != NONE) & (category == category[around])]] = NONE
    return Costs(found, of_call, calls.tree.outermost(of_call != NONE)[:-1] == np.arange(len(calls)))


def _call_cost(operator: str, inputs: Inputs, kernel: str) -> CallCost | None:
    named = kernel_dtype(kernel)
    cost = cost_of(operator, inputs._replace(assumed_dtype="float32" if named == TF32 else named))
    # Arithmetic with no kernel means that the kernel was not recorded.
    if cost is None or (cost.category in MATRIX_CATEGORIES and not kernel):
        return None
    dtype = cost.tensors[0].dtype
    dtype = TF32 if named == TF32 and dtype in ("float32", "complex64") else dtype
    return CallCost(
        cost.category,
        cost.flops,
        cost.masked_flops,
        cost.bytes,
        dtype,
        inputs.shapes_text,
        any(one is not None for one in inputs.scalars),
    )

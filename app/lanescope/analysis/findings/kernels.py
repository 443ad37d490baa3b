"""Rules for kernels that do their work in a slow way."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lanescope.analysis.findings.lines import work_weights
from lanescope.analysis.findings.rule import Context, Description, Part, Rule, Select, longest_of
from lanescope.analysis.findings.stretch import Stretch
from lanescope.analysis.findings.words import share_text
from lanescope.analysis.replay.changes import AddLaunches, Change, Scale
from lanescope.formats.known_code import FAST_TENSOR_CORES, KernelFault, kernel_fault
from lanescope.model.kinds import Kind
from lanescope.model.roles import Role
from lanescope.support.arrays import appended

_SHORTEST_PRODUCT_NS = 20_000
"""A shorter product is too small for tensor cores to speed it up."""
_FAST_TENSOR_FACTOR, _TENSOR_FACTOR = 0.1, 0.35
_CASTS_PER_PRODUCT = 2
_SHORTEST_CHAIN = 4
_FUSED_FACTOR = 1 / 3
"""A fused kernel still reads each input and writes each result once."""
_LEAST_FLOAT32_SHARE, _LEAST_LAYOUT_SHARE, _LEAST_UNFUSED_SHARE = 0.1, 0.05, 0.3
"""Of the GPU's busy time."""


def find(stretch: Stretch) -> Iterator[Part]:
    trace, operations = stretch.trace, stretch.operations
    names, name_at = np.unique(trace.events.name[stretch.work.ids[operations]], return_inverse=True)
    fault = np.array([kernel_fault(trace.names[name]) for name in names.tolist()], np.uint8)[name_at]
    is_long = stretch.duration(operations) >= _SHORTEST_PRODUCT_NS
    factor = _tensor_factor(trace.lanes.titles[stretch.gpu])
    yield from kernel_part(
        stretch, PRECISION, operations[(fault == KernelFault.FLOAT32) & is_long], 1 - factor
    )
    yield from kernel_part(stretch, LAYOUT, operations[fault == KernelFault.LAYOUT], 1)

    is_copy = stretch.is_kind(operations, Kind.COPY) & stretch.has_role(operations, Role.WITHIN_DEVICE)
    is_eager = fault == KernelFault.EAGER
    first, stop = np.flatnonzero(np.diff(is_eager | is_copy, prepend=False, append=False)).reshape(-1, 2).T
    eager = appended(0, np.cumsum(is_eager))
    is_chain = eager[stop] - eager[first] >= _SHORTEST_CHAIN
    edges = np.zeros(len(operations) + 1, np.int64)
    edges[first[is_chain]], edges[stop[is_chain]] = 1, -1
    chained, chains = operations[np.cumsum(edges)[:-1] > 0], int(is_chain.sum())
    for part in kernel_part(stretch, UNFUSED, chained, 1 - _FUSED_FACTOR):
        yield replace(part, figures={**part.figures, "chains": chains})


def _tensor_factor(gpu: str) -> float:
    return _FAST_TENSOR_FACTOR if FAST_TENSOR_CORES.search(gpu) else _TENSOR_FACTOR


def kernel_part(stretch: Stretch, rule: Rule, operations: np.ndarray, saved_share: float) -> Iterator[Part]:
    if len(operations):
        work, work_ns = stretch.work, int(stretch.duration(operations).sum())
        start = work.start[operations]
        longest = longest_of(start, start + stretch.duration(operations))
        figures = {"count": len(operations), "work_ns": float(work_ns)}
        yield Part(rule, work_ns * saved_share, longest, events=work.ids[operations], figures=figures)


def taken_text(context: Context, part: Part) -> str:
    work_ns = part.figures["work_ns"]
    return f"{context.time(work_ns)}, {share_text(work_ns / context.busy_ns)} of the GPU's work"


def _with_launches(select: Select) -> Select:
    return lambda window: replace(select(window), with_launches=True)


def _precision(context: Context, part: Part, select: Select) -> Description | None:
    if part.figures["work_ns"] < _LEAST_FLOAT32_SHARE * context.busy_ns:
        return None
    factor = _tensor_factor(context.trace.lanes.titles[context.gpu])
    changes: tuple[Change, ...] = (Scale(select, factor),)
    assumption = f"16-bit products take {factor:.0%} of the time"
    if "pytorch" in context.traits and "half-precision" not in context.traits:
        changes += (AddLaunches(select, _CASTS_PER_PRODUCT),)
        assumption += f", and each needs {_CASTS_PER_PRODUCT} more launches for casts"
    return Description(
        f"Float32 products and convolutions that use no tensor cores take {taken_text(context, part)}.",
        work_weights(context.trace, part.events),
        changes,
        assumption,
    )


def _layout(context: Context, part: Part, select: Select) -> Description | None:
    if part.figures["work_ns"] < _LEAST_LAYOUT_SHARE * context.busy_ns:
        return None
    return Description(
        f"{context.count(part.figures['count'], 'kernel')} only convert between the NCHW and NHWC layouts. "
        f"They take {taken_text(context, part)}.",
        work_weights(context.trace, part.events),
        (Scale(select, 0),),
        "the conversions go, and other kernels stay as fast",
    )


def _unfused(context: Context, part: Part, select: Select) -> Description | None:
    count, work_ns = part.figures["count"], part.figures["work_ns"]
    if work_ns < _LEAST_UNFUSED_SHARE * context.busy_ns:
        return None
    return Description(
        f"{context.count(count, 'elementwise kernel')} run in chains of about "
        f"{count / part.figures['chains']:.0f}, each reading and writing whole arrays. They take "
        f"{taken_text(context, part)}.",
        work_weights(context.trace, part.events),
        (Scale(_with_launches(select), _FUSED_FACTOR),),
        f"fused chains take {_FUSED_FACTOR:.0%} of the time",
    )


PRECISION = Rule("precision", "precision", "Float32 products", _precision)
LAYOUT = Rule("layout", "layout", "Layout conversions", _layout, least_share=0.02)
UNFUSED = Rule("unfused", "unfused", "Unfused operations", _unfused)

"""The notes of the operators and efficiency reports."""

import numpy as np
import pyarrow as pa

from lanescope.analysis.operators.calls import operator_calls
from lanescope.analysis.operators.costs import costs_of
from lanescope.analysis.operators.efficiency import peak_key
from lanescope.analysis.operators.peaks import BANDWIDTH, PEAKS_VARIABLE, model_of, peaks_of
from lanescope.analysis.operators.utilisation import step_utilisation
from lanescope.analysis.reports.steps import step_busy_ns
from lanescope.analysis.scope import window_of, working_gpus
from lanescope.analysis.steps import find_steps
from lanescope.formats.categories import Category
from lanescope.model.query import Query
from lanescope.model.trace import Trace
from lanescope.support.units import flops_text, rate_text, short_time

NO_MODULES = (
    "No GPU work here has a module. Modules come from call stacks: `lanescope record` takes them, and so "
    "does torch.profiler with with_stack=True."
)
_NO_OPERATORS = (
    "No operator launched GPU work here. torch.profiler records operators, and so does "
    "`lanescope record --torch-ops`. Without PyTorch, --cublas-shapes records matrix products."
)
_NO_SHAPES = (
    "FLOPs and bytes need the operators' shapes. `lanescope record --torch-ops` records them, and so does "
    "torch.profiler with record_shapes=True."
)
_RATES = (
    "Rates are over the counted time, in which FLOPs and bytes are known. Bytes are the least that the "
    "shapes need, and caches can take their rate past the peak."
)
_MASKED = "Causal attention has PyTorch's count of FLOPs, but its rates leave out the masked half."
_PAST_PEAK = (
    "A share of the peak is over 100% where a kernel needs fewer FLOPs than are counted, as Winograd and FFT "
    "convolutions do, or where the card runs above its rated clock."
)
_WITHOUT_SETTINGS = {
    Category.CONVOLUTION: "Convolutions' settings are not recorded. A result's shape is taken from the "
    "operator that reads it. A backward call is taken to compute both gradients, or only the weights' where "
    "the input has up to four channels; with frozen weights, its true figures are half.",
    Category.ATTENTION: "Whether attention is causal is not recorded. If so, its true rates are about half.",
}


def share_note(total_ns: int, owned_ns: int, owner: str) -> str:
    note = f"Share is of {short_time(total_ns)}, the summed length of the GPU work."
    if outside_ns := total_ns - owned_ns:
        note += f" {short_time(outside_ns)} ({outside_ns / total_ns:.1%}) of it has no {owner}."
    return note


def efficiency_notes(trace: Trace, query: Query, table: pa.Table) -> list[str]:
    if not len(operator_calls(trace)):
        return [_NO_OPERATORS]
    if not costs_of(trace).distinct:
        return [_NO_SHAPES]
    if not len(table):
        return ["No operator matches here."]
    masked = [_MASKED] if table["masked_flops"].null_count < len(table) else []
    lacking = {cost.category for cost in costs_of(trace).distinct if not cost.has_settings}
    assumed = [text for category, text in _WITHOUT_SETTINGS.items() if category in lacking]
    past_peak = [_PAST_PEAK] if (table["peak_share"].to_numpy() > 1).any() else []
    return [*_step_note(trace, query), _RATES, *masked, *assumed, *past_peak, *_peak_notes(trace)]


def _step_note(trace: Trace, query: Query) -> list[str]:
    if (steps := find_steps(trace)) is None:
        return []
    window, at = window_of(trace, query.start_ns, query.end_ns), np.arange(len(steps.start))[steps.steady]
    at = at[(steps.end[at] > window.start) & (steps.start[at] < window.end)]
    flops, arithmetic_ns, counted_ns, is_rated = (column[at] for column in step_utilisation(trace, steps))
    if not counted_ns.any():
        return []
    covered = min(counted_ns.sum() / max(step_busy_ns(trace, steps)[at].sum(), 1), 1)
    note = (
        f"A steady step has {flops_text(flops.mean())} in products, convolutions and attention, which take "
        f"{covered:.0%} of its GPU time."
    )
    if is_rated.all():
        share = arithmetic_ns.sum() / max((steps.end - steps.start)[at].sum(), 1)
        note += f" Its FLOP utilisation is {share:.1%} of the peak, over its whole length."
    return [note]


def _peak_notes(trace: Trace) -> list[str]:
    keys = {peak_key(cost.category, cost.dtype) for cost in costs_of(trace).distinct if cost.flops}
    used = sorted(filter(None, keys))
    notes = []
    for model, peaks in {model_of(gpu) or "this GPU": peaks_of(gpu) for gpu in working_gpus(trace)}.items():
        known = [f"{flops_text(peaks[key])}/s in {key}" for key in used if key in peaks]
        known += [rate_text(peaks[BANDWIDTH])] if BANDWIDTH in peaks else []
        if known:
            notes.append(f"The peaks of {model} are {', '.join(known)}.")
        if unknown := [key for key in (*used, BANDWIDTH) if key not in peaks]:
            notes.append(
                f"No peak of {model} is known for {', '.join(unknown)}; {PEAKS_VARIABLE} can give one."
            )
    return notes

"""The frames report: a row for each frame of each swap chain."""

import numpy as np
import pyarrow as pa

from lanescope.analysis.frames.bounds import Bound, Bounds, ambiguity_notes, bounds_of
from lanescope.analysis.frames.summary import frame_notes, slowest_percent, title_of
from lanescope.analysis.frames.table import Frames, all_frames
from lanescope.analysis.scope import Report, window_of
from lanescope.model.query import Query
from lanescope.model.schema import NONE
from lanescope.model.trace import Trace
from lanescope.support.units import count_text

_SCHEMA = pa.schema(
    {
        "frame": pa.int64(),
        "process": pa.string(),
        **dict.fromkeys(("start_ns", "end_ns", "duration_ns", "cpu_ns", "gpu_busy_ns"), pa.int64()),
        **dict.fromkeys(("displayed_ns", "display_latency_ns"), pa.int64()),
        "bound": pa.string(),
        **dict.fromkeys(("stutter", "slowest", "dropped"), pa.bool_()),
        "swap_chain": pa.string(),
        "event": pa.int64(),
    }
)
_LATE_WORK_NOTE = (
    "GPU busy is the work that a frame submits, which may run during the next. "
    "Bound goes by what the GPU does during the frame."
)


def frames_report(trace: Trace, query: Query) -> Report:
    window = window_of(trace, query.start_ns, query.end_ns)
    chains = [
        (frames, bounds_of(trace, frames), at)
        for frames in all_frames(trace)
        if query.lanes is None or {frames.process, frames.swap_chain, frames.thread} & {*query.lanes}
        if len(at := frames.within(window))
    ]
    if not chains:
        why = "here" if all_frames(trace) else "in this trace: nothing presents twice to a swap chain"
        return Report(_SCHEMA.empty_table(), [f"There are no frames {why}."])
    (main, bounds, at), others = chains[0], len(chains) - 1
    notes = [*frame_notes(main, at), *ambiguity_notes(bounds, at)]
    own_ns, during_ns = main.gpu_busy_ns[at], bounds.busy_ns[at]
    if ((own_ns != NONE) & (np.abs(own_ns - during_ns) > main.duration[at] / 2)).any():
        notes.append(_LATE_WORK_NOTE)
    if others:
        notes.append(
            f"Those figures are for {title_of(trace, main)}. The table also has "
            f"{count_text(others, 'other swap chain')}; filter by lane for the figures of one."
        )
    if paused := int((~main.is_recorded & (main.end > window.start) & (main.start < window.end)).sum()):
        notes.append(f"Left out {count_text(paused, 'frame')} in which the recorder was paused.")
    return Report(pa.concat_tables(_rows(trace, *chain) for chain in chains), notes)


def _rows(trace: Trace, frames: Frames, bounds: Bounds, at: np.ndarray) -> pa.Table:
    def known(column: np.ndarray) -> pa.Array:
        return pa.array(column[at], mask=column[at] == NONE)

    def label(lane: int) -> pa.Array:
        return pa.repeat(trace.lanes[lane].label, len(at))

    labels = pa.array([None if bound == Bound.UNKNOWN else bound.label for bound in Bound])
    columns = [
        frames.number[at],
        label(frames.process),
        *(frames.start[at], frames.end[at], frames.duration[at]),
        *map(known, (frames.cpu_ns, frames.gpu_busy_ns, frames.displayed_ns, frames.latency_ns)),
        labels.take(bounds.bound[at]),
        frames.is_stutter[at],
        np.isin(np.arange(len(at)), slowest_percent(frames.duration[at])),
        known(frames.dropped).cast(pa.bool_()),
        label(frames.swap_chain),
        frames.present[at].astype(np.int64),
    ]
    return pa.table(columns, schema=_SCHEMA)

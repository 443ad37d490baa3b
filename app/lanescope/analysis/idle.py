"""The idle report: each GPU's gaps, by cause and by what the host was in."""

import numpy as np
import pyarrow as pa

from lanescope.analysis.gaps import Gaps, find_gaps
from lanescope.analysis.groups import Groups, dense_keys
from lanescope.analysis.host import Cause
from lanescope.analysis.naming import families, families_of, family_names
from lanescope.analysis.scope import Report, event_column, ratios, window_of, working_gpus
from lanescope.analysis.work import Work
from lanescope.model.query import Query
from lanescope.model.trace import NONE, Trace
from lanescope.units import short_time

_OWN_ROW_NS = 1_000_000
_OWN_ROW_SHARE = 0.01
_SCHEMA = pa.schema(
    {
        "gpu": pa.string(),
        "cause": pa.string(),
        "name": pa.large_string(),
        "count": pa.int64(),
        "idle_ns": pa.int64(),
        "share": pa.float64(),
        "max_ns": pa.int64(),
        "start_ns": pa.int64(),
        "end_ns": pa.int64(),
        "event": pa.int64(),
    }
)


def idle_report(trace: Trace, query: Query) -> Report:
    window = window_of(trace, query.start_ns, query.end_ns)
    work, tables = Work(trace, window), [_SCHEMA.empty_table()]
    notes = [f"Share is of each GPU's idle time in {window}."]
    for gpu in working_gpus(trace):
        if query.lanes is None or gpu.id in query.lanes:
            title, gaps = trace.lanes.titles[gpu.id], find_gaps(work, gpu.id, window)
            tables.append(_table(trace, title, gaps))
            notes.append(_note(title, gaps))
    if len(tables) == 1:
        notes = ["There is no GPU work."]
    return Report(pa.concat_tables(tables).sort_by([("idle_ns", "descending")]), notes)


def _table(trace: Trace, title: str, gaps: Gaps) -> pa.Table:
    pieces = gaps.pieces
    length, family = pieces.end - pieces.start, families_of(trace, pieces.event)
    idle = int(length.sum())
    keys = (family.astype(np.int64) + 1) * len(Cause) + pieces.cause
    large = np.flatnonzero(length >= max(_OWN_ROW_NS, idle * _OWN_ROW_SHARE))
    keys[large] = (len(families(trace).names) + 1) * len(Cause) + np.arange(len(large))
    groups = Groups(dense_keys(keys)[0].astype(np.intp), length)
    longest = pieces.where(groups.longest)
    columns = [
        pa.repeat(title, len(groups.key)),
        pa.array([cause.label for cause in Cause]).take(longest.cause),
        family_names(trace, family[groups.longest]),
        groups.count,
        groups.total,
        ratios(groups.total, idle),
        groups.max,
        longest.start,
        longest.end,
        event_column(np.where(groups.count == 1, longest.event, NONE)),
    ]
    return pa.table(columns, schema=_SCHEMA)


def _note(title: str, gaps: Gaps) -> str:
    groups = Groups(gaps.pieces.cause.astype(np.intp), gaps.pieces.end - gaps.pieces.start)
    totals = sorted(zip(groups.total.tolist(), groups.key.tolist(), strict=True), reverse=True)
    if not totals:
        return f"{title} was never idle."
    causes = ", ".join(f"{Cause(cause).label} {short_time(total)}" for total, cause in totals)
    return f"{title} was idle for {short_time(groups.total.sum())}: {causes}."

"""`lanescope.open`, and the trace that it returns."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from lanescope.analysis.listing import event_table, make_query, trace_info
from lanescope.formats.opening import open_traces
from lanescope.model import trace as model


class Trace:
    """An open trace. Times are integer nanoseconds from the start of its earliest event."""

    def __init__(self, trace: model.Trace) -> None:
        self._trace = trace

    def info(self) -> dict[str, Any]:
        """What `lanescope info --format json` prints."""
        return trace_info(self._trace)

    def events(
        self,
        start_ns: int | None = None,
        end_ns: int | None = None,
        kind: str | Iterable[str] | None = None,
        *,
        name: str | None = None,
        lane: str | None = None,
    ) -> pa.Table:
        """The events that overlap a range, ordered by start. `name` and `lane` match substrings."""
        query = make_query(self._trace, start_ns, end_ns, kind, name, lane)
        return event_table(self._trace, query.ids_by_start(self._trace))

    def __repr__(self) -> str:
        return f"<lanescope.Trace of {self._trace.event_count:,} events over {self._trace.duration_ns:,} ns>"


def open(*paths: str | os.PathLike[str]) -> Trace:
    """Open a trace in any format that Lanescope reads. Several files, or a folder, make one timeline."""
    return Trace(open_traces([Path(path) for path in paths]))

"""Finds events by time, kind, lane and name."""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from lanescope.model import scratch
from lanescope.model.kinds import Kind, Track
from lanescope.model.trace import Row, Trace


def overlapping(trace: Trace, row: Row, start_ns: int | None, end_ns: int | None) -> tuple[int, int]:
    """The ids, from and to, of a row's events that overlap a range.

    An event that only touches the range is outside it. An instant is inside from the range's
    start to its end, both included.
    """
    start, end = trace.events.start[row.lo : row.hi], trace.events.end[row.lo : row.hi]
    lo, hi = 0, len(start)
    if start_ns is not None:
        lo = min(int(end.searchsorted(start_ns, "right")), int(start.searchsorted(start_ns, "left")))
    if end_ns is not None:
        hi = max(int(start.searchsorted(end_ns, "left")), int(end.searchsorted(end_ns, "right")))
    return row.lo + lo, row.lo + max(lo, hi)


def event_at(trace: Trace, row: Row, time_ns: int) -> int | None:
    """The event of a row that is running at an instant."""
    event = row.lo + int(trace.events.start[row.lo : row.hi].searchsorted(time_ns, "right")) - 1
    return event if event >= row.lo and trace.events.end[event] > time_ns else None


def linked_to(trace: Trace, call: int) -> np.ndarray:
    """The events behind which stands this API call: the work it launched, or its wait."""
    link, linked = trace.events.link, trace.linked
    lo, hi = (bisect_left(linked, bound, key=link.__getitem__) for bound in (call, call + 1))
    return linked[lo:hi]


def names_containing(trace: Trace, text: str) -> np.ndarray:
    """A mask over `trace.names`."""
    return np.array([text in name for name in trace.names], bool)


@dataclass(frozen=True, eq=False)
class Query:
    """Which events are wanted. None lets everything through."""

    start_ns: int | None = None
    end_ns: int | None = None
    kinds: Collection[Kind] | None = None
    lanes: Collection[int] | None = None
    names: np.ndarray | None = None
    """A mask over `trace.names`."""

    def rows(self, trace: Trace) -> list[Row]:
        rows = trace.rows_with(Kind if self.kinds is None else self.kinds)
        if self.kinds is not None and Kind.GPU_RANGE in self.kinds and not trace.counts["gpu_range"]:
            rows += [row for row in trace.rows if row.track == Track.PROJECTED]
        return [row for row in rows if self.lanes is None or row.lane in self.lanes]

    def blocks(self, trace: Trace, limit: int | None = None) -> Iterator[np.ndarray]:
        """The ids of the events, row by row. `limit` stops each row once it has given that many."""
        wanted = np.isin(np.arange(len(Kind)), list(Kind if self.kinds is None else self.kinds))
        wanted_bits = sum(1 << kind for kind in np.flatnonzero(wanted).tolist())
        for row in self.rows(trace):
            lo, hi = overlapping(trace, row, self.start_ns, self.end_ns)
            found, step = 0, min(limit or scratch.BLOCK, scratch.BLOCK)
            while lo < hi and (limit is None or found < limit):
                block = slice(lo, min(lo + step, hi))
                ids = np.arange(block.start, block.stop, dtype=np.int32)
                keep = wanted.take(trace.events.kind[block]) if row.kinds & ~wanted_bits else None
                if self.names is not None:
                    named = self.names.take(trace.events.name[block])
                    keep = named if keep is None else keep & named
                ids = ids if keep is None else ids[keep]
                yield ids
                found, lo, step = found + len(ids), block.stop, min(step * 4, scratch.BLOCK)

    def ids(self, trace: Trace, limit: int | None = None) -> np.ndarray:
        """The ids of the events, ascending."""
        return np.concatenate([np.empty(0, np.int32), *self.blocks(trace, limit)])

    def ids_by_start(self, trace: Trace) -> np.ndarray:
        ids = self.ids(trace)
        return ids[np.argsort(trace.events.start[ids], kind="stable")]

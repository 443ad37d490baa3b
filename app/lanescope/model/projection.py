"""Projects CPU ranges onto the streams that ran the work they launched."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from lanescope.model import scratch
from lanescope.model.kinds import Kind, Track
from lanescope.model.lanes import Lanes, LaneType
from lanescope.model.strings import Strings
from lanescope.model.trace import NONE, Events, Row

_AUTOGRAD_RANGE = "autograd::engine::evaluate_function"
_AUTOGRAD_THREAD = "pt_autograd"


def mark_autograd_threads(lanes: Lanes, names: Strings, events: Events, rows: list[Row]) -> None:
    """Note on each of PyTorch's autograd threads the thread that it works for, as `works_for`.

    `backward()` blocks its caller while these threads launch the work. The caller is taken to be
    the other thread of the process that makes the most API calls.
    """
    is_autograd = np.array([name.startswith(_AUTOGRAD_RANGE) for name in names], bool)
    helpers = {lane.id for lane in lanes.of_type(LaneType.THREAD) if _AUTOGRAD_THREAD in lane.name}
    calls: Counter[int] = Counter()
    for row in rows:
        if row.track == Track.API:
            calls[row.lane] += row.hi - row.lo
        is_outermost = row.track == Track.RANGE and row.depth == 0
        if is_outermost and is_autograd[events.name[row.lo : row.hi]].mean() > 0.5:
            helpers.add(row.lane)
    for helper in helpers:
        peers = [lane.id for lane in lanes.children(lanes[helper].parent) if lane.id not in helpers]
        if caller := max(((calls[peer], peer) for peer in peers if calls[peer]), default=None):
            lanes[helper].attrs["works_for"] = caller[1]


def project(lanes: Lanes, events: Events, rows: list[Row]) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
    """For each stream, the columns of its projected ranges.

    One runs from the first start to the last end of the work that was launched inside the range.
    """
    range_rows: dict[int, list[Row]] = {}
    work_rows: dict[int, list[Row]] = {}
    for row in rows:
        if row.track in (Track.RANGE, Track.WORK):
            (range_rows if row.track == Track.RANGE else work_rows).setdefault(row.lane, []).append(row)
    if not range_rows:
        return
    row_starts = np.array([row.lo for row in rows])
    row_lanes = np.array([row.lane for row in rows], np.int32)
    for stream, stream_rows in work_rows.items():
        by_thread: dict[int, list[np.ndarray]] = {}
        for block in scratch.blocks(stream_rows[0].lo, stream_rows[-1].hi):
            work = np.flatnonzero(events.link[block] != NONE).astype(np.int32) + block.start
            threads = row_lanes[row_starts.searchsorted(events.link[work], "right") - 1]
            for thread in np.flatnonzero(np.bincount(threads)).tolist():
                launched = work[threads == thread]
                for owner in (thread, lanes[thread].attrs.get("works_for")):
                    if owner in range_rows:
                        by_thread.setdefault(owner, []).append(launched)
        found = [
            part
            for thread, parts in by_thread.items()
            for part in _extents(events, scratch.concatenate(parts, np.int32), range_rows[thread])
        ]
        if found:
            source, start, end = (np.concatenate(column) for column in zip(*found, strict=True))
            # Ranges with the same extent keep this order, which puts the outer one on top.
            order = np.argsort(events.start[source] - events.end[source], kind="stable")
            source = source[order]
            yield (
                stream,
                {
                    "start": start[order],
                    "end": end[order],
                    "kind": np.full(len(source), Kind.GPU_RANGE, np.uint8),
                    "name": events.name[source],
                    "detail": events.detail[source],
                    "link": source,
                },
            )


def _extents(events: Events, work: np.ndarray, rows: list[Row]) -> Iterator[tuple[np.ndarray, ...]]:
    launched_at = scratch.take(events.start, scratch.take(events.link, work))
    if not scratch.is_sorted(launched_at):
        order = np.argsort(launched_at, kind="stable")
        work, launched_at = scratch.take(work, order), scratch.take(launched_at, order)
        del order
    # One spare element lets `reduceat` take an index at the very end.
    work = scratch.concatenate([work, work[-1:]], np.int32)
    start, end = scratch.take(events.start, work), scratch.take(events.end, work)
    for row in rows:
        for block in scratch.blocks(row.lo, row.hi):
            lo, hi = (
                launched_at.searchsorted(events.start[block]),
                launched_at.searchsorted(events.end[block]),
            )
            owners = np.flatnonzero(hi > lo)
            if len(owners):
                cuts = np.column_stack((lo[owners], hi[owners])).ravel()
                yield (
                    (owners + block.start).astype(np.int32),
                    np.minimum.reduceat(start[: cuts[-1] + 1], cuts)[::2],
                    np.maximum.reduceat(end[: cuts[-1] + 1], cuts)[::2],
                )

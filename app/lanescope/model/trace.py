"""A finished trace. Nothing in it changes, so threads may share it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lanescope.model.intervals import Intervals
from lanescope.model.kinds import Kind, Track
from lanescope.model.lanes import Lanes
from lanescope.model.spans import Spans
from lanescope.model.strings import Strings

NONE = -1

ROW = np.dtype([("lane", "<i4"), ("track", "<i4"), ("depth", "<i4"), ("kinds", "<i4")])
WAIT = np.dtype([("call", "<i4"), ("record", "<i4"), ("source", "<i4"), ("waiter", "<i4")])
"""`call` is the API call that asked to wait, for the lane `source`: a stream, or a whole GPU. Where it
waits for a CUDA event, `record` is the call that recorded it. `waiter` is the stream that is held
back, or NONE where the calling thread itself waits. Whatever is unknown is NONE."""
FLOW = np.dtype([("from_lane", "<i4"), ("to_lane", "<i4"), ("from_ns", "<i8"), ("to_ns", "<i8")])
"""An arrow from an imported trace that is not a launch."""
COVER = np.dtype([("lane", "<i4"), ("role", "<i4")])

RUNNING_FLAGS = ("live", "abridged")
"""Keys of `meta`: the recording is still running; and only its newest part was read."""


class CoverRole(IntEnum):
    """Unions of a lane's GPU work. A stream has only SPILL, and only where its work overlaps."""

    COMPUTE = 0
    COPY = 1
    COMMUNICATION = 2
    SPILL = 3
    """Busy time outside a GPU's COMPUTE, or outside a stream's top row."""


class Row(NamedTuple):
    """Events `lo` to `hi`: sorted by time, and none overlapping."""

    id: int
    lane: int
    track: Track
    depth: int
    kinds: int
    """Bit `k` is set where the row holds an event of kind `k`."""
    lo: int
    hi: int


def rows_from(row_table: np.ndarray, bounds: np.ndarray) -> list[Row]:
    edges = bounds.tolist()
    return [
        Row(index, lane, Track(track), depth, kinds, edges[index], edges[index + 1])
        for index, (lane, track, depth, kinds) in enumerate(row_table.tolist())
    ]


@dataclass(frozen=True, eq=False)
class Events:
    """One array for each field. An event's id is its position; times count from the origin."""

    start: np.ndarray
    end: np.ndarray
    kind: np.ndarray
    name: np.ndarray
    detail: np.ndarray
    link: np.ndarray
    """The API call behind the event, or NONE. For a projected range, the range that it comes from."""


@dataclass(frozen=True, eq=False)
class Details:
    """What events say beyond their name. Many events share an entry, and entry 0 is empty."""

    args: Strings
    """JSON objects."""
    bytes: np.ndarray
    """The size of a copy or memset, or NONE."""
    color: np.ndarray
    """0xAARRGGBB as the program chose it, or 0."""


@dataclass(frozen=True, eq=False)
class Counters:
    """Samples of every counter lane, sorted by lane and time. A value holds until the next."""

    lanes: np.ndarray
    bounds: np.ndarray
    time: np.ndarray
    value: np.ndarray

    def of_lane(self, lane: int) -> tuple[np.ndarray, np.ndarray]:
        lo, hi = self.bounds[self.lanes.searchsorted((lane, lane + 1))]
        return self.time[lo:hi], self.value[lo:hi]


@dataclass(frozen=True, eq=False)
class Trace:
    lanes: Lanes
    names: Strings
    details: Details
    events: Events
    """The recorded events row by row, and after them the projected ranges."""
    row_table: np.ndarray
    spans: Spans
    linked: np.ndarray
    """The recorded events that have a link, ordered by it."""
    waits: np.ndarray
    flows: np.ndarray
    counters: Counters
    cover_table: np.ndarray
    covers: Spans
    counts: dict[str, int]
    """Recorded events of each kind."""
    duration_ns: int
    origin_ns: int
    """The start of the earliest event, on the source's own clock."""
    origin_unix_ns: int | None
    warnings: list[str] = field(default_factory=list)
    meta: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def event_count(self) -> int:
        """Recorded events. Projected ranges have the ids from here on."""
        return sum(self.counts.values())

    @cached_property
    def rows(self) -> list[Row]:
        return rows_from(self.row_table, self.spans.bounds)

    def rows_of(self, lane: int, track: Track | None = None) -> list[Row]:
        return [row for row in self._rows_by_lane.get(lane, ()) if track in (None, row.track)]

    def rows_with(self, kinds: Iterable[Kind]) -> list[Row]:
        """The rows that hold recorded events of any of these kinds."""
        wanted = sum({1 << kind for kind in kinds})
        return [row for row in self.rows if row.kinds & wanted and row.track != Track.PROJECTED]

    def row_of(self, event: int) -> Row:
        return self.rows[int(self.spans.bounds.searchsorted(event, "right")) - 1]

    def lanes_of(self, events: np.ndarray) -> np.ndarray:
        return self.row_table["lane"][self.spans.bounds.searchsorted(events, "right") - 1]

    def name_of(self, event: int) -> str:
        return self.names[self.events.name[event]]

    def times_of(self, event: int) -> tuple[int, int]:
        return int(self.events.start[event]), int(self.events.end[event])

    def args_of(self, event: int) -> dict[str, Any]:
        text = self.details.args[self.events.detail[event]]
        try:
            args = json.loads(text or "{}")
        except (ValueError, RecursionError):
            args = text
        return args if isinstance(args, dict) else {"args": args}

    def cover_row(self, lane: int, role: CoverRole) -> int | None:
        return self._cover_rows.get((lane, role))

    def cover(self, lane: int, role: CoverRole) -> Intervals:
        row = self.cover_row(lane, role)
        lo, hi = (0, 0) if row is None else self.covers.bounds[row : row + 2]
        start = self.covers.start[lo:hi]
        return Intervals(start, start + np.diff(self.covers.busy[lo : hi + 1]))

    @cached_property
    def _rows_by_lane(self) -> dict[int, list[Row]]:
        by_lane: dict[int, list[Row]] = {}
        for row in self.rows:
            by_lane.setdefault(row.lane, []).append(row)
        return by_lane

    @cached_property
    def _cover_rows(self) -> dict[tuple[int, int], int]:
        return {key: row for row, key in enumerate(self.cover_table.tolist())}

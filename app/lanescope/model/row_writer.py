"""Lays tracks out as rows in the final columns."""

from collections.abc import Callable

import numpy as np

from lanescope.model import scratch
from lanescope.model.kinds import Kind, Track
from lanescope.model.stacking import stack
from lanescope.model.trace import Events, Row


class RowWriter:
    def __init__(self, capacity: int, name_count: int, detail_count: int) -> None:
        dtypes = {
            "start": np.int64,
            "end": np.int64,
            "kind": np.uint8,
            "name": np.uint16 if name_count <= 1 << 16 else np.uint32,
            "detail": np.uint16 if detail_count <= 1 << 16 else np.uint32,
            "link": np.int32,
            "key": np.int64,
        }
        self.columns = {name: scratch.empty(capacity, dtype) for name, dtype in dtypes.items()}
        self.rows: list[Row] = []
        self.count = 0
        self.counts = np.zeros(len(Kind), np.int64)
        """Recorded events of each kind."""

    @property
    def events(self) -> Events:
        return Events(
            **{name: values[: self.count] for name, values in self.columns.items() if name != "key"}
        )

    def write_track(
        self, lane: int, track: Track, column: Callable[[str], np.ndarray], shift: int = 0
    ) -> None:
        """Stack a track and append its rows. Columns are fetched one at a time, to save memory."""
        times = {"start": column("start"), "end": column("end")}
        stacked = stack(times["start"], times["end"])
        order = stacked[0] if len(stacked) == 1 else scratch.concatenate(stacked, np.int32)
        self._reserve(self.count + len(order))
        place, as_given = slice(self.count, self.count + len(order)), scratch.is_sorted(order)

        def copy(name: str, values: np.ndarray, offset: int = 0) -> None:
            def part(block: slice) -> np.ndarray:
                found = values[block if as_given else order[block]]
                return found + offset if offset else found

            scratch.fill(self.columns[name][place], part)

        for name in ("start", "end"):
            copy(name, times.pop(name), shift)
        for name in ("kind", "name", "detail", "link" if track == Track.PROJECTED else "key"):
            copy(name, column(name))
        for depth, members in enumerate(stacked):
            lo, self.count = self.count, self.count + len(members)
            counts = sum(scratch.map_blocks(self._count_kinds, lo, self.count))
            kinds = sum(1 << kind for kind in np.flatnonzero(counts).tolist())
            self.rows.append(Row(len(self.rows), lane, track, depth, kinds, lo, self.count))
            if track != Track.PROJECTED:
                self.counts += counts

    def _count_kinds(self, block: slice) -> np.ndarray:
        return np.bincount(self.columns["kind"][block], minlength=len(Kind))

    def _reserve(self, capacity: int) -> None:
        for name, values in self.columns.items():
            if len(values) < capacity:
                self.columns[name] = scratch.empty(capacity + capacity // 4, values.dtype)
                self.columns[name][: self.count] = values[: self.count]

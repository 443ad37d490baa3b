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
        for name in ("start", "end", "kind", "name", "detail", "link" if track == Track.PROJECTED else "key"):
            is_time = name in times
            values, target = times.pop(name) if is_time else column(name), self.columns[name][self.count :]
            for block in scratch.blocks(0, len(order)):
                target[block] = values[order[block]] + shift if is_time else values[order[block]]
        for depth, members in enumerate(stacked):
            lo, self.count = self.count, self.count + len(members)
            counts = sum(
                np.bincount(self.columns["kind"][block], minlength=len(Kind))
                for block in scratch.blocks(lo, self.count)
            )
            kinds = sum(1 << kind for kind in np.flatnonzero(counts).tolist())
            self.rows.append(Row(len(self.rows), lane, track, depth, kinds, lo, self.count))
            if track != Track.PROJECTED:
                self.counts += counts

    def _reserve(self, capacity: int) -> None:
        for name, values in self.columns.items():
            if len(values) < capacity:
                self.columns[name] = scratch.empty(capacity + capacity // 4, values.dtype)
                self.columns[name][: self.count] = values[: self.count]

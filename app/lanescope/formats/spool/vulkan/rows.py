"""Adds one process image's batches, ranges, presents, display times, edges and memory to the trace."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lanescope.formats.spool import counters
from lanescope.formats.spool.context import Context, Ids, Step, detail_keys
from lanescope.formats.spool.places import Places
from lanescope.formats.spool.samples import Stay
from lanescope.formats.spool.stack_ids import StackIds
from lanescope.formats.spool.vulkan.calls import VulkanCalls
from lanescope.formats.spool.vulkan.displays import PRESENT_MODES, add_displays
from lanescope.formats.spool.vulkan.lanes import VulkanLanes
from lanescope.model.kinds import Kind
from lanescope.model.schema import NONE, SIGNAL_WAITS
from lanescope.model.table import Table
from lanescope_capture.spool import rows
from lanescope_capture.spool.layout import QueueRangeKind, Type, Untimed

_RANGE_TYPES = {
    QueueRangeKind.LABEL: "label",
    QueueRangeKind.QUEUE_LABEL: "queue label",
    QueueRangeKind.RENDER_PASS: "render pass",
    QueueRangeKind.DRAW: "draw",
    QueueRangeKind.DISPATCH: "dispatch",
    QueueRangeKind.MARK: "label",
}


class Vulkan:
    def __init__(self, context: Context, places: Places, stack_ids: StackIds, names: np.ndarray) -> None:
        self._context, self._places = context, places
        self._lanes = VulkanLanes(context, places, names)
        self._calls = VulkanCalls(context, places, stack_ids)
        self._batch_names = Ids(itemgetter("name"), lambda row: context.builder.name(self._batch_name(row)))
        self._range_names = Ids(lambda found: found["name"] + found["detail"][:, 0], self._range_name)
        self._range_details = Ids(detail_keys, self._range_detail)
        self._present_details = Ids(detail_keys, self._present_detail)
        self._memory: list[np.ndarray] = []
        self._open_calls: list[np.ndarray] = []
        self._listed: list[np.ndarray] = []
        self._adders: dict[int, Callable[[np.ndarray], None]] = {
            Type.BATCH: self._add_batches,
            Type.QUEUE_RANGE: self._add_ranges,
            Type.PRESENT: self._add_presents,
            Type.DISPLAY: self._add_displays,
            Type.SYNC_EDGE: self._add_edges,
            Type.CALIBRATION: self._add_calibrations,
            Type.VULKAN_MEMORY: self._memory.append,
            Type.VULKAN_OPEN_CALL: self._open_calls.append,
            Type.UNFINISHED_SUBMIT: self._listed.append,
        }
        self.open_calls: list[Stay] = []
        self.unfinished: list[tuple[int, str]] = []
        """When each submit that has not finished was made, and its first command buffer."""
        self.learn(names)

    def learn(self, names: np.ndarray) -> None:
        self._lanes.learn(names)
        counts = rows.of_type(names, Type.UNTIMED)
        self.untimed = {
            Untimed(why): int(rows.wide(counts, 0)[counts["where"] == why].sum())
            for why in np.unique(counts["where"]).tolist()
        }
        self.lost_ns = self._context.clock.times(rows.of_type(names, Type.DEVICE_LOST)).tolist()

    def prepare(self, row_type: int, found: np.ndarray) -> Step | None:
        """None if the rows are not the layer's."""
        if row_type == Type.VULKAN_CALL:
            return self._calls.prepare(found)
        return partial(self._adders[row_type], found) if row_type in self._adders else None

    def add_unfinished(self, seen_ns: int) -> None:
        """Calls that have not returned run to `seen_ns`. A submit with no times is a mark on its queue."""
        if self._open_calls:
            self.open_calls = self._calls.add_open(rows.joined(self._open_calls), seen_ns)
            self._open_calls[:] = [np.array([call.row for call in self.open_calls], rows.ROW)]
        if not self._listed:
            return
        found, context = rows.joined(self._listed), self._context
        found = rows.take(found, ~np.isin(found["start"], found["start"][found["detail"][:, 0] == 0]))
        self._listed[:] = [found]
        names = [self._batch_name(row) for row in found]
        self._add(Kind.MARK, found, context.builder.names(f"Unfinished: {name}" for name in names))
        self.unfinished = sorted(zip(context.clock.times(found).tolist(), names, strict=True))

    def forget_unfinished(self) -> None:
        """After an `add_unfinished` whose events were added for good."""
        self._open_calls.clear()
        self._listed.clear()

    def add_memory(self) -> None:
        context, found = self._context, rows.joined(self._memory)
        process = self._places.process
        owner = "" if process == context.target else f" [{context.builder.lanes[process].number}]"
        for device, is_local in sorted(
            set(zip(found["device"].tolist(), found["where"].tolist(), strict=True))
        ):
            mine = rows.take(found, (found["device"] == device) & (found["where"] == is_local))
            name = "Vulkan device memory" if is_local else "Vulkan host memory"
            lane = context.builder.lanes.counter(self._lanes.gpu(device), name + owner, "B")
            counters.add_kept(context, lane, context.clock.times(mine), rows.wide(mine, 0))

    def _add(self, kind: Kind, found: np.ndarray, name: ArrayLike, detail: ArrayLike = 0) -> None:
        clock, lane = self._context.clock, self._lanes.of(found["where"])
        known, key = lane != NONE, self._places.vulkan_keys(found["correlation"])
        given = {"lane": lane, "name": name, "detail": detail, "key": key}
        columns = {column: np.broadcast_to(values, len(found))[known] for column, values in given.items()}
        self._context.add(kind, clock.times(found)[known], clock.times(found, "end")[known], **columns)

    def _add_batches(self, found: np.ndarray) -> None:
        self._add(Kind.BATCH, found, self._batch_names(found))

    def _add_ranges(self, found: np.ndarray) -> None:
        is_mark = found["detail"][:, 0] == QueueRangeKind.MARK
        for kind, chosen in ((Kind.GPU_RANGE, ~is_mark), (Kind.MARK, is_mark)):
            part = rows.take(found, chosen)
            self._add(kind, part, self._range_names(part), self._range_details(part))

    def _add_presents(self, found: np.ndarray) -> None:
        self._add(Kind.PRESENT, found, self._context.builder.name("Present"), self._present_details(found))

    def _add_displays(self, found: np.ndarray) -> None:
        found = rows.take(found, self._lanes.of(found["where"]) != NONE)
        lane, call = self._lanes.of(found["where"]), self._places.vulkan_keys(found["correlation"])
        add_displays(self._context, found, lane, call)

    def _add_edges(self, found: np.ndarray) -> None:
        signalling, source, before, after = found["detail"][:, :4].T
        table = Table.of(
            SIGNAL_WAITS,
            call=self._places.vulkan_keys(found["correlation"]),
            record=self._places.vulkan_keys(signalling),
            source=self._lanes.of(source),
            waiter=self._lanes.of(found["where"]),
            batches_before=before,
            batches_after=after,
        )
        self._context.builder.add_table("waits", table)

    def _add_calibrations(self, found: np.ndarray) -> None:
        for device in np.unique(found["device"]).tolist():
            errors_ns = rows.wide(found, 0)[found["device"] == device]
            attrs = self._context.builder.lanes[self._lanes.gpu(device)].attrs
            attrs["calibrations"] = attrs.get("calibrations", 0) + len(errors_ns)
            attrs["calibration_error_ns"] = max(attrs.get("calibration_error_ns", 0), int(errors_ns.max()))

    def _batch_name(self, row: Any) -> str:
        return self._context.text(row["name"]) or "Command buffer"

    def _range_name(self, row: Any) -> int:
        name = self._context.text(row["name"]) or _RANGE_TYPES[row["detail"][0]].capitalize()
        return self._context.builder.name(name)

    def _range_detail(self, row: Any) -> int:
        kind, color, *counts = row["detail"][:5].tolist()
        args: dict[str, Any] = {"type": _RANGE_TYPES[kind]}
        if any(counts):
            is_draw = kind == QueueRangeKind.DRAW
            args |= {"vertices": counts[0], "instances": counts[1]} if is_draw else {"groups": counts}
        return self._context.builder.detail(args, color=color)

    def _present_detail(self, row: Any) -> int:
        width, height, mode = row["detail"][:3].tolist()
        args = {"width": width, "height": height, "present mode": PRESENT_MODES.get(mode, str(mode))}
        return self._context.builder.detail(args)

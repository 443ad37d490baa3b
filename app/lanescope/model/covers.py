"""Unions of GPU work, made once so that summary rows and flattened streams draw at any zoom."""

import re
from collections.abc import Callable

import numpy as np

from lanescope.model import intervals, scratch
from lanescope.model.intervals import Intervals
from lanescope.model.kinds import Kind, Track
from lanescope.model.lanes import Lanes, LaneType
from lanescope.model.spans import Spans, index_spans
from lanescope.model.strings import Strings
from lanescope.model.trace import COVER, CoverRole, Events, Row

_COMMUNICATION = re.compile(r"(?:void )?(?:[nr]ccl|msccl|nvshmem|deep_ep::)", re.IGNORECASE)


def communication_names(names: Strings) -> np.ndarray:
    """For each name, whether a kernel that bears it moves data between GPUs."""
    return np.array([_COMMUNICATION.match(name) is not None for name in names], bool)


def roles_of(kind: np.ndarray, communicates: np.ndarray) -> np.ndarray:
    """The `CoverRole` of each piece of GPU work. Memsets count as copies."""
    roles = np.where(communicates, np.uint8(CoverRole.COMMUNICATION), np.uint8(CoverRole.COMPUTE))
    roles[kind != Kind.KERNEL] = CoverRole.COPY
    return roles


def build_covers(
    lanes: Lanes, names: Strings, events: Events, rows: list[Row], poll: Callable[[], None] = lambda: None
) -> tuple[np.ndarray, Spans]:
    work: dict[int, list[Row]] = {}
    for row in rows:
        if row.track == Track.WORK:
            work.setdefault(row.lane, []).append(row)
    covers: dict[tuple[int, CoverRole], Intervals] = {}
    for lane, (top, *deeper) in work.items():
        if deeper:
            poll()
            rest = slice(deeper[0].lo, deeper[-1].hi)
            covers[lane, CoverRole.SPILL] = intervals.subtract(
                intervals.union([events.start[rest]], [events.end[rest]]),
                Intervals(events.start[top.lo : top.hi], events.end[top.lo : top.hi]),
            )
    communicates = communication_names(names)
    for gpu in lanes.of_type(LaneType.GPU):
        blocks = [
            block
            for stream in lanes.children(gpu.id)
            if stream.id in work
            for block in scratch.blocks(work[stream.id][0].lo, work[stream.id][-1].hi)
        ]
        roles = [roles_of(events.kind[block], communicates[events.name[block]]) for block in blocks]
        for role in (CoverRole.COMPUTE, CoverRole.COPY, CoverRole.COMMUNICATION):
            poll()
            masks = [block_roles == role for block_roles in roles]
            covers[gpu.id, role] = intervals.union(
                [_gather(events.start, blocks, masks)], [_gather(events.end, blocks, masks)]
            )
        others = covers[gpu.id, CoverRole.COPY], covers[gpu.id, CoverRole.COMMUNICATION]
        covers[gpu.id, CoverRole.SPILL] = intervals.subtract(
            intervals.union([other.start for other in others], [other.end for other in others]),
            covers[gpu.id, CoverRole.COMPUTE],
        )
    covers = {key: cover for key, cover in covers.items() if len(cover.start)}
    return np.array(list(covers), COVER), index_spans(
        np.cumsum([0, *(len(cover.start) for cover in covers.values())], dtype=np.int64),
        scratch.concatenate([cover.start for cover in covers.values()], np.int64),
        scratch.concatenate([cover.end for cover in covers.values()], np.int64),
    )


def _gather(values: np.ndarray, blocks: list[slice], masks: list[np.ndarray]) -> np.ndarray:
    sizes = [int(np.count_nonzero(mask)) for mask in masks]
    gathered, filled = scratch.empty(sum(sizes), values.dtype), 0
    for block, mask, size in zip(blocks, masks, sizes, strict=True):
        gathered[filled : filled + size] = values[block][mask]
        filled += size
    return gathered

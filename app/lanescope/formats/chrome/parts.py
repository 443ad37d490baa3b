"""Turns one piece of the events array into columns. It knows nothing of the other pieces, so that
any process can do it."""

from collections import Counter
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from lanescope.formats.chrome.arguments import (
    TOOL_KEYS,
    decode_arguments,
    joined_objects,
    whole_number,
    xla_work,
)
from lanescope.formats.chrome.events import (
    ASYNC,
    INSTANTS,
    KIND_OF_CATEGORY,
    ON_GPU,
    SHAPES,
    Event,
    Scalar,
    Shape,
    Site,
)
from lanescope.formats.columns import MISSING, Numbering, Table, id_number, strings_of
from lanescope.formats.jsontext.records import REFUSALS, Outcome, decode_records
from lanescope.formats.jsontext.times import nanoseconds
from lanescope.model.kinds import Kind
from lanescope.model.strings import Strings
from lanescope.model.trace import NONE

Series = tuple[Scalar, Scalar, str]
"""A counter's pid, tid and name."""
_DECODER = msgspec.json.Decoder(list[Event])
_SITE, _NAME, _TS, _DUR, _ARGS, _ID, _BIND_ID, _OURS = (
    attrgetter(*names.split())
    for names in ("ph cat pid tid", "name", "ts", "dur", "args", "id", "bind_id", "lanescope")
)


@dataclass
class Part:
    """The tables' `site` and `name` columns index `sites` and `names`."""

    sites: list[Site]
    names: list[str]
    spans: Table
    span_args: Strings
    edges: Table
    edge_args: Strings
    flows: Table
    samples: dict[Series, tuple[np.ndarray, np.ndarray]]
    metadata: list[tuple[Scalar, Scalar, Scalar, dict[str, Any]]]
    unsupported: Counter[str] = field(default_factory=Counter)


def decode_part(text: bytes, *, last: bool = False) -> tuple[Part, Outcome]:
    records, outcome = decode_records(text, _DECODER, last=last)
    columns = _Columns()
    site = columns.sites.of(map(_SITE, records))
    phases = [key[0] for key in columns.sites]
    shape = np.array([SHAPES.get(phase, Shape.UNSUPPORTED) for phase in phases], np.uint8)[site]
    events = np.fromiter(records, object, len(records))

    def chosen(wanted: Shape) -> tuple[list[Event], np.ndarray]:
        return events[shape == wanted].tolist(), site[shape == wanted]

    outcome.unreadable += sum(event.name is not None for event in chosen(Shape.NOTHING)[0])
    spans, span_args = columns.timed(*chosen(Shape.SPAN))
    edges, edge_args = columns.timed(*chosen(Shape.EDGE))
    flows = columns.flows(*chosen(Shape.FLOW), bound=list(filter(_BIND_ID, records)))
    part = Part(
        sites=[Site(*key) for key in columns.sites],
        names=["" if name is None else str(name) for name in columns.names],
        spans=spans,
        span_args=span_args,
        edges=edges,
        edge_args=edge_args,
        flows=flows,
        samples=_samples(chosen(Shape.COUNTER)[0]),
        metadata=[(event.name, event.pid, event.tid, _object(event)) for event in chosen(Shape.METADATA)[0]],
        unsupported=Counter(str(event.ph) for event in chosen(Shape.UNSUPPORTED)[0]),
    )
    return part, outcome


class _Columns:
    def __init__(self) -> None:
        self.sites, self.names = Numbering(), Numbering()

    def timed(self, events: list[Event], site: np.ndarray) -> tuple[Table, Strings]:
        known = [Site(*key) for key in self.sites]
        start, duration = nanoseconds([*map(_TS, events)]), nanoseconds([*map(_DUR, events)])
        duration[np.array([key.ph in INSTANTS for key in known], bool)[site]] = 0
        table = {
            "site": site,
            "name": self.names.of(map(_NAME, events)),
            "start": start,
            "end": np.where(duration == MISSING, MISSING, start + duration),
            **{name: np.full(len(events), NONE, np.int64) for name in ("id", "size", "record")},
            "color": np.zeros(len(events), np.uint32),
        }
        args = [*map(_ARGS, events)]
        kinds = np.array([KIND_OF_CATEGORY.get(key.cat, NONE) for key in known], np.int8)[site]
        if any(map(_OURS, events)):
            ours = np.array([event.lanescope or (NONE, NONE, 0) for event in events], np.int64)
            table["id"], table["size"], table["color"] = ours.T
            return table, strings_of(args)
        is_async = np.array([key.ph in ASYNC for key in known], bool)[site]
        self._read_calls(table, args, np.flatnonzero(kinds == Kind.API))
        self._read_gpu_events(table, args, np.flatnonzero(np.isin(kinds, ON_GPU)), known)
        self._read_other_tools(table, args, np.flatnonzero(kinds == NONE), events)
        table["id"][is_async] = _ids([events[row] for row in np.flatnonzero(is_async).tolist()])
        return table, strings_of(args)

    def flows(self, events: list[Event], site: np.ndarray, bound: list[Event]) -> Table:
        # The newer form of flow rides on spans, and is matched by its id alone.
        points = [
            Event("f" if incoming else "s", pid=event.pid, tid=event.tid, ts=event.ts, id=event.bind_id)
            for event in bound
            for incoming, present in ((True, event.flow_in), (False, event.flow_out))
            if present
        ]
        events = events + points
        return {
            "site": np.concatenate([site, self.sites.of(map(_SITE, points))]),
            "name": self.names.of(map(_NAME, events)),
            "start": nanoseconds([*map(_TS, events)]),
            "id": _ids(events),
        }

    def _read_calls(self, table: Table, args: list[Any], rows: np.ndarray) -> None:
        decoded = decode_arguments([args[row] for row in rows.tolist()])
        table["id"][rows] = _numbers([found.correlation for found in decoded])

    def _read_gpu_events(self, table: Table, args: list[Any], rows: np.ndarray, known: list[Site]) -> None:
        decoded = decode_arguments([args[row] for row in rows.tolist()])
        table["id"][rows] = _numbers([found.correlation for found in decoded])
        table["record"][rows] = _numbers([found.record for found in decoded])
        table["size"][rows] = [
            NONE if found.bytes is None else whole_number(found.bytes) for found in decoded
        ]
        table["site"][rows] = self.sites.of(
            (*known[site][:4], found.device, found.stream, found.wait_on_stream)
            for site, found in zip(table["site"][rows].tolist(), decoded, strict=True)
        )

    def _read_other_tools(self, table: Table, args: list[Any], rows: np.ndarray, events: list[Event]) -> None:
        texts = [args[row] for row in rows.tolist()]
        if not TOOL_KEYS.search(b"".join(texts)):
            return
        for row, found in zip(rows.tolist(), decode_arguments(texts), strict=True):
            work, table["size"][row], details = xla_work(events[row].name, found)
            table["id"][row] = id_number(found.correlation_id)
            table["site"][row] = self.sites[(*_SITE(events[row]), found.agent, found.queue, None, work)]
            if details:
                args[row] = joined_objects(details, bytes(args[row]))
            if found.begin_ns is not None and found.end_ns is not None:
                table["start"][row] = whole_number(found.begin_ns, MISSING)
                table["end"][row] = whole_number(found.end_ns, MISSING)


def _numbers(ids: list[Scalar]) -> list[int]:
    return [value if type(value) is int and -1 <= value < 10**18 else id_number(value) for value in ids]


def _ids(events: list[Event]) -> np.ndarray:
    ids = [next(iter(event.id2.values())) if event.id2 else event.id for event in events]
    return np.array(_numbers(ids), np.int64)


def _object(event: Event) -> dict[str, Any]:
    try:
        return msgspec.json.decode(event.args, type=dict)
    except REFUSALS:
        return {}


def _samples(events: list[Event]) -> dict[Series, tuple[np.ndarray, np.ndarray]]:
    found: dict[Series, list[tuple[int, float]]] = {}
    for event, time in zip(events, nanoseconds([*map(_TS, events)]).tolist(), strict=True):
        title = " ".join(str(word) for word in (event.name, event.id) if word is not None)
        for key, value in _object(event).items():
            name = title if key.lower() in ("value", title.lower()) else f"{title} {key}".strip()
            try:
                sample = time, float("nan" if value is None else value)
            except (TypeError, ValueError, OverflowError):
                sample = MISSING, 0.0
            found.setdefault((event.pid, event.tid, name), []).append(sample)
    return {
        series: (np.array([time for time, _ in samples], np.int64), np.array([value for _, value in samples]))
        for series, samples in found.items()
    }

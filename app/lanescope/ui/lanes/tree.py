"""The tree that the gutter shows: the trace's lanes, put in a useful order and grouped."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial

from lanescope.analysis.frames.table import all_frames
from lanescope.analysis.gpu_counters import copy_throughput, queued_launches
from lanescope.model.kinds import Track
from lanescope.model.lanes import MAX_LANES, XLA_DEVICE, Lane, LaneType
from lanescope.model.pixels import StripRows, merged_source
from lanescope.model.segment import CoverRole, Row
from lanescope.model.series import Series
from lanescope.model.trace import Trace
from lanescope.support.text import printable
from lanescope.support.units import count_text

_UNFOLDED_STREAMS = 8
_QUIET_SHARE = 0.02
_MINOR_SHARE = 0.05
_UNUSED_SHARE = 0.0001
_FEW_EVENTS = 3
_MAX_FOLDED_EVENTS = 200_000


class NodeType(Enum):
    GROUP = auto()
    GPU = auto()
    PROCESS = auto()
    EVENTS = auto()
    QUIET = auto()
    COUNTER = auto()


_NODE_TYPES = {LaneType.GPU: NodeType.GPU, LaneType.PROCESS: NodeType.PROCESS}


@dataclass(eq=False)
class Node:
    key: str
    """Names the node in saved notes, and across reloads."""
    type: NodeType
    label: str
    title: str
    """The label with enough of its owners to stand alone."""
    lane: int | None = None
    host: int | None = None
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)
    starts_collapsed: bool = False
    is_minor: bool = False
    """A stream that does little, and so gets one line."""
    is_rank: bool = False
    """One of several hosts or GPUs that start folded, so that their activity lies side by side."""
    gpus: list[int] = field(default_factory=list)
    """Those whose activity its first row shows."""
    merged: StripRows | None = None
    merged_rows: list[Row] = field(default_factory=list)
    """What a folded group draws on its one line."""
    unit: str = ""
    make_series: Callable[[], Series] | None = None
    series: Series | None = None
    """Made on a worker when the counter first shows."""

    @property
    def fold_key(self) -> str:
        """Names it in `LaneChoices.toggled`. A rank's own key there, in older notes, means folded."""
        return f"{self.key}/open" if self.is_rank else self.key

    @property
    def limits(self) -> tuple[float, float]:
        """The ends of a counter's scale, which holds 0, and for a percentage 100."""
        low, high = (self.series.low, self.series.high) if self.series else (0.0, 0.0)
        low, high = min(low, 0.0), max(high, 100.0 if self.unit == "%" else 0.0)
        return low, high if high > low else 1.0

    def compute_series(self) -> None:
        self.series = self.make_series() if self.make_series else None

    def lineage(self) -> Iterator["Node"]:
        node: Node | None = self
        while node is not None:
            yield node
            node = node.parent


class LaneTree:
    def __init__(self, trace: Trace, started_ns: int, earlier: "LaneTree | None" = None) -> None:
        """`started_ns` is where start-up ends. Lanes keep their order from an `earlier` reading."""
        self._trace, self._started_ns = trace, started_ns
        self._places = {} if earlier is None else earlier._lane_places()
        self.by_key: dict[str, Node] = {}
        self.by_lane: dict[int, Node] = {}
        self.root = Node("", NodeType.GROUP, "", "")
        self.group_of_row: dict[int, Node] = {}
        """The group that draws a row on its own line, while it is folded."""
        self._presenting = {frames.process for frames in all_frames(trace)[:1]}
        self._working = set(trace.events.cover_table["lane"].tolist())
        self._computing = {
            lane for lane in self._working if trace.cover_row(lane, CoverRole.COMPUTE) is not None
        }
        hosts = [host for host in trace.lanes.children(None) if self._has_content(host)]
        ranks = [host.id for host in hosts if self._gpus_of(host)]
        for host in hosts:
            node = self.root if len(hosts) == 1 else self._add(self.root, host, NodeType.GROUP)
            node.host, node.gpus = host.id, self._gpus_of(host)
            node.is_rank = node.starts_collapsed = len(ranks) > 1 and host.id in ranks
            self._fill_host(host, node)

    def _fill_host(self, host: Lane, node: Node) -> None:
        members = [child for child in self._members(host) if not self._has_only_profilers(child)]
        own = [child for child in members if self._is_bookkeeping(child)]
        unused = [child for child in members if self._is_unused(child)] if node.gpus else []
        for child in members:
            if child not in own and child not in unused:
                self._add_lane(node, child)
        self._add_counters(host, node)
        if unused:
            gpus = sum(lane.type == LaneType.GPU for lane in unused)
            counts = (gpus, "idle GPU", "idle GPUs"), (len(unused) - gpus, "other process", "other processes")
            label = ", ".join(count_text(*count) for count in counts if count[0])
            self._add_group(node, "unused", NodeType.GROUP, label, unused, [])
        threads = [lane for lane in self._trace.lanes.descendants(host.id) if lane.type == LaneType.THREAD]
        own += [lane for lane in threads if lane.id not in self.by_lane and self._is_profilers(lane)]
        rows = [row for lane in threads for row in self._trace.rows_of(lane.id, Track.OVERHEAD)]
        if sum(row.hi - row.lo for row in rows) > _MAX_FOLDED_EVENTS:
            rows = []
        if own or rows:
            self._add_group(node, "overhead", NodeType.QUIET, "Profiler overhead", own, rows)
        if self._has_a_gpu_for_each_rank(node):
            for gpu in (self.by_lane[gpu] for gpu in node.gpus):
                gpu.is_rank = gpu.starts_collapsed = True

    def _add_lane(self, parent: Node, lane: Lane) -> Node:
        node = self._add(parent, lane, _NODE_TYPES.get(lane.type, NodeType.EVENTS))
        members = [child for child in self._members(lane) if not self._is_profilers(child)]
        quiet: dict[int, Lane] = {}
        fullest, label = 0, "quiet streams"
        if lane.type == LaneType.GPU:
            node.gpus = [lane.id] if lane.id in self._working else []
            quiet = self._quiet_streams(members)
            if others := self._other_programs_streams(members):
                quiet, label = others, "streams of other programs"
            fullest = max((self._count(child, Track.WORK) for child in members), default=0)
        # A GPU that computes nothing leaves the room to those that do.
        is_aside = bool(node.gpus and self._computing) and lane.id not in self._computing
        for child in members:
            if child.id not in quiet:
                is_small = self._count(child, Track.WORK) < fullest * _MINOR_SHARE
                self._add_lane(node, child).is_minor = is_small or is_aside
        if quiet:
            rows = [row for stream in quiet for row in self._trace.rows_of(stream, Track.WORK)]
            streams = sorted(quiet.values(), key=self._rank)
            self._add_group(node, "quiet", NodeType.QUIET, f"{len(quiet):,} {label}", streams, rows)
        self._add_counters(lane, node)
        return node

    def _add_group(
        self, parent: Node, name: str, node_type: NodeType, label: str, lanes: list[Lane], rows: list[Row]
    ) -> None:
        """It starts folded, with `rows` on one line."""
        group = self._attach(parent, name, node_type, label)
        group.starts_collapsed, group.merged_rows = True, rows
        group.merged = merged_source(self._trace, rows) if rows else None
        self.group_of_row |= {row.id: group for row in rows}
        for lane in lanes:
            self._add_lane(group, lane).is_minor = True

    def _members(self, lane: Lane) -> list[Lane]:
        children = self._trace.lanes.children(lane.id)
        members = (child for child in children if child.type != LaneType.COUNTER and self._has_content(child))
        return sorted(members, key=self._rank)

    def _gpus_of(self, host: Lane) -> list[int]:
        children = self._trace.lanes.children(host.id)
        return [lane.id for lane in children if lane.type == LaneType.GPU and lane.id in self._working]

    def _has_a_gpu_for_each_rank(self, host: Node) -> bool:
        """A job on one machine. Two GPUs of one process fit on screen as they are."""
        streams = (stream for gpu in host.gpus for stream in self._trace.lanes.children(gpu))
        processes = {stream.process for stream in streams if stream.type == LaneType.STREAM}
        return len(host.gpus) > 2 or (len(host.gpus) == 2 and len(processes - {None}) > 1)

    def _add_counters(self, lane: Lane, node: Node) -> None:
        trace, derived = self._trace, []
        children = trace.lanes.children(lane.id)
        counters = [
            child for child in children if child.type == LaneType.COUNTER and self._has_content(child)
        ]
        if node.type == NodeType.GPU and node.gpus:
            if len(trace.events.linked):
                derived.append(("Queued launches", "", queued_launches))
            if trace.cover_row(lane.id, CoverRole.COPY) is not None and trace.counts["copy"]:
                derived.append(("Copy throughput", "B/s", copy_throughput))
        if derived or len(counters) > 1:
            node = self._attach(
                node, "counters", NodeType.GROUP, f"Counters ({len(counters) + len(derived)})"
            )
            node.starts_collapsed = len(trace.events.cover_table) > 0 or len(counters) > 8
        for counter in counters:
            child = self._add(node, counter, NodeType.COUNTER)
            child.unit = str(counter.attrs.get("unit", ""))
            child.make_series = partial(Series, *trace.counter_of(counter.id))
        for label, unit, derive in derived:
            child = self._attach(node, label, NodeType.COUNTER, label)
            child.unit, child.make_series = unit, partial(derive, trace, lane.id)

    def _add(self, parent: Node, lane: Lane, node_type: NodeType) -> Node:
        lanes = self._trace.lanes
        identity = lane.name if lane.number is None else lane.number
        owner = "" if lane.process is None else f"@{lanes[lane.process].number}"
        # A lane keeps its key whether or not a group folds it away.
        home = parent if lane.type == LaneType.COUNTER else self.by_lane.get(lane.parent or 0, self.root)
        name, label = f"{lane.type}:{identity}{owner}", _with_model(lane, lanes.own_title(lane))
        node = self._attach(parent, name, node_type, label, self.root if lane.parent is None else home)
        node.lane, node.title = lane.id, _with_model(lane, lanes.titles[lane.id])
        self.by_lane[lane.id] = node
        return node

    def _attach(
        self, parent: Node, name: str, node_type: NodeType, label: str, key_parent: Node | None = None
    ) -> Node:
        key = f"{(key_parent or parent).key}/{name}"
        if key in self.by_key:
            key += f"#{len(parent.children)}"
        self.by_key[key] = node = Node(key, node_type, label, label, host=parent.host, parent=parent)
        parent.children.append(node)
        return node

    def _has_content(self, lane: Lane) -> bool:
        if lane.type == LaneType.COUNTER:
            return len(self._trace.counter_of(lane.id)[0]) > 0
        below = self._trace.lanes.children(lane.id)
        return (
            "start_ns" in lane.attrs
            or bool(self._trace.rows_of(lane.id))
            or len(self._trace.samples_of(lane.id)) > 0
            or any(map(self._has_content, below))
        )

    def _is_unused(self, lane: Lane) -> bool:
        """A GPU that has only counters, or a process of which only the lifetime is known."""
        below = [lane, *self._trace.lanes.descendants(lane.id)]
        is_sampled = any(len(self._trace.samples_of(one.id)) for one in below)
        has_counters = lane.type != LaneType.GPU and any(one.type == LaneType.COUNTER for one in below)
        return not (self._count(lane) or is_sampled or has_counters)

    def _is_profilers(self, lane: Lane) -> bool:
        """A thread that holds nothing but overhead."""
        is_sampled = len(self._trace.samples_of(lane.id)) > 0
        is_bare = lane.type == LaneType.THREAD and not is_sampled
        return is_bare and 0 < self._count(lane, Track.OVERHEAD) == self._count(lane)

    def _has_only_profilers(self, lane: Lane) -> bool:
        """Its threads go to the overhead's lane, which would leave it empty."""
        below = list(filter(self._has_content, self._trace.lanes.children(lane.id)))
        return bool(below) and not self._trace.rows_of(lane.id) and all(map(self._is_profilers, below))

    def _is_bookkeeping(self, lane: Lane) -> bool:
        """Profilers note their own start and end in processes that never existed."""
        is_made_up = lane.type == LaneType.PROCESS and not str(lane.number).isdigit()
        return is_made_up and bool(self._working) and 0 < self._count(lane) <= _FEW_EVENTS

    def _count(self, lane: Lane, track: Track | None = None) -> int:
        own = sum(row.hi - row.lo for row in self._trace.rows_of(lane.id, track))
        return own + sum(self._count(child, track) for child in self._trace.lanes.children(lane.id))

    def _lane_places(self) -> dict[tuple[str, str], int]:
        lanes = (self._trace.lanes[lane] for lane in self.by_lane)
        return {(lane.type, str(lane.number)): place for place, lane in enumerate(lanes)}

    def _rank(self, lane: Lane) -> tuple[int, int, int, int, int, str]:
        """GPUs and streams by number; then the main thread, and whatever makes the most GPU calls.

        The process with the main swap chain comes before others, and so do its streams.
        """
        number, presents = str(lane.number), bool(self._presenting & {lane.id, lane.process})
        if lane.type in (LaneType.GPU, LaneType.STREAM):
            return 0, not self._count(lane, Track.WORK), not presents, 0, len(number), number
        is_main = lane.type == LaneType.THREAD and number == str(self._trace.lanes[lane.parent or 0].number)
        calls = self._count(lane, Track.API)
        is_active = calls > 0 or len(self._trace.samples_of(lane.id)) > 0
        place = self._places.get((lane.type, number), MAX_LANES)
        return 2 - (presents or (is_main and is_active)), not calls, place, -calls, -self._count(lane), number

    def _only_starts_up(self, stream: Lane) -> bool:
        rows = self._trace.rows_of(stream.id, Track.WORK)
        ends = [self._trace.times_of(row.hi - 1)[1] for row in rows]
        return bool(rows) and max(ends) <= self._started_ns and self._count(stream) <= _MAX_FOLDED_EVENTS

    def _other_programs_streams(self, streams: list[Lane]) -> dict[int, Lane]:
        """Folding them brings the main swap chain's GPU, CPU and display lanes together."""
        presenting = {frames.process for frames in all_frames(self._trace)[1:]} - self._presenting
        others = {stream.id: stream for stream in streams if stream.process in presenting}
        count = sum(self._count(stream, Track.WORK) for stream in others.values())
        return others if 1 < len(others) < len(streams) and count <= _MAX_FOLDED_EVENTS else {}

    def _quiet_streams(self, streams: list[Lane]) -> dict[int, Lane]:
        busy = {}
        for stream in streams:
            rows = self._trace.rows_of(stream.id, Track.WORK)
            busy[stream.id] = sum(self._trace.events.spans.total_ns(row.id) for row in rows)
        counts = {stream.id: self._count(stream, Track.WORK) for stream in streams}
        busiest, fullest = max(busy.values(), default=0), max(counts.values(), default=0)
        if len(streams) <= _UNFOLDED_STREAMS:
            unused = {
                stream.id: stream
                for stream in streams
                if self._only_starts_up(stream)
                or (0 < counts[stream.id] <= _FEW_EVENTS and busy[stream.id] < busiest * _UNUSED_SHARE)
            }
            return unused if 1 < len(unused) < len(streams) else {}
        quiet, room = {}, _MAX_FOLDED_EVENTS
        for stream in sorted(streams, key=lambda stream: counts[stream.id]):
            is_quiet = (
                busy[stream.id] <= busiest * _QUIET_SHARE and counts[stream.id] <= fullest * _QUIET_SHARE * 5
            )
            if is_quiet and (room := room - counts[stream.id]) >= 0:
                quiet[stream.id] = stream
        return quiet if len(quiet) > 2 else {}


def _with_model(lane: Lane, title: str) -> str:
    """Version 1 captures of JAX have XLA's name for a GPU."""
    if lane.name.startswith(XLA_DEVICE) and "model" in lane.attrs:
        title = title.replace(lane.name, str(lane.attrs["model"]))
    return printable(title)

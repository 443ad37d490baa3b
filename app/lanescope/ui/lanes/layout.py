"""Which lanes show, in what order and how tall, given the user's choices."""

from bisect import bisect_right
from dataclasses import dataclass, field
from functools import reduce
from itertools import groupby
from operator import or_
from typing import NamedTuple

from lanescope.model.kinds import Track
from lanescope.model.pixels import StripRows, flattened_source, row_source
from lanescope.model.segment import Row
from lanescope.model.trace import Trace
from lanescope.ui.lanes.charts import Chart, Charts
from lanescope.ui.lanes.tree import LaneTree, Node, NodeType

HEADER_HEIGHT = 22
PLOT_HEIGHT = 42
"""Of a GPU's activity, or of a counter."""
TALLEST_STRIP = 60
_TALLEST_PLOT = 280
_MOST_GROWTH = 3.0
_PADDING = 2
_HEIGHTS = {Track.WORK: 20, Track.RANGE: 17, Track.PROJECTED: 16, Track.API: 17, Track.RUNTIME: 16}
_THIN = 8
_CAPS = {Track.RANGE: 4, Track.PROJECTED: 2, Track.API: 2, Track.WORK: 8}
_RANGES_OVER_CHART = 2
"""Deep ranges, such as operators, would push the user's own lines off the screen."""


@dataclass
class LaneChoices:
    """Nodes are named by key. `toggled` and `other_flatten` hold those that differ from the default."""

    toggled: set[str] = field(default_factory=set)
    hidden: set[str] = field(default_factory=set)
    pinned: list[str] = field(default_factory=list)
    full_stacks: set[str] = field(default_factory=set)
    order: dict[str, list[str]] = field(default_factory=dict)
    flatten: bool = True
    other_flatten: set[str] = field(default_factory=set)
    filter: str = ""
    fold_libraries: bool = True

    def is_collapsed(self, node: Node) -> bool:
        return node.starts_collapsed != (node.fold_key in self.toggled)

    def set_collapsed(self, node: Node, collapsed: bool) -> None:
        if collapsed != self.is_collapsed(node):
            self.toggled ^= {node.fold_key}

    def is_flattened(self, node: Node) -> bool:
        return self.flatten != (node.key in self.other_flatten)

    def children_of(self, node: Node) -> list[Node]:
        if node.key not in self.order:
            return node.children
        places = {key: place for place, key in enumerate(self.order[node.key])}
        return sorted(node.children, key=lambda child: places.get(child.key, len(places)))


class Strip(NamedTuple):
    """One line of bars. `top` counts from the top of its band."""

    source: StripRows
    track: Track
    kinds: int
    top: int
    height: int


class BandShape(NamedTuple):
    strips: list[Strip]
    height: int
    capped_rows: int
    can_collapse: bool
    chart: Chart | None = None
    plot: int = 0
    """The height of the activity or counter at its top."""
    grows: bool = True

    @property
    def growing_height(self) -> int:
        if not self.grows:
            return 0
        chart = self.chart.bottom - self.chart.rows_top if self.chart else 0
        return self.plot + chart + sum(strip.height for strip in self.strips if strip.height > _THIN)

    def grown(self, factor: float, plot_extra: int) -> "BandShape":
        if not self.grows:
            return self
        plot = self.plot and min(int(self.plot * factor) + plot_extra, _TALLEST_PLOT)
        added, strips, chart = plot - self.plot, [], self.chart
        for strip in self.strips:
            height = int(strip.height * factor) if strip.height > _THIN else strip.height
            strips.append(strip._replace(top=strip.top + added, height=height))
            added += height - strip.height
        if chart is not None:
            row_height = int(chart.row_height * factor)
            chart = chart._replace(top=chart.top + added, rows_top=chart.rows_top + added)
            added += (row_height - chart.row_height) * chart.rows
            chart = chart._replace(row_height=row_height)
        return self._replace(strips=strips, height=self.height + added, chart=chart, plot=plot)


class Band(NamedTuple):
    """A node's place on screen. `top` counts from the top of its list."""

    node: Node
    indent: int
    top: int
    shape: BandShape
    pinned: bool

    @property
    def bottom(self) -> int:
        return self.top + self.shape.height


class BandShapeCache:
    """Each node's strips, cached so that laying out thousands of lanes again is quick."""

    def __init__(self, trace: Trace, tree: LaneTree, charts: Charts) -> None:
        self._trace, self._tree, self._charts = trace, tree, charts
        self._known: dict[tuple[str, bool, bool, bool], BandShape] = {}

    def of(self, node: Node, choices: LaneChoices) -> BandShape:
        key = (
            node.key,
            choices.is_collapsed(node),
            node.key in choices.full_stacks,
            choices.is_flattened(node),
        )
        if key not in self._known:
            self._known[key] = self._shape(node, *key[1:])
        shape = self._known[key]
        return self._with_chart(node.lane, shape, key[1], key[2], choices.fold_libraries)

    def _with_chart(
        self, lane: int | None, shape: BandShape, collapsed: bool, full: bool, fold_libraries: bool
    ) -> BandShape:
        if lane not in self._charts.threads:
            return shape
        top = shape.strips[-1].top + shape.strips[-1].height if shape.strips else _PADDING
        chart, capped = self._charts.place(lane, top, collapsed, full, fold_libraries)
        height = max(chart.bottom + _PADDING, HEADER_HEIGHT)
        return BandShape(shape.strips, height, shape.capped_rows + capped, True, chart)

    def _shape(self, node: Node, collapsed: bool, full: bool, flattened: bool) -> BandShape:
        if node.type == NodeType.COUNTER:
            return BandShape([], PLOT_HEIGHT, 0, False, plot=PLOT_HEIGHT)
        if node.merged is not None and (collapsed or not node.children):
            track = node.merged_rows[0].track
            height = _HEIGHTS.get(track, _THIN)
            top = max((HEADER_HEIGHT - height) // 2, _PADDING)
            strip = Strip(node.merged, track, _kinds_of(node.merged_rows), top, height)
            return BandShape([strip], height + 2 * top, 0, bool(node.children), grows=False)
        lines, capped = self._lines(node, full, flattened)
        can_collapse = bool(node.children) or len(lines) > 1
        plot = PLOT_HEIGHT if node.gpus and (collapsed or node.type == NodeType.GPU) else 0
        top = plot or (_PADDING if node.type == NodeType.EVENTS else HEADER_HEIGHT)
        if collapsed and can_collapse:
            main = [line for line in lines if line[0][0].track == Track.WORK] or lines
            lines, capped = main[: node.type == NodeType.EVENTS], 0
        strips = []
        for rows, source in lines:
            track, kinds = rows[0].track, _kinds_of(rows)
            height = _HEIGHTS.get(track, _THIN if len(lines) > 1 else _HEIGHTS[Track.API])
            strips.append(Strip(source, track, kinds, top, height))
            top += height
        height = max(top + _PADDING * bool(strips), HEADER_HEIGHT)
        return BandShape(strips, height, capped, can_collapse, plot=plot, grows=not node.is_minor)

    def _lines(
        self, node: Node, full: bool, flattened: bool
    ) -> tuple[list[tuple[list[Row], StripRows]], int]:
        rows = [] if node.lane is None else self._trace.rows_of(node.lane)
        lines, capped = [], 0
        projected = any(row.track == Track.PROJECTED for row in rows)
        for track, group in groupby(sorted(rows, key=lambda row: row.track), lambda row: row.track):
            stack = list(group)
            if track == Track.OVERHEAD and stack[0].id in self._tree.group_of_row and len(stack) < len(rows):
                continue  # It has a lane of its own.
            if track == Track.WORK and flattened:
                lines.append((stack, flattened_source(self._trace, stack)))
                continue
            # A file's own GPU ranges mostly repeat the projected ones, so they show only when expanded.
            is_folded = (track == Track.RANGE and projected) or (track == Track.PROJECTED and node.is_minor)
            cap = 0 if is_folded else _CAPS.get(track, 1)
            if track == Track.RANGE and len(stack) > cap and self._has_tall_chart(node):
                cap = _RANGES_OVER_CHART
            capped += max(len(stack) - cap, 0)
            lines += [([row], row_source(self._trace, row)) for row in (stack if full else stack[:cap])]
        return lines, capped

    def _has_tall_chart(self, node: Node) -> bool:
        return node.lane in self._charts.threads and self._charts.usual_rows(node.lane) >= _CAPS[Track.RANGE]


def _kinds_of(rows: list[Row]) -> int:
    return reduce(or_, (row.kinds for row in rows))


class Layout:
    def __init__(self, tree: LaneTree, shapes: BandShapeCache, choices: LaneChoices) -> None:
        self.pinned: list[Band] = []
        self.bands: list[Band] = []
        self.lanes: set[int] = set()
        """The lanes whose events show."""
        self._tree, self._shapes, self._choices = tree, shapes, choices
        self._by_key: dict[str, Band] = {}
        self._filter = choices.filter.casefold()
        for key in choices.pinned:
            if key in tree.by_key and key not in choices.hidden:
                self._place(tree.by_key[key], 0, self.pinned, True)
        for node in choices.children_of(tree.root):
            self._visit(node, 0, self.bands, not self._filter)
        self._natural = self.pinned, self.bands
        self._natural_height = self.pinned_height + self.height

    @property
    def height(self) -> int:
        return self.bands[-1].bottom if self.bands else 0

    @property
    def pinned_height(self) -> int:
        return self.pinned[-1].bottom if self.pinned else 0

    def fill(self, room: int) -> None:
        """Make rows taller where the lanes leave some of this height empty. Plots take what bars cannot."""
        spare = room - self._natural_height
        if spare <= 0 and self.bands is self._natural[1]:
            return
        shapes = [band.shape for bands in self._natural for band in bands]
        growing = max(sum(shape.growing_height for shape in shapes), 1)
        factor = min(1 + max(spare, 0) / growing, _MOST_GROWTH)
        left_over = max(room - sum(shape.grown(factor, 0).height for shape in shapes), 0)
        extra = left_over // max(sum(shape.plot > 0 for shape in shapes), 1)
        self.pinned, self.bands = [], []
        for natural, bands in zip(self._natural, (self.pinned, self.bands), strict=True):
            for band in natural:
                top = bands[-1].bottom if bands else 0
                bands.append(band._replace(top=top, shape=band.shape.grown(factor, extra)))
                self._by_key[band.node.key] = bands[-1]

    def between(self, top: int, bottom: int) -> list[Band]:
        lo = bisect_right(self.bands, top, key=lambda band: band.bottom)
        return self.bands[lo : bisect_right(self.bands, bottom, key=lambda band: band.top)]

    def place_of(self, row: Row) -> tuple[Band, Strip | None] | None:
        """Where a row is drawn; for one that is folded away, the nearest band that stands for it."""
        own, group = self._tree.by_lane.get(row.lane), self._tree.group_of_row.get(row.id)
        band = self._by_key.get(own.key) if own else None
        if band and (strip := next((it for it in band.shape.strips if row.id in it.source.rows), None)):
            return band, strip
        if group and (band := self._by_key.get(group.key)) and band.shape.strips:
            return band, band.shape.strips[0]
        shown = (self._by_key.get(node.key) for node in (own.lineage() if own else ()))
        return next(((band, None) for band in shown if band), None)

    def _visit(self, node: Node, indent: int, bands: list[Band], wanted: bool) -> None:
        if node.key not in self._choices.hidden and node.key not in self._choices.pinned:
            wanted = wanted or self._filter in node.label.casefold()
            if wanted or self._holds_match(node):
                self._place(node, indent, bands, wanted)

    def _place(self, node: Node, indent: int, bands: list[Band], wanted: bool) -> None:
        choices = self._choices
        shape = self._shapes.of(node, choices)
        if not wanted:
            shape = BandShape([], HEADER_HEIGHT, 0, False)
        band = Band(node, indent, bands[-1].bottom if bands else 0, shape, bands is self.pinned)
        bands.append(band)
        self._by_key[node.key] = band
        if node.lane is not None and shape.strips:
            self.lanes.add(node.lane)
        if not (wanted and choices.is_collapsed(node)):
            for child in choices.children_of(node):
                self._visit(child, indent + 1, bands, wanted)
        elif node.type == NodeType.QUIET or node.is_rank:
            self._list_lanes_below(node)

    def _list_lanes_below(self, node: Node) -> None:
        for child in node.children:
            if child.key not in self._choices.hidden:
                self.lanes.update([] if child.lane is None else [child.lane])
                self._list_lanes_below(child)

    def _holds_match(self, node: Node) -> bool:
        return any(
            self._filter in child.label.casefold() or self._holds_match(child) for child in node.children
        )

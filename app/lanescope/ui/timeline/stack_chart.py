"""Draws the threads' stack charts into the timeline's image, and finds their bars again."""

import re
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QStaticText

from lanescope.analysis.stacks.chart import ChartSpans, StateSpans, chart_spans, state_spans
from lanescope.model.schema import NONE, ThreadState
from lanescope.model.viewport import Viewport
from lanescope.present.frames import ChartBar
from lanescope.ui.lanes.charts import Chart
from lanescope.ui.state import ViewState
from lanescope.ui.theme import color

_OPAQUE = np.uint32(0xFF000000)
_LABEL_WIDTH = 30
_LABEL_INSET = 4
_WIDTH_STEP = 6
_SEAM_WIDTH = 4
_DIMMED = 0.3
_TELLING_LETTERS = 4
_METHOD = re.compile(r"\.([A-Za-z_<][\w>]{3,})$")
"""It is longer than a file's suffix."""


class StackCharts:
    def __init__(self, state: ViewState, font: QFont) -> None:
        self._state, self._metrics = state, QFontMetrics(font)
        self._view, self._scale = Viewport(0, 1, 1), 1.0
        self._drawn: dict[int, tuple[ChartSpans, StateSpans]] = {}
        self._labels: list[tuple[int, int, QStaticText, bool]] = []
        self._label = lru_cache(maxsize=8192)(self._measure)
        self._text = lru_cache(maxsize=8192)(self._make_text)

    def begin(self, view: Viewport, scale: float) -> None:
        """`view` is in device pixels."""
        self._view, self._scale, self._drawn = view, scale, {}

    def fill(
        self, area: Callable[[int, int], np.ndarray], chart: Chart, top: int, shown: tuple[int, int]
    ) -> None:
        """`area` gives the image's lines between two heights, of which those in `shown` are on screen."""
        state, view = self._state, self._view
        scope = (state.trace, chart.lane, view.start_ns, view.end_ns, view.width)
        spans = chart_spans(*scope, fold_libraries=chart.fold_libraries, max_rows=chart.rows)
        states = state_spans(*scope)
        self._drawn[chart.lane] = spans, states
        if chart.rows_top > chart.top:
            self._fill_states(area(top + chart.top, top + chart.rows_top - 1), states)

        colors = state.scene.charts.colors(spans.frame, spans.is_users, state.theme)
        lit = np.ones(len(colors), bool)
        if state.highlights is not None:
            nodes = state.highlighted_nodes.get(chart.fold_libraries)
            lit = ~lit if nodes is None else nodes[spans.node]
            colors = np.where(lit, colors, _faded(colors, state.theme.canvas))
        left, right = self._columns(spans.start, spans.end)
        # A seam separates neighbours of one colour.
        right -= (right - left >= _SEAM_WIDTH) & (right < view.width)
        bounds = spans.depth.searchsorted(np.arange(chart.rows + 1)).tolist()
        for row in range(chart.rows):
            y, part = top + chart.rows_top + row * chart.row_height, slice(bounds[row], bounds[row + 1])
            if shown[0] - chart.row_height < y < shown[1] and part.start < part.stop:
                area(y, y + chart.row_height - 1)[:] = self._line(left[part], right[part], colors[part])
                wide = np.flatnonzero(right[part] - left[part] >= _LABEL_WIDTH * self._scale) + part.start
                columns = (
                    column[wide].tolist() for column in (left, right, spans.frame, spans.is_users, lit)
                )
                for bar in zip(*columns, strict=True):
                    self._add_label(y + round((chart.row_height - 1 - self._metrics.height()) / 2), *bar)

    def draw_labels(self, painter: QPainter) -> None:
        """Those of the charts that were filled since the last call."""
        theme = self._state.theme
        for wanted, ink in ((True, theme.text), (False, theme.faint)):
            painter.setPen(color(ink))
            for x, y, text, is_lit in self._labels:
                if is_lit == wanted:
                    painter.drawStaticText(x, y, text)
        self._labels = []

    def bar_at(self, chart: Chart, y: float, x: int) -> ChartBar | None:
        """`y` counts from the top of the band, and `x` is a device pixel."""
        spans, states = self._drawn[chart.lane]
        at = self._index_at(states.start, states.end, x)
        if at is None:
            return None
        state = ThreadState(int(states.state[at]))
        if y < chart.rows_top:
            return ChartBar(int(states.start[at]), int(states.end[at]), NONE, state)
        row = np.flatnonzero(spans.depth == (y - chart.rows_top) // chart.row_height)
        at = self._index_at(spans.start[row], spans.end[row], x)
        if at is None:
            return None
        return ChartBar(int(spans.start[row[at]]), int(spans.end[row[at]]), int(spans.node[row[at]]), state)

    def _fill_states(self, area: np.ndarray, states: StateSpans) -> None:
        """Sleep is a thin line, so that the states differ in more than hue."""
        theme, (left, right) = self._state.theme, self._columns(states.start, states.end)
        colors = np.array([theme.canvas, theme.counter, theme.canvas, theme.wait], np.uint32)
        area[:] = self._line(left, right, colors[states.state])
        colors[ThreadState.SLEEPING], colors[ThreadState.WAITING_FOR_GIL] = theme.faint, theme.canvas
        middle = len(area) // 2
        area[middle : middle + max(round(self._scale), 1)] = self._line(left, right, colors[states.state])

    def _columns(self, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        view = self._view
        left, right = (np.rint((ns - view.start_ns) * (view.width / view.span_ns)) for ns in (start, end))
        return left.astype(np.intp), right.astype(np.intp)

    def _index_at(self, start: np.ndarray, end: np.ndarray, x: int) -> int | None:
        left, right = self._columns(start, end)
        found = np.flatnonzero((left <= x) & (x < right))
        return int(found[0]) if len(found) else None

    def _line(self, left: np.ndarray, right: np.ndarray, colors: np.ndarray) -> np.ndarray:
        """One line of pixels, from bars that are in order and do not overlap."""
        edges = np.empty(2 * len(left) + 2, np.intp)
        edges[0], edges[1:-1:2], edges[2:-1:2], edges[-1] = 0, left, right, self._view.width
        runs = np.full(len(edges) - 1, self._state.theme.canvas, np.uint32)
        runs[1::2] = colors
        return np.repeat(runs | _OPAQUE, edges[1:] - edges[:-1])

    def _add_label(self, top: int, left: int, right: int, frame: int, is_users: bool, is_lit: bool) -> None:
        label, width = self._label(frame, is_users)
        room = int((right - left) / self._scale - _LABEL_INSET - 1) // _WIDTH_STEP * _WIDTH_STEP
        if text := self._text(label, min(room, width)):
            self._labels.append((int(left / self._scale) + _LABEL_INSET, top, text, is_lit))

    def _measure(self, frame: int, is_users: bool) -> tuple[str, int]:
        label = self._state.scene.charts.label(frame, is_users)
        return label, self._metrics.horizontalAdvance(label) + 1

    def _make_text(self, label: str, width: int) -> QStaticText | None:
        shown = fitted_label(self._metrics, label, width)
        if not shown:
            return None
        text = QStaticText(shown)
        text.setTextFormat(Qt.TextFormat.PlainText)
        return text


def fitted_label(metrics: QFontMetrics, label: str, width: int) -> str:
    """The source after a label is cut first. A line's number is never cut, since it would name another."""
    name, _, source = label.partition("   ")
    shown = metrics.elidedText(label, Qt.TextElideMode.ElideRight, width)
    if shown == label or (source and len(shown) > len(name) + 6):
        return shown
    function, colon, number = name.rpartition(" :")
    function, suffix = (function, colon + number) if colon and number.isdigit() else (name, "")
    room = width - metrics.horizontalAdvance(suffix)
    shown = metrics.elidedText(function, Qt.TextElideMode.ElideRight, room)
    method = _METHOD.search(function)
    if method and len(shown) < method.start(1) + _TELLING_LETTERS:  # The class would leave it no room.
        function = method[1]
        shown = f"…{function}"
        if metrics.horizontalAdvance(shown) > room:
            shown = metrics.elidedText(function, Qt.TextElideMode.ElideRight, room)
    if shown == function or len(shown) >= _TELLING_LETTERS:
        return shown + suffix
    return suffix.strip() if room >= 0 else ""


def _faded(colors: np.ndarray, background: int) -> np.ndarray:
    channels, back = (np.array(rgb, np.uint32, ndmin=1).view(np.uint8) for rgb in (colors, background))
    mixed = channels.reshape(-1, 4) * _DIMMED + back * (1 - _DIMMED)
    return mixed.astype(np.uint8).view(np.uint32).ravel()

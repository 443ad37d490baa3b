"""Plots whose axes show times with their units."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QFont, QFontMetrics
from PySide6.QtWidgets import QHBoxLayout, QWidget

from lanescope.analysis.groups import scatter
from lanescope.model.trace import Trace
from lanescope.support.units import exact_time, time_unit
from lanescope.ui.theme import Theme, color

_BINS = 40
_TIME_BUCKETS = 600
_TICK_ROOM = {"left": 22, "bottom": 56}
_TITLE_POINTS = 8
_TITLE_MARGINS = 26


class TimeAxis(pg.AxisItem):
    def tickSpacing(self, minVal: float, maxVal: float, size: float) -> list[tuple[float, float]]:
        """Wide enough that the labels do not run together."""
        room = _TICK_ROOM[self.orientation]
        least = max(abs(maxVal - minVal) * room / max(size, room), 1)
        power = 10 ** math.floor(math.log10(least))
        return [(next(step * power for step in (1, 2, 5, 10) if step * power >= least), 0)]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        unit = time_unit(int(max(map(abs, self.range))))
        return [
            exact_time(round(value), unit, trim=True) if value == round(value) else "" for value in values
        ]


class Plot(pg.PlotWidget):
    def __init__(self, *, left_is_time: bool = False, axes: dict[str, pg.AxisItem] | None = None) -> None:
        axes = axes or {"bottom": TimeAxis("bottom"), **({"left": TimeAxis("left")} if left_is_time else {})}
        super().__init__(axisItems=axes, enableMenu=False)
        self._title = ""
        self.sigDeviceRangeChanged.connect(self._fit_title)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.setMinimumSize(160, 60)
        self.getPlotItem().setContentsMargins(2, 2, 14, 0)

    def start(self, theme: Theme, title: str) -> None:
        """Empty the plot. `title` is markup, so it holds no name from a trace."""
        self.clear()
        self.setBackground(color(theme.canvas))
        self._title = title
        self.setTitle("", color=color(theme.faint), size=f"{_TITLE_POINTS}pt")
        self._fit_title()
        self.getPlotItem().titleLabel.setMaximumHeight(16)
        self.getPlotItem().layout.setRowFixedHeight(0, 16)
        font = QFont(self.font())
        font.setPixelSize(10)
        for side in ("left", "bottom"):
            axis = self.getAxis(side)
            axis.setPen(color(theme.line))
            axis.setTextPen(color(theme.faint))
            axis.setStyle(tickFont=font, maxTickLevel=1, maxTextLevel=1)
        self.enableAutoRange()

    def _fit_title(self) -> None:
        """One that is too wide would push the plot's right side out of view."""
        item, font = self.getPlotItem(), QFont(self.font())
        font.setPointSize(_TITLE_POINTS)
        room = self.width() - int(item.getAxis("left").width()) - _TITLE_MARGINS
        item.titleLabel.setText(QFontMetrics(font).elidedText(self._title, Qt.TextElideMode.ElideRight, room))
        item.setGeometry(self.range)


class Durations:
    """The figures behind both plots, made on a worker. `events` is ordered by start, and not empty."""

    def __init__(self, trace: Trace, events: np.ndarray) -> None:
        start = trace.events.start[events]
        length = trace.events.end[events] - start
        least, width = int(length.min()), int(np.ptp(length)) // _BINS + 1
        bins = (length - least) // width
        self.counts = np.bincount(bins)
        self.edges = least + width * np.arange(len(self.counts) + 1)
        self.longest_in_bin = events[_extreme_of_each(bins, length, np.maximum)]
        self.filled_bins = np.flatnonzero(self.counts)
        # The longest and the shortest of each stretch of time keep every outlier in the plot.
        shown = np.arange(len(events))
        if len(events) > 2 * _TIME_BUCKETS:
            buckets = (start - start[0]) // (int(start[-1] - start[0]) // _TIME_BUCKETS + 1)
            shown = np.union1d(
                *(_extreme_of_each(buckets, length, pick) for pick in (np.minimum, np.maximum))
            )
        self.events, self.start, self.length, self.total = (
            events[shown],
            start[shown],
            length[shown],
            len(events),
        )


class DurationPlots(QWidget):
    event_clicked = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.histogram, self.over_time = Plot(left_is_time=False), Plot(left_is_time=True)
        self._shown: Durations | None = None
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        for plot, clicked in ((self.histogram, self._click_bin), (self.over_time, self._click_point)):
            layout.addWidget(plot)
            plot.setCursor(Qt.CursorShape.PointingHandCursor)
            plot.scene().sigMouseClicked.connect(clicked)

    def show_durations(self, durations: Durations, theme: Theme) -> None:
        self._shown, brush = durations, color(theme.kernels[0])
        self.histogram.start(theme, f"{durations.total:,} by duration")
        # A lone outlier beside thousands of others still gets a bar that can be seen and clicked.
        filled = durations.filled_bins
        height = np.maximum(durations.counts[filled], durations.counts.max() * 0.02)
        edges = durations.edges
        self.histogram.addItem(
            pg.BarGraphItem(
                x0=edges[filled], x1=edges[filled + 1], height=height, brush=brush, pen=color(theme.canvas)
            )
        )
        thinned = len(durations.events) < durations.total
        self.over_time.start(theme, "Duration over time" + (" (extremes)" if thinned else ""))
        self.over_time.addItem(
            pg.ScatterPlotItem(durations.start, durations.length, size=5, brush=brush, pen=None)
        )

    def _click_bin(self, click: "pg.GraphicsScene.mouseEvents.MouseClickEvent") -> None:
        if (shown := self._shown) is not None:
            x = self.histogram.getViewBox().mapSceneToView(click.scenePos()).x()
            middles = (shown.edges[shown.filled_bins] + shown.edges[shown.filled_bins + 1]) / 2
            self.event_clicked.emit(int(shown.longest_in_bin[np.abs(middles - x).argmin()]))

    def _click_point(self, click: "pg.GraphicsScene.mouseEvents.MouseClickEvent") -> None:
        if (shown := self._shown) is not None:
            box = self.over_time.getViewBox()
            point, (dx, dy) = box.mapSceneToView(click.scenePos()), box.viewPixelSize()
            distance = np.hypot((shown.start - point.x()) / dx, (shown.length - point.y()) / dy)
            self.event_clicked.emit(int(shown.events[distance.argmin()]))


def _extreme_of_each(group: np.ndarray, value: np.ndarray, pick: np.ufunc) -> np.ndarray:
    """For each group that has members, in order, the position of one with its extreme value."""
    extreme, position = np.zeros(int(group.max()) + 1, value.dtype), np.full(int(group.max()) + 1, -1)
    extreme[group] = value
    scatter(pick, extreme, group, value)
    hits = np.flatnonzero(value == extreme[group])
    position[group[hits]] = hits
    return position[position >= 0]

"""Each operator's rate against its FLOPs for each byte, under the card's peaks."""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, Qt, Signal
from PySide6.QtGui import QFont, QHelpEvent, QMouseEvent
from PySide6.QtWidgets import QToolTip

from lanescope.analysis.categories import category_named
from lanescope.present.roofline import Roof, Roofline, point_text
from lanescope.support.units import flops_text, rate_text
from lanescope.ui.lanes.palette import category_color
from lanescope.ui.panels.plots import Plot
from lanescope.ui.theme import Theme, color
from lanescope.ui.widgets import tooltip

_SMALLEST, _LARGEST = 5, 15
"""Diameters of points. A point's area follows its GPU time."""
_REACH = 12
_MARGIN = 0.3
"""In powers of ten, which are the plot's coordinates."""


class _PowersAxis(pg.AxisItem):
    def tickValues(self, minVal: float, maxVal: float, size: float) -> list[tuple[float, list[int]]]:
        room = 18 if self.orientation == "left" else 34
        step = max(math.ceil((maxVal - minVal) * room / max(size, 1)), 1)
        powers = range(math.ceil(minVal), math.floor(maxVal) + 1)
        return [(step, [power for power in powers if power % step == 0])]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        if self.orientation == "left":
            return [f"{flops_text(10.0**power)}/s" for power in values]
        return [f"{10.0**power:,g}" for power in values]


class RooflinePlot(Plot):
    event_clicked = Signal(int)
    event_activated = Signal(int)

    def __init__(self) -> None:
        super().__init__(axes={side: _PowersAxis(side) for side in ("left", "bottom")})
        self.setAccessibleName("Roofline")
        self.setMinimumSize(240, 100)
        self.getAxis("left").setWidth(76)
        self.points: list[dict[str, Any]] = []
        self._places, self._sizes = np.empty((0, 2)), np.empty(0)
        self._ring, self._binary = pg.ScatterPlotItem(), False
        self.labels: list[pg.TextItem] = []
        self.getViewBox().sigResized.connect(self._keep_labels_inside)

    def show_roofline(self, roofline: Roofline, theme: Theme, *, binary: bool) -> None:
        """It must have a point."""
        self.start(theme, "Roofline, by FLOP/byte")
        self.points, self._binary = roofline.points, binary
        self._places = np.log10([(point["intensity"], point["flops_per_second"]) for point in self.points])
        busy_ns = np.array([point["gpu_busy_ns"] for point in self.points])
        self._sizes = np.maximum(np.sqrt(busy_ns / busy_ns.max()) * _LARGEST, _SMALLEST)
        ridges = np.log10([(roof.ridge, roof.flops_per_second) for roof in roofline.roofs]).reshape(-1, 2)
        shown = np.concatenate([self._places, ridges])
        # The roofs' labels need room above them and past their ridges.
        low = shown.min(axis=0) - _MARGIN
        high = shown.max(axis=0) + _MARGIN + np.ptp(shown, axis=0) * (0.2, 0.06)
        for roof in roofline.roofs:
            self._add_roof(roof, low[0], high[0], theme)
        self._label_roofs(roofline.roofs, low[0], high[0], theme)
        fills = [category_color(theme, category_named(point["category"])) for point in self.points]
        brushes = {fill: pg.mkBrush(color(fill, 225)) for fill in fills}
        self.addItem(
            pg.ScatterPlotItem(
                pos=self._places,
                size=self._sizes,
                brush=[brushes[fill] for fill in fills],
                pen=pg.mkPen(color(theme.canvas), width=0.5),
            )
        )
        self._ring = pg.ScatterPlotItem(brush=None, pen=pg.mkPen(color(theme.text), width=1.5))
        self.addItem(self._ring)
        self.setRange(xRange=(low[0], high[0]), yRange=(low[1], high[1]), padding=0)
        self._keep_labels_inside()

    def mark(self, event: int | None) -> None:
        """Rings the point that leads to this event."""
        at = [at for at, point in enumerate(self.points) if point["event"] == event]
        self._ring.setData(*self._places[at].T, size=self._sizes[at] + 5)

    def position_of(self, at: int) -> QPointF:
        return QPointF(self.mapFromScene(self.getViewBox().mapViewToScene(QPointF(*self._places[at]))))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (point := self._point_at(event.position())):
            self.event_clicked.emit(point["event"])

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if point := self._point_at(event.position()):
            self.event_activated.emit(point["event"])

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        is_near = self._point_at(event.position()) is not None
        self.viewport().setCursor(
            Qt.CursorShape.PointingHandCursor if is_near else Qt.CursorShape.ArrowCursor
        )

    def viewportEvent(self, event: QEvent) -> bool:
        if not isinstance(event, QHelpEvent):
            return bool(super().viewportEvent(event))
        point = self._point_at(QPointF(event.pos()))
        text = tooltip(point_text(point, binary=self._binary)) if point else ""
        QToolTip.showText(event.globalPos(), text, self)
        return True

    def _point_at(self, position: QPointF) -> dict[str, Any] | None:
        if not self.points:
            return None
        box = self.getViewBox()
        place = box.mapSceneToView(self.mapToScene(position.toPoint()))
        distance = np.hypot(*((self._places - (place.x(), place.y())) / box.viewPixelSize()).T)
        # Of points on the same pixel, the costliest is meant.
        nearest = int(distance.round().argmin())
        return self.points[nearest] if distance[nearest] <= _REACH else None

    def _add_roof(self, roof: Roof, left: float, right: float, theme: Theme) -> None:
        top, slope = math.log10(roof.flops_per_second), math.log10(roof.bytes_per_second)
        x, y = [left, math.log10(roof.ridge), right], [left + slope, top, top]
        self.addItem(pg.PlotCurveItem(x, y, pen=pg.mkPen(color(theme.faint)), antialias=True))

    def _label_roofs(self, roofs: list[Roof], left: float, right: float, theme: Theme) -> None:
        font = QFont(self.font())
        font.setPixelSize(10)
        labels = [(roof.dtypes, right, math.log10(roof.flops_per_second)) for roof in roofs]
        for bandwidth in {roof.bytes_per_second for roof in roofs}:
            x = left + 0.8 * (math.log10(min(roof.ridge for roof in roofs)) - left)
            labels.append((rate_text(bandwidth, binary=self._binary), x, x + math.log10(bandwidth)))
        self.labels = []
        for text, x, y in labels:
            label = pg.TextItem(text, color(theme.faint))
            label.setFont(font)
            label.setPos(x, y)
            self.addItem(label)
            self.labels.append(label)

    def _keep_labels_inside(self) -> None:
        """A label stands above and left of its place, as far as there is room."""
        box = self.getViewBox()
        (left, right), (bottom, top) = box.viewRange()
        for label in self.labels:
            size = label.textItem.boundingRect()
            room_left = (label.x() - left) / (right - left) * box.width()
            room_above = (top - label.y()) / (top - bottom) * box.height()
            label.setAnchor((min(room_left / size.width(), 1), min(room_above / size.height(), 0.85)))

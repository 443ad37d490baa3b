"""The tree of lane names at the left of the timeline."""

import re

from PySide6.QtCore import QPointF, QRect, Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QPolygonF

from lanescope.model.kinds import Track
from lanescope.model.lanes import LaneType
from lanescope.present.describe import measure_text
from lanescope.ui.lanes.layout import HEADER_HEIGHT, Band
from lanescope.ui.lanes.tree import NodeType
from lanescope.ui.state import ViewState
from lanescope.ui.theme import color
from lanescope.ui.timeline.geometry import RULER_HEIGHT, Geometry
from lanescope.ui.timeline.gpu_notes import GpuNotes, Shares

_INDENT = 12
_ARROW = 16
_SCALE_WIDTH = 64
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_CAPTIONS = {Track.WORK: "work", Track.API: "API calls", Track.RUNTIME: "runtime"}
_SPARE_PARTS = {
    NodeType.GPU: (r"\b(?:NVIDIA|AMD|Intel\S*) ", r"\b(?:GeForce|Tesla|Instinct|Radeon) ", r" \(.*\)$"),
    NodeType.PROCESS: (r"^python[\d.]* (?=\S+\.py\b)",),
    NodeType.EVENTS: (r"^Thread-\d+ \((.+)\)", r"^thread (?=\d+ \()", r"(\(COMM)UNICATION"),
}
"""What a name that is too long loses before it is cut, in this order. A group is kept."""


def stack_button(geometry: Geometry, band: Band) -> QRect | None:
    """Where the link that shows a capped stack's other rows is."""
    if not band.shape.capped_rows:
        return None
    top = _name_top(geometry, band)
    if band.shape.height < HEADER_HEIGHT + 14:
        return QRect(geometry.gutter - 36, top + 3, 32, 16)
    return QRect(_label_left(band), top + HEADER_HEIGHT - 3, 100, 16)


def paint_gutter(
    painter: QPainter, geometry: Geometry, state: ViewState, notes: GpuNotes, font: QFont, small: QFont
) -> None:
    theme, width = state.theme, geometry.gutter
    bold = QFont(font)
    bold.setWeight(QFont.Weight.DemiBold)
    painter.fillRect(0, 0, width, geometry.height, color(theme.window))
    for top, bottom, bands in geometry.sections:
        painter.setClipRect(0, top, width, max(bottom - top, 0))
        for band in bands:
            node, y = band.node, geometry.top_of(band)
            is_header = node.lane is not None and node.type in (
                NodeType.GPU,
                NodeType.PROCESS,
                NodeType.GROUP,
            )
            if is_header:
                painter.fillRect(0, y, width, band.shape.height, color(theme.group))
            painter.fillRect(0, y + band.shape.height - 1, width, 1, color(theme.line))
            painter.setFont(bold if is_header else font)
            _paint_name(painter, geometry, state, band)
            painter.setFont(small)
            _paint_captions(painter, geometry, state, band)
            if band.shape.plot and (shares := notes.shares_of(node)):
                _paint_shares(painter, geometry, state, band, shares)
    painter.setClipping(False)
    painter.fillRect(width - 1, 0, 1, geometry.height, color(theme.line))
    painter.fillRect(0, RULER_HEIGHT - 1, width, 1, color(theme.line))
    pinned_bottom = geometry.sections[0][1]
    if geometry.list_top > RULER_HEIGHT:
        painter.fillRect(
            0, pinned_bottom, geometry.width, geometry.list_top - pinned_bottom, color(theme.faint)
        )


def shortened_name(metrics: QFontMetrics, label: str, node_type: NodeType, room: int) -> str:
    for part in _SPARE_PARTS.get(node_type, ()):
        if metrics.horizontalAdvance(label) > room:
            label = re.sub(part, lambda found: "".join(found.groups()), label)
    return label


def _name_top(geometry: Geometry, band: Band) -> int:
    """The name of a tall lane stays on screen while its rows scroll past."""
    top = geometry.top_of(band)
    if band.pinned or band.shape.plot:
        return top
    return max(top, min(geometry.list_top, top + band.shape.height - 2 * HEADER_HEIGHT))


def _label_left(band: Band) -> int:
    return 2 + band.indent * _INDENT + _ARROW


def _paint_name(painter: QPainter, geometry: Geometry, state: ViewState, band: Band) -> None:
    node, top, left = band.node, _name_top(geometry, band), _label_left(band)
    height = HEADER_HEIGHT
    button = stack_button(geometry, band)
    right = button.left() if button and button.top() < top + 10 else geometry.gutter - 5
    if node.series is not None:
        right -= _SCALE_WIDTH
    label = node.title if band.pinned and not band.indent else node.label
    elide = Qt.TextElideMode.ElideRight if node.type == NodeType.GPU else Qt.TextElideMode.ElideMiddle
    if node.lane is not None and label.endswith(")"):
        # The brackets hold a thread's name, but only a stream's use.
        is_thread = state.trace.lanes[node.lane].type == LaneType.THREAD
        elide = Qt.TextElideMode.ElideLeft if is_thread else Qt.TextElideMode.ElideRight
    painter.setPen(color(state.theme.text))
    metrics = QFontMetrics(painter.font())
    shown = metrics.elidedText(shortened_name(metrics, label, node.type, right - left), elide, right - left)
    painter.drawText(QRect(left, top, right - left, height), _LEFT, shown)
    if band.shape.can_collapse:
        corners = (
            ((-2, -4), (3, 0), (-2, 4)) if state.choices.is_collapsed(node) else ((-4, -2), (0, 3), (4, -2))
        )
        x, y = left - _ARROW / 2, top + height / 2
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(color(state.theme.faint))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.drawPolygon(QPolygonF([QPointF(x + dx, y + dy) for dx, dy in corners]))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)


def _paint_shares(
    painter: QPainter, geometry: Geometry, state: ViewState, band: Band, shares: Shares
) -> None:
    from lanescope.analysis.findings.words import share_text  # Loaded by now, with the verdict.

    text = f"{share_text(shares.busy)} busy"
    if shares.communication:
        text += f", {share_text(shares.communication)} communicating"
    left = _label_left(band)
    room = QRect(left, geometry.top_of(band) + HEADER_HEIGHT - 2, geometry.gutter - left - 4, 16)
    painter.setPen(color(state.theme.text))
    painter.drawText(
        room, _LEFT, painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, room.width())
    )


def _paint_captions(painter: QPainter, geometry: Geometry, state: ViewState, band: Band) -> None:
    node, top, right = band.node, geometry.top_of(band), geometry.gutter - 6
    painter.setPen(color(state.theme.faint))
    if node.series is not None:
        low, high = (measure_text(it, node.unit, binary=state.binary_units) for it in node.limits)
        painter.drawText(QRect(0, top + 1, right, 14), _RIGHT, high)
        painter.drawText(QRect(0, top + band.shape.plot - 15, right, 14), _RIGHT, low)
    named = set()
    for strip in band.shape.strips:
        if strip.track in _CAPTIONS and strip.track not in named and strip.top >= HEADER_HEIGHT - 4:
            painter.drawText(QRect(0, top + strip.top, right, strip.height), _RIGHT, _CAPTIONS[strip.track])
        named.add(strip.track)
    chart = band.shape.chart
    if chart is not None and chart.bottom - chart.row_height >= HEADER_HEIGHT - 4:
        y = top + max(chart.rows_top, HEADER_HEIGHT - 3)
        painter.drawText(QRect(0, y, right, chart.row_height), _RIGHT, "stack")
    if button := stack_button(geometry, band):
        count, is_full = band.shape.capped_rows, node.key in state.choices.full_stacks
        painter.setPen(color(state.theme.accent))
        if button.width() < 50:
            painter.drawText(button, _RIGHT, f"{'−' if is_full else '+'}{count}")
        else:
            painter.drawText(
                button, _LEFT, "fewer rows" if is_full else f"{count} more row{'s' * (count > 1)}"
            )

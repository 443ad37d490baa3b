"""Draws the label of a stretch of a GPU's activity."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QFontMetrics, QPainter

from lanescope.support.text import printable
from lanescope.ui.theme import LIGHT, Theme, color, mixed
from lanescope.ui.timeline.pauses import hatch

if TYPE_CHECKING:
    from lanescope.present.stretches import GpuLabel

_TINT = 0.1
_BACKING_ALPHA = 215
_PADDING = 5
_LONGEST_LINE = 200
_SHORTEST_CUT = 9
_CENTRE = Qt.AlignmentFlag.AlignCenter


def paint_caption(painter: QPainter, box: QRectF, label: "GpuLabel", theme: Theme) -> None:
    text = "\n".join(_lines(painter.fontMetrics(), label, int(box.width()) - _PADDING))
    if label.state == "busy":
        painter.fillRect(QRectF(box.topLeft(), box.bottomLeft()).adjusted(-1, 0, 0, 0), color(theme.canvas))
        painter.setPen(color(theme.text))
    else:
        tint = theme.idle if label.finding else theme.faint
        _tint_background(painter, box, tint, theme)
        if label.state == "unrecorded":
            hatch(painter, box, theme)
        if text:
            # The stretch may hold some work, which would run through the letters.
            backing = painter.boundingRect(box, _CENTRE, text).adjusted(-2, 0, 2, 0) & box
            painter.fillRect(backing, color(mixed(theme.canvas, tint, _TINT), _BACKING_ALPHA))
        painter.setPen(color(theme.warning if label.finding else theme.faint))
    painter.drawText(box, _CENTRE, text)


def _tint_background(painter: QPainter, box: QRectF, tint: int, theme: Theme) -> None:
    """Work that is drawn there keeps its colour."""
    modes = QPainter.CompositionMode
    mode = modes.CompositionMode_Darken if theme is LIGHT else modes.CompositionMode_Lighten
    painter.setCompositionMode(mode)
    painter.fillRect(box, color(mixed(theme.canvas, tint, _TINT)))
    painter.setCompositionMode(modes.CompositionMode_SourceOver)


def _lines(metrics: QFontMetrics, label: "GpuLabel", room: int) -> list[str]:
    """The most that fits on two lines. The hover card has the rest."""
    title, place = (printable(text[:_LONGEST_LINE]) for text in (label.title, label.place))
    (first, _, rest), number = title.partition(" "), place.rpartition(":")[2]
    line = f"line {number}" if number.isdigit() else ""
    cut = metrics.elidedText(title, Qt.TextElideMode.ElideRight, room)
    choices = (
        [title, place],
        [title, line],
        [first, line] if line and label.state == "busy" else [first, rest],
        first.replace("-", "-\n", 1).split("\n") if "-" in first else [first + "…" * bool(rest)],
        [cut if len(cut) >= _SHORTEST_CUT else ""],
    )
    fitting = (lines for lines in choices if max(map(metrics.horizontalAdvance, lines)) <= room)
    return list(filter(None, next(fitting, ())))

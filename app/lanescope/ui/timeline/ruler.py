"""The time axis. Every label is the exact time of its tick."""

from collections.abc import Callable

from PySide6.QtCore import QLineF, QPointF, QRect
from PySide6.QtGui import QPainter

from lanescope.model.viewport import Viewport
from lanescope.ui.theme import Theme, color
from lanescope.ui.timeline.geometry import RULER_HEIGHT, Geometry
from lanescope.units import TIME_UNITS, exact_time, time_unit

_LABEL_GAP = 28


def ticks(view: Viewport, text_width: Callable[[str], int]) -> tuple[int, list[tuple[int, str]]]:
    """The step, and each tick's time and label: the finest round step at which the labels fit."""
    farthest = max(abs(view.start_ns), abs(view.end_ns))
    unit = time_unit(farthest)
    power = max(len(str(view.span_ns * _LABEL_GAP // view.width)) - 1, 0)
    while True:
        for step in (10**power, 2 * 10**power, 5 * 10**power):
            if step * view.width >= (text_width(_label(farthest, unit, power)) + _LABEL_GAP) * view.span_ns:
                times = range(view.start_ns // step * step, view.end_ns + 1, step)
                return step, [(time, _label(time, unit, power)) for time in times]
        power += 1


def paint_ruler(painter: QPainter, geometry: Geometry, theme: Theme) -> None:
    rect = QRect(geometry.gutter, 0, geometry.view.width, RULER_HEIGHT)
    painter.fillRect(rect, color(theme.window))
    painter.setClipRect(rect)
    metrics, bottom = painter.fontMetrics(), RULER_HEIGHT - 0.5
    step, labelled = ticks(geometry.view, metrics.horizontalAdvance)
    parts = next(parts for parts in (5, 2, 1) if step % parts == 0)
    lines = [QLineF(rect.left(), bottom, rect.right() + 1, bottom)]
    painter.setPen(color(theme.faint))
    for time, label in labelled:
        xs = [int(geometry.x_of(time + part * step // parts)) + 0.5 for part in range(parts)]
        lines += [QLineF(x, 5 if x == xs[0] else bottom - 3, x, bottom) for x in xs]
        if rect.left() <= xs[0] <= rect.right() - metrics.horizontalAdvance(label) - 4:
            painter.drawText(QPointF(xs[0] + 4, 3 + metrics.ascent()), label)
    painter.setPen(color(theme.faint, 130))
    painter.drawLines(lines)
    painter.setClipping(False)


def _label(time_ns: int, unit: str, power: int) -> str:
    """Without the last `power` digits, which are zeros at every tick."""
    number = exact_time(time_ns, unit).partition(" ")[0]
    spare = min(power, len(str(TIME_UNITS[unit])) - 1)
    return f"{number[: len(number) - spare].rstrip('.')} {unit}"

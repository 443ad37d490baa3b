"""The table that every panel uses, and the model that its rows come from."""

from itertools import accumulate
from typing import Any

from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    Qt,
    Signal,
)
from PySide6.QtGui import (
    QFocusEvent,
    QGuiApplication,
    QKeyEvent,
    QKeySequence,
    QPainter,
    QPaintEvent,
    QResizeEvent,
)
from PySide6.QtWidgets import QAbstractItemView, QFrame, QHeaderView, QTableView

from lanescope.support.text import printable, spreadsheet_text
from lanescope.ui.widgets import tooltip

Index = QModelIndex | QPersistentModelIndex

MAX_COPIED_ROWS = 10_000
_SHARE_BAR_ROOM = 24
_ROOT = QModelIndex()
_DISPLAY, _ALIGNMENT, _TOOLTIP = (
    int(role)
    for role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.TextAlignmentRole, Qt.ItemDataRole.ToolTipRole)
)
_LEFT, _RIGHT = (
    int(side | Qt.AlignmentFlag.AlignVCenter)
    for side in (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight)
)
_MEASURED_ROWS = 20
_TEXT_WIDTHS = (170, 340)
_NARROWEST_TEXT = 180
"""A column is cut no further than this. The table scrolls instead."""
_SHORTEST_TEXT = 110
_CELL_PADDING = 14
_SORT_MARK = 14


class TextModel(QAbstractTableModel):
    """Subclasses set `headings`, `numeric` and `length`, and give each cell's text."""

    def __init__(self) -> None:
        super().__init__()
        self.headings: list[str] = []
        self.numeric: list[bool] = []
        self.shares: set[int] = set()
        """The columns that have a bar."""
        self.length = 0
        self.sorted_by: tuple[int, bool] = (-1, False)
        """A column, and whether descending."""

    def text(self, row: int, column: int) -> str:
        raise NotImplementedError

    def full_text(self, row: int, column: int) -> str:
        return self.text(row, column)

    def share(self, row: int, column: int) -> float:
        raise NotImplementedError

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else self.length

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.headings)

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        if role == _DISPLAY:
            return self.text(index.row(), index.column())
        if role == _ALIGNMENT:
            return _RIGHT if self.numeric[index.column()] else _LEFT
        if role == _TOOLTIP:
            row, column = index.row(), index.column()
            whole = self.full_text(row, column)
            return None if self.numeric[column] and whole == self.text(row, column) else tooltip(whole)
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        if role not in (_DISPLAY, _ALIGNMENT) or orientation != Qt.Orientation.Horizontal:
            return None
        if role == _ALIGNMENT:
            return _RIGHT if self.numeric[section] else _LEFT
        # Qt's own sort mark is drawn over a right-aligned heading.
        mark = "▴▾"[self.sorted_by[1]] if section == self.sorted_by[0] else ""
        return (
            f"{mark} {self.headings[section]} "
            if self.numeric[section]
            else f" {self.headings[section]} {mark}"
        )


class TableView(QTableView):
    row_chosen = Signal(int)
    """By the user, with a click or the arrow keys."""
    row_activated = Signal(int)
    sort_requested = Signal(int, bool)
    """A column, and whether descending."""
    status_message = Signal(str)

    def __init__(self, model: TextModel, *, sortable: bool = True) -> None:
        super().__init__()
        self.keeps_figures = False
        """Whether text is cut short so that no figure needs scrolling to."""
        self.rows, self.hint, self._quiet = model, "", False
        self.setModel(model)
        model.setParent(self)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setAlternatingRowColors(True)
        side, header = self.verticalHeader(), self.horizontalHeader()
        side.hide()
        side.setMinimumSectionSize(1)
        side.setDefaultSectionSize(self.fontMetrics().height() + 4)
        side.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        # A header that shares the selection asks every selected row whether its column is selected.
        header.setSelectionModel(QItemSelectionModel(model, self))
        header.setHighlightSections(False)
        header.setSectionsClickable(sortable)
        header.sectionPressed.disconnect()
        header.sectionEntered.disconnect()
        header.sectionClicked.connect(self._request_sort)
        self.selectionModel().currentRowChanged.connect(self._choose)
        self.clicked.connect(self._choose)
        self.activated.connect(lambda index: self.row_activated.emit(index.row()))
        model.modelReset.connect(self.fit_columns)

    def show_sort(self, column: int, descending: bool) -> None:
        self.rows.sorted_by = column, descending
        self.horizontalHeader().viewport().update()

    def show_row(self, row: int | None) -> None:
        """Select a row without emitting `row_chosen`."""
        if row is None:
            self.clearSelection()
        elif row != self.currentIndex().row() or not self.selectionModel().hasSelection():
            self._quiet = True
            flags = QItemSelectionModel.SelectionFlag
            self.selectionModel().setCurrentIndex(self.rows.index(row, 0), flags.ClearAndSelect | flags.Rows)
            self._quiet = False
            self.updateGeometries()
            self.scrollTo(self.currentIndex())

    def set_hint(self, hint: str) -> None:
        """The text to show while there are no rows."""
        self.hint = hint
        self.viewport().update()

    def fit_columns(self) -> None:
        """Numbers get all the room they need, and the widest text columns get what is left."""
        model, advance = self.rows, self.fontMetrics().horizontalAdvance
        rows = {
            *range(min(model.length, _MEASURED_ROWS)),
            *range(0, model.length, model.length // _MEASURED_ROWS + 1),
        }
        rows |= {model.length - 1} if model.length else set()
        mark = _SORT_MARK if self.horizontalHeader().sectionsClickable() else 0
        wanted = [
            max([advance(heading) + mark, *(advance(model.text(row, column)[:200]) for row in rows)])
            + _CELL_PADDING
            + _SHARE_BAR_ROOM * (column in model.shares and heading == "Share")
            for column, heading in enumerate(model.headings)
        ]
        widths = [
            width if numeric else min(width, _TEXT_WIDTHS[1])
            for width, numeric in zip(wanted, model.numeric, strict=True)
        ]
        texts = [column for column, numeric in enumerate(model.numeric) if not numeric]
        if texts:
            is_cut = any(wanted[column] > _TEXT_WIDTHS[0] for column in texts)
            named = next((column for column in texts if model.headings[column] == "Name"), texts[0])
            widest = max(texts, key=wanted.__getitem__) if is_cut else named
            spare = self.viewport().width() - sum(widths)
            if spare >= 0:
                widths[widest] += spare
            else:
                most = _common_limit([widths[column] for column in texts], -spare)
                for column in texts:
                    widths[column] = min(widths[column], max(most, _NARROWEST_TEXT))
        for column in reversed(texts) if self.keeps_figures else ():
            room = widths[column] + self.viewport().width() - sum(widths)
            widths[column] = min(widths[column], max(room, _SHORTEST_TEXT))
        for column, width in enumerate(widths):
            self.setColumnWidth(column, width)

    def copy(self) -> None:
        """Copy the selected rows, or all where none is selected, as tab-separated text with whole names."""
        model, lines = self.rows, ["\t".join(self.rows.headings)]
        spans = self._spans_to_copy()
        if sum(map(len, spans)) > MAX_COPIED_ROWS:
            self.status_message.emit(
                f"Nothing was copied: the limit is {MAX_COPIED_ROWS:,} rows. Use Export instead."
            )
            return
        for row in (row for span in spans for row in span):
            cells = ((model.full_text(row, column), numeric) for column, numeric in enumerate(model.numeric))
            lines.append("\t".join(text if numeric else _as_cell(text) for text, numeric in cells))
        QGuiApplication.clipboard().setText("\n".join(lines) + "\n")
        self.status_message.emit(f"Copied {len(lines) - 1:,} of {model.length:,} rows")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        else:
            super().keyPressEvent(event)

    def focusInEvent(self, event: QFocusEvent) -> None:
        # Taking the focus makes the first row current, which is not a choice.
        self._quiet = True
        super().focusInEvent(event)
        self._quiet = False

    def keyboardSearch(self, search: str) -> None:
        """Qt's would read every row's text on the UI thread."""

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self.fit_columns()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.rows.length:
            with QPainter(self.viewport()) as painter:
                painter.setPen(self.palette().placeholderText().color())
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.viewport().rect().adjusted(16, 0, -16, 0), flags, self.hint)

    def _spans_to_copy(self) -> list[range]:
        selection = self.selectionModel().selection()
        spans = sorted(
            (selection.at(at).top(), selection.at(at).bottom() + 1) for at in range(selection.count())
        )
        return [range(*span) for span in spans] or [range(self.rows.length)]

    def _request_sort(self, column: int) -> None:
        """Amounts are first sorted largest first; names and instants the other way."""
        model = self.rows
        is_amount = model.numeric[column] and model.headings[column] not in ("Start", "End")
        self.show_sort(column, not model.sorted_by[1] if column == model.sorted_by[0] else is_amount)
        self.sort_requested.emit(*model.sorted_by)

    def _choose(self, index: QModelIndex) -> None:
        if index.isValid() and not self._quiet:
            self.row_chosen.emit(index.row())


def _common_limit(widths: list[int], excess: int) -> int:
    """The width to which the widest must be cut, to take `excess` off their sum."""
    sums = accumulate(sorted(widths, reverse=True))
    return max((total - excess) // count for count, total in enumerate(sums, 1))


def _as_cell(text: str) -> str:
    # A leading quote would be stripped on pasting, and expose a formula behind it.
    return f"'{printable(text)}" if text.startswith('"') else spreadsheet_text(printable(text))

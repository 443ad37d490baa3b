"""Any report on the selected range, with a roofline or plots of the chosen row's durations."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QLineEdit, QSplitter, QVBoxLayout, QWidget

from lanescope.analysis.reports.registry import GROUPINGS, Report, occurrences
from lanescope.model.query import Query
from lanescope.model.trace import Trace
from lanescope.present.causes import Part, for_people, parts_of, with_surroundings
from lanescope.present.cells import reading_order
from lanescope.present.roofline import Roofline, roofline_of
from lanescope.support.arrays import distinct
from lanescope.support.units import count_text
from lanescope.ui.document import Document
from lanescope.ui.panels.footnote import Footnote
from lanescope.ui.panels.plots import DurationPlots, Durations
from lanescope.ui.panels.report_panel import ReportPanel
from lanescope.ui.panels.roofline import RooflinePlot
from lanescope.ui.tables.stacked_bar import StackedBar
from lanescope.ui.tasks import Task
from lanescope.ui.widgets import row_of

_PATH, _EFFICIENCY = "critical-path", "efficiency"
_LEFT_OUT = {"idle": ("start_ns", "end_ns", "function")}
"""What a click on the row shows."""


class _Result(NamedTuple):
    report: Report
    shown: pa.Table
    parts: list[Part]
    path: np.ndarray | None
    """The events of the critical path."""


class Statistics(ReportPanel):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.report = QComboBox(maxVisibleItems=len(GROUPINGS))
        for key, report in GROUPINGS.items():
            self.report.addItem(report.title, key)
            self.report.setItemData(self.report.count() - 1, report.summary, Qt.ItemDataRole.ToolTipRole)
        self.notes, self.plots, self.roofline = Footnote(self), DurationPlots(), RooflinePlot()
        self.plots.hide()
        self.filter = QLineEdit(placeholderText="Filter names", clearButtonEnabled=True)
        self.filter.setMaximumWidth(160)
        self.parts = StackedBar(self.state)
        self.roofline.hide()
        self._split = QSplitter(childrenCollapsible=False)
        self._split.addWidget(self.table)
        self._split.addWidget(self.plots)
        self._split.setSizes([500, 400])
        # The roofline stands beside the controls too, since it needs the height.
        left, beside = QWidget(), QSplitter(childrenCollapsible=False)
        column = QVBoxLayout(left)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        controls = ("Report", self.report, self.filter, self.scope, self.export_button)
        column.addLayout(row_of(*controls, stretch=self.scope, margin=3))
        column.addWidget(self.parts)
        column.addWidget(self._split, 1)
        beside.addWidget(left)
        beside.addWidget(self.roofline)
        beside.setSizes([700, 300])
        self.column.addWidget(beside, 1)
        self.column.addWidget(self.notes)
        self._shown_report, self._result = "", Report(self.table.whole, [])
        self._wanted_name: str | None = None
        self._path: np.ndarray | None = None
        self._plotting = Task(self)
        self._plotting.failed.connect(document.failed)
        self.plots.event_clicked.connect(self._go_to_event)
        self._roofline: Roofline | None = None
        self.roofline.event_clicked.connect(self._choose_point)
        self.roofline.event_activated.connect(self._zoom_to_point)
        self.state.style_changed.connect(self._draw_roofline)
        self.table.rows.modelReset.connect(self._hide_plots)
        self.state.style_changed.connect(self._hide_plots)
        self.report.currentIndexChanged.connect(self.refresh)
        self.filter.textChanged.connect(self.table.set_filter)
        self.parts.clicked.connect(
            lambda text: self.filter.setText("" if text == self.filter.text() else text)
        )
        self.table.rows.modelReset.connect(self._show_notes)

    def show_report(self, report: str, event_name: str | None = None) -> None:
        """`event_name` selects its row, and plots its durations."""
        self._wanted_name = event_name
        self.filter.clear()
        self.table.show_sort(-1, False)  # Sorting would move the row.
        self.report.setCurrentIndex(self.report.findData(report))
        self.invalidate()

    def refresh(self) -> None:
        name = self.report.currentData()

        def work(trace: Trace, start_ns: int | None, end_ns: int | None) -> _Result:
            report, path = GROUPINGS[name].run(trace, Query(start_ns, end_ns)), None
            if name == _PATH:
                path = distinct(report.table["event"].drop_null().to_numpy()).astype(np.int32)
            shown = for_people(name, report.table)
            return _Result(report, shown, parts_of(name, shown), path)

        self.compute(name, work, lambda result: self._show(name, *result))

    def exported(self) -> pa.Table:
        """With the report's own values, where the table shows others."""
        is_reworded = self.table.whole is not self._result.table
        return self._result.table if is_reworded else super().exported()

    def set_active(self, active: bool) -> None:
        super().set_active(active)
        self._highlight(self._path if active else None)

    def clear(self, hint: str) -> None:
        self._result = Report(pa.table({}), [])
        super().clear(hint)
        self.parts.show_parts([])
        self._highlight(None)
        self._path = self._roofline = None
        self._draw_roofline()

    def go_to(self, row: int) -> None:
        super().go_to(row)
        record = self.table.rows.record(row)
        if self._shown_report == "idle" and self.trace is self.state.trace:
            self.state.fit(*with_surroundings(record["start_ns"], record["end_ns"]))
        self._plot_row(row)
        self.roofline.mark(record.get("event"))

    def _row_of(self, event: int) -> int:
        return int(pc.index(self.table.rows.table["event"], event).as_py())

    def _zoom_to_point(self, event: int) -> None:
        if (row := self._row_of(event)) >= 0:
            self._zoom_to(row)

    def _choose_point(self, event: int) -> None:
        if (row := self._row_of(event)) < 0:  # The filter hides it.
            self._go_to_event(event)
        else:
            self.table.show_row(row)
            self.go_to(row)

    def _draw_roofline(self) -> None:
        self.roofline.setVisible(bool(self._roofline and self._roofline.points))
        if self._roofline and self._roofline.points:
            self.roofline.show_roofline(self._roofline, self.state.theme, binary=self.state.binary_units)
            self.roofline.mark(self.state.selected)

    def _plot_row(self, row: int) -> None:
        trace, span, report, name = (
            self.trace,
            self.span,
            self._shown_report,
            self.table.rows.record(row).get("name"),
        )

        def measure(_: object) -> Durations | None:
            events = occurrences(trace, report, name or "", *span)
            return Durations(trace, events) if len(events) else None

        self._plotting.start(measure, self._plot)

    def _show(
        self, name: str, report: Report, shown: pa.Table, parts: list[Part], path: np.ndarray | None
    ) -> None:
        if name != self._shown_report:
            self.table.scrollToTop()
            self.table.horizontalScrollBar().setValue(0)
        self._shown_report, self._result = name, report
        empty = [key for key in shown.column_names if shown[key].null_count == len(shown) > 0]
        if "role" in shown.column_names and len(shown["role"].unique()) == 1:
            empty.append("role")  # It tells no rows apart, and the names need its room.
        hidden = (*GROUPINGS[name].hidden_columns(shown), *empty, *_LEFT_OUT.get(name, ()))
        self.table.show_table(shown, hidden, binary=self.state.binary_units, ordered=reading_order)
        self.parts.show_parts(parts)
        self._roofline = roofline_of(self.trace, report.table) if name == _EFFICIENCY else None
        self._draw_roofline()
        self._highlight(None)
        self._path = path
        self._highlight(path if self.is_active else None)
        wanted, self._wanted_name = self._wanted_name, None
        is_named = wanted is not None and "name" in report.table.column_names
        if is_named and (row := pc.index(report.table["name"], wanted).as_py()) >= 0:
            self.table.show_row(row)
            self._plot_row(row)

    def _show_notes(self) -> None:
        (table, notes), shown = self._result, self.table.rows.length
        count = [f"{shown:,} of {count_text(len(table), 'row')}."] * (shown < len(table))
        self.notes.setText("\n".join([*count, *notes]) if len(table) else "")
        hint = "No name matches the filter." if len(table) else " ".join(notes) or "Nothing to report here."
        self.table.set_hint(hint)

    def _highlight(self, path: np.ndarray | None) -> None:
        """Clears only the panel's own highlight, and never a search's."""
        if path is not None and self.trace is self.state.trace:
            self.state.set_highlights(path)
        elif self._path is not None and self.state.highlights is self._path:
            self.state.set_highlights(None)

    def _plot(self, durations: Durations | None) -> None:
        self.plots.setVisible(durations is not None)
        if durations is not None:
            self.plots.show_durations(durations, self.state.theme)

    def _hide_plots(self) -> None:
        self._plotting.cancel()
        self.plots.hide()

    def _go_to_event(self, event: int) -> None:
        if self.trace is self.state.trace:
            self.state.select(event, reveal=True)

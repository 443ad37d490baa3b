"""Each clock's correction and uncertainty, with controls to change the alignment."""

from dataclasses import replace

import pyqtgraph as pg
from PySide6.QtWidgets import QComboBox, QLineEdit, QSplitter

from lanescope.clocks import OffsetCurve, clock_table, offset_curves
from lanescope.clocks.placing import ALIGNMENTS
from lanescope.support.errors import LanescopeError
from lanescope.support.units import exact_time, parse_time
from lanescope.ui.document import Document
from lanescope.ui.panels.base import Panel
from lanescope.ui.panels.footnote import Footnote
from lanescope.ui.panels.plots import Plot
from lanescope.ui.tables.arrow_table import ArrowTable
from lanescope.ui.theme import color
from lanescope.ui.widgets import Line, row_of


class Clocks(Panel):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.table, self.plot = ArrowTable(sortable=False), Plot(left_is_time=True)
        self.table.set_hint("Open a trace to see its clocks. File > Add puts several files on one timeline.")
        self.align = QComboBox()
        self.align.addItems(list(ALIGNMENTS))
        self.offset = QLineEdit(placeholderText="such as -400us", clearButtonEnabled=True)
        self.offset.setMaximumWidth(150)
        self.offset.setToolTip(
            "Press Enter to move the chosen clock's file by hand. Empty, it is placed for you."
        )
        self.evidence, self._file = Footnote(self), Line()
        split = QSplitter(childrenCollapsible=False)
        split.addWidget(self.table)
        split.addWidget(self.plot)
        split.setSizes([600, 300])
        controls = ("Align by", self.align, "Manual offset", self.offset, self._file)
        self.column.addLayout(row_of(*controls, stretch=self._file, margin=3))
        self.column.addWidget(split, 1)
        self.column.addWidget(self.evidence)
        self._curves: list[OffsetCurve] = []
        self._row = 0
        self.table.row_chosen.connect(self._choose)
        self.table.status_message.connect(document.status_message)
        self.align.textActivated.connect(self._realign)
        self.offset.returnPressed.connect(self._move_file)
        self.follow(self.state.trace_changed, self.state.style_changed, document.opened)

    def refresh(self) -> None:
        self._curves = offset_curves(self.state.trace)
        self.table.show_table(clock_table(self.state.trace), ("file", "evidence"))
        self.align.setCurrentText(self.document.source.align)
        for widget in (self.align, self.offset):
            widget.setEnabled(bool(self._curves))
        self.plot.setVisible(bool(self._curves))
        if self._curves:
            self._choose(min(self._row, len(self._curves) - 1))

    def _choose(self, row: int) -> None:
        self._row, theme, curve = row, self.state.theme, self._curves[row]
        self.table.show_row(row)
        evidence = self.table.rows.record(row)["evidence"]
        self.evidence.setText(f"Evidence: {evidence}" if evidence else "")
        self._file.setText(f"for {self._chosen_file()}")
        if not self.offset.hasFocus():
            offset = self.document.source.offsets.get(self._chosen_file())
            self.offset.setText("" if offset is None else exact_time(offset, trim=True).replace(",", ""))
        self.plot.start(
            theme, "Offset over time" + (", with its bounds" if curve.bounded else " (unbounded)")
        )
        edge = pg.mkPen(color(theme.accent, 90))
        low, high = (
            self.plot.plot(curve.time_ns, bound, pen=edge) for bound in (curve.low_ns, curve.high_ns)
        )
        self.plot.addItem(pg.FillBetweenItem(low, high, brush=color(theme.accent, 50)))
        self.plot.plot(curve.time_ns, curve.offset_ns, pen=pg.mkPen(color(theme.accent), width=2))
        lo, hi = int(curve.low_ns.min()), int(curve.high_ns.max())
        self.plot.setYRange(lo - max((hi - lo) // 5, 100), hi + max((hi - lo) // 5, 100))

    def _chosen_file(self) -> str:
        paths = self.document.source.paths
        if len(paths) == 1 and not paths[0].is_dir():
            return str(paths[0])  # A saved merge still names the files that it was made from.
        return self.table.rows.record(self._row)["file"] or ""

    def _realign(self, align: str) -> None:
        self.document.reopen(replace(self.document.source, align=align))

    def _move_file(self) -> None:
        source, file, text = self.document.source, self._chosen_file(), self.offset.text().strip()
        offsets = {other: offset for other, offset in source.offsets.items() if other != file}
        try:
            self.document.reopen(
                replace(source, offsets=offsets | ({file: parse_time(text)} if text else {}))
            )
        except LanescopeError as error:
            self.document.failed.emit(str(error))

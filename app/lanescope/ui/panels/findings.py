"""The verdict on the selected range: what to fix first, with its evidence, its remedy and its gain."""

import html
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QFrame,
    QLabel,
    QSplitter,
    QTextBrowser,
    QVBoxLayout,
    QWidget,
)

from lanescope.analysis.findings import Finding, Verdict, findings_table, verdict_of
from lanescope.analysis.findings.summary import gains_little
from lanescope.analysis.findings.verdict import START_UP, TEARDOWN
from lanescope.analysis.findings.words import time_text
from lanescope.analysis.stacks.files import SourceLine
from lanescope.model import intervals
from lanescope.model.trace import Trace
from lanescope.present.advice import advice_of
from lanescope.present.evidence import ShownEvidence, evidence_of
from lanescope.present.headline import place_of
from lanescope.support.text import printable
from lanescope.ui.document import Document
from lanescope.ui.panels.report_panel import ReportPanel
from lanescope.ui.tables.share_bars import ShareBars
from lanescope.ui.widgets import button, row_of

_LIVE_HINT = "Findings appear when the recording ends. Select a range to explain that now."
_WIDEST_KEPT_VIEW = 6


class _Entry(NamedTuple):
    """A row: one finding of the main loop, or all of another phase."""

    title: str
    findings: list[Finding]
    text: str
    """Empty for a finding of the main loop."""
    evidence: ShownEvidence | None


class Findings(ReportPanel):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.summary, self.advice = QLabel(wordWrap=True), QTextBrowser()
        self.summary.setTextFormat(Qt.TextFormat.PlainText)
        self.summary.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.summary.setContentsMargins(6, 3, 6, 3)
        self.advice.setFrameShape(QFrame.Shape.NoFrame)
        self.what_if_button = button("What if…", self._ask_what_if, "Draw the step with these fixed (I)")
        self.what_if_button.setEnabled(False)
        self.table.horizontalHeader().setSectionsClickable(False)
        self.table.setAlternatingRowColors(False)
        self.table.keeps_figures = True
        self._gain_shares: dict[int, float] = {}
        """Of the largest gain, by row."""
        self.table.setItemDelegate(ShareBars(self.table.rows, lambda row, _: self._gain_shares.get(row, 0)))
        self._goes_to_first = False
        self.table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self._entries: list[_Entry] = []
        self._findings: list[Finding] = []
        self._evidence: np.ndarray | None = None
        self._beside = QWidget()
        self._lay_out()
        self.state.finding_changed.connect(self._highlight_evidence)
        self.state.verdict_changed.connect(self._follow_verdict)

    def choose_first(self) -> None:
        self._goes_to_first = True
        self.invalidate()

    def refresh(self) -> None:
        state, binary = self.state, self.state.binary_units
        known = state.verdict if state.range is None else None
        if state.range is None and known is None:
            self.task.cancel()
            self.clear(_LIVE_HINT if self.document.is_live else state.no_verdict or self._waiting_hint())
            return

        def work(trace: Trace, start_ns: int | None, end_ns: int | None) -> tuple[Verdict, list[_Entry]]:
            verdict = known or verdict_of(trace, start_ns, end_ns, binary=binary)
            return verdict, _entries_of(trace, verdict)

        self.compute("findings", work, lambda result: self._show(*result))

    def clear(self, hint: str) -> None:
        super().clear(hint)
        self.summary.hide()
        self._entries = []
        self._show_advice(None)

    def set_active(self, active: bool) -> None:
        super().set_active(active)
        if not active:
            self.state.set_finding(None)

    def go_to(self, row: int) -> None:
        entry, shift = self._entries[row], self.trace.origin_ns - self.state.trace.origin_ns
        self._show_advice(entry)
        if entry.evidence and not self._is_on_screen(entry.evidence):
            self.state.fit(*(time_ns + shift for time_ns in entry.evidence.span))
        finding = next(iter(entry.findings), None)
        if finding and finding.line and finding.line.file:
            self.state.choose_line(SourceLine(*finding.line[:2]))
        else:
            self.state.set_line(self.state.line)
        # Its events' ids hold only in the trace that it was found in.
        self.state.set_finding(finding if self.trace is self.state.trace else None)
        if entry.evidence and entry.evidence.focus is not None and self.trace is self.state.trace:
            self.state.show_row_of(entry.evidence.focus)

    def exported(self) -> pa.Table:
        return findings_table(self._findings)

    def _waiting_hint(self) -> str:
        return "Computing…" if len(self.state.trace.lanes) else "Open a trace, or record a program."

    def _is_on_screen(self, evidence: ShownEvidence) -> bool:
        """Whether the view is of about the right length, and already holds some of the finding's gaps."""
        (start_ns, end_ns), wanted_ns = self.state.view, evidence.span[1] - evidence.span[0]
        fits = wanted_ns <= end_ns - start_ns <= wanted_ns * _WIDEST_KEPT_VIEW
        return fits and intervals.clip(evidence.gaps, start_ns, end_ns).total > 0

    def _follow_verdict(self) -> None:
        if self.state.range is None:
            self.invalidate()

    def _lay_out(self) -> None:
        column = QVBoxLayout(self._beside)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addWidget(self.advice, 1)
        column.addLayout(
            row_of(self.scope, self.what_if_button, self.export_button, stretch=self.scope, margin=2)
        )
        split = QSplitter(childrenCollapsible=False)
        split.addWidget(self.table)
        split.addWidget(self._beside)
        split.setSizes([540, 460])
        self.column.addWidget(self.summary)
        self.column.addWidget(split, 1)

    def _show(self, verdict: Verdict, entries: list[_Entry]) -> None:
        self.state.set_finding(None)
        self._entries, self._findings = entries, verdict.findings
        self.summary.setText(printable(" ".join(verdict.summary)))
        # The line above the timeline already gives the verdict on the whole trace.
        self.summary.setVisible(self.span != (None, None) or not verdict.fixes)
        self._list(verdict)
        self.table.set_hint("No findings.")
        self.table.show_row(0 if self._entries else None)
        self._show_advice(next(iter(self._entries), None))
        if self._goes_to_first and self._entries:
            self.go_to(0)
        self._goes_to_first = False

    def _list(self, verdict: Verdict) -> None:
        """Empty columns are left out, and so are the costs where every gain is known and says as much."""
        records = list(map(_record, self._entries))
        empty = [key for key in ("where", "cost", "gain") if not any(record[key] for record in records)]
        if all(one.gain_ns is not None and not gains_little(one) for one in verdict.main_findings):
            empty.append("cost")
        self.table.show_table(pa.Table.from_pylist(records), ("start_ns", "end_ns", *empty))
        rows = self.table.rows
        rows.numeric = [key in ("cost", "gain") for key in rows.keys]
        if verdict.steps is not None:
            rows.headings = [
                f"{heading} a {verdict.steps.noun}" if is_time else heading
                for heading, is_time in zip(rows.headings, rows.numeric, strict=True)
            ]
        gains = [finding.gain_ns or 0 for finding in verdict.main_findings]
        self._gain_shares = {row: gain / max(*gains, 1) for row, gain in enumerate(gains)}
        rows.shares = {column for column, key in enumerate(rows.keys) if key == "gain"}
        self.table.fit_columns()

    def _show_advice(self, entry: _Entry | None) -> None:
        self.what_if_button.setEnabled(entry is not None and not entry.text)
        self._beside.setVisible(entry is not None)
        if entry is None:
            self.advice.clear()
            return
        blocks = [_escaped(entry.text)] if entry.text else []
        for finding in entry.findings:
            if entry.text and finding.message != entry.text:
                blocks.append(f"<b>{_escaped(finding.title)}</b>")
            texts = (_escaped(text) for text in advice_of(finding) if text != entry.text)
            blocks += [text.replace("Remedy:", "<b>Remedy:</b>", 1) for text in texts]
        self.advice.setHtml("".join(f"<p style='margin: 0 0 4px 0'>{block}</p>" for block in blocks))

    def _ask_what_if(self) -> None:
        if self.trace is not self.state.trace and not self.document.is_live:
            return  # These findings are about to be replaced.
        rows = sorted(index.row() for index in self.table.selectionModel().selectedRows())
        for entry in (self._entries[row] for row in rows):
            if not entry.text:
                self.state.ask_what_if(entry.findings[0])

    def _highlight_evidence(self) -> None:
        state, own, self._evidence = self.state, self._evidence, None
        evidence = next((one.evidence for one in self._entries if state.finding in one.findings), None)
        if evidence and len(evidence.events):
            self._evidence = evidence.events
            state.set_highlights(evidence.events, evidence.nodes)
        elif own is not None and state.highlights is own:
            state.set_highlights(None)


def _entries_of(trace: Trace, verdict: Verdict) -> list[_Entry]:
    entries = [
        _Entry(f"{place}. {finding.title}", [finding], "", evidence_of(trace, finding))
        for place, finding in enumerate(verdict.main_findings, 1)
    ]
    folded = ("Start-up", START_UP, verdict.start_up), ("Teardown", TEARDOWN, verdict.teardown)
    for title, phase, text in folded:
        if text:
            own = [finding for finding in verdict.findings if finding.phase == phase]
            entries.append(_Entry(title, own, text, evidence_of(trace, own[0]) if own else None))
    return entries + ([_Entry("Notes", [], " ".join(verdict.notes), None)] if verdict.notes else [])


def _record(entry: _Entry) -> dict[str, object]:
    first = next(iter(entry.findings), None)
    main = None if entry.text else first
    return {
        "finding": entry.title,
        "where": place_of(first) if first else "",
        "cost": time_text(main.cost_ns if main.step_cost_ns is None else main.step_cost_ns) if main else "",
        "gain": time_text(main.gain_ns) if main and main.gain_ns is not None else "",
        "start_ns": first and first.start_ns,
        "end_ns": first and first.end_ns,
    }


def _escaped(text: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", html.escape(printable(text)))

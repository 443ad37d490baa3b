"""Takes a newly opened trace to its answer: a few typical steps, the verdict, and the line behind it."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject

from lanescope.analysis.stacks.files import SourceLine
from lanescope.analysis.stacks.tree import has_stacks
from lanescope.model.kinds import GPU_WORK, Kind
from lanescope.ui.docks import Docks
from lanescope.ui.document import Document
from lanescope.ui.state import Span
from lanescope.ui.tasks import Task

if TYPE_CHECKING:
    from lanescope.analysis.findings import Verdict


class FirstScreen(QObject):
    def __init__(self, parent: QObject, document: Document, docks: Docks) -> None:
        super().__init__(parent)
        self._document, self._state, self._docks = document, document.state, docks
        self._binary = self._state.binary_units
        self._source_is_automatic = False
        """Whether Source is in front because of a finding, so that a selected event may replace it."""
        self._stand_in: str | None = None
        """The panel that was put in front because the trace can have no findings."""
        self._task = Task(self)
        document.opened.connect(self._choose_panels)
        self._task.failed.connect(self._state.refuse_verdict)
        self._state.trace_changed.connect(self._task.cancel)
        self._state.steps_changed.connect(self._follow_steps)
        self._state.style_changed.connect(self._follow_units)
        self._state.event_changed.connect(self._show_event)
        self._state.finding_changed.connect(self._follow_finding)

    def keep_front_panels(self) -> None:
        self._source_is_automatic = False

    def restore_findings(self) -> None:
        if self._stand_in is not None and self._docks[self._stand_in].is_showing:
            self._docks["Findings"].raise_()
        self._stand_in = None

    def _choose_panels(self) -> None:
        """Findings are about a GPU. With none, show where the host's time went."""
        trace, docks = self._state.trace, self._docks
        self.restore_findings()
        if docks["Source"].is_showing and not (has_stacks(trace) or docks["Event"].isHidden()):
            docks["Event"].raise_()
        if self._document.is_live or trace.rows_with((*GPU_WORK, Kind.PRESENT)):
            return
        if len(trace.samples):
            self._stand_in = "Flame Graph"
            docks["Flame Graph"].raise_()
            docks["Source"].raise_()
        elif trace.counts["range"] and not docks["Statistics"].isHidden():
            self._stand_in = "Statistics"
            docks.show_report("ranges")

    def _follow_steps(self) -> None:
        self._state.suggest_view(*self._state.typical_view)
        self._explain()

    def _follow_units(self) -> None:
        if self._binary != self._state.binary_units and (self._state.verdict or self._task.busy):
            self._explain()

    def _explain(self) -> None:
        trace = self._state.trace
        binary = self._binary = self._state.binary_units

        typical = self._state.typical_view

        def work(_: object) -> "tuple[Verdict, Span]":
            from lanescope.analysis.findings import verdict_of
            from lanescope.present.evidence import view_with_cause

            verdict = verdict_of(trace, binary=binary)
            return verdict, view_with_cause(trace, verdict, typical)

        self._task.start(work, lambda found: self._show(*found))

    def _show(self, verdict: "Verdict", view: Span) -> None:
        state = self._state
        state.suggest_view(*view)
        state.set_verdict(verdict)
        line = next((one.line for one in verdict.main_findings if one.line and one.line.file), None)
        if line is not None and state.line is None and state.selected is None:
            state.set_line(SourceLine(line.file, line.line))
            if self._docks["Findings"].is_showing and not self._docks["Source"].isHidden():
                self._docks["Source"].raise_()
                self._source_is_automatic = True

    def _follow_finding(self) -> None:
        if self._state.finding is not None:
            self._source_is_automatic = True

    def _show_event(self) -> None:
        if self._source_is_automatic and self._state.selected is not None:
            self._source_is_automatic = False
            self._docks["Event"].raise_()

"""File > Record: runs a program under the recorder, and shows its timeline as it grows."""

import re
import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from PySide6.QtCore import QRect, QTimer, Signal
from PySide6.QtGui import QFontDatabase, QTextCursor
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QPlainTextEdit,
    QVBoxLayout,
    QWidget,
)

from lanescope.formats.spool import is_spool
from lanescope.support.console import quoted
from lanescope.support.errors import LanescopeError
from lanescope.support.folders import data_folder
from lanescope.ui.dialogs.recorder_process import SHAPE_CHOICES, SOURCE_CHOICES, Capture, RecorderProcess
from lanescope.ui.dialogs.typed_command import read_command
from lanescope.ui.document import Document, FileSet
from lanescope.ui.settings import Settings
from lanescope.ui.widgets import Line, button, row_of

_TICK_MS = 100
_RUNNING_SIZE = (600, 170)
_RUNNING_MARGIN = (8, -32)
"""From the window's lower left corner, and clear of its status bar."""
_STARTING_SECONDS = 5
_KEPT_LINES = 5000
_KEPT_CHARACTERS = 50_000
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class CaptureDialog(QDialog):
    ended = Signal()

    def __init__(self, document: Document, settings: Settings, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Record")
        self._document, self._settings, self._window = document, settings, parent
        self.command = QLineEdit(placeholderText="python train.py --epochs 1")
        self.folder = QLineEdit(placeholderText="The current directory")
        self.environment = QPlainTextEdit(placeholderText="NAME=value, one to a line", tabChangesFocus=True)
        self.environment.setFixedHeight(self.fontMetrics().height() * 3 + 10)
        self.host = QLineEdit(placeholderText="This machine; or user@server, where Lanescope is installed")
        self.gpu = QCheckBox("GPU timings")
        self.gpu.setToolTip("Without them, only processes, threads and NVTX ranges are recorded")
        self.bare_pauses = QCheckBox("Full speed while paused")
        self.bare_pauses.setEnabled(False)
        self.bare_pauses.setToolTip(
            "Detaches CUPTI during a pause, by rewriting pointers inside NVIDIA's driver (580 only).\n"
            "Allocations are then not seen, and resuming waits until the GPU is idle.\n"
            "Leave this off for a program with a kernel that never ends."
        )
        self.gpu.toggled.connect(self.bare_pauses.setEnabled)
        self.shapes = _choice_box("Shapes", SHAPE_CHOICES)
        self.shapes.setEnabled(False)
        self.shapes.setToolTip(
            "Shapes give FLOP/s and bandwidth, in Statistics > Efficiency.\n"
            "Recording them slows a launch-bound program."
        )
        self.gpu.toggled.connect(self.shapes.setEnabled)
        self.stacks = QCheckBox("Call stacks")
        self.stacks.setToolTip(
            "They name your lines. Samples of Python threads and garbage collections come with them"
        )
        self.source = _choice_box("Source", SOURCE_CHOICES)
        self.source.setToolTip("Scripts can hold secrets. Whoever gets the capture can read what it stores")
        self.stacks.toggled.connect(self.source.setEnabled)
        self.output = QPlainTextEdit(readOnly=True, placeholderText="The program's output appears here.")
        self.output.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.output.setMaximumBlockCount(_KEPT_LINES)
        self.status = Line(faint=False)
        self.start, self.stop = button("Start", self._start), button("Stop", self._stop)
        self.pause = button("Pause", self._toggle_pause, "Let the program run on without recording it")
        self.start.setDefault(True)
        self._fields = self._make_form()
        layout = self._column = QVBoxLayout(self)
        layout.addWidget(self._fields)
        layout.addWidget(self.output, 1)
        layout.addLayout(row_of(self.status, self.pause, self.stop, self.start, stretch=self.status))
        self.resize(640, 470)

        self.recorder = RecorderProcess(self)
        self.recorder.printed.connect(self._collect)
        self.recorder.ended.connect(self._finish)
        self._path, self._pending_output, self._is_watched, self._is_paused = Path(), "", False, False
        self._started_at, self._full_geometry = 0.0, self.geometry()
        self._tick = QTimer(self, interval=_TICK_MS)
        self._tick.timeout.connect(self._watch)
        self._restore_fields()
        self._show_controls()

    def capture(self) -> Capture:
        choices = self.gpu.isChecked(), self.bare_pauses.isChecked(), self.stacks.isChecked()
        return Capture(
            self.command.text(),
            self.folder.text(),
            self.environment.toPlainText(),
            self.host.text(),
            *choices,
            self.source.currentData(),
            self.shapes.currentData(),
        )

    def _make_form(self) -> QWidget:
        fields = QWidget()
        form = QFormLayout(fields)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("Command", row_of(self.command, button("Browse…", self._browse_program)))
        form.addRow("Working directory", row_of(self.folder, button("Browse…", self._browse_folder)))
        form.addRow("Environment", self.environment)
        form.addRow("Host (ssh)", self.host)
        form.addRow("", row_of(self.gpu, self.shapes, self.bare_pauses, stretch=self.shapes))
        form.addRow("", row_of(self.stacks, self.source, stretch=self.source))
        return fields

    def _restore_fields(self) -> None:
        saved = {key: self._settings.get(f"capture/{key}", value) for key, value in asdict(Capture()).items()}
        # Older releases saved the program and its arguments apart.
        program, arguments = (self._settings.get(f"capture/{key}", "") for key in ("program", "arguments"))
        if program.strip() and not saved["command"]:
            saved["command"] = f"{quoted(program.strip())} {arguments}".strip()
        for key in ("command", "folder", "host"):
            getattr(self, key).setText(saved[key])
        self.environment.setPlainText(saved["environment"])
        self.gpu.setChecked(saved["gpu"])
        self.bare_pauses.setChecked(saved["detach_cupti"])
        self.stacks.setChecked(saved["stacks"])
        for key, box in (("source", self.source), ("shapes", self.shapes)):
            box.setCurrentIndex(max(box.findData(saved[key]), 0))

    def _browse_program(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Program or Script", self.folder.text())[0]:
            self.command.setText("python " * path.endswith(".py") + quoted(path))

    def _browse_folder(self) -> None:
        self.folder.setText(QFileDialog.getExistingDirectory(self, "Working Directory") or self.folder.text())

    def _start(self) -> None:
        capture = self.capture()
        for key, value in asdict(capture).items():
            self._settings.set(f"capture/{key}", value)
        try:
            self._path = _new_capture_path(read_command(capture.command).title)
            self.recorder.start(capture, self._path)
        except (LanescopeError, OSError) as error:
            self.status.setText(str(error))
            return
        self.output.clear()
        self._is_watched = self._is_paused = False
        self._started_at = time.monotonic()
        self._tick.start()
        self.status.setText("Recording…")
        self._show_controls()
        self._shrink_to_output()

    def _shrink_to_output(self) -> None:
        """Shrink to the output, over the empty Findings panel, so that the rest can be seen."""
        self._full_geometry = self.geometry()
        self._fields.hide()
        self._column.activate()
        corner = QRect(0, 0, *_RUNNING_SIZE)
        corner.moveBottomLeft(self._window.geometry().bottomLeft())
        self.setGeometry(corner.translated(*_RUNNING_MARGIN))

    def _stop(self) -> None:
        self.recorder.stop()
        self.status.setText("Stopping… Press Stop again if the program does not end.")

    def _toggle_pause(self) -> None:
        self._is_paused = not self._is_paused
        self.recorder.set_paused(self._is_paused)
        self.status.setText("Paused: the program runs on, unrecorded." if self._is_paused else "Recording…")
        self._show_controls()

    def _collect(self, text: str) -> None:
        self._pending_output = (self._pending_output + text)[-_KEPT_CHARACTERS:]

    def _watch(self) -> None:
        self._show_output()
        if not self._is_watched and is_spool(self._path):
            self._is_watched = True
            self._document.open(FileSet((self._path,)))
        self._show_controls()

    def _show_output(self) -> None:
        text, self._pending_output = _ESCAPES.sub("", self._pending_output).replace("\r\n", "\n"), ""
        if not text:
            return
        bar, cursor = self.output.verticalScrollBar(), QTextCursor(self.output.document())
        was_at_end = bar.value() == bar.maximum()
        cursor.movePosition(QTextCursor.MoveOperation.End)
        # A carriage return starts its line again, as progress bars expect.
        first, *rest = text.split("\n")
        if "\r" in first:
            cursor.movePosition(QTextCursor.MoveOperation.StartOfBlock, QTextCursor.MoveMode.KeepAnchor)
        cursor.insertText("\n".join(line.rpartition("\r")[2] for line in (first, *rest)))
        if was_at_end:
            bar.setValue(bar.maximum())

    def _finish(self, status: int) -> None:
        self._tick.stop()
        self._fields.show()
        self.setGeometry(self._full_geometry)
        self._show_output()
        self._show_controls()
        if not (self._path.exists() or is_spool(self._path)):
            self.status.setText("Nothing was recorded: the output says why.")
        else:
            self.status.setText(f"The program ended with status {status}. Saved {self._path}")
            if self._document.source.paths != (self._path,):
                self._document.open(FileSet((self._path,)))
            if status == 0 or self.recorder.stops:
                self.hide()
        self.ended.emit()

    def _is_recording_remotely(self) -> bool:
        """The pause signal kills a remote recorder that is still starting, and that shows no spool."""
        return bool(self.host.text().strip()) and time.monotonic() - self._started_at > _STARTING_SECONDS

    def _show_controls(self) -> None:
        running = self.recorder.is_running
        for widget, enabled in (
            (self._fields, not running),
            (self.start, not running),
            (self.stop, running),
            (self.pause, running and (self._is_watched or self._is_recording_remotely())),
        ):
            widget.setEnabled(enabled)
        self.pause.setText("Resume" if running and self._is_paused else "Pause")


def _choice_box(name: str, choices: dict[str, tuple[str, list[str]]]) -> QComboBox:
    box = QComboBox()
    box.setAccessibleName(name)
    for key, (title, _) in choices.items():
        box.addItem(title, key)
    return box


def _new_capture_path(title: str) -> Path:
    folder = data_folder() / "captures"
    folder.mkdir(mode=0o700, exist_ok=True)
    stem = f"{re.sub(r'[^A-Za-z0-9_.-]', '_', title[:80])}-{datetime.now():%Y%m%d-%H%M%S}"
    paths = (folder / f"{stem}{f'-{serial}' if serial else ''}.lanes" for serial in range(10**6))
    return next(path for path in paths if not path.exists() and not is_spool(path))

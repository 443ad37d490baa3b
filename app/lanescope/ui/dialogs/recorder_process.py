"""Runs `lanescope record` as a process of its own, so that a recording outlives a crash of the window."""

import codecs
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QObject, QProcess, QProcessEnvironment, Signal

from lanescope.support.console import console_python
from lanescope.support.errors import LanescopeError
from lanescope.ui.dialogs.typed_command import read_command
from lanescope_capture.launch import naming, requests
from lanescope_capture.launch.requests import Request

SOURCE_CHOICES = {
    "lines": ("Store my lines that are in stacks", []),
    "full": ("Store my whole files", ["--full-source"]),
    "none": ("Store no source", ["--no-source"]),
}
SHAPE_CHOICES = {
    "none": ("No shapes", []),
    "torch": ("Shapes of PyTorch's operators", ["--torch-ops"]),
    "cublas": ("Shapes of cuBLAS's products", ["--cublas-shapes"]),
}


@dataclass(frozen=True)
class Capture:
    """The dialog's fields, as typed."""

    command: str = ""
    folder: str = ""
    environment: str = ""
    host: str = ""
    gpu: bool = True
    # Not `bare_pauses`: settings saved by older releases have that key set for everyone.
    detach_cupti: bool = False
    stacks: bool = True
    source: str = "lines"
    """A key of `SOURCE_CHOICES`."""
    shapes: str = "none"
    """A key of `SHAPE_CHOICES`."""

    def variables(self) -> dict[str, str]:
        lines = [line.strip() for line in self.environment.splitlines() if line.strip()]
        for line in lines:
            if line.find("=") < 1:
                raise LanescopeError(
                    f"The environment takes one NAME=value to a line, and {line!r} is not one."
                )
        return dict(line.split("=", 1) for line in lines) | read_command(self.command).variables

    def record_arguments(self, output: Path) -> list[str]:
        folder, host, command = self.folder.strip(), self.host.strip(), read_command(self.command).words
        if not host:
            command = [os.path.expanduser(word) for word in command]  # noqa: PTH111 (it never raises)
        options = ["-o", naming.literal(output), *([] if self.gpu else ["--no-gpu"])]
        if self.gpu and self.detach_cupti:
            options.append("--bare-pauses")
        options += SHAPE_CHOICES[self.shapes][1] if self.gpu else []
        options += SOURCE_CHOICES[self.source][1] if self.stacks else ["--no-stacks"]
        if host:
            # ssh carries neither across, so `env` sets them on the remote host.
            settings = [f"--chdir={folder}"] * bool(folder) + [
                f"{name}={value}" for name, value in self.variables().items()
            ]
            return [*options, f"--ssh={host}", "--", *(["env", *settings] if settings else []), *command]
        if folder and not Path(folder).expanduser().is_dir():
            raise LanescopeError(f"The working directory {folder} does not exist.")
        return [*options, "--", *command]


class RecorderProcess(QObject):
    printed = Signal(str)
    ended = Signal(int)
    running_changed = Signal(bool)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._process = QProcess(self)
        self._process.setProcessChannelMode(QProcess.ProcessChannelMode.MergedChannels)
        self._process.setStandardInputFile(QProcess.nullDevice())
        self._process.readyRead.connect(self._read)
        self._process.finished.connect(self._finish)
        self._process.started.connect(self._announce)
        self._process.finished.connect(self._announce)
        self._process.errorOccurred.connect(self._fail)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self.stops = 0

    @property
    def is_running(self) -> bool:
        return self._process.state() != QProcess.ProcessState.NotRunning

    def start(self, capture: Capture, output: Path) -> None:
        arguments, environment = capture.record_arguments(output), QProcessEnvironment.systemEnvironment()
        is_local = not capture.host.strip()
        # Python buffers its output into a pipe, which would delay it in the dialog.
        for name, value in {"PYTHONUNBUFFERED": "1", **(capture.variables() if is_local else {})}.items():
            environment.insert(name, value)
        self._folder = tempfile.TemporaryDirectory(prefix="lanescope-", ignore_cleanup_errors=True)
        environment.insert(requests.VARIABLE, str(Path(self._folder.name, requests.FILE)))
        self._process.setProcessEnvironment(environment)
        folder = capture.folder.strip() if is_local else ""
        self._process.setWorkingDirectory(str(Path(folder).expanduser()) if folder else "")
        self.stops = 0
        # -P keeps the target's folder off our own import path.
        self._process.start(console_python(), ["-P", "-m", "lanescope", "record", *arguments])

    def stop(self) -> None:
        self._send(Request.STOP)
        self.stops += 1

    def set_paused(self, paused: bool) -> None:
        self._send(Request.PAUSE if paused else Request.RESUME)

    def _send(self, request: Request) -> None:
        if self._folder:
            requests.send(Path(self._folder.name, requests.FILE), request)

    def _announce(self) -> None:
        self.running_changed.emit(self.is_running)

    def _read(self) -> None:
        self.printed.emit(self._decoder.decode(bytes(self._process.readAll().data())))

    def _finish(self, status: int) -> None:
        self._read()
        self._remove_folder()
        self.ended.emit(status)

    def _fail(self, error: QProcess.ProcessError) -> None:
        if error == QProcess.ProcessError.FailedToStart:
            self.printed.emit(f"The recorder did not start: {self._process.errorString()}\n")
            self._remove_folder()
            self.ended.emit(1)

    def _remove_folder(self) -> None:
        if self._folder:
            self._folder.cleanup()
        self._folder = None

"""The launcher's Linux-specific parts: finding a GPU and CUPTI, handling signals, and running the program."""

import os
import resource
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

import psutil

from lanescope_capture.launch import early_pauses, naming
from lanescope_capture.launch.early_pauses import PAUSE, RESUME
from lanescope_capture.launch.requests import Request
from lanescope_capture.launch.survivors import is_running
from lanescope_capture.spool import rows

RECORDER = "liblanescope_recorder.so"
CAN_RECORD = HAS_BARE_PAUSES = sys.platform == "linux"
_USUAL_DATA_FOLDERS = "/usr/local/share:/usr/share"
_SENT_BY_KERNEL = 0x80


def has_gpu() -> bool:
    return any(Path(device).exists() for device in ("/dev/nvidiactl", "/dev/dxg", "/dev/nvmap"))


def uses_cuda(pid: int) -> bool:
    with suppress(OSError):
        return b"/dev/nvidia-uvm" in Path(f"/proc/{pid}/maps").read_bytes()
    return False


def cupti_folders() -> list[Path]:
    toolkits = [
        Path("/usr/local/cuda"),
        *sorted(Path("/usr/local").glob("cuda-*"), reverse=True),
        Path("/opt/cuda"),
    ]
    folders = [toolkit / inside for toolkit in toolkits for inside in ("extras/CUPTI/lib64", "lib64")]
    folders += [Path(entry, "nvidia", wheel, "lib") for entry in sys.path for wheel in ("cu13", "cuda_cupti")]
    return [folder.absolute() for folder in folders if any(folder.glob("libcupti.so.*"))]


def vulkan_variables(base: Mapping[str, str], share: Path) -> dict[str, str]:
    # Vulkan's loader looks for implicit layers in these folders. Loaders before 1.3.211, as in
    # Ubuntu 22.04, have no VK_ADD_LAYER_PATH.
    data_folders = base.get("XDG_DATA_DIRS") or _USUAL_DATA_FOLDERS
    return {"XDG_DATA_DIRS": f"{data_folders}:{share}"}


class Signals:
    """Forwards the launcher's signals to the target, so that the target gets each one once."""

    def __init__(self) -> None:
        self.interrupted = self.must_end_target = False
        self._stops = 0
        self._paused: bool | None = None
        self._pause_signals = 0
        self._replaced: dict[int, Any] = {}
        self._caught: deque[tuple[int, bool]] = deque()
        """Each signal, and whether the terminal sent it to the target too."""
        self.has_target = False

    @property
    def paused(self) -> bool:
        return early_pauses.paused if self._paused is None else self._paused

    def install(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        forwarded = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
        # A signal that is ignored, as under nohup, stays ignored for the target too.
        wanted = [number for number in forwarded if signal.getsignal(number) not in (signal.SIG_IGN, None)]
        for number in (*wanted, PAUSE, RESUME):
            self._replaced[number] = signal.signal(number, self._catch)

    def restore(self) -> None:
        for number, handler in self._replaced.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def child_setup(self) -> Callable[[], None] | None:
        """What a child must do before `exec` to ignore the signals that this process was started ignoring."""
        ignored = [number for number, handler in self._replaced.items() if handler == signal.SIG_IGN]
        ignored += early_pauses.were_ignored

        def ignore() -> None:
            for number in ignored:
                signal.signal(number, signal.SIG_IGN)

        return ignore if ignored else None

    def obey(self, request: Request) -> None:
        """As the signal of that meaning would. The first stop is SIGINT, and a later one SIGTERM."""
        if request == Request.STOP:
            self._caught.append((signal.SIGTERM if self._stops else signal.SIGINT, False))
            self._stops += 1
        else:
            self._catch(PAUSE if request == Request.PAUSE else RESUME, None)

    def wait(self, seconds: float, target: psutil.Process) -> None:
        """Waits for a signal, and forwards it unless it is to pause or resume."""
        count_before = self._pause_signals
        if self._caught:
            number, from_terminal = self._caught.popleft()
        # After Ctrl+Z has outlasted the wait, Python returns uninitialised memory.
        elif (info := signal.sigtimedwait(self._replaced, seconds)) and info.si_signo in self._replaced:
            number, from_terminal = info.si_signo, info.si_code == _SENT_BY_KERNEL
        else:
            return
        self.interrupted |= number == signal.SIGINT
        if number in (PAUSE, RESUME):
            # The handler may already have run for a later one.
            if self._pause_signals == count_before:
                self._paused = number == PAUSE
        # The terminal signals the whole job, except that a hang-up goes only to the session's leader.
        elif not from_terminal or (number == signal.SIGHUP and os.getsid(0) == os.getpid()):
            _forward(number, target)

    def _catch(self, number: int, frame: FrameType | None) -> None:
        if number in (PAUSE, RESUME):
            self._paused, self._pause_signals = number == PAUSE, self._pause_signals + 1
        else:
            # Outside `wait` the sender is unknown. In a terminal's foreground, these two are mostly its keys.
            is_key = number in (signal.SIGINT, signal.SIGQUIT) and self.has_target and _is_in_foreground()
            self._caught.append((number, is_key))


class Program:
    """The target, with all the processes that it starts."""

    def __init__(
        self, command: list[str], environment: Mapping[str, str], stdout: int | None, signals: Signals
    ) -> None:
        self._cpu_before_ns = _children_cpu_ns()
        signals.has_target = True
        self._child = subprocess.Popen(
            command, env=environment, stdout=stdout, close_fds=False, preexec_fn=signals.child_setup()
        )
        self.process = psutil.Process(self._child.pid)

    def wait(self) -> int:
        """The exit status as a shell gives it: 128 + N after signal N."""
        try:
            code = os.waitstatus_to_exitcode(os.waitpid(self.process.pid, 0)[1])
        except ChildProcessError:
            code = 0  # SIGCHLD is ignored, so the status is lost
        self._child.returncode = code
        return code if code >= 0 else 128 - code

    def cpu_ns(self) -> int:
        """After `wait`: that of the target, and of the processes that it waited for."""
        return _children_cpu_ns() - self._cpu_before_ns

    def end(self) -> None:
        with suppress(psutil.Error):
            self.process.kill()

    def processes(self) -> list[psutil.Process]:
        """This reads every process on the machine."""
        with suppress(psutil.Error):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def survivors(self, spool: Path) -> Iterator[tuple[psutil.Process, str]]:
        """They have a new parent by now. One that has overwritten its environment is known by its folder."""
        recorded = set(map(rows.pid_of, rows.image_folders(spool)))
        began = psutil.Process().create_time()
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if pid == os.getpid() or process.create_time() < began or not is_running(process):
                    continue
                if pid in recorded or process.environ().get(naming.SPOOL_VARIABLE) == str(spool):
                    yield process, f"{process.name()} [{pid}]"


def _is_in_foreground() -> bool:
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _children_cpu_ns() -> int:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return round((usage.ru_utime + usage.ru_stime) * 1e6) * 1000


def _forward(number: int, target: psutil.Process) -> None:
    receivers = [target]
    with suppress(psutil.Error):
        if number == signal.SIGINT:
            # As Ctrl+C would: a shell script does not pass it to the program that it waits for.
            receivers += target.children(recursive=True)
    for process in receivers:
        with suppress(psutil.Error, OSError):
            if process is target or os.getpgid(process.pid) == os.getpgrp():
                process.send_signal(number)

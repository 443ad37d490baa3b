"""Shared by the tests that record programs."""

import importlib.util
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

from lanescope import api
from lanescope.formats import lanes_file, spool
from lanescope.model.lanes import LaneType

RECORD = [sys.executable, "-m", "lanescope", "record"]


def build_tools():
    spec = importlib.util.spec_from_file_location(
        "compile", Path(__file__).parents[1] / "capture/recorder/compile.py"
    )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Recorded:
    """A trace, as plain lists."""

    def __init__(self, trace):
        self.trace, self.warnings = trace, "\n".join(trace.warnings)

    def events(self, kind=None, name=None):
        return api.Trace(self.trace).events(kind=kind, name=name).to_pylist()

    def names(self, kind):
        return Counter(api.Trace(self.trace).events(kind=kind)["name"].to_pylist())

    def count(self, kind, part=""):
        return sum(count for name, count in self.names(kind).items() if part in name)

    def args(self, event):
        return self.trace.args_of(event["id"])

    def lanes(self, lane_type):
        return self.trace.lanes.of_type(LaneType(lane_type))

    def counter(self, name):
        (lane,) = (lane for lane in self.lanes("counter") if lane.name == name)
        return self.trace.counters.of_lane(lane.id)[1].tolist()


def read_saved(path):
    return Recorded(lanes_file.read(Path(path)))


def read_spool(path):
    return Recorded(spool.read(Path(path)))


@contextmanager
def running(*arguments, **options):
    """`lanescope record` as a process, in a group that is killed afterwards."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*RECORD, *arguments], text=True, start_new_session=True, **pipes | options
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def eventually(check, seconds=60):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result

"""A range that is still open runs to the end of the recording, wherever that is taken from."""

import subprocess
import sys
import time

import pytest

import lanescope

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="recording needs Linux")

INSIDE_A_RANGE = "import nvtx; nvtx.push_range('step'); print(flush=True); input()"


@pytest.mark.parametrize("argument", ["", "z" * 41, "~" * 333])
def test_live_and_after_a_kill_it_ends_within_the_run(tmp_path, argument):
    """The command's text is in the journal too, and must never be read as a time."""
    path, began_ns = tmp_path / "run.lanes", time.time_ns()
    command = [
        sys.executable,
        "-m",
        "lanescope",
        "record",
        "-o",
        path,
        "--",
        sys.executable,
        "-c",
        INSIDE_A_RANGE,
    ]
    with subprocess.Popen([*command, argument], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as record:
        record.stdout.readline()
        traces = [lanescope.open(path)]
        record.kill()
        record.wait()
        traces.append(lanescope.open(path))
        record.communicate(b"\n")
    for trace in traces:
        assert trace.events(kind="range")["name"].to_pylist() == ["step"]
        assert 0 <= trace.info()["duration_ns"] < time.time_ns() - began_ns

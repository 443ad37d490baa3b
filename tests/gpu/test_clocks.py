"""Clocks on a real GPU; `-s` shows the figures.

CLOCK_TEST_SECONDS sets how long the handshakes take, and CLOCK_TEST_FAILURES where a failed run is kept.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import lanescope
from gpu_support import PROGRAMS, build, needs_gpu
from lanescope.clocks import clock_table
from lanescope.clocks.one_file import steady_readings
from lanescope.loading.opening import open_traces
from recorder_support import RECORD

pytestmark = [needs_gpu, pytest.mark.alone]
SECONDS = int(os.environ.get("CLOCK_TEST_SECONDS", "60"))
LEAST_UNCERTAINTY_NS = 7000
"""What docs/guide/clocks.md promises. CUPTI's own conversion can wander by microseconds."""
FAILURES = Path(os.environ.get("CLOCK_TEST_FAILURES", Path(__file__).parents[2] / "build/clock-failures"))


def record(output, *command):
    """Returns the file with the program's output."""
    with (log := output.with_suffix(".txt")).open("w") as file:
        subprocess.run([*RECORD, "-o", output, "--", *command], stdout=file, check=True)
    return log


def steady_spans(path, kind):
    """Starts and ends on the machine's steady clock."""
    trace = open_traces([path])
    readings = trace.meta["host_clock"]
    origin = trace.origin_unix_ns - readings["realtime_ns"][0] + readings["monotonic_raw_ns"][0]
    events = lanescope.open(path).events(kind=kind)
    return events["start_ns"].to_numpy() + origin, events["end_ns"].to_numpy() + origin


def gpu_clock(path):
    return clock_table(open_traces([path])).to_pylist()[1]


@contextmanager
def kept_on_failure(*files):
    try:
        yield
    except Exception as error:
        folder = FAILURES / time.strftime("%Y%m%d-%H%M%S")
        folder.mkdir(parents=True)
        for file in files:
            shutil.copy(file, folder)
        error.add_note(f"The capture and the program's output are kept in {folder}")
        raise


def test_kernels_keep_their_order_and_distance_to_the_hosts_handshakes(tmp_path):
    program, output = build(PROGRAMS / "handshake.cu", tmp_path, "-arch=native"), tmp_path / "run.lanes"
    log = record(output, program, str(100 * SECONDS))
    with kept_on_failure(output, log):
        check_handshakes(output, log)


def host_clock_error_ns(path, wall, steady):
    """How far the logged readings misplace these wall times. The rest of any error is CUPTI's."""
    logged_wall, logged_steady = steady_readings(open_traces([path]))
    placed = np.interp(wall - logged_wall[0], logged_wall - logged_wall[0], logged_steady - logged_steady[0])
    return np.abs(placed - (steady - logged_steady[0]))


def check_handshakes(output, log):
    launched, seen, released, returned, wall = np.loadtxt(log, np.int64).T
    start, end = steady_spans(output, "kernel")
    disorder_ns = np.max([launched - start, start - seen, released - end, end - returned])
    stated_ns = gpu_clock(output)["uncertainty_ns"]

    distance = end - released
    away = np.abs(distance - np.median(distance))
    # Now and then a single release is really held up. A clock that is off moves its neighbours too.
    by_ten = np.median(distance.reshape(-1, 10), axis=1)
    own_ns = np.percentile(host_clock_error_ns(output, wall, released), 99)
    print(
        f"\n{len(end)} kernels in {(end[-1] - start[0]) / 1e9:.1f} s; "
        f"usual distance {np.median(distance)} ns; {(away > 1000).sum()} over 1 µs from it; "
        f"medians of ten from {by_ten.min()} to {by_ten.max()} ns; "
        f"out of order by {max(disorder_ns, 0)} ns; stated uncertainty {stated_ns} ns; "
        f"99% of the host's times placed within {own_ns:.0f} ns"
    )
    assert max(disorder_ns, np.abs(by_ten).max()) <= LEAST_UNCERTAINTY_NS <= stated_ns
    assert own_ns < 1000


def test_ranges_timed_by_events_agree_with_cupti(tmp_path):
    pytest.importorskip("cupy")
    by_cupti, by_events = tmp_path / "cupti.lanes", tmp_path / "events.lanes"
    record(by_cupti, sys.executable, PROGRAMS / "event_ranges.py", by_events, str(SECONDS // 3))
    ours, theirs = (np.array(steady_spans(path, "gpu_range")) for path in (by_events, by_cupti))

    # The first range sets up the GPU's clock, during which the stream runs dry.
    apart = (ours - theirs)[:, 1:]
    print(
        f"\n{apart.shape[1]} ranges; 0, 1, 50, 99 and 100% of the differences, at starts and at ends: "
        f"{np.percentile(apart, [0, 1, 50, 99, 100], axis=1).T.round().tolist()} ns; {gpu_clock(by_events)}"
    )
    assert np.abs(apart).max() <= 10_000


def test_a_capture_never_waits_for_a_stream_before_it_ends(tmp_path):
    torch = pytest.importorskip("torch")
    stream = torch.cuda.Stream()
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    with lanescope.capture(tmp_path / "run.lanes") as path, torch.cuda.stream(stream):
        for _ in range(100):
            with lanescope.range("sleep"):
                torch.cuda._sleep(50_000_000)
        time.sleep(0.2)
        assert not stream.query()
    start, end = steady_spans(path, "gpu_range")
    assert len(start) == 100
    assert np.abs(start[1:] - end[:-1]).max() < 20_000
    assert (start >= steady_spans(path, "range")[0]).all()


def test_a_graph_can_be_captured_during_a_capture(tmp_path):
    torch = pytest.importorskip("torch")
    graph, values = torch.cuda.CUDAGraph(), torch.zeros(8, device="cuda")
    with pytest.warns(RuntimeWarning, match="CUDA graph"), lanescope.capture(tmp_path / "run.lanes") as path:
        with lanescope.range("warm"):
            values += 1
        with torch.cuda.graph(graph), lanescope.range("inside"):
            values += 1
            time.sleep(0.3)
        with lanescope.range("replay"):
            graph.replay()
    assert values.tolist() == [2] * 8
    assert lanescope.open(path).events(kind="gpu_range")["name"].to_pylist() == ["warm", "replay"]


def test_doctor_measures_the_gpus_timer(cli):
    pytest.importorskip("cupy")
    status, output, _ = cli("doctor", "--format", "json")
    checks = {check["check"]: check for check in json.loads(output)}
    print("", *checks.values(), sep="\n")
    assert status == 0
    assert "libcupti.so" in checks["CUPTI"]["finding"]
    assert {checks[name]["status"] for name in ("Driver", "GPU 0", "CUPTI", "GPU 0 drift")} == {"ok"}
    assert checks["GPU 0 timer"]["value"] in (32, 1000, 1024)
    assert abs(checks["GPU 0 drift"]["value"]) < 50_000

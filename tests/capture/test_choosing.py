"""Choosing what to record, and watching it grow."""

import os
import signal
import textwrap
from pathlib import Path

import pytest

import lanescope
from lanescope_capture.spool import control
from recorder_support import PAUSES_ITSELF, eventually, read_saved, read_spool, running

# Does a mark and a kernel for each line that it is given.
OBEYS = """
    gpu.start()
    print("ready", flush=True)
    for line in sys.stdin:
        nvtx.mark(line.strip()); gpu.launch(line.strip())
        print("done", flush=True)
"""


def do(process, name):
    print(name, file=process.stdin, flush=True)
    process.stdout.readline()


def finish(process):
    process.communicate(timeout=30)
    return read_saved("run.lanes")


def is_paused():
    return control.read(Path("run.lanes.spool")).paused


def await_flushes():
    """The recorder looks at the control page before each."""
    (status,) = Path("run.lanes.spool").glob("*-*/status")
    for _ in range(2):
        before = status.read_bytes()
        eventually(lambda before=before: status.read_bytes() != before)


def do_until_recorded(process, name):
    """The recorder follows a resumption within a few of its ticks."""
    eventually(lambda: do(process, name) or read_spool("run.lanes").count("kernel", name))


def test_the_output_of_a_running_record_opens_and_grows(script):
    Path("run.lanes").write_text("an older capture")
    with running("--force", "-o", "run.lanes", "--", *script(OBEYS)) as process:
        process.stdout.readline()
        for count in (1, 2):
            do(process, "work")
            eventually(lambda count=count: len(lanescope.open("run.lanes").events(kind="kernel")) == count)
        assert read_spool("run.lanes").warnings == "This recording is still running."
        assert finish(process).warnings == ""


@pytest.mark.parametrize("apis", ["chosen", "none"])
def test_signals_pause_and_resume(script, apis):
    with running("--apis", apis, "--", *script(OBEYS)) as process:
        process.stdout.readline()
        do(process, "before")
        process.send_signal(signal.SIGUSR1)
        eventually(is_paused)
        await_flushes()
        do(process, "during")
        process.send_signal(signal.SIGUSR2)
        do_until_recorded(process, "after")
        run = finish(process)
    assert set(run.names("mark")) == set(run.names("kernel")) == {"before", "after"}
    assert "Recording was paused from" in run.warnings
    ((start_ns, end_ns),) = run.trace.tables["unrecorded"].rows("start", "end")
    assert 0 < start_ns < end_ns <= run.trace.duration_ns


def test_a_pause_sent_while_record_starts_is_held(script, tmp_path, monkeypatch):
    # The signal comes as NumPy is imported, long before the program starts.
    (tmp_path / "sitecustomize.py").write_text(PAUSES_ITSELF)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with running("--", *script("nvtx.mark('first')" + textwrap.dedent(OBEYS))) as process:
        assert process.stdout.readline() == "ready\n"
        do(process, "during")
        process.send_signal(signal.SIGUSR2)
        do_until_recorded(process, "after")
        run = finish(process)
    assert set(run.names("mark")) == set(run.names("kernel")) == {"after"}
    assert "Recording was paused from" in run.warnings


def test_a_paused_recording_with_only_samples_is_not_called_empty(script):
    with running("--", *script("print('ready', flush=True); sys.stdin.read()")) as process:
        process.stdout.readline()
        eventually(lambda: len(read_spool("run.lanes").trace.samples))
        process.send_signal(signal.SIGUSR1)
        eventually(is_paused)
        run = finish(process)
    assert "Recording was paused from" in run.warnings and "Nothing was recorded" not in run.warnings


def test_a_delay_leaves_out_the_start(record):
    run = record("gpu.start(); gpu.launch('early'); nvtx.mark('early')", "--delay", "1h")
    assert run.trace.event_count == 0
    assert "recording was delayed or paused" in run.warnings


def test_recording_begins_when_the_delay_is_over(script):
    with running("--delay", "0.5", "--", *script(OBEYS)) as process:
        process.stdout.readline()
        do_until_recorded(process, "late")
        run = finish(process)
    assert run.events("mark")[0]["start_ns"] - run.lanes("process")[0].attrs["start_ns"] > 490_000_000


def test_a_duration_saves_while_the_program_runs_on(script):
    with running("--duration", "1s", "--", *script(OBEYS)) as process:
        process.stdout.readline()
        eventually(Path("run.lanes").exists)
        do(process, "too late")
        assert finish(process).count("mark") == 0
        assert process.returncode == 0


STEPS = """
    gpu.start()
    for step in range(1, 11):
        gpu.launch("between")
        with nvtx.annotate("step"):
            gpu.launch(f"step {step}")
    gpu.cupti.standin_profiler(True); gpu.launch("profiled"); gpu.cupti.standin_profiler(False)
    gpu.launch("last")
"""


@pytest.mark.parametrize(
    ("chosen", "kernels"),
    [
        ("step:4-5", ["step 4", "between", "step 5"]),
        ("step", [f"step {step}" for step in range(1, 11)]),
        ("cudaProfilerApi", ["profiled"]),
        ("step:11", []),
    ],
)
def test_a_capture_range_keeps_exactly_its_work(record, chosen, kernels):
    run = record(STEPS, "--capture-range", chosen)
    assert [kernel["name"] for kernel in run.events("kernel")] == kernels
    assert run.count("api") == len(kernels)
    assert ("has not reached" in run.warnings) == (not kernels)


def test_keep_last_stays_small_and_keeps_the_end(record):
    run = record(
        """
        import glob
        nvtx.push_range("whole run", payload=[5])
        nvtx.mark("first")
        (image,) = glob.glob(os.environ["LANESCOPE_SPOOL"] + "/*-*")
        while not glob.glob(image + "/cpu.1?") or os.path.exists(image + "/cpu.2"):
            for _ in range(4000):
                nvtx.mark("filler")
            time.sleep(0.02)
        nvtx.mark("last")
        nvtx.pop_range()
        """,
        *("--keep-last", "200ms"),
    )
    marks = run.events("mark")
    assert marks[-1]["name"] == "last" and marks[-1]["start_ns"] - marks[0]["start_ns"] <= 200_000_000
    assert run.events("range")[0]["duration_ns"] > 10**9
    assert run.args(run.events("range")[0]) == {"size": 1, "data": [5]}
    assert "Only the last 200 ms" in run.warnings and "damaged" not in run.warnings


def test_the_targets_cpu_and_memory_are_counters(record):
    run = record("""
        held = b"x" * 200_000_000
        nvtx.mark("m")
        end = time.process_time() + 0.4
        while time.process_time() < end:
            pass
    """)
    assert 200e6 < max(run.counter("Resident memory")) < 400e6
    assert 5 < max(run.counter("CPU use")) < 150

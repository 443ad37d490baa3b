"""`lanescope record` as a command: the target's input, output, status and signals, and bad requests."""

import fcntl
import os
import pty
import signal
import socket
import stat
import subprocess
import sys
import termios
from functools import partial
from pathlib import Path

import pytest

import lanescope
from lanescope_capture.launch import library, naming
from recorder_support import RECORD, read_saved, running

WAITS = "nvtx.mark('before'); print('ready', flush=True); time.sleep(60)"


def test_input_output_and_status_are_the_targets(script):
    command = script(
        "print(sys.stdin.read().upper(), sys.argv[1:]); print('noise', file=sys.stderr); exit(7)"
    )
    with running("--", *command, "-o", "--force", "a b") as process:
        output, errors = process.communicate("hello")
    assert (process.returncode, output) == (7, "HELLO ['-o', '--force', 'a b']\n")
    assert errors.startswith("noise\n") and errors.endswith("Open it with: lanescope run.lanes\n")


def test_ranges_keep_their_domain_colour_and_thread(record):
    run = record("""
        import threading
        with nvtx.annotate("outer", color=0x112233, domain="engine", category=3):
            thread = threading.Thread(target=nvtx.annotate("inner")(lambda: time.sleep(0.02)))
            thread.start(); thread.join()
        nvtx.push_range("left open")
    """)
    outer, inner, left_open = run.events("range")
    assert outer["start_ns"] < inner["start_ns"] < inner["end_ns"] < outer["end_ns"]
    assert inner["duration_ns"] >= 19_900_000 and inner["lane"] != outer["lane"]
    assert run.args(outer) == {"domain": "engine", "category": 3}
    assert run.trace.details.color[run.trace.events.detail[outer["id"]]] == 0xFF112233
    assert run.args(left_open) == {"unfinished": True}
    (process,) = run.lanes("process")
    assert process.attrs["start_ns"] < 0 < left_open["start_ns"] < process.attrs["end_ns"]
    assert "There is no GPU work" in run.warnings and "1 range had not closed" in run.warnings


def test_wide_text_thread_names_and_ranges_that_end_on_another_thread(record, native_target):
    run = record([native_target, "nvtx"])
    assert [(event["name"], event["lane"].split()[0]) for event in run.events(["mark", "range"])] == [
        ("wide é😀", "main"),
        ("closed with a payload", "main"),
        ("ended elsewhere", "main"),
    ]
    assert "not closed" not in run.warnings


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_sent_to_us_alone_reaches_the_target_and_the_file_is_saved(script, stop):
    with running("--", *script(WAITS)) as process:
        process.stdout.readline()
        process.send_signal(stop)
        assert process.wait(30) == 128 + stop
    assert read_saved("run.lanes").names("mark") == {"before": 1}


@pytest.mark.parametrize("start", ["", "trap '' USR1 HUP;"])
def test_the_target_has_the_signal_settings_that_it_would_have_alone(tmp_path, start):
    def settings(*launcher):
        command = ["sh", "-c", f'{start} exec "$@"', "sh", *launcher, "grep", "^Sig[BI]", "/proc/self/status"]
        return subprocess.check_output(command, cwd=tmp_path)

    assert settings(*RECORD, "--") == settings()


BUSY_LAUNCHER = """
import time
from lanescope.cli import main
from lanescope_capture.launch.session import Session

def await_signal(session):
    while not session.signals._caught:
        time.sleep(0.01)
    start_monitors(session)

start_monitors, Session._start_monitors = Session._start_monitors, await_signal
main()
"""
"""Is still starting up when the signal comes."""


@pytest.mark.parametrize("is_busy", [False, True])
def test_ctrl_c_reaches_the_target_once(script, monkeypatch, is_busy):
    if is_busy:
        monkeypatch.setattr("recorder_support.RECORD", [sys.executable, "-c", BUSY_LAUNCHER, "record"])
    command = script("""
        caught = []
        signal.signal(signal.SIGINT, lambda *_: caught.append(1))
        print("ready", flush=True)
        while not caught:
            time.sleep(0.01)
        time.sleep(0.3)
        exit(40 + len(caught))
    """)
    keyboard, terminal = pty.openpty()
    take_terminal = partial(fcntl.ioctl, 0, termios.TIOCSCTTY, 0)
    with running("--", *command, stdin=terminal, preexec_fn=take_terminal) as process:
        process.stdout.readline()
        os.write(keyboard, b"\x03")
        assert process.wait(30) == 41
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--", "no-such-program"], "cannot run no-such-program: no such program"),
        (["--", "./kept.lanes"], "cannot run ./kept.lanes: Permission denied"),
        (["-o", "missing/run.lanes", "--", "touch", "ran"], "missing/run.lanes cannot be written"),
        (["-o", "x" * 300, "--", "touch", "ran"], "cannot be written: File name too long"),
        (["-o", ".", "--force", "--", "touch", "ran"], "is not a file"),
        (["-o", "kept.lanes", "--", "touch", "ran"], "kept.lanes exists"),
        (["-o", "run.json", "--", "touch", "ran"], "record to a .lanes file"),
        (["-o", "run.CSV", "--ssh", "", "--", "touch", "ran"], "record to a .lanes file"),
    ],
)
def test_a_bad_request_gets_one_line_before_the_target_starts(cli, tmp_path, monkeypatch, arguments, said):
    monkeypatch.chdir(tmp_path)
    Path("kept.lanes").write_text("mine")
    status, _, errors = cli("record", *arguments)
    assert (status, errors.count("\n")) == (1, 1) and said in errors
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept.lanes", "mine")]


@pytest.mark.parametrize(
    "option", ["--delay=soon", "--duration=0", "--keep-last=-1", "--capture-range=a:5-2"]
)
def test_a_bad_option_is_wrong_usage(cli, option):
    assert cli("record", option, "--", "true")[0] == 2


def test_an_unbuilt_recorder_says_why(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(library, "_PACKAGE", tmp_path)
    (tmp_path / "recorder_missing.txt").write_text("no C++ compiler was found")
    status, _, errors = cli("record", "--", "true")
    assert status == 1 and "was not built" in errors and "no C++ compiler was found" in errors


def test_another_profiler_around_us_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_INJECTION64_PATH", "/nsight/libToolsInjection64.so")
    status, _, errors = cli("record", "--", "true")
    assert status == 1 and "libToolsInjection64.so" in errors


def test_spools_and_captures_are_private_and_hold_no_environment(script, monkeypatch):
    monkeypatch.setenv("TOKEN", "swordfish")
    with running("--", *script("gpu.start(); gpu.launch('k');" + WAITS)) as process:
        process.stdout.readline()
        spool = Path("run.lanes.spool")
        seen = [
            (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in (spool, *spool.rglob("*"))
        ]
        process.terminate()
        process.wait()
    seen.append((Path("run.lanes").stat().st_mode, Path("run.lanes").read_bytes()))
    assert len(seen) > 6 and not spool.exists()
    assert not any(stat.S_IMODE(mode) & 0o077 or b"swordfish" in (data or b"") for mode, data in seen)


def test_the_python_function_records_and_picks_a_free_name(script):
    first, second = (lanescope.record(script("nvtx.mark('m'); exit(3)")) for _ in range(2))
    assert (first.path.name, second.path.name, second.exit_status) == ("run.lanes", "run-2.lanes", 3)
    assert lanescope.open(second).events(kind="mark")["name"].to_pylist() == ["m"]


def test_ranks_write_their_own_files_and_say_who_they_are(script):
    command = [*RECORD, "-o", "run-%h-%r.lanes", "--", *script("nvtx.mark('m')")]
    ranks = [subprocess.Popen(command, env=os.environ | {"RANK": rank, "WORLD_SIZE": "2"}) for rank in "01"]
    assert [rank.wait() for rank in ranks] == [0, 0]
    for rank in (0, 1):
        run = read_saved(f"run-{socket.gethostname().split('.')[0]}-{rank}.lanes")
        assert run.lanes("host")[0].attrs == {"rank": rank, "world_size": 2}
        points = run.trace.meta["host_clock"]
        assert points["realtime_ns"][0] < run.trace.origin_unix_ns < points["realtime_ns"][-1]


@pytest.mark.parametrize(
    "environment",
    [
        {"RANK": "3", "WORLD_SIZE": "8", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"},
        {"OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_SIZE": "8"},
        {"PMI_RANK": "3", "PMI_SIZE": "8"},
        {"SLURM_PROCID": "3", "SLURM_STEP_NUM_TASKS": "8"},
    ],
)
def test_each_launcher_gives_the_rank(environment):
    assert naming.output_path("%r-%p-100%%r", environment) == Path(f"3-{os.getpid()}-100%r")


def test_two_writers_never_share_a_name(script, cli):
    with running("-o", "run.lanes", "--", *script(WAITS)) as process:
        process.stdout.readline()
        status, _, errors = cli("record", "-o", "run.lanes", "--force", "--", "true")
    assert status == 1 and "is being recorded already" in errors


def test_torch_ops_still_runs_the_targets_own_sitecustomize(record, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.customized = 5")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    run = record([sys.executable, "-c", "import sys; exit(sys.customized)"], "--torch-ops", status=5)
    assert run.lanes("process")[0].attrs["exit_status"] == 5

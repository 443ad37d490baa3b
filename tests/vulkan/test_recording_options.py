"""The recorder's options, pauses, kills and live view, on Vulkan programs."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from lanescope.formats import spool
from lanescope.support.progress import silent
from lanescope_capture.spool import control
from recorder_support import Recorded, eventually, read_saved, running
from vulkan_support import check_order, edges

SPOOL = Path("run.lanes.spool")


def run_batch(process, name):
    print(name, file=process.stdin, flush=True)
    assert process.stdout.readline() == "ready\n"


@pytest.mark.parametrize("flag", ["--no-vulkan", "--no-gpu"])
def test_the_layer_can_be_left_out(cli, scenes, flag):
    assert cli("record", flag, "--", scenes, "steady", "2")[0] == 0
    assert read_saved("run.lanes").events() == []
    assert cli("record", flag, "--vulkan-draws", "--", scenes)[0] == 2


def test_work_needs_no_calls(cli, scenes):
    assert cli("record", "--apis", "none", "--", scenes, "steady", "2")[0] == 0
    run = read_saved("run.lanes")
    assert (run.count("batch"), run.count("gpu_range"), run.count("api"), run.warnings) == (2, 2, 0, "")


def test_a_pause_leaves_out_its_work_and_the_live_view_follows(scenes, validation):
    follower = spool.Follower()

    def live():
        return Recorded(follower.read(SPOOL, silent))

    with running("--", scenes, "lines") as process:
        assert process.stdout.readline() == "ready\n"
        for name, paused in (("before", False), ("during", True), ("after", False)):
            process.send_signal(signal.SIGUSR1 if paused else signal.SIGUSR2)
            eventually(lambda paused=paused: control.read(SPOOL).paused == paused)
            run_batch(process, name)
            eventually(lambda name=name, paused=paused: paused or live().count("gpu_range", name))
        eventually(lambda: len(edges(live(), "host_wait")) == 2)
        assert process.communicate()[0] == ""
    run = read_saved("run.lanes")
    check_order(run)
    assert run.names("batch") == run.names("gpu_range") == {"before": 1, "after": 1, "reused": 2}


def test_a_program_runs_on_cleanly_after_the_duration(scenes, validation):
    with running("--duration", "0.5", "--", scenes, "lines") as process:
        assert process.stdout.readline() == "ready\n"
        eventually(lambda: Path("run.lanes").exists() and not SPOOL.exists())
        for _ in range(3):
            run_batch(process, "later")
        printed, errors = process.communicate()
    assert (process.returncode, printed) == (0, "") and "CUPTI" not in errors and "killed" not in errors


def test_a_hung_program_that_is_killed_shows_what_it_waited_for(scenes):
    with running("--", scenes, "lines") as process:
        assert process.stdout.readline() == "ready\n"
        run_batch(process, "fine")
        print("hang", file=process.stdin, flush=True)
        eventually(lambda: "has been in vkWaitForFences" in Recorded(spool.read(SPOOL)).warnings)
        psutil.Process(process.pid).children()[0].kill()
        process.wait()
    run = read_saved("run.lanes")
    assert (run.names("batch"), run.names("mark")) == ({"fine": 1, "reused": 1}, {"Unfinished: hang": 1})
    assert run.args(run.events("api", "vkWaitForFences")[-1]) == {"unfinished": True}
    assert "was killed" in run.warnings and "1 submit of scenes" in run.warnings


def test_the_demo_says_what_it_needs(cli, monkeypatch):
    monkeypatch.setattr("lanescope_capture.launch.linux.has_gpu", lambda: False)
    monkeypatch.delenv("VK_DRIVER_FILES", raising=False)
    monkeypatch.setenv("VK_ICD_FILENAMES", os.devnull)
    status, _, errors = cli("demo", "-o", "run.lanes")
    assert status == 1 and "mesa-vulkan-drivers" in errors and not Path("run.lanes").exists()

"""Other people's programs, unmodified, under the validation layers."""

import shutil
import subprocess
import sys
from collections import Counter

import pytest

import lanescope
from lanescope_capture.launch import linux, vulkan_demo
from recorder_support import read_saved
from vulkan_support import check_order, edges, faults

pytestmark = pytest.mark.usefixtures("validation")


def own_faults(*command):
    """What the validation layers find in a program that is not recorded."""
    return faults(subprocess.run(command, capture_output=True, text=True, check=True).stdout)


def test_each_frame_of_vkcube_has_its_work(record, display):
    run = record("vkcube", "--c", 300, "--width", 64, "--height", 64, vulkan_draws=True)
    assert faults(run.printed) <= own_faults("vkcube", "--c", "20") and run.warnings == ""
    check_order(run)
    presents = run.events("present")
    assert len(presents) == 300 and {present["lane"] for present in presents} == {"Swap chain 1"}
    assert run.args(presents[0]) == {"width": 64, "height": 64, "present mode": "FIFO"}
    signals = edges(run, "signal")
    assert Counter((a["name"], b["name"]) for a, b in signals) == {
        ("vkAcquireNextImageKHR", "Command buffer"): 300,
        ("Command buffer", "vkQueuePresentKHR"): 300,
    }
    drawn = {call["id"]: batch["id"] for batch, call in signals if batch["kind"] == "batch"}
    # One more batch uploads the texture.
    assert [drawn[it["launched_by"]] for it in presents] == [it["id"] for it in run.events("batch")[1:]]
    assert run.names("gpu_range") == {"Render pass": 300, "Draw": 300}
    assert run.args(run.events("gpu_range", "Draw")[0]) == {"type": "draw", "vertices": 36, "instances": 1}
    assert [run.args(call) for call in run.events("api", "vkCreateGraphicsPipelines")] == [{"count": 1}]
    frames = lanescope.Trace(run.trace).stats("frames")
    assert frames["gpu_busy_ns"].to_pylist() == [it["duration_ns"] for it in run.events("batch")[2:]]


def test_direct3d_12_is_recorded_through_vkd3d(record, display):
    # It runs until its window is closed, so it is ended once the spool has some presents.
    watcher = """if 1:
        import os, pathlib, subprocess, time
        from lanescope_capture.spool import rows, layout
        gears, spool = subprocess.Popen("vkd3d-gears"), pathlib.Path(os.environ["LANESCOPE_SPOOL"])
        def count():
            found = rows.joined(map(rows.whole_rows, spool.glob("*/gpu.*")))
            return len(rows.of_type(found, layout.Type.BATCH))
        while gears.poll() is None and count() < 20:
            time.sleep(0.1)
        gears.kill()
    """
    if not shutil.which("vkd3d-gears"):
        pytest.skip("vkd3d-gears is not installed (vkd3d-demos)")
    run = record(sys.executable, "-c", watcher, stacks=False)
    # Newer validation layers find these two in the program itself.
    own = {"SYNC-HAZARD-PRESENT-AFTER-WRITE", "VUID-vkCreateDevice-ppEnabledExtensionNames-01387"}
    assert faults(run.printed) <= own
    assert "vkd3d-gears" in run.warnings and "was killed" in run.warnings
    assert (
        run.count("batch") >= 20
        and run.count("present") >= 15
        and run.names("gpu_range")["Render pass"] >= 20
    )
    assert edges(run, "host_wait")


def test_wgpu_dispatches_are_named_after_their_pipelines_and_lead_to_python_lines(record):
    program = f"import {vulkan_demo.__name__} as demo; demo.STEPS, demo.SIDE = 3, 64; demo.main()"
    run = record(sys.executable, "-c", program, vulkan_draws=True)
    assert run.warnings == "" and run.count("present") == 0
    check_order(run)
    assert Counter((it["name"], run.args(it).get("type")) for it in run.events("gpu_range", "blur")) == {
        ("blur", "label"): 3,
        ("blur", "dispatch"): 3,
    }
    dispatch = next(it for it in run.events("gpu_range", "blur") if run.args(it)["type"] == "dispatch")
    assert run.args(dispatch)["groups"] == [8, 8, 1]
    assert "main" in [function for function, _, _ in run.stack(dispatch)]
    assert not faults(run.printed) or faults(run.printed) <= own_faults(sys.executable, "-c", program)


def test_the_demo_says_which_device_it_used(cli, monkeypatch):
    monkeypatch.setattr(linux, "has_gpu", lambda: False)
    status, _, errors = cli("demo", "--no-window", "-o", "run.lanes")
    assert status == 0 and "warning" not in errors
    run = read_saved("run.lanes")
    assert f"ran through Vulkan, on {run.lanes('gpu')[0].name.split()[0]}" in errors
    assert run.names("range")["step"] == run.names("gpu_range")["iterate"] == vulkan_demo.STEPS

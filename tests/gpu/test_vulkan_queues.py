"""Vulkan's compute and copy queues on a real GPU, of any vendor."""

import subprocess
from pathlib import Path

import pytest

import lanescope
from lanescope_capture.launch.this_system import this_system
from recorder_support import RECORD, read_saved
from vulkan_support import build_scenes, check_queues

pytestmark = pytest.mark.usefixtures("in_own_folder")


@pytest.mark.alone
def test_queues_overlap_and_wait_as_arranged_and_durations_agree_with_the_programs_own(tmp_path):
    if not any(Path("/dev").glob("dri/renderD*")) and not this_system.has_gpu():
        pytest.skip("there is no GPU")
    scenes = build_scenes(tmp_path)
    done = subprocess.run(
        [*RECORD, "--", scenes, "queues", "512"], capture_output=True, text=True, timeout=300
    )
    if "vkCreateInstance" in done.stderr or "vkEnumeratePhysicalDevices" in done.stderr:
        pytest.skip("the GPU has no Vulkan driver")
    assert done.returncode == 0, done.stderr
    run = read_saved("run.lanes")
    if {lane.queue_type for lane in run.lanes("stream")} != {"COMPUTE", "COPY"}:
        pytest.skip(f"{run.lanes('gpu')[0].name} has no separate compute and copy queues")

    errors = [
        batch["duration_ns"] / (own.end_ns - own.start_ns) - 1
        for batch, own in check_queues(run, done.stdout)
    ]
    uncertainty_ns = lanescope.open("run.lanes").clocks()["uncertainty_ns"][1]
    print(f"\ndurations differ by {min(errors):.3%} to {max(errors):.3%}; uncertainty {uncertainty_ns} ns")
    assert max(map(abs, errors)) < 0.02
    uploads, computes = (run.events("batch", name) for name in ("upload", "compute"))
    for upload, compute in zip(uploads[1:], computes, strict=False):
        assert max(upload["start_ns"], compute["start_ns"]) < min(upload["end_ns"], compute["end_ns"])

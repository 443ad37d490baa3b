"""Shared by the tests and the benchmark that record Vulkan programs."""

import platform
import re
import subprocess
from collections import namedtuple
from pathlib import Path

import pytest

import lanescope
from recorder_support import recorder_script

PROGRAMS = Path(__file__).parent / "vulkan/programs"
SHARED = Path("/usr/share/vulkan")
Span = namedtuple("Span", "start_ns end_ns")


def lavapipe():
    """Its manifest, for VK_ICD_FILENAMES."""
    for name in (f"lvp_icd.{platform.machine()}.json", "lvp_icd.json"):
        if (path := SHARED / "icd.d" / name).exists():
            return str(path)
    pytest.skip("lavapipe is not installed (mesa-vulkan-drivers)")


def build(source, output, *flags):
    compiler = recorder_script("compile").system_compiler()
    if not compiler:
        pytest.skip("there is no C++ compiler")
    command = [compiler[0], "-std=c++17", "-g", PROGRAMS / source, "-o", output, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode and re.search(r"(vulkan|xcb)/\w+\.h.*(No such file|not found)", done.stderr):
        pytest.skip("Vulkan's or XCB's headers are not installed (libvulkan-dev, libxcb1-dev)")
    assert done.returncode == 0, done.stderr
    return str(output)


def build_scenes(folder, *flags):
    return build("scenes.cc", folder / "scenes", "-lvulkan", "-pthread", *flags)


def faults(printed):
    """The ids of the validation layers' messages."""
    return set(re.findall(r"Validation \w+: \[ (\S+)", printed))


def edges(run, edge_type):
    """The recorded edges of one type, as pairs of events."""
    events = {event["id"]: event for event in run.events()}
    query = f"SELECT from_id, to_id FROM edges WHERE type = '{edge_type}' AND NOT inferred"
    return [
        (events[it["from_id"]], events[it["to_id"]])
        for it in lanescope.Trace(run.trace).sql(query).to_pylist()
    ]


def check_order(run):
    """No batch starts before its submit, or ends after a wait for it. No clock has been corrected."""
    calls = {call["id"]: call for call in run.events("api")}
    for batch in run.events("batch"):
        call = calls[batch["launched_by"]]
        assert call["name"].startswith("vkQueueSubmit") and call["start_ns"] <= batch["start_ns"]
    assert all(batch["end_ns"] <= wait["end_ns"] for batch, wait in edges(run, "host_wait"))
    assert all(signal["end_ns"] <= held["start_ns"] for signal, held in edges(run, "stream_wait"))


def check_queues(run, printed):
    """Checks run.lanes of the scene `queues`. Gives each batch as submitted, with its own timestamps."""
    check_order(run)
    _, gpu = lanescope.open("run.lanes").clocks().to_pylist()
    assert (run.warnings, gpu["method"], gpu["offset_ns"]) == ("", "calibrated", 0)
    uploads, computes = (run.events("batch", name) for name in ("upload", "compute"))
    expected = [*zip(uploads, computes, strict=True), *zip(computes, uploads[2:], strict=False)]
    assert len(expected) == 22
    assert {(a["id"], b["id"]) for a, b in edges(run, "stream_wait")} == {
        (a["id"], b["id"]) for a, b in expected
    }
    batches = [batch for both in zip(uploads, computes, strict=True) for batch in both]
    return list(zip(batches, (Span(*map(int, line.split())) for line in printed.splitlines()), strict=True))

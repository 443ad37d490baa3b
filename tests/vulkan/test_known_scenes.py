"""Programs of ours, whose labels and semaphores are known. The validation layers must print nothing."""

from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

import lanescope
from lanescope.formats.writing import write_trace
from lanescope.model.relations import Relation, arrows_of
from vulkan_support import check_order, check_queues, edges, faults

pytestmark = pytest.mark.usefixtures("validation")


def named(pairs):
    return sorted((source["name"], target["name"]) for source, target in pairs)


def holds(outer, inner):
    return outer["start_ns"] <= inner["start_ns"] and inner["end_ns"] <= outer["end_ns"]


def test_the_validation_layers_do_run_under_the_recorder(record, scenes):
    assert "SYNC-HAZARD-WRITE-AFTER-WRITE" in record(scenes, "hazard").printed


def test_labels_nest_and_span_command_buffers_and_submits(record, scenes):
    run = record(scenes, "labels")
    assert (run.printed, run.warnings) == ("result 1234\n", "")
    check_order(run)
    assert run.names("gpu_range") == {
        "on the queue": 1,
        "outer": 1,
        "inner ü": 1,
        "in secondary": 1,
        "many": 40,
    }
    found = {event["name"]: event for event in run.events(["batch", "gpu_range", "mark"])}
    assert {event["lane"] for event in found.values()} == {"Main queue (DIRECT)"}
    for outer, inner in pairwise(["on the queue", "outer", "inner ü", "in secondary"]):
        assert (
            holds(found[outer], found[inner])
            and found[outer]["duration_ns"] > found[inner]["duration_ns"] > 0
        )
    assert holds(found["opening"], found["inner ü"]) and holds(found["opening"], found["mark"])
    assert all(holds(found["closing"], label) for label in run.events("gpu_range", "many"))
    assert found["closing"]["start_ns"] < found["outer"]["end_ns"] <= found["closing"]["end_ns"]
    calls = {call["id"]: call["name"] for call in run.events("api")}
    assert [calls[batch["launched_by"]] for batch in run.events("batch")] == [
        "vkQueueSubmit",
        "vkQueueSubmit2",
    ]
    # A card keeps the buffer that the host reads in host memory.
    counters = [lane.name for lane in run.lanes("counter") if lane.name.startswith("Vulkan")]
    expected = [[2**20, 2**21, 2**20, 0]] if len(counters) == 1 else [[2**20, 0]] * 2
    assert list(map(run.counter, counters)) == expected
    assert [run.args(call) for call in run.events("api", "vkAllocateMemory")] == [{"bytes": 2**20}] * 2
    # The stack begins in the program, with no frame of the layer or the loader.
    function, file, _ = run.stack(found["opening"])[0]
    assert function.startswith("labels") and file.endswith("scenes.cc")


def test_each_wait_has_an_edge_from_the_batch_or_call_that_signalled_it(record, scenes):
    run = record(scenes, "semaphores")
    assert (run.printed, run.warnings) == ("", "")
    check_order(run)
    assert [batch["name"] for batch in run.events("batch")] == list("abcdefg")
    assert named(edges(run, "stream_wait")) == [("a", "d"), ("a", "g")]
    assert named(edges(run, "host_wait")) == [
        ("a", "vkWaitSemaphores"),
        ("e", "vkWaitForFences"),
        ("f", "vkQueueWaitIdle"),
        ("g", "vkDeviceWaitIdle"),
    ]
    ((signal, held),) = edges(run, "signal")
    assert (signal["name"], held["name"]) == ("vkSignalSemaphore", "f") and signal["start_ns"] < held[
        "start_ns"
    ]

    arrows = arrows_of(run.trace, run.events("batch")[0]["id"])
    targets = [run.trace.name_of(arrow.target) for arrow in arrows if arrow.relation == Relation.WAIT]
    assert sorted(targets) == ["Semaphore Sync", "d", "g"]

    opened = lanescope.open("run.lanes")
    _, gpu = opened.clocks().to_pylist()
    assert (gpu["method"], gpu["offset_ns"]) == ("calibrated", 0) and gpu["uncertainty_ns"] > 0

    for name in ("export.json", "export.pftrace"):
        write_trace(run.trace, Path(name))
        assert lanescope.open(name).sql("FROM edges ORDER BY ALL") == opened.sql("FROM edges ORDER BY ALL")


def test_buffers_that_run_again_or_at_once_keep_the_times_of_each_run(record, scenes):
    run = record(scenes, "again", 150)
    assert (run.printed, run.warnings) == ("", "")
    check_order(run)
    assert run.names("batch") == run.names("gpu_range") == {"reused": 150, "shared": 300}
    for batch, label in zip(run.events("batch"), run.events("gpu_range"), strict=True):
        assert holds(batch, label) and label["duration_ns"] > 0
    for report, kind in (("batches", "batch"), ("gpu-ranges", "gpu_range")):
        rows = lanescope.open("run.lanes").stats(report).to_pylist()
        assert {row["name"]: (row["count"], row["total_ns"]) for row in rows} == {
            name: (count, sum(event["duration_ns"] for event in run.events(kind, name)))
            for name, count in (("reused", 150), ("shared", 300))
        }


def test_render_passes_with_views_secondaries_and_suspension(record, scenes):
    run = record(scenes, "passes")
    # A label among secondaries is the program's own fault, which newer validation layers find.
    assert all("DebugUtilsLabel" in fault for fault in faults(run.printed))
    assert run.names("batch") == {"classic": 1, "suspends": 1}
    assert run.names("gpu_range") == {"stereo": 2, "inline": 1, "in secondary": 1, "Render pass": 1}
    assert "Could not time 1 label" in run.warnings and "subpass of secondary buffers" in run.warnings


def test_each_device_has_its_own_queue_on_the_one_gpu(record, scenes):
    run = record(scenes, "devices", 5)
    assert (run.printed, run.warnings, len(run.lanes("gpu"))) == ("", "", 1)
    check_order(run)
    lanes = Counter(batch["lane"] for batch in run.events("batch"))
    assert lanes == {"Queue 0.0 (DIRECT)": 5, "Queue 0.0 of device 1 (DIRECT)": 5}
    assert len(edges(run, "host_wait")) == 2 * (5 + 1)


def test_durations_agree_with_the_programs_own_queries(record, scenes):
    run = record(scenes, "queues", 2)
    pairs = check_queues(run, run.printed)
    # The driver's thread can lose its core at any time. But on one queue, the layer's timestamps lie
    # between the program's own.
    for lane in {batch["lane"] for batch, _ in pairs}:
        queue = [pair for pair in pairs if pair[0]["lane"] == lane]
        for (_, before), (batch, own), (_, after) in zip(queue, queue[1:], queue[2:], strict=False):
            assert 0.999 * (own.end_ns - own.start_ns) < batch["duration_ns"]
            assert batch["duration_ns"] < 1.001 * (after.start_ns - before.end_ns)

"""Frames of made-up loops with exact answers, and of tests/vulkan/programs/frames.cc recorded on lavapipe."""

import itertools
import random
from pathlib import Path

import pytest

import lanescope
from lanescope.analysis.findings import verdict_of
from lanescope.analysis.reports.frames import frames_report
from lanescope.formats.writing import write_trace
from lanescope.model.lanes import QueueType
from lanescope.model.query import Query
from lanescope.model.schema import SIGNAL_WAITS, UNRECORDED
from lanescope.model.table import Table
from lanescope.present.headline import headline_of
from sketch import Sketch

MS = 1_000_000
RECORDINGS = Path(__file__).parents[1] / "fixtures/frames"


def signalled(sketch, call, record, source, waiter):
    columns = {"call": [call], "record": record, "source": source, "waiter": waiter}
    sketch.builder.add_table("waits", Table.of(SIGNAL_WAITS, **columns, batches_before=0, batches_after=0))


def loop(cpu, gpu, in_flight=2, refresh=0, compute=0, compile_at=None, count=30):
    """Waits for a free frame, works, submits and presents. Times are in ms, and calls take none."""
    sketch, now, free, submits = Sketch(), 0, 0, []
    queue, chain = sketch.queue(), sketch.lanes.swap_chain(sketch.process, 1)
    for frame in range(count + 1):
        if frame >= in_flight:
            key, done = submits[frame - in_flight]
            signalled(sketch, sketch.call("vkWaitForFences", now, now := max(now + 1, done)), key, queue, -1)
        acquire = sketch.call("vkAcquireNextImageKHR", now, now := now + 1)
        if frame == compile_at:
            sketch.call("vkCreateGraphicsPipelines", now, now := now + 50 * MS)
        now += cpu * MS
        ready = frame * refresh * MS
        if compute:
            other, start = sketch.queue("1.0", QueueType.COMPUTE), max(now, free)
            first = sketch.call("vkQueueSubmit", now, now := now + 1)
            sketch.batch("particles", start + 1, ready := start + compute * MS, other, first)
        key = sketch.call("vkQueueSubmit", now, now := now + 1)
        start = max(now, free, ready)
        sketch.batch("scene", start, free := start + gpu * MS, queue, key)
        signalled(sketch, key, acquire, chain, queue)
        if compute:
            signalled(sketch, key, first, other, queue)
        submits.append((key, free))
        sketch.present(now, now := now + 1)
    return lanescope.Trace(sketch.finish())


def costs(trace):
    """Of the steady state's findings."""
    found = trace.explain().to_pylist()
    return {one["cause"]: one for one in found if one["phase"] == "steady state"}


@pytest.mark.parametrize(
    ("arguments", "bound", "cause", "frame_ms", "cost_ms"),
    [
        ({"cpu": 10, "gpu": 4}, "cpu", "cpu-bound", 10, 6),
        ({"cpu": 4, "gpu": 10}, "gpu", "gpu-bound", 10, 10),
        ({"cpu": 2, "gpu": 4, "refresh": 16}, "presentation", "presentation-bound", 16, 12),
        ({"cpu": 2, "gpu": 4, "refresh": 16, "in_flight": 1}, "presentation", "presentation-bound", 16, 10),
        ({"cpu": 6, "gpu": 8, "in_flight": 1}, "waits", "fence-wait", 14, 6),
        ({"cpu": 1, "gpu": 8, "compute": 5}, "waits", "semaphore-wait", 13, 5),
    ],
)
def test_each_loop_has_its_one_finding(arguments, bound, cause, frame_ms, cost_ms):
    trace = loop(**arguments, count=60)
    rows, found = trace.stats("frames").to_pylist()[5:], costs(trace)
    assert {(row["bound"], round(row["duration_ns"] / MS)) for row in rows} == {(bound, frame_ms)}
    assert list(found) == [cause] and found[cause]["cost_ns"] == pytest.approx(60 * cost_ms * MS, rel=0.08)


def helped_loop(frame, gpu, keeps_calling=False):
    """A helper thread waits for each frame's work. The main one may work or wait. Times are in ms."""
    sketch = Sketch()
    for start in range(0, 40 * frame * MS, frame * MS):
        key = sketch.call("vkQueueSubmit", start, start + 1)
        sketch.batch("scene", start + 1, done := start + gpu * MS, key=key)
        sketch.present(start + 1, start + 2)
        signalled(sketch, sketch.call("vkWaitForFences", start + 3, done + 1, tid=2), key, sketch.queue(), -1)
        if keeps_calling:
            sketch.call("vkAllocateMemory", done - MS, done - MS + 1)
    return lanescope.Trace(sketch.finish())


@pytest.mark.parametrize(
    ("arguments", "bound"),
    [
        # It may work for 14 ms, or wait for 8 and work for 6.
        ({"frame": 14, "gpu": 8}, None),
        ({"frame": 14, "gpu": 8, "keeps_calling": True}, "cpu"),
        ({"frame": 14, "gpu": 2}, "cpu"),
        ({"frame": 14, "gpu": 13}, "gpu"),
    ],
)
def test_the_cpu_is_not_blamed_where_it_may_have_waited_for_a_helper_thread(arguments, bound):
    trace = helped_loop(**arguments)
    assert set(trace.stats("frames")["bound"].to_pylist()) == {bound}
    assert list(costs(trace)) == ([f"{bound}-bound"] if bound else [])
    for table in (trace.stats("frames"), trace.explain()):
        assert (b"No bound is given" in table.schema.metadata[b"notes"]) == (bound is None)
    assert (b"cannot tell" in trace.explain().schema.metadata[b"notes"]) == (bound is None)


def test_the_gain_of_a_second_frame_in_flight_is_that_of_the_mended_loop():
    before, after = (loop(6, 8, in_flight).stats("frames")["duration_ns"][-1].as_py() for in_flight in (1, 2))
    assert costs(loop(6, 8, 1))["fence-wait"]["gain_ns"] == pytest.approx(before - after, rel=0.05)


def test_a_range_of_steps_is_those_frames_although_their_gpu_work_runs_later():
    trace = loop(cpu=4, gpu=10)
    assert trace.stats("frames", *trace.span("step:12-13"))["frame"].to_pylist() == [12, 13]
    assert (
        trace.explain(*trace.span("step:12-13"))
        .schema.metadata[b"notes"]
        .startswith(b"2 steady frames take 10 ms")
    )


def test_one_compile_is_found_however_long_the_run():
    trace = loop(cpu=4, gpu=10, compile_at=700, count=1000)
    found = costs(trace)["pipeline-compilation"]
    assert found["cost_ns"] == 50 * MS and "Frame 700 " in found["message"]
    assert trace.sql("SELECT frame FROM frames WHERE stutter").to_pylist() == [{"frame": 700}]


def test_a_present_that_waits_for_the_gpu_gains_from_faster_work():
    sketch = Sketch()
    for start in range(0, 200 * MS, 10 * MS):
        sketch.call("vkQueueSubmit", start + MS, start + MS + 500)  # It only signals.
        key = sketch.call("vkQueueSubmit", start + 2 * MS - 500, start + 2 * MS)
        sketch.batch("scene", start + 2 * MS, start + 9 * MS, key=key)
        sketch.present(start + 2 * MS, start + 10 * MS)
    trace = lanescope.Trace(sketch.finish())
    assert trace.whatif(scale={"name:scene": 0.5})["predicted_ns"] == pytest.approx(6.5 * MS, rel=0.02)
    steps = trace.stats("steps")
    assert steps["step"].to_pylist() == list(range(1, 20)) and set(steps["phase"].to_pylist()) == {"steady"}


@pytest.mark.parametrize("seed", range(5))
def test_cpu_and_gpu_times_equal_a_count_of_nanoseconds(seed):
    rng, sketch, now = random.Random(seed), Sketch(), 0
    queues, presents, waiting, work = [sketch.queue(str(number)) for number in range(3)], [], set(), []
    sketch.range("run", 0, 1)
    for _ in range(150):
        start = now + rng.randrange(1, 9)
        now = start + rng.randrange(1, 9)
        name = rng.choice(
            ["present", "vkQueueSubmit", "vkQueueSubmit", "vkWaitForFences", "vkAllocateMemory"]
        )
        key = sketch.present(start, now) if name == "present" else sketch.call(name, start, now)
        presents += [start] * (name == "present")
        waiting |= set(range(start, now)) if name in ("present", "vkWaitForFences") else set()
        if name == "vkQueueSubmit":
            span = range(began := now + rng.randrange(40), began + rng.randrange(1, 40))
            sketch.batch("work", span.start, span.stop, rng.choice(queues), key)
            work.append((start, span))
    expected = [
        (
            a,
            b - a,
            len({*range(a, b)} - waiting),
            len({ns for at, span in work if a <= at < b for ns in span}),
        )
        for a, b in itertools.pairwise(presents)
    ]
    rows = lanescope.Trace(sketch.finish()).stats("frames").to_pylist()
    assert [(it["start_ns"], it["duration_ns"], it["cpu_ns"], it["gpu_busy_ns"]) for it in rows] == expected
    assert {(it["displayed_ns"], it["dropped"]) for it in rows} == {(None, None)}


def presenting(lengths_ms, pause=None, export=None):
    sketch, now = Sketch(), 0
    for length in (0, *lengths_ms):
        sketch.present(now := now + length * MS, now + 1)
    if pause:
        start, end = ([ms * MS] for ms in pause)
        sketch.builder.add_table("unrecorded", Table.of(UNRECORDED, lane=sketch.host, start=start, end=end))
    if export:
        write_trace(sketch.finish(), export)
    return (lanescope.open(export) if export else lanescope.Trace(sketch.finish())).stats("frames")


def test_percentiles_and_stutters_and_a_heavier_scene_that_is_none():
    table = presenting([*[10] * 50, 19, *[10] * 49, 40, *[10] * 49, *[25] * 49, 60])
    assert [row["frame"] for row in table.to_pylist() if row["stutter"]] == [101, 200]
    assert [row["frame"] for row in table.to_pylist() if row["slowest"]] == [101, 200]
    assert table.schema.metadata[b"notes"].decode().splitlines()[:2] == [
        "200 frames at 70.8 fps: mean 14.12 ms, median 10 ms, p90 25 ms, p95 25 ms, p99 25 ms.",
        "Slowest 1% (2 frames): mean 50 ms, or 20 fps. The slowest is frame 200, with 60 ms.",
    ]


@pytest.mark.parametrize("export", [None, "out.json", "out.pftrace"])
def test_a_pause_is_no_stutter(tmp_path, export):
    table = presenting([10, 10, 500, 10, 10], (25, 515), export and tmp_path / export)
    assert table["frame"].to_pylist() == [1, 2, 4, 5] and b"paused" in table.schema.metadata[b"notes"]


@pytest.mark.parametrize(
    ("fault", "causes"),
    [
        ("none", {"gpu-bound"}),
        ("cpu", {"cpu-bound"}),
        ("presentation", {"presentation-bound"}),
        ("compilation", {"gpu-bound", "pipeline-compilation"}),
        ("fence", {"fence-wait"}),
        ("semaphore", {"semaphore-wait"}),
    ],
)
def test_a_recorded_fault_has_its_finding_and_no_other(fault, causes):
    trace = lanescope.open(RECORDINGS / f"{fault}.lanes")
    assert set(costs(trace)) == causes and len(trace.stats("frames")) == 40


def test_diff_compares_frames(cli):
    status, out, _ = cli(
        "diff", RECORDINGS / "none.lanes", RECORDINGS / "semaphore.lanes", "--format", "json"
    )
    assert status == 0 and '"kind":"step"' in out.replace(" ", "")


@pytest.mark.parametrize("slow_ns", [1_000_000, 90_000_000])
def test_the_report_says_when_a_frames_work_runs_during_the_next(slow_ns):
    sketch, now = Sketch(), 0
    for work_ns in (1_000_000, 1_000_000, slow_ns, 1_000_000, 1_000_000):
        key = sketch.call("vkQueueSubmit", now, now + 1000)
        sketch.batch("Command buffer", now + 1000, now + work_ns, key=key)
        sketch.present(now + 2000, now + work_ns)
        now += work_ns + 5_000_000
    notes = frames_report(sketch.finish(), Query()).notes
    assert any("during the next" in note for note in notes) == (slow_ns > 1_000_000)


def test_a_presentation_bound_program_is_told_to_fix_only_its_late_frames():
    def headline(**arguments):
        verdict = verdict_of(loop(cpu=2, gpu=4, refresh=16, **arguments)._trace)
        return "".join(headline_of(verdict)[2][:3])

    assert headline() == "Presentation sets the pace"
    assert headline(compile_at=20) == "fix first: pipelines compiled in mid-frame"

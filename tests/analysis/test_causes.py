"""Each cause, in made-up loops whose costs are known, and in real recordings."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

from lanescope import LanescopeError
from lanescope.analysis.findings import RULES, explain, sampling, verdict_of
from lanescope.analysis.findings.remedies import remedy_for
from lanescope.analysis.stacks.user_lines import inner_paths
from lanescope.analysis.whatif import whatif
from lanescope.formats.known_code import KernelFault, kernel_fault, traits_of
from lanescope.loading.opening import open_traces
from sketch import Sketch

MS, US = 1_000_000, 1_000
LIBRARY = "/env/site-packages"
STEPS = 20
ADD = "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>>"


class Program:
    """One thread and one stream. `stacks` says whether it is sampled."""

    def __init__(self, stacks=True):
        self.sketch, self.stacks, self.now, self.done = Sketch(), stacks, 0, 0

    def _stack(self, line, inside=""):
        return f"main /p/a.py:{line}{inside and ' > ' + inside}" if self.stacks else ""

    def _call(self, name, end, line):
        key = self.sketch.call(name, self.now, end, stack=self._stack(line))
        self.work(end - self.now, line)
        return key

    def work(self, ns, line, inside=""):
        if self.stacks:
            self.sketch.sample(self._stack(line, inside), self.now, self.now + ns)
        self.now += ns

    def launch(self, name, ns, line=20):
        key = self._call("cudaLaunchKernel", self.now + 5 * US, line)
        start = max(self.now, self.done)
        self.sketch.kernel(name, start, start + ns, key=key)
        self.done = start + ns

    def copy(self, name, size, line, blocks=False):
        start = max(self.now + 5 * US, self.done)
        self.done = start + 2 * US
        key = self._call("cudaMemcpyAsync", self.done if blocks else self.now + 5 * US, line)
        self.sketch.copy(f"Memcpy {name}", start, self.done, size, key=key)

    def upload(self, line=15):
        self.copy("HtoD (Pinned -> Device)", 1 << 20, line)

    def wait(self, line=30):
        self._call("cudaStreamSynchronize", max(self.now, self.done) + 2 * US, line)

    def run(self, step, count=STEPS):
        for number in range(count):
            start = self.now
            step(self, number)
            self.sketch.range("step", start, self.now)
        return self.sketch.finish()


def loop(
    before=lambda program, number: None, after=lambda program, number: None, *, stacks=True, count=STEPS
):
    """Steps that upload a batch, compute for 10 ms and wait."""

    def step(program, number):
        before(program, number)
        program.upload()
        program.launch("forward", 10 * MS)
        program.wait()
        after(program, number)

    return Program(stacks).run(step, count)


def causes(trace):
    return {finding.cause: finding for finding in verdict_of(trace).main_findings}


def test_a_healthy_loop_has_no_finding_and_names_its_largest_kernel():
    verdict = verdict_of(loop())
    assert not verdict.findings and verdict.gain_ns is None
    assert (
        verdict.summary[0] == "20 steady steps take 10 ms each, and the GPU is busy for over 99% of the time."
    )
    assert "“forward”" in verdict.summary[2]


@pytest.mark.parametrize(
    ("frames", "cause", "remedy"),
    [
        (
            f"_BaseDataLoaderIter.__next__ {LIBRARY}/torch/utils/data/dataloader.py:1",
            "data-loading",
            "num_workers",
        ),
        (
            f"_compile {LIBRARY}/torch/_dynamo/convert_frame.py:1 > forward /p/m.py:3",
            "compilation",
            "TORCH_LOGS",
        ),
        (f"backend_compile {LIBRARY}/jax/_src/compiler.py:1", "compilation", "jax.jit"),
        (f"save {LIBRARY}/torch/serialization.py:1", "checkpoint", "async_save"),
        ("Logger.info /usr/lib/python3.12/logging/__init__.py:1", "logging", "Log every"),
        (f"ArrayImpl.__float__ {LIBRARY}/jax/_src/array.py:1", "readback", "JAX arrays"),
        (
            f"_load <frozen importlib._bootstrap>:1 > <module> {LIBRARY}/torch/_dynamo/convert_frame.py:1",
            "imports",
            "Import",
        ),
        (f"tqdm.__iter__ {LIBRARY}/tqdm/std.py:1", "host-work", "another thread"),
    ],
)
def test_library_frames_give_the_cause_the_line_and_the_remedy(frames, cause, remedy):
    found = causes(loop(after=lambda program, _: program.work(4 * MS, 40, frames)))
    assert list(found) == [cause] and found[cause].line.line == 40 and remedy in found[cause].remedy
    assert found[cause].step_cost_ns == pytest.approx(4 * MS, rel=0.06)
    assert found[cause].gain_ns == pytest.approx(4 * MS, rel=0.06)


@pytest.mark.parametrize("name", ["wandb", "rich", "loggers", "torch", "jax"])
def test_a_folder_around_the_code_that_is_named_after_a_library_changes_nothing(name):
    def verdict(folder):
        frames = (
            f"fit /{folder}/lib/python3.12/site-packages/scipy/a.py:1 > run /{folder}/lib/python3.12/b.py:1"
        )
        program = loop(after=lambda program, _: program.work(4 * MS, 40, frames))
        return [(finding.cause, finding.remedy) for finding in causes(program).values()]

    assert verdict(f"envs/{name}") == verdict("envs/plain") != []


def test_the_users_own_folders_are_no_library():
    sketch = Sketch()
    sketch.sample("main /home/rich/jax/train.py:1 > step /home/rich/jax/models/net.py:2", 0, MS)
    assert sorted(inner_paths(sketch.finish())) == ["/models/net.py", "/train.py"]


def test_a_loop_that_runs_under_an_import_is_not_importing():
    frames = "_load <frozen importlib._bootstrap>:1 > train /p/b.py:7"
    found = causes(loop(after=lambda program, _: program.work(4 * MS, 40, frames)))
    assert list(found) == ["host-work"] and str(found["host-work"].line) == "b.py:7"


def test_garbage_collection_is_taken_out_of_the_work_that_it_interrupts():
    def after(program, number):
        if number % 5 == 2:
            program.sketch.runtime("Garbage collection", program.now, program.now + 30 * MS)
            program.work(30 * MS, 40, f"save {LIBRARY}/torch/serialization.py:1")

    (finding,) = causes(loop(after=after)).values()
    assert (finding.cause, finding.rule) == ("garbage-collection", "slow-step")
    assert finding.evidence.gaps.total == 4 * 30 * MS


def test_one_gap_is_split_into_the_work_after_a_step_and_the_input_of_the_next():
    verdict = verdict_of(loop(lambda it, _: it.work(6 * MS, 12), lambda it, _: it.work(3 * MS, 40)))
    assert [(one.cause, one.line.line) for one in verdict.fixes] == [("data-loading", 12), ("host-work", 40)]
    assert verdict.gain_ns == pytest.approx(9 * MS, rel=0.02)
    assert verdict.summary[1] == "The largest costs are data loading (a.py:12) and host work (a.py:40)."
    assert verdict.summary[2].startswith("Fixing both would bring a step from 19 ms to about 10")


def test_with_no_stacks_loading_and_checkpoints_are_found_by_their_copies():
    def after(program, number):
        for _ in range(40 if number % 10 == 4 else 0):
            program.copy("DtoH (Device -> Pageable)", 1 << 20, 40, blocks=True)
            program.work(MS, 40)

    found = causes(loop(lambda program, _: program.work(6 * MS, 12), after, stacks=False))
    assert set(found) == {"data-loading", "checkpoint"} and "probably" in found["data-loading"].message
    # With no stacks, the loading that follows a checkpoint cannot be told from its writing.
    assert 2 * 40 * MS <= found["checkpoint"].cost_ns <= 2 * 50 * MS


def test_many_reads_cost_the_host_work_that_they_expose():
    def step(program, _):
        program.work(8 * MS, 12)
        program.upload()
        program.launch("forward", 10 * MS)
        for _ in range(10):
            program.launch("norm", 2 * US, 27)
            program.copy("DtoH (Device -> Pinned)", 4, 27)
            program.wait(27)

    trace = Program().run(step)
    finding = causes(trace)["readback"]
    assert finding.line.line == 27 and "10 times a step" in finding.message
    assert finding.gain_ns == pytest.approx(8 * MS, rel=0.05)
    assert whatif(trace, {}, ["cause:readback"], [], False)["gain_ns"] == finding.gain_ns


@pytest.mark.parametrize(
    ("names", "cause", "gain_ns"),
    [
        (["ampere_sgemm_128x64_nn"], "precision", 2_600 * US),
        (["cudnn::nchwToNhwcKernel"], "layout", 4 * MS),
        ([ADD] * 4, "unfused", 2_667 * US),
    ],
)
def test_slow_kernels_are_found_by_their_names(names, cause, gain_ns):
    def step(program, _):
        program.launch("attention", 6 * MS)
        for name in names:
            program.launch(name, 4 * MS // len(names), 21)
        program.wait()

    found = causes(Program().run(step))
    assert list(found) == [cause] and found[cause].line.line == 21
    assert found[cause].gain_ns == pytest.approx(gain_ns, rel=0.01)


@pytest.mark.parametrize(
    "name",
    [
        "sm90_xmma_gemm_f32f32_tf32f32_f32_nt_n_tilesize128x256x32",
        "cutlass_80_tensorop_s1688gemm_128x128_16x5_nn_align4",
        "ampere_bf16_s16816gemm_bf16_128x128_ldg8_f2f_nn",
        "maxwell_sgemm_128x64_nn",
        "triton_poi_fused_add_0",
        "void at::native::multi_tensor_apply_kernel<>",
    ],
)
def test_kernels_that_are_already_mended_have_no_fault(name):
    assert kernel_fault(name) == KernelFault.NONE


def test_idle_time_with_no_known_cause_is_still_reported():
    sketch = Sketch()
    for number in range(STEPS):
        sketch.kernel("work", number * 10 * MS, number * 10 * MS + MS)
    (finding,) = verdict_of(sketch.finish()).fixes
    assert (finding.cause, finding.cost_ns, finding.gain_ns) == ("unknown", (STEPS - 1) * 9 * MS, None)


def test_unexplained_idle_time_goes_to_the_line_that_waits_longest_not_most_often():
    def step(program, number):
        program.done += 5 * MS
        program.launch("held", 100 * US, line=11)
        for _ in range(9):
            program.done += 150 * US
            program.launch("late", 100 * US, line=12)
        program.now = program.done

    assert causes(Program().run(step))["unknown"].line.line == 11


def test_a_stall_that_two_lines_share_is_as_long_as_its_pieces_together():
    def before(program, number):
        for _ in range(10):
            program.work(MS, 11)
            program.work(MS // 2, 12)
        program.launch("fill", 10 * US)

    found = {it.line.line: it for it in verdict_of(loop(before)).findings if it.cause == "host-work"}
    assert "1 stall a step, of up to 10 ms" in found[11].message
    assert "1 stall a step, of up to 5 ms" in found[12].message


def test_a_range_within_a_step_or_before_the_origin_is_not_told_as_whole_steps():
    trace = loop(lambda program, number: program.work(10 * MS, 11))
    assert verdict_of(trace).summary[0].endswith("busy for 50% of the time.")
    assert verdict_of(trace, 42 * MS, 46 * MS).summary[0].endswith("busy for 0% of the 4 ms in this range.")
    program = Program()
    program.sketch.sample("main /p/a.py:1", -50 * MS, 0)
    trace = program.run(lambda program, number: program.launch("forward", MS))
    assert "lines report" in verdict_of(trace, -50 * MS, 0).summary[1]


def test_a_cause_that_points_at_no_work_cannot_be_changed():
    trace = open_traces([Path(__file__).parents[1] / "fixtures/misleading/own_all_reduce"])
    with pytest.raises(LanescopeError, match="'straggler' points at no work"):
        whatif(trace, {"cause:straggler": 0}, [], [], False)


def test_steps_with_extra_gpu_work_are_reported():
    def after(program, number):
        if number == 9:
            program.launch("evaluate", 50 * MS, 44)
            program.wait(45)

    (finding,) = causes(loop(after=after)).values()
    assert (finding.cause, finding.line.line, finding.cost_ns) == ("slow-step", 44, 50 * MS)


def test_the_remedy_is_for_the_framework_that_launches_the_work_and_not_what_it_already_does():
    traits = traits_of({"cupy_add__float32_float32_float32"}, {f"{LIBRARY}/torch/utils/data/dataloader.py"})
    assert "cupy.fuse" in remedy_for("launch-bound", traits)
    assert "already" in remedy_for("launch-bound", traits_of({"cudaGraphLaunch", ADD}, set()))


def test_every_cause_has_a_remedy_for_any_program():
    assert all(remedy_for(rule.cause, set()) for rule in RULES)


@pytest.mark.parametrize("seed", range(2))
def test_a_sample_of_the_steps_gives_about_the_same_costs(seed, monkeypatch):
    chance = random.Random(seed)

    def after(program, _):
        if chance.random() < 0.01:
            program.work(chance.randint(100, 900) * MS, 40, f"save {LIBRARY}/torch/serialization.py:1")

    trace = loop(lambda program, _: program.work(chance.randint(2, 9) * MS, 12), after, count=800)
    exact = causes(trace)
    monkeypatch.setattr(sampling, "MOST_WORK", 384)
    monkeypatch.setattr(sampling, "_LEAST_WORK_PER_STREAM", 8)
    verdict = verdict_of(replace(trace))
    assert "estimated from" in verdict.notes[0]
    assert {one.cause: one.cost_ns for one in verdict.main_findings} == {
        cause: pytest.approx(finding.cost_ns, rel=0.15) for cause, finding in exact.items()
    }


@pytest.mark.parametrize(
    ("name", "first", "others", "absent"),
    [
        ("finetune", "data-loading", {"readback", "precision"}, set()),
        ("finetune-loader-norms-amp", "launch-bound", set(), {"data-loading", "readback", "precision"}),
        ("generate", "launch-bound", set(), set()),
        ("vision", "data-loading", {"checkpoint", "layout"}, {"pageable-copy", "readback"}),
        ("solver", "unfused", {"launch-bound", "readback"}, set()),
        ("ragged", "compilation", set(), {"allocation", "synchronisation"}),
    ],
)
def test_everyday_programs_with_no_stacks(shared_traces, name, first, others, absent):
    findings = verdict_of(open_traces([shared_traces / f"everyday/{name}.lanes"])).main_findings
    found = [finding.cause for finding in findings]
    assert found[0] == first and others <= set(found) and not absent & set(found)
    assert not any("pin_memory" in finding.remedy for finding in findings)


@pytest.mark.parametrize(("name", "rank"), [("own_all_reduce", "rank 1"), ("delay_passed_on", "rank 3")])
def test_the_straggler_is_the_rank_where_the_delay_begins(shared_traces, name, rank):
    first = verdict_of(open_traces([shared_traces / "misleading" / name])).fixes[0]
    assert (first.cause, first.subject) == ("straggler", rank)
    assert first.step_cost_ns == pytest.approx(MS, rel=0.15)


@pytest.mark.parametrize(
    "name",
    [
        "healthy_loop.json",
        "middle_steps_lost.json",
        "impossible_kernel.json",
        "profiler_starts_early.json",
        "two_profiling_cycles",
    ],
)
def test_nothing_rests_on_unrecorded_time(shared_traces, name):
    verdict = verdict_of(open_traces([shared_traces / "misleading" / name]))
    assert not verdict.findings and verdict.busy_share > 0.98


def test_a_run_that_mostly_communicates_says_so(shared_traces):
    first = verdict_of(open_traces([shared_traces / "public/rocprofv3_results.json.gz"])).fixes[0]
    assert first.cause == "communication" and first.remedy.startswith("Send less")


def test_the_command_opens_with_three_sentences_and_its_json_is_costliest_first(cli):
    file = Path(__file__).parent / "fixtures/host-stall.faulty.lanes"
    opening, finding, closing = cli("explain", file)[1].split("\n\n")
    assert [line.split()[0] for line in opening.splitlines()] == ["20", "The", "Fixing"]
    assert finding.startswith("1. Host work: a fix gains 2") and closing.startswith("Start-up takes 468 ms")
    rows = json.loads(cli("explain", file, "--format", "json")[1])
    assert [(row["cause"], row["gain_ns"] is None) for row in rows] == [
        ("start-up", True),
        ("host-work", False),
    ]
    table = explain(open_traces([file]))
    assert rows == table.to_pylist() and table.schema.metadata[b"notes"].decode() == opening


@pytest.mark.parametrize(("allocating_ns", "cause"), [(8 * MS, "host-work"), (2 * MS, "data-loading")])
def test_a_gap_before_input_is_not_data_loading_if_another_thread_allocates_for_most(allocating_ns, cause):
    sketch = Sketch()
    for start in range(0, STEPS * 15 * MS, 15 * MS):
        sketch.range("step", start, start + 15 * MS)
        sketch.call("cuMemHostAlloc", start + MS, start + MS + allocating_ns, tid=2)
        key = sketch.call("cuMemcpyHtoDAsync", start + 10 * MS, start + 10 * MS + 5 * US)
        sketch.copy(
            "Memcpy HtoD (Pinned -> Device)", start + 10 * MS + 5 * US, start + 11 * MS, 1 << 24, key=key
        )
        key = sketch.call("cuLaunchKernel", start + 10 * MS + 10 * US, start + 10 * MS + 15 * US)
        sketch.kernel("update", start + 11 * MS, start + 15 * MS, key=key)
    first = verdict_of(sketch.finish()).main_findings[0]
    assert first.cause == cause
    assert ("cuMemHostAlloc" in first.subject) == (cause == "host-work")


def test_the_longest_stall_in_ragged_is_named_after_its_allocation(shared_traces):
    findings = verdict_of(open_traces([shared_traces / "everyday/ragged.lanes"])).main_findings
    assert [one.cause for one in findings if "cuMemHostAlloc" in one.message] == ["host-work"]

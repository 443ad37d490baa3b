"""The recorder on a real GPU."""

import importlib.util
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gpu_support import PROGRAMS, build, framework, needs, needs_gpu, record
from recorder_support import check_pipeline, eventually, read_saved, read_spool, running

pytestmark = [needs_gpu, pytest.mark.usefixtures("in_own_folder")]


@pytest.fixture(scope="session")
def launches(tmp_path_factory):
    return build(PROGRAMS / "launches.cu", tmp_path_factory.mktemp("cuda"))


def counted_kernels(run):
    """The kernels whose launching call lies inside the range `counted`."""
    (counted,) = run.events("range", "counted")
    calls = {
        it["id"] for it in run.events("api") if counted["start_ns"] <= it["start_ns"] <= counted["end_ns"]
    }
    kernels = run.events("kernel")
    assert all(kernel["launched_by"] is not None for kernel in kernels)
    return [kernel for kernel in kernels if kernel["launched_by"] in calls]


@pytest.mark.alone
@needs("cupy")
def test_the_pipeline_has_its_known_contents():
    check_pipeline(record(sys.executable, PROGRAMS / "pipeline.py"))


@needs("cupy")
def test_the_demo_uses_several_streams():
    subprocess.run([sys.executable, "-m", "lanescope", "demo", "--no-window", "-o", "run.lanes"], check=True)
    run = read_saved("run.lanes")
    assert len(run.lanes("stream")) >= 3 and run.count("copy") and run.count("kernel")
    assert run.warnings == ""


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        pytest.param("cupy_adds", "cupy_add", marks=needs("cupy")),
        pytest.param("torch_eager", "CUDAFunctorOnSelf_add", marks=needs("torch")),
        pytest.param("torch_compiled", "triton_poi_fused", marks=needs("torch")),
        pytest.param("torch_graph", "CUDAFunctorOnSelf_add", marks=needs("torch")),
        pytest.param("jax_jit", "fusion", marks=needs("jax")),
        pytest.param("triton_kernel", "double", marks=needs("triton")),
    ],
)
def test_each_framework_gives_its_100_kernels(name, kernel):
    run = framework(name)
    assert [kernel in found["name"] for found in counted_kernels(run)] == [True] * 100
    assert run.warnings == ""


@needs("torch")
def test_data_loader_workers_get_their_own_lanes_and_operators_without_shapes():
    run = framework("torch_loader", options=["--torch-ops"])
    assert ["shapes" in run.args(it) for it in run.events("range", "aten::ones")] == [False] * 100
    assert ["shapes" in run.args(it) for it in run.events("range", "aten::add_")] == [True] * 100
    loads = run.events("range", "load")
    assert (len(loads), len({load["lane"] for load in loads}), len(counted_kernels(run))) == (100, 2, 100)
    assert run.warnings == ""


@needs("torch")
def test_a_rank_under_torchrun():
    run = framework("torch_nccl", "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")
    assert sum("OnSelf_add" in kernel["name"] for kernel in counted_kernels(run)) == 100
    calls = [(name, collective, ranks, size) for name, collective, _, ranks, size in run.collectives()]
    assert calls.count(("ncclAllReduce", "allreduce", 1, 256 * 4)) == 100
    assert [lane.attrs["rank"] for lane in run.lanes("process") if "rank" in lane.attrs] == [0]
    assert run.warnings == ""


@needs("torch")
def test_each_nccl_call_has_its_collective_ranks_and_bytes():
    run = framework("nccl_calls")
    found = run.collectives()
    assert [(name, collective, ranks, size) for name, collective, _, ranks, size in found] == [
        ("ncclAllReduce", "allreduce", 1, 400),
        ("ncclAllGather", "all_gather", 1, 800),
        ("ncclReduceScatter", "reduce_scatter", 1, 1200),
        ("ncclBroadcast", "broadcast", 1, 1600),
        ("ncclReduce", "reduce", 1, 2000),
        ("ncclAlltoAll", "all_to_all", 1, 2400),
        ("ncclGather", "gather", 1, 2800),
        ("ncclScatter", "scatter", 1, 3200),
        ("ncclSend", "send", 1, 3600),
        ("ncclRecv", "recv", 1, 3600),
    ]
    assert len({group for _, _, group, _, _ in found} - {None}) == 1
    assert run.args(run.events("range", "ncclAllReduce")[0])["Reduction operation"] == "Max"
    assert run.warnings == ""


@needs("torch")
def test_torch_ops_labels_each_operator():
    run = framework("torch_eager", options=["--torch-ops"])
    assert (run.names("range")["aten::add_"], len(counted_kernels(run))) == (100, 100)


@needs("torch")
def test_torch_profiler_still_works_and_is_named():
    run = framework("torch_profiler")
    assert len(counted_kernels(run)) == 100
    assert "torch.profiler" in run.warnings


@needs("triton")
def test_the_cupti_of_cuda_12_records_too(launches, monkeypatch):
    triton = Path(importlib.util.find_spec("triton").origin).parent
    monkeypatch.setenv("LANESCOPE_CUPTI", str(next(triton.rglob("libcupti.so.12"))))
    run = record(launches, "1", "1000", "return")
    assert run.count("kernel") == 1000


@pytest.mark.parametrize(
    ("ending", "status", "kernels"),
    [
        ("return", 0, 2000),
        ("_exit", 0, 2000),
        ("exec", 0, 4000),
        ("kill", 137, 2000),
        ("segfault", 139, 2000),
        ("assert", 3, 2000),
    ],
)
def test_finished_work_survives_any_ending(launches, ending, status, kernels):
    run = record(launches, "2", "1000", ending, status=status)
    assert (run.names("kernel")["counted()"], run.count("api", "LaunchKernel")) == (
        kernels,
        kernels + (ending == "assert"),
    )
    assert bool(run.warnings) == bool(status), run.warnings


def test_cuda_profiler_start_and_stop_choose_the_work(launches):
    run = record(launches, "1", "100", "profile", options=["--capture-range", "cudaProfilerApi"])
    assert run.names("kernel") == {"profiled()": 10}
    assert run.count("api", "LaunchKernel") == 10


@pytest.mark.parametrize(("apis", "calls"), [("chosen", 60), ("none", 0)])
def test_an_nvtx_range_chooses_the_work(launches, apis, calls):
    run = record(launches, "1", "100", "steps", options=["--capture-range", "step:100-105", "--apis", apis])
    assert (run.names("kernel"), run.count("api", "LaunchKernel")) == ({"profiled()": 60}, calls)


@pytest.mark.parametrize("apis", ["chosen", "none"])
@pytest.mark.parametrize("attempt", range(2))
def test_pausing_in_the_middle_of_calls_spoils_nothing(launches, apis, attempt):
    with running("--apis", apis, "--", launches, "1", "100", "steps") as process:
        process.stdout.readline()
        for order in (signal.SIGUSR1, signal.SIGUSR2) * 12:
            time.sleep(0.045)
            process.send_signal(order)
        assert process.wait() == 0
    run = read_saved("run.lanes")
    kernels, since_ns = run.events("kernel"), run.events("range")[-100]["start_ns"]
    assert len(kernels) < 15000
    assert sum(kernel["start_ns"] > since_ns for kernel in kernels) == 1000
    if apis == "chosen":
        assert len({kernel["launched_by"] for kernel in kernels} - {None}) == len(kernels)
        assert sum(call["start_ns"] > since_ns for call in run.events("api", "Launch")) == 1000


def test_a_long_kernel_keeps_its_time_and_so_does_the_work_behind_it(launches):
    run = record(launches, "1", "100", "slow")
    seconds = [kernel["duration_ns"] / 1e9 for kernel in run.events("kernel", "spins")]
    assert (seconds, run.warnings) == (pytest.approx([12, 1], abs=0.01), "")


@pytest.mark.parametrize(("ending", "beside"), [("hang", 0), ("hang-beside", 3)])
def test_a_hung_job_shows_what_finished_and_what_did_not(launches, ending, beside):
    with running("--", launches, "1", "100", ending) as process:
        for _ in range(2):
            process.stdout.readline()
        began = time.monotonic()
        eventually(lambda: read_spool("run.lanes").count("mark"), 20)
        print(f"listed after {time.monotonic() - began:.2f} s")
        eventually(lambda: read_spool("run.lanes").count("kernel") == 105 + beside, 20)
        live = read_spool("run.lanes")
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 143
    for run in (live, read_saved("run.lanes")):
        assert run.names("kernel") == {"counted()": 105 + beside}
        assert run.names("mark") == {"Unfinished: spins(long long)": 1}


def test_a_million_launches_beside_an_endless_kernel_are_all_kept(launches):
    with running("--", launches, "1", "100", "hang-beside-many") as process:
        for _ in range(3):
            process.stdout.readline()
        time.sleep(0.5)
        process.send_signal(signal.SIGTERM)
        process.wait()
    run = read_saved("run.lanes")
    unfinished = run.count("mark")
    print(f"{unfinished} marked unfinished")
    assert run.trace.counts["kernel"] + unfinished == 10**6 + 106 and unfinished < 1000


def test_counter_lanes_come_from_nvml_and_from_allocations(launches):
    run = record(launches, "1", "100", "steps")
    assert max(run.counter("Allocated memory")) == 64 << 20
    assert 10 < max(run.counter("Power")) < 2000 and 100 < max(run.counter("SM clock")) < 5000
    assert 0 < max(run.counter("Utilisation")) <= 100
    assert max(run.counter("Memory in use")) > 64 << 20


@pytest.mark.alone
def test_ten_million_launches_from_eight_threads(launches):
    bare_kb = int(subprocess.check_output([launches, "8", "10000", "return"]).split()[-1])
    with running("--", launches, "8", "1250000", "return") as process:
        early_kb, late_kb = int(process.stdout.readline()), int(process.stdout.readline())
        ended = time.monotonic()
        eventually(Path("run.lanes").exists)
        saving_seconds = time.monotonic() - ended
        assert process.wait() == 0
        print(f"record ended after {time.monotonic() - ended:.1f} s")
    print(f"peak kB: {bare_kb} bare, {early_kb} early, {late_kb} late; saved in {saving_seconds:.1f} s")
    run = read_saved("run.lanes")
    assert (run.trace.counts["kernel"], len(run.trace.events.linked) >= 10**7, run.warnings) == (
        10**7,
        True,
        "",
    )
    assert late_kb - bare_kb < 100_000 and late_kb - early_kb < 20_000
    assert saving_seconds < 10

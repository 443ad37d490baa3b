"""The CUPTI path, against the stand-in library."""

import shutil
import sys

import pytest

from lanescope.model.schema import NONE
from lanescope_capture.launch import library

EVERYTHING = """
    import ctypes
    gpu.start()
    gpu.launch("_Z5saxpyifPfS_", stream=7, ns=5000)
    gpu.copy(8, 5 << 30, gpu.HTOD, gpu.PINNED, gpu.DEVICE)
    gpu.copy(8, 16, gpu.DTOH, gpu.DEVICE, gpu.PAGEABLE)
    gpu.copy(8, 32, gpu.PTOP, gpu.DEVICE, gpu.DEVICE)
    gpu.cupti.standin_memset(7, 1024)
    gpu.cupti.standin_record_event(99, 7)
    gpu.cupti.standin_record_event(99, 8)
    gpu.cupti.standin_record_event(55, 7)
    gpu.cupti.standin_wait_event(7, 99)
    gpu.cupti.standin_record_event(99, 7)
    gpu.cupti.standin_synchronize(7)
    gpu.cupti.standin_get_device()
    for size in (1000, 500, -1000):
        gpu.cupti.standin_allocate(ctypes.c_int64(size))
"""


def test_work_arrives_with_its_details_and_its_call(record):
    run = record(EVERYTHING)
    calls = {event["id"]: event["name"] for event in run.events("api")}
    work = run.events(["kernel", "copy", "memset"])
    sizes = run.trace.details.bytes[run.trace.events.detail]
    assert [(it["name"], it["lane"], calls[it["launched_by"]], sizes[it["id"]]) for it in work] == [
        ("saxpy(int, float, float*, float*)", "Stream 7 (COMPUTE)", "cudaLaunchKernel", NONE),
        ("Memcpy HtoD (Pinned -> Device)", "Stream 8 (COPY)", "cudaMemcpyAsync", 5 << 30),
        ("Memcpy DtoH (Device -> Pageable)", "Stream 8 (COPY)", "cudaMemcpyAsync", 16),
        ("Memcpy PtoP (Device -> Device)", "Stream 8 (COPY)", "cudaMemcpyAsync", 32),
        ("Memset (Device)", "Stream 7 (COMPUTE)", "cudaMemsetAsync", 1024),
    ]
    assert work[0]["duration_ns"] == pytest.approx(5000, abs=5)
    assert run.args(work[0]) == {
        "grid": [2147483647, 65535, 3],
        "block": [1024, 2, 64],
        "registers per thread": 255,
        "shared memory": 149152,
    }
    assert run.args(work[3]) == {"from GPU": 0, "to GPU": 1}
    assert [lane.label for lane in run.lanes("gpu")] == ["GPU 0: Stand-in GPU"]
    assert run.counter("Allocated memory") == [1000, 1500, 500]
    assert run.count("overhead", "Writing the spool") > 0
    assert run.warnings == ""


def test_a_wait_names_the_last_record_of_its_event(record):
    run = record(EVERYTHING)
    stream = {lane.number: lane.id for lane in run.lanes("stream")}
    (wait,), (synchronize,) = run.events("api", "WaitEvent"), run.events("api", "Synchronize")
    assert run.trace.waits.rows() == [
        (wait["id"], run.events("api", "EventRecord")[1]["id"], stream[8], stream[7]),
        (synchronize["id"], NONE, stream[7], NONE),
    ]
    assert [event["launched_by"] for event in run.events("sync")] == [wait["id"], synchronize["id"]]


def test_a_wait_names_no_record_from_before_a_gap(record):
    run = record(
        """
        gpu.start()
        with nvtx.annotate("step"):
            gpu.launch("k"); gpu.cupti.standin_record_event(5, 7); gpu.cupti.standin_synchronize_event(5)
        gpu.cupti.standin_record_event(5, 8)
        with nvtx.annotate("step"):
            gpu.cupti.standin_synchronize_event(5)
        """,
        *("--capture-range", "step"),
    )
    assert run.trace.waits["record"].tolist() == [run.events("api", "EventRecord")[0]["id"], NONE]


@pytest.mark.parametrize(("apis", "calls", "others"), [("chosen", 11, 0), ("all", 12, 1), ("none", 0, 0)])
def test_apis_chooses_the_calls(record, apis, calls, others):
    run = record(EVERYTHING, "--apis", apis)
    assert (run.count("api"), run.count("api", "cudaGetDevice"), run.count("kernel")) == (calls, others, 1)


@pytest.mark.parametrize("apis", ["chosen", "all"])
def test_calls_are_chosen_whatever_their_prefix_or_suffix(record, monkeypatch, apis):
    chosen = ["__cudaLaunchKernel", "cudaMemcpyWithAttributesAsync", "cudaMemDiscardAndPrefetchBatchAsync"]
    others = ["cudaGraphMemcpyNodeGetParams", "cudaFuncSetAttribute"]
    names = [f"{name}_ptsz_v13000" for name in [*chosen, *others, "__cudaRegisterFatBinary"]]
    monkeypatch.setenv("STANDIN_CALLS", " ".join(names))
    run = record("gpu.start()\nfor index in range(6): gpu.cupti.standin_call(index)", "--apis", apis)
    assert [call["name"] for call in run.events("api")] == chosen + (others if apis == "all" else [])


def test_waits_through_the_driver_name_the_device_or_the_event(record):
    run = record("""
        gpu.start(); gpu.launch("k")
        gpu.cupti.standin_record_event(5, 7)
        gpu.cupti.standin_synchronize_event(5)
        gpu.cupti.standin_synchronize_device()
    """)
    _, recorded, for_event, for_device = (call["id"] for call in run.events("api"))
    assert run.trace.waits.rows() == [
        (for_event, recorded, run.lanes("stream")[0].id, NONE),
        (for_device, NONE, run.lanes("gpu")[0].id, NONE),
    ]
    assert [wait["name"] for wait in run.events("sync")] == ["Event Sync", "Context Sync"]


def test_no_gpu_leaves_cupti_alone(record):
    run = record("gpu.start(); gpu.launch('k'); nvtx.mark('m')", "--no-gpu")
    assert (run.count("kernel"), run.count("mark")) == (0, 1)
    assert "There is no GPU work: --no-gpu was given" in run.warnings


def test_work_that_never_finished_is_marked_and_not_timed(record):
    run = record("gpu.start(); gpu.launch('done'); gpu.launch('stuck', ns=-1); gpu.launch('queued', ns=-1)")
    assert run.names("kernel") == {"done": 1}
    assert [(mark["name"], mark["launched_by"]) for mark in run.events("mark")] == [
        ("Unfinished: stuck", run.events("api")[1]["id"]),
        ("Unfinished: queued", run.events("api")[2]["id"]),
    ]
    assert "2 launches" in run.warnings and "starting with stuck" in run.warnings


def test_cupti_is_found_in_the_targets_own_packages(record, native, tmp_path):
    wheel = tmp_path / "site-packages/nvidia/cu13/lib"
    wheel.mkdir(parents=True)
    shutil.copy(native.folder / "libcupti.so.13", wheel)
    shutil.copy(native.folder / "libcuda.so.1", tmp_path / "site-packages/extension.so")
    # Without `site`, this Python sees no packages of ours.
    code = f"""if True:
        import ctypes
        ctypes.CDLL("{tmp_path}/site-packages/extension.so").cuInit(0)
        assert "{wheel}" in open("/proc/self/maps").read()
        ctypes.CDLL("{wheel}/libcupti.so.13").standin_launch(b"found", 7, ctypes.c_int64(1))
    """
    run = record([sys.executable, "-S", "-c", code])
    assert run.names("kernel") == {"found": 1}


@pytest.mark.parametrize(("refusing", "kernels"), [("libcupti.so.13", 1), ("libcupti.so", 0)])
def test_the_next_cupti_is_tried_when_one_refuses_the_card(
    record, native, tmp_path, monkeypatch, refusing, kernels
):
    older = tmp_path / "site-packages/nvidia/cuda_cupti/lib/libcupti.so.12"
    for path in (older, tmp_path / "site-packages/nvidia/cu13/lib/libcupti.so.13"):
        path.parent.mkdir(parents=True)
        shutil.copy(native.folder / "libcupti.so.13", path)
    shutil.copy(native.folder / "libcuda.so.1", tmp_path / "site-packages/extension.so")
    monkeypatch.setenv("STANDIN_REFUSING_FILE", refusing)
    # A real CUPTI must not be tried on the stand-in driver.
    monkeypatch.setattr(library, "cupti_folders", list)
    for toolkit in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(toolkit, raising=False)
    code = f"""if True:
        import ctypes
        driver = ctypes.CDLL("{tmp_path}/site-packages/extension.so")
        driver.cuInit(0)
        assert "{older}" in open("/proc/self/maps").read()
        driver.standin_launch(b"on Volta", 7, ctypes.c_int64(1))
    """
    run = record([sys.executable, "-S", "-c", code])
    assert (run.count("kernel"), "Volta and older cards need" in run.warnings) == (kernels, not kernels)


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("STANDIN_ERROR", "35", "Control Panel" if sys.platform == "win32" else "NVreg_RestrictProfiling"),
        ("STANDIN_ERROR", "39", "another profiler"),
        ("STANDIN_ERROR", "15", "does not fit this driver"),
        ("STANDIN_DRIVER_VERSION", "12040", "has CUDA 12.4. Run `pip install nvidia-cuda-cupti-cu12`"),
    ],
)
def test_a_cupti_that_cannot_work_is_named_with_the_fix(record, monkeypatch, variable, value, said):
    monkeypatch.setenv(variable, value)
    run = record("gpu.start(); gpu.launch('k'); nvtx.mark('still recorded')")
    assert said in run.warnings
    assert (run.count("kernel"), run.count("mark")) == (0, 1)


def test_a_missing_cupti_is_named_with_the_fix(record, monkeypatch):
    monkeypatch.setenv("LANESCOPE_CUPTI", "/nowhere/libcupti.so.13")
    assert (
        "CUPTI was not found. Run `pip install nvidia-cuda-cupti`" in record("gpu.driver.cuInit(0)").warnings
    )

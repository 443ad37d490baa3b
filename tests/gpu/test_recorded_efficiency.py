"""A large bfloat16 product's rate and counters, against CUDA events; `-s` shows the figures."""

import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pynvml
import pytest

import lanescope
from gpu_support import PROGRAMS, needs, needs_gpu, record

pytestmark = [needs_gpu, needs("torch"), pytest.mark.alone]


@pytest.fixture(scope="module")
def products(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("products")):
        run = record(sys.executable, PROGRAMS / "products.py", "rate", options=["--torch-ops"])
        return run, float(Path("rate").read_text())


def test_the_rate_is_within_2_percent_of_event_timing(products):
    run, timed = products
    rows = lanescope.Trace(run.trace).stats("efficiency", name="aten::mm").to_pylist()
    row = max(rows, key=lambda row: row["flops"])
    print(f"\n{row['flops_per_second']:.4g} FLOP/s, and {timed:.4g} by events")
    assert (row["flops"], row["dtype"]) == (300 * 2 * 16384**3, "bfloat16")
    assert row["flops_per_second"] == pytest.approx(timed, rel=0.02)


def test_the_tensor_counter_is_over_80_percent_while_they_run(products):
    pynvml.nvmlInit()
    if pynvml.nvmlDeviceGetCudaComputeCapability(pynvml.nvmlDeviceGetHandleByIndex(0)) < (9, 0):
        pytest.skip("GPM needs Hopper or newer")
    run, _ = products
    kernels = run.events("kernel")[-250:]
    (lane,) = (lane for lane in run.lanes("counter") if lane.name == "Tensor activity")
    time, percent = run.trace.counter_of(lane.id)
    during = percent[:-1][(time[:-1] >= kernels[0]["start_ns"]) & (time[1:] <= kernels[-1]["end_ns"])]
    print(f"\ntensor activity: {during.round(1)}")
    assert len(during) >= 3 and np.median(during) > 80
    assert percent[0] < 10


@needs("cupy")
@pytest.mark.usefixtures("in_own_folder")
def test_cublas_gives_the_shapes_of_a_program_without_pytorch(capsys):
    run = record(sys.executable, PROGRAMS / "cublas_products.py", "rate", options=["--cublas-shapes"])
    assert "cublasLt" not in capsys.readouterr().out
    rows = lanescope.Trace(run.trace).stats("efficiency").to_pylist()
    each = {"float16": 2, "float32": 2, "float64": 2, "complex64": 8}
    assert sorted((row["dtype"], row["flops"]) for row in rows) == sorted(
        [(dtype, n * size) for dtype, n in each.items() for size in (1000 * 600 * 800, 32 * 100_000 * 32)]
        + [(dtype, 2 * 12 * 100 * 60 * 80) for dtype in ("float32", "float64")]
        + [("float32", flops) for flops in (2 * 1000 * 600, 8192**3, 20 * 2 * 8192**3)]
    )
    # CuPy's own kernels have its name, and all others are the products'.
    others = [it for it in run.events("kernel") if "cupy" not in it["name"]]
    assert sum(it["duration_ns"] for it in others) <= sum(row["gpu_busy_ns"] for row in rows) * 1.001
    timed = float(Path("rate").read_text())
    print(f"\n{rows[0]['flops_per_second']:.4g} FLOP/s, and {timed:.4g} by events")
    assert rows[0]["flops_per_second"] == pytest.approx(timed, rel=0.02)

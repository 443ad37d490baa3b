"""`--cublas-shapes`, with messages in the form that cuBLASLt 13.1 logged for CuPy and JAX."""

import json

import pytest

import lanescope
from lanescope.formats.spool.shapes import shape_arguments

TRANSPOSED_A = " transa=OP_T"
SHARED = " batchCount=12"
STRIDED, POINTERS = f"{SHARED} stridedBatchOffset=4800", f"{SHARED} batchMode=POINTER_ARRAY"


def message(a, b, d, dtype="R_32F", compute="", batch=("", "", ""), beta="0", address=1):
    matrices = zip("ABCD", (a, b, d, d), (*batch, batch[2]), strict=True)
    return (
        "".join(
            f"{name}=0X7F92AFE{address:05X} "
            f"{name}desc=[type={dtype} rows={rows} cols={columns} ld={rows}{more}] "
            for name, (rows, columns), more in matrices
        )
        + f"computeDesc=[computeType=COMPUTE_32F scaleType=R_32F{compute} smCountTarget=132] "
        + f"algo=[algoId=13 customOption=75] workSpace=0X0 workSpaceSizeInBytes=0 beta={beta} outOfPlace=0"
    )


@pytest.fixture
def record_products(record, native):
    setup = f"""
library = gpu.ctypes.CDLL({str(native("standin_cublas.cc", "libcublasLt.so.13"))!r})
def product(function, message, *kernels):
    launch = gpu.ctypes.CFUNCTYPE(None)(lambda: [gpu.launch(name, ns=2000) for name in kernels] and None)
    library.standin_product(function.encode(), message and message.encode(), launch)
gpu.start()
"""
    return lambda *lines, options=("--cublas-shapes",): record(setup + "\n".join(lines), *options)


def test_a_product_has_its_own_kernels_flops_and_bytes(record_products, monkeypatch):
    monkeypatch.setenv("LANESCOPE_PEAKS", "float64=100")
    real = [message((600, 800), (600, 1000), (800, 1000), compute=TRANSPOSED_A, address=n) for n in range(3)]
    complex_sum = message((80, 60), (60, 100), (80, 100), "C_64F", batch=(SHARED, STRIDED, STRIDED), beta="1")
    run = record_products(
        *(
            f"product('cublasLtSSSMatmul', {text!r}, 'sgemm', 'splitKreduce'); gpu.launch('tanh')"
            for text in real
        ),
        "product('cublasLtMatmul', None)",
        f"product('cublasLtMatmul', {complex_sum!r}, 'zgemm')",
    )
    assert (run.names("range"), run.warnings) == ({"cublasLtSSSMatmul": 3, "cublasLtMatmul": 1}, "")
    rows = lanescope.open("run.lanes").stats("efficiency").to_pylist()
    assert [(row["dtype"], row["gpu_busy_ns"], row["flops"], row["bytes"]) for row in rows] == [
        ("float32", 6 * 2000, 3 * 2 * 800 * 600 * 1000, 3 * 4 * (800 * 600 + 600 * 1000 + 800 * 1000)),
        ("complex128", 2000, 8 * 12 * 80 * 60 * 100, 16 * (80 * 60 + 12 * 60 * 100 + 2 * 12 * 80 * 100)),
    ]
    assert json.loads(rows[0]["shapes"]) == [[800, 600], [600, 1000], [800, 1000]]
    assert rows[1]["peak_share"] == pytest.approx(8 * 12 * 80 * 60 * 100 / 2e-6 / 100e12, abs=1e-4)


def test_without_the_option_the_library_is_left_alone(record_products):
    text = message((4, 6), (6, 8), (4, 8))
    lines = [f"product('cublasLtMatmul', {text!r}, 'sgemm')", "assert 'CUBLASLT_LOG_MASK' not in os.environ"]
    run = record_products(*lines, options=())
    assert (run.count("range"), run.count("kernel")) == (0, 1)


def test_a_log_that_the_user_asked_for_is_not_taken(cli, script, monkeypatch):
    monkeypatch.setenv("CUBLASLT_LOG_LEVEL", "5")
    status, _, errors = cli("record", "--cublas-shapes", "--", *script(""))
    assert status == 1 and "unset CUBLASLT_LOG_LEVEL" in errors


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        (message((4, 6), (8, 6), (4, 8), compute=" transb=OP_C"), [[4, 6], [6, 8], [4, 8]]),
        (message((4, 6), (6, 8), (4, 8), batch=[POINTERS] * 3), [[12, 4, 6], [12, 6, 8], [12, 4, 8]]),
        (message((4, 6), (6, 8), (4, 8), beta="-0.05"), [[4, 6], [6, 8], [4, 8], [4, 8]]),
        (message((4, 6), (6, 8), (4, 8), beta="0.00"), [[4, 6], [6, 8], [4, 8]]),
        (message((6, 4), (6, 8), (4, 8), compute=" opA=T"), None),
        (message((4, "six"), (6, 8), (4, 8)), None),
        ("A=0X1 Adesc=[type=R_32F rows=4 cols=6]", None),
    ],
)
def test_only_shapes_that_fit_each_other_are_read(text, shapes):
    assert shape_arguments("cublasLtMatmul", text.encode()).get("shapes") == shapes

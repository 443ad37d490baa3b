"""Products through cuBLAS, with no PyTorch. Writes the FLOP/s of the largest, by CUDA events, to a file."""

import sys
from pathlib import Path

import cupy

for dtype in ("float16", "float32", "float64", "complex64"):
    cupy.ones((1000, 600), dtype) @ cupy.ones((600, 800), dtype)
    cupy.ones((32, 100_000), dtype) @ cupy.ones((100_000, 32), dtype)
cupy.ones((12, 100, 60), "float32") @ cupy.ones((12, 60, 80), "float32")
cupy.ones((3, 1, 100, 60), "float64") @ cupy.ones((1, 4, 60, 80), "float64")
cupy.ones((1000, 600), "float32") @ cupy.ones(600, "float32")

LENGTH, COUNT = 8192, 20
matrix, result = cupy.ones((LENGTH, LENGTH), "float32"), cupy.empty((LENGTH, LENGTH), "float32")
start, end = cupy.cuda.Event(), cupy.cuda.Event()
# Another shape, so that the kernel is loaded and the GPU busy before the first event.
matrix[: LENGTH // 2] @ matrix
start.record()
for _ in range(COUNT):
    cupy.dot(matrix, matrix, out=result)
end.record()
end.synchronize()
Path(sys.argv[1]).write_text(str(COUNT * 2 * LENGTH**3 / (cupy.cuda.get_elapsed_time(start, end) / 1000)))

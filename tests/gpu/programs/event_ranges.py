"""Ranges around kernels of known length, under `lanescope.capture`: event_ranges.py OUTPUT SECONDS."""

import sys
import time

import cupy
import numpy as np

import lanescope

SPIN = """
extern "C" __global__ void spin(unsigned long long ns) {
  unsigned long long began, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(began));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - began < ns);
}
"""
kernel = cupy.RawKernel(SPIN, "spin")
streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]


def spin(stream, microseconds):
    kernel((1,), (1,), (np.uint64(1000 * microseconds),), stream=stream)


spin(streams[0], 1)
with lanescope.capture(sys.argv[1]):
    deadline, step = time.monotonic() + float(sys.argv[2]), 0
    while time.monotonic() < deadline:
        stream = streams[step % 2]
        # Behind other work the range's events and its kernel are queued together, so they should coincide.
        spin(stream, 2000)
        with lanescope.range(f"step {step}", stream=stream):
            spin(stream, 200)
        stream.synchronize()
        step += 1
        # Half of the time Python is busy, and holds the interpreter's lock.
        until = time.monotonic() + 0.01
        while step // 300 % 2 and time.monotonic() < until:
            pass
        time.sleep(max(until - time.monotonic(), 0))

"""twins.py RULE faulty|mended: a CuPy loop with one fault, or the same loop after the rule's remedy."""

import sys
import threading
import time

import cupy as cp
import cupyx
import numpy as np
from cupy.cuda import nvtx, runtime

STEPS = 20
SIZE = 16 << 20
SPIN = cp.RawKernel(
    """
    extern "C" __global__ void spin(long long ns) {
        long long began, now;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(began));
        do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - began < ns);
    }""",
    "spin",
)


def spin(us):
    SPIN((1,), (32,), (np.int64(us * 1000),))


def host_work(name, us):
    nvtx.RangePush(name)
    end = time.perf_counter_ns() + us * 1000
    while time.perf_counter_ns() < end:
        pass
    nvtx.RangePop()


def upload(device, host, stream):
    runtime.memcpyAsync(device.data.ptr, host.ctypes.data, SIZE, runtime.memcpyHostToDevice, stream.ptr)


def host_stall(stream, mended):
    def step(index):
        if not mended:
            host_work("load", 2000)
        spin(3000)
        if mended:
            host_work("load", 2000)
        stream.synchronize()

    return step


def launch_bound(stream, mended):
    def launch_all():
        for _ in range(40):
            spin(1)

    if not mended:
        return lambda index: launch_all()
    stream.begin_capture()
    launch_all()
    graph = stream.end_capture()
    graph.upload(stream)
    return lambda index: graph.launch(stream)


def pageable_copy(stream, mended):
    device, host = cp.empty(SIZE, "u1"), cupyx.zeros_pinned(SIZE, "u1") if mended else np.ones(SIZE, "u1")

    def step(index):
        upload(device, host, stream)
        spin(300)

    return step


def synchronous_copy(stream, mended):
    device, host = cp.empty(4, "u1"), cupyx.zeros_pinned(4, "u1")
    copy = (host.ctypes.data, device.data.ptr, 4, runtime.memcpyDeviceToHost)

    def step(index):
        host_work("prepare", 100)
        spin(300)
        if mended:
            runtime.memcpyAsync(*copy, stream.ptr)
        else:
            runtime.memcpy(*copy)

    return step


def synchronisation(stream, mended):
    def step(index):
        host_work("prepare", 100)
        spin(300)
        if not mended:
            stream.synchronize()

    return step


def allocation(stream, mended):
    kept = runtime.malloc(SIZE)

    def step(index):
        memory = kept if mended else runtime.malloc(SIZE)
        runtime.memsetAsync(memory, 0, SIZE, stream.ptr)
        spin(300)
        if not mended:
            runtime.free(memory)

    return step


def exposed_copy(stream, mended):
    device, host = cp.empty((STEPS, SIZE), "u1"), cupyx.zeros_pinned(SIZE, "u1")
    copying = cp.cuda.Stream(non_blocking=True) if mended else stream

    def step(index):
        upload(device[index], host, copying)
        stream.wait_event(copying.record())
        spin(400)

    return step


def slow_step(stream, mended):
    def step(index):
        spin(2000)
        if index == 12:
            checkpoint = threading.Thread(target=time.sleep, args=[0.015])
            checkpoint.start()
            if not mended:
                checkpoint.join()
        stream.synchronize()

    return step


def main(rule, variant):
    SPIN.compile()
    with cp.cuda.Stream() as stream:
        step = globals()[rule.replace("-", "_")](stream, variant == "mended")
        spin(1)
        stream.synchronize()
        for index in range(STEPS):
            nvtx.RangePush("step")
            step(index)
            nvtx.RangePop()
        runtime.deviceSynchronize()


main(*sys.argv[1:])

"""Runs a PyTorch workload's rounds as recorder_overhead.py orders them. The last arguments name two pipes."""

import ctypes
import os
import sys
from contextlib import nullcontext
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode

never_called = ctypes.CFUNCTYPE(None)(lambda: None)


def obey(order):
    """As in recorder_launches.cu."""
    if order != ".":
        cupti, subscriber = ctypes.CDLL(os.environ["LANESCOPE_CUPTI"]), ctypes.byref(ctypes.c_void_p())
        assert not (
            cupti.cuptiSubscribe(subscriber, never_called, None) if order == "a" else cupti.cuptiFinalize()
        )


class PassOn(TorchDispatchMode):
    """The least that it would cost to read shapes through PyTorch's other public hook."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return operator(*args, **(kwargs or {}))


def profiler():
    if not (wanted := os.environ.get("TORCH_PROFILER")):
        return nullcontext()
    if wanted == "dispatch":
        return PassOn()
    return torch.profiler.profile(with_stack=wanted == "stacks", record_shapes=wanted == "stacks")


def serve(round_ns):
    with Path(sys.argv[-2]).open() as orders, Path(sys.argv[-1]).open("w") as answers:
        order = "."
        while order:
            obey(order)
            # Starting and stopping the profiler is not timed.
            with profiler():
                time_ns = round_ns()
            print(time_ns, file=answers, flush=True)
            order = orders.read(1)

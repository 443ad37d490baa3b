"""The PyTorch workloads of recorder_overhead.py. Usage: BATCH TOKENS STEPS ORDERS ANSWERS."""

import ctypes
import os
import sys
import time
from pathlib import Path

import torch

batch, tokens, steps = map(int, sys.argv[1:4])
layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 6).cuda()
optimizer = torch.optim.AdamW(model.parameters())
inputs = torch.randn(batch, tokens, 512, device="cuda")


def step_ns():
    began = time.perf_counter_ns()
    for _ in range(steps):
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(inputs).float().square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.cuda.synchronize()
    return (time.perf_counter_ns() - began) / steps


never_called = ctypes.CFUNCTYPE(None)(lambda: None)


def obey(order):
    """As in recorder_launches.cu."""
    if order != ".":
        cupti, subscriber = ctypes.CDLL(os.environ["LANESCOPE_CUPTI"]), ctypes.byref(ctypes.c_void_p())
        assert not (
            cupti.cuptiSubscribe(subscriber, never_called, None) if order == "a" else cupti.cuptiFinalize()
        )


with Path(sys.argv[4]).open() as orders, Path(sys.argv[5]).open("w") as answers:
    print(step_ns(), file=answers, flush=True)
    while order := orders.read(1):
        obey(order)
        print(step_ns(), file=answers, flush=True)

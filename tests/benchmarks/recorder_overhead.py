"""What recording costs a program, beside Nsight Systems and torch.profiler.

Needs a GPU, nvcc, nsys, PyTorch and transformers.

Several copies of a workload start under each tool and stay alive. They take turns, in a shuffled order, to
run one short round, so that a slow spell of the machine falls on every tool alike.
"""

import argparse
import math
import mmap
import os
import random
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path

import psutil

from lanescope_capture.spool import control

HERE = Path(__file__).resolve().parent
RECORD = [sys.executable, "-m", "lanescope", "record"]
TRAINING = [sys.executable, HERE / "recorder_training.py"]
WORKLOADS = {
    "launches": ["../launches"],
    "launch-bound": [*TRAINING, "16", "128", "8"],
    "gpu-bound": [*TRAINING, "128", "512", "4"],
    "generate": [sys.executable, HERE / "recorder_generate.py"],
    "operators": [sys.executable, HERE / "recorder_operators.py"],
}
NSIGHT_STACKS = ["--python-sampling=true", "--cudabacktrace=all:0", "--python-backtrace=cuda"]
PYTHON_ONLY = ("nsight-stacks", "torch", "torch-stacks", "torch-dispatch", "torch-ops", "no-shapes")
"""These cost so much that one copy tells enough."""


def tools(nsys):
    return {
        "bare": [],
        "apis-none": [*RECORD, "--apis", "none", "--no-stacks", "--"],
        "no-stacks": [*RECORD, "--no-stacks", "--"],
        "lanescope": [*RECORD, "--"],
        "torch-ops": [*RECORD, "--torch-ops", "--"],
        "no-shapes": [*RECORD, "--torch-ops", "--no-shapes", "--"],
        "nsight": [nsys, "profile", "-t", "cuda,nvtx", "-s", "none", "--cpuctxsw", "none", "-o", "report"],
        "nsight-stacks": [nsys, "profile", "-t", "cuda,nvtx", *NSIGHT_STACKS, "--cpuctxsw", "none"],
        "torch": ["env", "TORCH_PROFILER=plain"],
        "torch-stacks": ["env", "TORCH_PROFILER=stacks"],
        "torch-dispatch": ["env", "TORCH_PROFILER=dispatch"],
    }


class Runner:
    """One process of a workload under a tool."""

    def __init__(self, command, folder):
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        for pipe in ("orders", "answers"):
            os.mkfifo(self.folder / pipe)
        self._process = psutil.Popen(
            [*command, "orders", "answers"],
            cwd=self.folder,
            start_new_session=True,
            stdout=subprocess.DEVNULL,
        )
        self.rounds_ns = []

    def await_warm_up(self):
        self._orders = (self.folder / "orders").open("wb", buffering=0)
        self._answers = (self.folder / "answers").open()
        self._answers.readline()
        family = [self._process, *self._process.children(recursive=True)]
        self.target = [process for process in family if process.cmdline()[-1:] == ["answers"]][-1]
        # Cores differ in speed, so every copy launches from the same two.
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(self.target.pid, cores[-1:])
        for name in Path(f"/proc/{self.target.pid}/task").glob("*/comm"):
            with suppress(OSError):
                if name.read_text().startswith("pt_autograd"):
                    os.sched_setaffinity(int(name.parent.name), cores[-2:-1])

    def send(self, order):
        self._process.send_signal(order)

    def run_round(self, order=b"."):
        self._orders.write(order)
        self.rounds_ns.append(float(self._answers.readline()))
        return self.rounds_ns[-1]

    def resident_bytes(self):
        return self.target.memory_info().rss

    def kill(self):
        for process in [*self._process.children(recursive=True), self._process]:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL)
        self._process.wait()


class SwitchedOff:
    """The rounds of a recorded process in which its stacks and samples are switched off.

    Processes differ by more than stacks cost, so this compares each with itself.
    """

    def __init__(self, runner):
        self._runner, self.rounds_ns, self.resident_bytes = runner, [], runner.resident_bytes
        with (runner.folder / "run.lanes.spool" / control.FILE).open("r+b") as file:
            self._control = control.Control.from_buffer(mmap.mmap(file.fileno(), 0))

    def run_round(self):
        self._control.stacks = False
        self._runner.run_round()
        self.rounds_ns.append(self._runner.rounds_ns.pop())
        self._control.stacks = True


def start(stack, workload, prefixes, copies, folder):
    if workload == "launches":
        subprocess.run(["nvcc", "-O2", HERE / "recorder_launches.cu", "-o", f"{folder}/launches"], check=True)
    os.environ["OMP_NUM_THREADS"] = "1"
    runners = {
        tool: [
            Runner([*prefix, *WORKLOADS[workload]], folder)
            for _ in range(1 if tool in PYTHON_ONLY else copies)
        ]
        for tool, prefix in prefixes.items()
        if workload != "launches" or tool not in PYTHON_ONLY
    }
    for runner in chain(*runners.values()):
        stack.callback(runner.kill)
    for runner in chain(*runners.values()):
        runner.await_warm_up()
    return runners


def take_turns(runners, rounds, seconds=math.inf):
    everyone, deadline = list(chain(*runners.values())), time.monotonic() + seconds
    for turn in range(rounds):
        for runner in random.Random(turn).sample(everyone, len(everyone)):
            runner.run_round()
        if time.monotonic() > deadline:
            break


def report(workload, runners):
    def median_ns(group):
        return statistics.median(ns for runner in group for ns in runner.rounds_ns)

    bare_ns, bare_bytes = median_ns(runners["bare"]), runners["bare"][0].resident_bytes()
    rounds = len(runners["bare"][0].rounds_ns)
    print(f"{workload}, {rounds} rounds: median µs, added time, added memory, and the median µs of each copy")
    for tool, group in runners.items():
        ns, added_bytes = median_ns(group), group[0].resident_bytes() - bare_bytes
        each = " ".join(f"{median_ns([runner]) / 1000:.2f}" for runner in group)
        print(
            f"  {tool:14}{ns / 1000:10.2f}{ns / bare_ns - 1:+8.1%}{added_bytes / 1e6:+6.0f} MB  {each}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", action="append", choices=WORKLOADS)
    parser.add_argument("--tool", action="append", choices=tools(""), help="besides bare; default: all")
    parser.add_argument("--nsys", default="nsys")
    parser.add_argument("--baseline", metavar="COMMAND", help="another Lanescope to compare with")
    parser.add_argument("--copies", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=math.inf, help="end the rounds after this long")
    options = parser.parse_args()
    chosen = ["bare", *(options.tool or tools(""))]
    prefixes = {tool: tools(options.nsys)[tool] for tool in chosen}
    if options.baseline:
        prefixes["baseline"] = [*shlex.split(options.baseline), "record", "--"]
    with tempfile.TemporaryDirectory() as folder:
        for workload in options.workload or WORKLOADS:
            # A copy of the GPU-bound step takes over 10 GB of the card.
            copies = 1 if workload == "gpu-bound" else options.copies
            with ExitStack() as stack:
                runners = start(stack, workload, prefixes, copies, folder)
                if "lanescope" in runners:
                    runners["switched-off"] = list(map(SwitchedOff, runners["lanescope"]))
                take_turns(runners, options.rounds, options.seconds)
                report(workload, runners)


if __name__ == "__main__":
    main()

"""What a program pays while it is not being recorded. Needs a GPU, nvcc and PyTorch.

Processes differ from each other by more than the 1% in question. So there are many of them, and each is
compared with itself: before recording first begins, and in a pause after it. Bare ones take turns with them.
"""

import argparse
import math
import signal
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack

from recorder_overhead import WORKLOADS, start, take_turns

SETTLE_SECONDS, BUSY_SECONDS = 0.6, 1
START_PAUSED = """
from lanescope.cli import main
from lanescope_capture import early_pauses

early_pauses.paused = True
main()
"""


def phase(runners, rounds):
    """For each tool, the logarithm of each process's median time."""
    take_turns(runners, rounds)
    return {
        tool: [math.log(statistics.median(runner.rounds_ns[-rounds:])) for runner in group]
        for tool, group in runners.items()
    }


def keep_busy(group):
    """CUPTI is restarted only while a program is making calls."""
    for runner in group:
        until = time.monotonic() + BUSY_SECONDS
        while time.monotonic() < until:
            runner.run_round()


def tell(label, logs):
    added = statistics.mean(logs["lanescope"]) - statistics.mean(logs["bare"])
    error = math.sqrt(sum(statistics.variance(group) / len(group) for group in logs.values()))
    print(f"  {label:36}{math.expm1(added):+7.2%} ± {error:.2%}", flush=True)


def measure(workload, runners, rounds):
    def order(number):
        for runner in runners["lanescope"]:
            runner.send(number)
        time.sleep(SETTLE_SECONDS)

    def since_first(later):
        return {tool: [b - a for a, b in zip(first[tool], later[tool], strict=True)] for tool in first}

    first = phase(runners, rounds)
    print(f"{workload}: bare {math.exp(statistics.mean(first['bare'])) / 1000:.2f} µs; ± is a standard error")
    tell("Before recording, against bare", first)
    order(signal.SIGUSR2)
    tell("Recording, against before", since_first(phase(runners, 1)))
    order(signal.SIGUSR1)
    keep_busy(runners["lanescope"])
    tell("Paused again, against before", since_first(phase(runners, rounds)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=WORKLOADS, default="launches")
    parser.add_argument("--copies", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    prefixes = {"bare": [], "lanescope": [sys.executable, "-c", START_PAUSED, "record", "--"]}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        measure(
            options.workload, start(stack, options.workload, prefixes, options.copies, folder), options.rounds
        )


if __name__ == "__main__":
    main()

"""What a program pays while it is not being recorded. Needs a GPU, nvcc, PyTorch and LANESCOPE_CUPTI.

Processes differ from each other by more than the 1% in question, and so does one process from one second to
the next. So this takes the cost in two parts, each from the ratios of rounds that follow each other.

1. Before recording begins, CUPTI is attached and traces nothing. One bare process attaches and detaches it
   in turn.
2. A long pause should lead back to that state. Recorded processes take turns with twins that have never
   recorded, before a recording and after it.
"""

import argparse
import math
import signal
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack

from recorder_overhead import TRAINING, WORKLOADS, start

from lanescope_capture import rows

SHORT_ROUNDS = {
    "launches": WORKLOADS["launches"],
    "launch-bound": [*TRAINING, "16", "128", "2"],
    "gpu-bound": [*TRAINING, "128", "512", "2"],
}
START_PAUSED = """
from lanescope.cli import main
from lanescope_capture import early_pauses

early_pauses.paused = True
main()
"""


def estimate(ratios):
    """The mean logarithm of the middle half, and the square of its standard error."""
    logs = sorted(map(math.log, ratios))
    quarter = len(logs) // 4
    middle = logs[quarter : len(logs) - quarter]
    clipped = [middle[0]] * quarter + middle + [middle[-1]] * quarter
    return statistics.mean(middle), statistics.variance(clipped) * len(logs) / len(middle) ** 2


def tell(label, estimates):
    logs, variances = zip(*estimates, strict=True)
    # Processes also drift apart by more than their rounds scatter.
    variance = max(statistics.mean(variances), statistics.variance(logs) if len(logs) > 1 else 0) / len(logs)
    each = " ".join(f"{math.expm1(log):+.1%}" for log in logs)
    print(f"  {label:44}{math.expm1(statistics.mean(logs)):+7.2%} ± {variance**0.5:.2%}  {each}", flush=True)


def await_restart(runner):
    """CUPTI is restarted only while the program is making calls."""
    for _ in range(20):
        until = time.monotonic() + 0.5
        while time.monotonic() < until:
            runner.run_round()
        logs = runner.folder.glob("*.spool/*-*/gpu.*[0-9]")
        if any(rows.Type.RESTART in rows.whole_rows(log)["type"] for log in logs):
            return
    raise SystemExit("CUPTI was not restarted")


def measure_pause(pairs, rounds):
    def against_twins(count):
        table = [[one.run_round() / twin.run_round() for one, twin in pairs] for _ in range(count)]
        return list(map(estimate, zip(*table, strict=True)))

    def against_before(count):
        return [(a[0] - b[0], a[1] + b[1]) for a, b in zip(against_twins(count), before, strict=True)]

    def send(order):
        for runner, _ in pairs:
            runner.send(order)
        time.sleep(0.6)

    before = against_twins(rounds)
    send(signal.SIGUSR2)
    tell("Recording, against before it", against_before(4))
    send(signal.SIGUSR1)
    for runner, _ in pairs:
        await_restart(runner)
    tell("In a long pause, against before recording", against_before(rounds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=SHORT_ROUNDS, default="launches")
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--copies", type=int, default=4)
    options = parser.parse_args()
    WORKLOADS.update(SHORT_ROUNDS)
    paused = [sys.executable, "-c", START_PAUSED, "record", "--"]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        prefixes = {"bare": [], "recorded": paused, "twin": paused}
        runners = start(stack, options.workload, prefixes, options.copies, folder)
        ratios = [
            [bare.run_round(b"a") / bare.run_round(b"d") for _ in range(options.rounds // options.copies)]
            for bare in runners["bare"]
        ]
        bare_ns = statistics.median(ns for bare in runners["bare"] for ns in bare.rounds_ns[1::2])
        print(
            f"{options.workload}: {bare_ns / 1000:.2f} µs bare; the mean, its standard error, and each copy"
        )
        tell("Before recording, against bare", map(estimate, ratios))
        measure_pause(
            list(zip(runners["recorded"], runners["twin"], strict=True)), options.rounds // options.copies
        )


if __name__ == "__main__":
    main()

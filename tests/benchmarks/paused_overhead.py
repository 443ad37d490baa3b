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

from recorder_overhead import WORKLOADS, start

from lanescope_capture import rows

START_PAUSED = """
from lanescope.cli import main
from lanescope_capture import early_pauses

early_pauses.paused = True
main()
"""


def tell(label, ratios):
    """The mean of the middle half, with its standard error."""
    logs = sorted(map(math.log, ratios))
    quarter = len(logs) // 4
    middle = logs[quarter : len(logs) - quarter]
    clipped = [middle[0]] * quarter + middle + [middle[-1]] * quarter
    error = statistics.stdev(clipped) * math.sqrt(len(logs)) / len(middle)
    print(f"  {label:44}{math.expm1(statistics.mean(middle)):+7.2%} ± {error:.2%}", flush=True)


def has_restarted(runner):
    logs = runner.folder.glob("*.spool/*-*/gpu.*[0-9]")
    return any(rows.Type.RESTART in rows.whole_rows(log)["type"] for log in logs)


def measure_pause(pairs, rounds):
    def ratios(count):
        return [[one.run_round() / twin.run_round() for one, twin in pairs] for _ in range(count)]

    def against_before(count):
        return [ratio / usual for row in ratios(count) for ratio, usual in zip(row, before, strict=True)]

    def send(order):
        for runner, _ in pairs:
            runner.send(order)
        time.sleep(0.6)

    before = [statistics.median(column) for column in zip(*ratios(rounds), strict=True)]
    send(signal.SIGUSR2)
    tell("Recording, against before it", against_before(2))
    send(signal.SIGUSR1)
    busy_rounds = []
    for runner, _ in pairs:
        busy_rounds.append(
            next((n for n in range(40) if has_restarted(runner) or not runner.run_round()), "never")
        )
    print("  Rounds until CUPTI was restarted:", *busy_rounds)
    tell("In a long pause, against before recording", against_before(rounds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=WORKLOADS, default="launches")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--copies", type=int, default=2)
    options = parser.parse_args()
    paused = [sys.executable, "-c", START_PAUSED, "record", "--"]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        prefixes = {"bare": [], "recorded": paused, "twin": paused}
        runners = start(stack, options.workload, prefixes, options.copies, folder)
        bare = runners["bare"][0]
        ratios = [bare.run_round(b"a") / bare.run_round(b"d") for _ in range(options.rounds)]
        print(f"{options.workload}: {statistics.median(bare.rounds_ns[1::2]) / 1000:.2f} µs bare")
        tell("Before recording, against bare", ratios)
        pairs = list(zip(runners["recorded"], runners["twin"], strict=True))
        measure_pause(pairs, options.rounds // (2 * options.copies))


if __name__ == "__main__":
    main()

"""How far alignment is from a known truth, and how often the truth lies outside the stated uncertainty.

Usage: clocks_accuracy.py TRACE... [--rounds N]. Each round makes eight GPUs, and if the trace has
collectives eight ranks, from each trace. The baseline is the error with no alignment.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from clock_errors import Error, gpu_misses, rank_misses, training, with_gpu_errors, write_rank
from lanescope.analysis.clocks.collectives import ranks_of
from lanescope.analysis.clocks.one_file import align_within
from lanescope.formats.opening import open_traces
from lanescope.model.kinds import GPU_WORK
from lanescope.model.query import Query


def stepped(error, rng, times):
    """With a step of 10 µs to 1 s, either way, within the middle 70% of the times."""
    at = int(np.quantile(times, rng.uniform(0.15, 0.85)))
    return replace(error, step_at_ns=at, step_ns=int(rng.choice([-1, 1]) * 10 ** rng.uniform(4, 9)))


def gpus(trace, rng, folder, step=False):
    errors, times = [Error.random(rng) for _ in range(8)], trace.events.end[Query(kinds=GPU_WORK).ids(trace)]
    faulty = with_gpu_errors(trace, [stepped(error, rng, times) if step else error for error in errors])
    return [list(gpu_misses(trace, align_within(faulty, "", check=check))) for check in (False, True)]


def ranks(trace, rng, folder, step=False):
    for rank in range(8):
        error = Error.random(rng) if rank else Error()
        if step and rank:
            error = stepped(error, rng, ranks_of(trace)[0].collectives.end)
        write_rank(folder / f"{rank}.lanes", trace, rank, error, rng, missing=0.1, outliers=0.05)
    return [list(rank_misses(open_traces([folder], align=align)))[1:] for align in ("wall", "auto")]


def stepped_gpus(trace, rng, folder):
    return gpus(trace, rng, folder, step=True)


def stepped_ranks(trace, rng, folder):
    return ranks(trace, rng, folder, step=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path)
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    traces = {path.name: open_traces([path]) for path in arguments.traces}
    for name, trace in (traces or {"made up": training(np.random.default_rng(0))}).items():
        for case in [gpus, stepped_gpus] * bool(trace.counts["api"]) + [ranks, stepped_ranks] * bool(
            ranks_of(trace)
        ):
            before, after = [], []
            for seed in range(arguments.rounds):
                with tempfile.TemporaryDirectory() as folder:
                    unaligned, aligned = case(trace, np.random.default_rng(seed), Path(folder))
                before += unaligned
                after += aligned
            bounded = [miss for miss in after if miss.bounded]
            usual = [np.median([miss.usual_ns for miss in side] or 0) / 1e3 for side in (before, bounded)]
            print(
                f"{name}, {case.__name__}: {len(after)} clocks, {len(bounded)} with an uncertainty, "
                f"{sum(not miss.is_inside for miss in bounded)} outside it. Median error {usual[0]:,.1f} µs "
                f"unaligned, {usual[1]:,.1f} µs aligned; median uncertainty "
                f"{np.median([miss.usual_band_ns for miss in bounded] or 0) / 1e3:,.1f} µs"
            )


if __name__ == "__main__":
    main()

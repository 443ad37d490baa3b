"""How well `whatif` predicts real remedies.

`measure FOLDER` needs a GPU, with PyTorch, Transformers, Lightning, torchvision, CuPy and JAX. It records
each faulty program, and times its faulty and mended forms unrecorded. `predict FOLDER` runs anywhere: it
predicts each remedy from the faulty recording alone, and compares the speed ratios. With `--torch-ops`, the
first also records each PyTorch program with that option, and the second predicts from those recordings.
"""

import argparse
import json
import os
import queue
import statistics
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from whatif_remedies import PROGRAMS

from lanescope.analysis.findings import explain
from lanescope.analysis.replay.prediction import predict
from lanescope.loading.opening import open_traces
from lanescope.support.errors import LanescopeError

LANESCOPE = [sys.executable, "-m", "lanescope"]
WORKER = [sys.executable, Path(__file__).resolve().with_name("whatif_worker.py")]
FAULTY = ""
OPERATORS = "operators"
"""As a form: the faulty one, recorded with --torch-ops."""
ROUNDS = 5
LONGEST_RUN_S = 45
PACKING_S = 8


class Worker:
    """A process that has imported a program's libraries. It is suspended until its turn."""

    def __init__(self, program, form=FAULTY, recording=None):
        options = ["--torch-ops"] if form == OPERATORS else []
        prefix = [*LANESCOPE, "record", *options, "-o", recording, "--"] if recording else []
        self._process = psutil.Popen(
            [*prefix, *WORKER, program.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._lines = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def await_imports(self, deadline):
        self._answer(deadline)
        self._each(psutil.Process.suspend)

    def run(self, form, deadline, last=False):
        """The program's step in milliseconds, or None if it failed."""
        deadline = min(deadline, time.monotonic() + LONGEST_RUN_S)
        self._each(psutil.Process.resume, children_first=True)
        with suppress(BrokenPipeError):
            print(FAULTY if form == OPERATORS else form, file=self._process.stdin, flush=True)
        step_ms = self._answer(deadline)
        if last:
            with suppress(BrokenPipeError, psutil.TimeoutExpired):
                self._process.stdin.close()
                self._process.wait(max(deadline - time.monotonic(), 0))
            self.kill()
        self._each(psutil.Process.suspend)
        return step_ms

    def kill(self):
        self._each(psutil.Process.kill)

    def _read(self):
        for line in self._process.stdout:
            self._lines.put(line)
        self._lines.put(None)

    def _answer(self, deadline):
        step_ms = None
        try:
            while (line := self._lines.get(timeout=max(deadline - time.monotonic(), 0))) != "DONE\n":
                if line is None:
                    self._lines.put(None)
                    break
                if line.startswith("RESULT"):
                    step_ms = float(line.split()[-1])
        except queue.Empty:
            self.kill()
        return step_ms

    def _each(self, action, children_first=False):
        with suppress(psutil.NoSuchProcess):
            family = [self._process, *self._process.children(recursive=True)]
            for process in reversed(family) if children_first else family:
                with suppress(psutil.NoSuchProcess):
                    action(process)


def turns(programs, torch_ops):
    """Program, form and whether it is recorded. What a prediction needs comes first."""
    for program in programs:
        yield program, FAULTY, True
        if torch_ops and uses_torch(program):
            yield program, OPERATORS, True
        yield from ((program, form, False) for form in (FAULTY, *program.forms))
    yield from ((program, program.mended, True) for program in programs if program.mended)
    for _ in range(ROUNDS - 1):
        for program in programs:
            if program.repeats:
                yield from ((program, form, False) for form in (FAULTY, *program.forms))


def uses_torch(program):
    return "import torch" in program.path.read_text()


def measure(programs, folder, limit_s, torch_ops):
    """All processes import at once. Then one runs at a time, for as many rounds as the limit allows."""
    began = time.monotonic()
    deadline = began + limit_s - PACKING_S
    # Otherwise JAX takes most of the GPU's memory, and keeps it while it is suspended.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    folder.mkdir(parents=True, exist_ok=True)
    times = {kind: defaultdict(lambda: defaultdict(list)) for kind in ("unrecorded", "recorded")}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = {}
        for program, form, is_recorded in turns(programs, torch_ops):
            key = recording_name(program, form) if is_recorded else program.name
            if key not in workers:
                workers[key] = Worker(program, form, scratch / key) if is_recorded else Worker(program)
                stack.callback(workers[key].kill)
        for worker in workers.values():
            worker.await_imports(deadline)
        for program, form, is_recorded in turns(programs, torch_ops):
            if time.monotonic() > deadline:
                break
            kind = "recorded" if is_recorded else "unrecorded"
            worker = workers[recording_name(program, form) if is_recorded else program.name]
            step_ms = worker.run(form, deadline, last=is_recorded)
            print(
                f"{time.monotonic() - began:4.0f} s  {program.name} {form or 'faulty'}, {kind}: {step_ms} ms",
                flush=True,
            )
            if step_ms:
                times[kind][program.name][form].append(step_ms)
                (folder / "times.json").write_text(json.dumps(times, indent=1))
        pack(list(scratch.glob("*.lanes")), folder)


def recording_name(program, form):
    return f"{program.name}-{form if form == OPERATORS else 'mended' if form else 'faulty'}.lanes"


def pack(recordings, folder):
    with tempfile.TemporaryDirectory() as small, tarfile.open(folder / "recordings.tar", "w") as archive:
        jobs = [
            subprocess.Popen([*LANESCOPE, "convert", path, "--compress", "-o", Path(small, path.name)])
            for path in recordings
        ]
        for path, job in zip(recordings, jobs, strict=True):
            if job.wait() == 0:
                archive.add(Path(small, path.name), path.name)


def compare(programs, folder, recorded_form):
    times = json.loads((folder / "times.json").read_text())["unrecorded"]
    print("Times are in ms for a step. Ratios are faulty to mended.\n")
    print("| Program | Remedy | Baseline | Predicted | Faulty | Mended | Runs | Ratio | Measured | Error |")
    print("|---" * 10 + "|")
    errors, causes = {}, []
    with tempfile.TemporaryDirectory() as unpacked, tarfile.open(folder / "recordings.tar") as archive:
        for name in archive.getnames():
            Path(unpacked, Path(name).name).write_bytes(archive.extractfile(name).read())
        for program in programs:
            for form in program.forms:
                path = Path(unpacked, recording_name(program, recorded_form))
                try:
                    errors[program.name, form] = print_row(program, form, path, times.get(program.name, {}))
                except LanescopeError as error:
                    print(f"| {program.name} | {form} | {error} |" + " |" * 7)
            for form in (recorded_form, program.mended):
                if form is not None and (path := Path(unpacked, recording_name(program, form))).exists():
                    causes.append(f"{path.stem}: {', '.join(findings_of(path)) or 'none'}")
    if errors:
        sizes, wanted = list(map(abs, errors.values())), sum(len(program.forms) for program in programs)
        median, largest = statistics.median(sizes), max(sizes)
        print(f"\n{len(errors)} of {wanted} remedies: median error {median:.1%}, largest {largest:.1%}")
    print("\nFindings, with the gain for a step:", *causes, sep="\n")


def print_row(program, form, recording, times):
    """Returns the error of the predicted speed ratio."""
    if not times.get(FAULTY) or not times.get(form):
        raise LanescopeError("it was not timed")
    trace = open_traces([recording])
    prediction = predict(trace, [change for word in form.split() for change in program.remedies[word](trace)])
    if prediction.unmatched:
        raise LanescopeError("a change matches nothing")
    faulty, mended = statistics.median(times[FAULTY]), statistics.median(times[form])
    predicted, measured = prediction.baseline_ns / prediction.predicted_ns, faulty / mended
    cells = [
        f"{ms:.3g}" for ms in (prediction.baseline_ns / 1e6, prediction.predicted_ns / 1e6, faulty, mended)
    ]
    cells += [
        str(len(times[form])),
        f"{predicted:.2f}",
        f"{measured:.2f}",
        f"{predicted / measured - 1:+.1%}",
    ]
    print(f"| {program.name} | {', '.join(form.split())} | {' | '.join(cells)} |")
    return predicted / measured - 1


def findings_of(recording):
    findings = [row for row in explain(open_traces([recording])).to_pylist() if row.get("gain_ns")]
    findings.sort(key=lambda row: -row["gain_ns"])
    return [f"{row['cause']} {row['gain_ns'] / 1e6:.3g} ms" for row in findings]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=["measure", "predict"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--program", action="append", choices=[program.name for program in PROGRAMS])
    parser.add_argument("--limit", type=float, default=200, metavar="SECONDS", help="for `measure`")
    parser.add_argument("--torch-ops", action="store_true")
    options = parser.parse_args()
    programs = [program for program in PROGRAMS if program.name in (options.program or [program.name])]
    if options.stage == "measure":
        measure(programs, options.folder, options.limit, options.torch_ops)
    elif options.torch_ops:
        compare(list(filter(uses_torch, programs)), options.folder, OPERATORS)
    else:
        compare(programs, options.folder, FAULTY)


if __name__ == "__main__":
    main()

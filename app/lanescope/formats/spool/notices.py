"""The warnings of a recording: what is missing from it, and why."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from lanescope.formats.kernel_names import display_name
from lanescope.formats.snapshots import STILL_RUNNING
from lanescope.formats.spool import stack_notices
from lanescope.formats.spool.context import Context
from lanescope.formats.spool.image import Image
from lanescope.formats.spool.problems import cause_of, why_cupti_stays
from lanescope.formats.spool.ranges import MAX_UNCLOSED
from lanescope.formats.spool.vulkan import notices as vulkan_notices
from lanescope.model.kinds import GPU_WORK, Kind
from lanescope.model.trace import Trace
from lanescope.support.units import count_text, short_time
from lanescope_capture.launch.options import CUDA_PROFILER
from lanescope_capture.spool import rows
from lanescope_capture.spool.layout import (
    MAX_RANGE_DEPTH,
    MAX_TEXT_BYTES,
    Ending,
    Loss,
    Notice,
    Problem,
    Type,
)

_LOSSES = {
    Loss.DISK_FULL: "the spool could not grow (a full disk, or a limit on files)",
    Loss.DISK_SLOW: "the disk was too slow",
    Loss.BUFFERS: "they came faster than they could be written; try --apis none, or a faster disk",
    Loss.TOO_DEEP: f"ranges were nested over {MAX_RANGE_DEPTH} deep",
}
# By Linux's numbers, whichever system reads the spool.
_FATAL_SIGNALS = {
    4: "crashed with SIGILL",
    6: "crashed with SIGABRT",
    7: "crashed with SIGBUS",
    8: "crashed with SIGFPE",
    9: "was killed by SIGKILL",
    11: "crashed with SIGSEGV",
    15: "was killed by SIGTERM",
}
_LOOP_UNDERCOUNT = "a kernel in a WHILE node appears once for each launch, however often it ran"
_MOST_ALIKE = 8


def about(context: Context, images: list[Image], trace: Trace) -> list[str]:
    notices = _Notices(context, images, trace)
    found = [
        *notices.of_session(),
        *notices.of_limits(),
        *notices.of_gaps(),
        *notices.of_restarts(),
        *notices.of_bare_pauses(),
        *notices.of_counters(),
    ]
    asks: list[Callable[[Image], Iterator[str]]] = [
        *(notices.of_problems, notices.of_losses, notices.of_ending, notices.of_unfinished),
        notices.of_vulkan,
        notices.of_unpaired_operators,
        partial(stack_notices.of_stuck_threads, context),
        partial(stack_notices.of_missing_stacks, context),
    ]
    for ask in asks:
        alike = [text for image in images for text in ask(image)]
        found += alike[:_MOST_ALIKE]
        if len(alike) > _MOST_ALIKE:
            found.append(
                f"{count_text(len(alike) - _MOST_ALIKE, 'more warning')} of that kind are not shown."
            )
    return list(dict.fromkeys([*found, *notices.of_emptiness()]))


class _Notices:
    def __init__(self, context: Context, images: list[Image], trace: Trace) -> None:
        self._context, self._images, self._trace = context, images, trace
        self._clock = context.clock
        self._has_events = trace.event_count > trace.counts[Kind.RUNTIME.label]
        self._is_empty = not (self._has_events or len(trace.samples) or len(trace.counters))

    def _at(self, time_ns: int) -> str:
        return short_time(time_ns - self._trace.origin_ns)

    def of_session(self) -> Iterator[str]:
        context = self._context
        if context.live:
            yield STILL_RUNNING
        elif not len(context.logged(Type.STOP)):
            yield "Lanescope was cut short while recording. This was recovered from its spool."
        if context.damaged and not context.live:
            yield "The spool is damaged: clock corrections and counter samples may be missing."
        if context.control and context.control.unrecorded:
            count = count_text(context.control.unrecorded, "process", "processes")
            yield f"Nothing was recorded of {count}: the spool could not be written. Is the disk full?"
        yield from map(context.text, context.logged(Type.NOTE)["name"])
        if context.clock.steps:
            time, size = max(context.clock.steps, key=lambda step: abs(step[1]))
            yield (
                f"The wall clock was stepped {count_text(len(context.clock.steps), 'time')} "
                f"(by {short_time(size)} near {self._at(time)}). "
                "That was taken out, but times close to a step may be off."
            )
        unclosed = sum(image.ranges.unclosed_count for image in self._images)
        if unclosed and not context.live:
            yield (
                f"{count_text(unclosed, 'range')} had not closed when recording ended. "
                "Each runs to the end of its process."
            )
        errors = sorted({error for image in self._images for error in image.ranges.payload_errors})
        # While it runs, a schema can be newer than the list of definitions that was read.
        if errors and not context.live:
            yield f"Some NVTX payloads were not decoded in full: {'; '.join(errors)}."

    def of_limits(self) -> Iterator[str]:
        context = self._context
        if marked := sum(image.ranges.marked_count for image in self._images):
            yield (
                f"A thread left more than {MAX_UNCLOSED:,} ranges open, which is the limit. "
                f"The later ones are kept as {count_text(marked, 'mark')}."
            )
        if context.cut_texts:
            example = display_name(min(context.texts[name] for name in context.cut_texts)[:200])
            yield (
                f"The recorder cut {count_text(len(context.cut_texts), 'name')} to the limit of "
                f"{MAX_TEXT_BYTES:,} bytes, such as “{example}”. Names that start alike count as one."
            )
        if context.impossible_times:
            yield f"Left out {count_text(context.impossible_times, 'event')} stamped years from the others."

    def of_gaps(self) -> Iterator[str]:
        context = self._context
        if context.facts.keep_last_ns and context.left_out:
            kept = short_time(context.facts.keep_last_ns)
            yield f"Only the last {kept} of activity were kept (--keep-last)."
        if chosen := context.facts.capture_range:
            entered = sum(int(image.held(Type.CAPTURE_RANGE)["where"].sum()) for image in self._images)
            yield (
                f"Only the capture range {chosen} was recorded."
                if entered or self._has_events
                else f"Nothing was recorded: the program has not reached the capture range {chosen}."
            )
        pauses = context.logged(Type.PAUSE)
        edges = [self._at(time) for time in self._clock.times(pauses).tolist()] + ["the end"]
        spans = [f"from {edges[at]} to {edges[at + 1]}" for at in np.flatnonzero(pauses["where"]).tolist()]
        if spans and self._is_empty:
            yield "Nothing was recorded: recording was delayed or paused while the program worked."
        elif spans:
            more = (
                f", and {count_text(len(spans) - _MOST_ALIKE, 'more time')}"
                if len(spans) > _MOST_ALIKE
                else ""
            )
            yield f"Recording was paused {', '.join(spans[:_MOST_ALIKE])}{more}."

    def of_restarts(self) -> Iterator[str]:
        restarted = [image for image in self._images if len(image.restarts(bare=False))]
        missed = []
        if any(len(image.held(Type.MEMORY)) for image in restarted):
            missed.append("an allocation")
        if (self._context.facts.capture_range or "").startswith(CUDA_PROFILER):
            missed.append("a cudaProfilerStart")
        if restarted and missed:
            restarts = rows.joined(image.restarts(bare=False) for image in restarted)
            away_ns = int((self._clock.times(restarts, "end") - self._clock.times(restarts)).sum())
            yield (
                f"CUPTI was restarted {count_text(len(restarts), 'time')} while not recording, for "
                f"{short_time(away_ns)} in all. If {' or '.join(missed)} came just then, it was missed."
            )

    def of_bare_pauses(self) -> Iterator[str]:
        found = rows.joined(rows.of_type(image.names, Type.NOTICE) for image in self._images)
        for row in rows.take(found, found["where"] <= Notice.FAILED_DRIVER_CHECK):
            cause = why_cupti_stays(Notice(row["where"]), self._context.text(row["name"]))
            yield f"CUPTI stayed attached in spite of --bare-pauses: {cause}."
        each = [image.restarts(bare=True) for image in self._images]
        # The processes of a recording share its pauses.
        if count := max(map(len, each), default=0):
            longest_ns = int(rows.wide(rows.joined(each), 0).max())
            has_graphs = any(image.work.has_graphs for image in self._images)
            yield (
                f"CUPTI came back from {count_text(count, 'bare pause')} in up to {short_time(longest_ns)}. "
                "It first waited for the GPU to be idle, and missed what was launched meanwhile."
            ) + (f" In a graph that was made while it was away, {_LOOP_UNDERCOUNT}." if has_graphs else "")

    def of_counters(self) -> Iterator[str]:
        context = self._context
        mig = {row["detail"][:4].tobytes() for row in context.logged(Type.MIG_DEVICE)}
        for identity, lane in context.gpus.items():
            gpu = context.builder.lanes[lane].label
            if identity in mig:
                yield (
                    f"{gpu} is a MIG device. NVML gives no utilisation for it, and its clocks and power are "
                    "those of the whole card."
                )
            elif context.sampled_gpus and identity not in context.sampled_gpus and not context.live:
                yield f"{gpu} has no utilisation, clock or power lanes: NVML gave nothing for it."

    def of_unpaired_operators(self, image: Image) -> Iterator[str]:
        if Notice.UNPAIRED_OPERATOR.value in rows.of_type(image.names, Type.NOTICE)["where"]:
            yield (
                f"In {image.label}, PyTorch could not read the shapes of some operators, as with nested "
                "tensors. Those have no range, and the operators around them end too early. "
                "Add --no-shapes."
            )

    def of_problems(self, image: Image) -> Iterator[str]:
        problems = rows.of_type(image.names, Type.PROBLEM)
        for row, time in zip(problems[:1], self._clock.times(problems).tolist(), strict=False):
            cause = cause_of(Problem(row["where"]), int(row["correlation"]), self._context.text(row["name"]))
            if Type.PROGRESS not in image.status["type"]:
                yield f"The GPU work of {image.label} was not recorded: {cause}."
            else:
                time = min(time, self._clock.latest(rows.of_type(image.status, Type.PROGRESS)))
                yield f"The GPU work of {image.label} is missing from about {self._at(time)} on: {cause}."

    def of_losses(self, image: Image) -> Iterator[str]:
        drops = rows.of_type(image.status, Type.DROPPED)
        spans = zip(self._clock.times(drops).tolist(), self._clock.times(drops, "end").tolist(), strict=True)
        for why, count, (first, last) in zip(
            drops["where"], rows.wide(drops, 0).tolist(), spans, strict=True
        ):
            when = f"between {self._at(first)} and {self._at(last)}"
            if why == Loss.CUPTI_DETACHED:
                yield (
                    f"GPU work and calls of {image.label} were missed at times {when}: CUPTI returns from a "
                    "bare pause only when the GPU is idle and no graph is being captured. "
                    "Without --bare-pauses it stays attached."
                )
            else:
                dropped = count_text(count, "record")
                yield f"Dropped {dropped} of {image.label} {when}, because {_LOSSES[why]}."
        missing, perhaps_more = image.damage()
        # While it runs, a row that is being written looks the same as a damaged one.
        if (missing or perhaps_more) and not self._context.live:
            amount = (
                f"{'at least ' * perhaps_more}{count_text(missing, 'record')}" if missing else "some records"
            )
            yield f"The spool of {image.label} is damaged or half-written: {amount} could not be read."

    def of_ending(self, image: Image) -> Iterator[str]:
        context, progress = self._context, rows.of_type(image.status, Type.PROGRESS)
        if not len(progress) or Type.PROBLEM in image.names["type"]:
            return
        if image.ending == Ending.NONE and not (context.live and not len(context.exit_of(image.pid))):
            yield (
                f"{image.label} {_how_it_ended(context.exit_of(image.pid))}. Its GPU work and calls are "
                f"complete up to {self._at(self._clock.latest(progress))}, and may be missing after that."
            )

    def of_unfinished(self, image: Image) -> Iterator[str]:
        if image.work.first_unfinished:
            name, time = image.work.first_unfinished
            count = count_text(image.work.unfinished_count, "launch", "launches")
            yield (
                f"{count} of {image.label} had not finished when last seen, "
                f"starting with {display_name(name)} at {self._at(time)}. "
                "Each is an 'Unfinished' mark on its stream."
            )

    def of_vulkan(self, image: Image) -> Iterator[str]:
        return vulkan_notices.about(image.vulkan, image.label, self._at)

    def of_emptiness(self) -> Iterator[str]:
        context, trace = self._context, self._trace
        has_problem = any(Type.PROBLEM in image.names["type"] for image in self._images)
        if context.live or has_problem or any(trace.counts[kind.label] for kind in GPU_WORK):
            return
        if not context.facts.gpu:
            cause = "--no-gpu was given"
        elif any(Loss.CUPTI_DETACHED in image.losses for image in self._images):
            cause = "CUPTI was detached while it ran"
        elif any(Type.CUPTI in image.names["type"] for image in self._images):
            cause = "the program started CUDA, but finished no work while it was recorded"
        elif any(Type.VULKAN_DEVICE in image.names["type"] for image in self._images):
            cause = "the program started Vulkan, but finished no work that was timed"
        elif not context.facts.has_gpu:
            cause = "this machine has no NVIDIA GPU"
        else:
            cause = (
                "the program did not start CUDA, or did so in a process that lost our environment variables"
            )
        yield f"There is no GPU work: {cause}." + (
            "" if self._has_events else " There are no NVTX ranges either."
        )


def _how_it_ended(exits: np.ndarray) -> str:
    """Only the program itself has a status. 128 + N stands for signal N, as in a shell."""
    status = int(exits["end"].max(initial=0))
    if name := _FATAL_SIGNALS.get(status - 128):
        return f"{name} (status {status})"
    return "was killed, crashed or did not answer"

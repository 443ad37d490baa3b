"""Runs the rules on one phase of a run, and makes findings of what they measure."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from lanescope.analysis.findings import (
    blocking,
    frames,
    kernels,
    known_work,
    slow_steps,
    starvation,
    transfers,
    underuse,
)
from lanescope.analysis.findings.activities import activity_ranges
from lanescope.analysis.findings.lines import name_lines
from lanescope.analysis.findings.remedies import remedy_for
from lanescope.analysis.findings.rule import Candidate, Context, Part, Select, summed
from lanescope.analysis.findings.sampling import sample_windows
from lanescope.analysis.findings.straggler import STRAGGLER, find_straggler
from lanescope.analysis.findings.stretch import Stretch, WindowGraph
from lanescope.analysis.findings.verdict import RUN, STEADY, Evidence, Finding
from lanescope.analysis.frames.table import frames_of_process
from lanescope.analysis.replay.changes import HostSpans, Selection
from lanescope.analysis.reports.gpus import idle_ns
from lanescope.analysis.scope import Window, working_gpus
from lanescope.analysis.stacks.source import stored_text
from lanescope.analysis.stacks.tree import frames_of
from lanescope.analysis.stacks.user_lines import Line, inner_paths
from lanescope.analysis.steps import find_steps
from lanescope.analysis.unrecorded import unrecorded_ns
from lanescope.formats.known_code import LOADER_SET_UP, traits_of
from lanescope.model.intervals import NOTHING
from lanescope.model.trace import Trace
from lanescope.support.arrays import distinct
from lanescope.support.units import count_text

RULES = (
    *known_work.RULES.values(),
    *(starvation.HOST_WORK, starvation.LAUNCH_BOUND, starvation.UNEXPLAINED),
    *(blocking.READBACK, blocking.SYNCHRONISATION, blocking.BLOCKING_COPY),
    *(blocking.PAGEABLE_COPY, blocking.ALLOCATION),
    *(kernels.PRECISION, kernels.LAYOUT, kernels.UNFUSED),
    *(underuse.SMALL_GRID, underuse.ALIGNMENT, underuse.THROTTLING),
    *(transfers.EXPOSED_COPY, transfers.DEVICE_COPY, transfers.COMMUNICATION),
    *(STRAGGLER, slow_steps.SLOW_STEP),
    *frames.RULES,
)
_FINDERS = (known_work.find, starvation.find, blocking.find, transfers.find, kernels.find, underuse.find)
_FRAME_FINDERS = tuple(find for find in _FINDERS if find is not starvation.find)
_WAITS = ("readback", "synchronisation", "blocking-copy")
_FEW_WAITS = 2.5
_LEAST_BUSY_SHARE = 0.01
"""A GPU with less of the busiest one's work is not what the program waits for."""


class Survey:
    def __init__(self, trace: Trace, phase: str, window: Window, *, binary: bool = False) -> None:
        self.trace, self.phase, self.window = trace, phase, window
        loop = find_steps(trace)
        self._steps = steps = loop if phase == STEADY else None
        self._frames = frames_of_process(trace, steps.process) if steps and steps.are_frames else None
        self.windows = sample_windows(trace, window, self._steps.end if self._steps else NOTHING.end)
        self.slow = slow_steps.slow_steps(self._steps, window) if self._steps else NOTHING
        self._names, self._found = set[int](), dict[Window, list[tuple[int, Part]]]()
        recorded = {
            gpu.id: window.length - unrecorded_ns(trace, gpu.id, window) for gpu in working_gpus(trace)
        }
        busy = {gpu: ns - idle_ns(trace, gpu, window) for gpu, ns in recorded.items()}
        least_ns = max(busy.values()) * _LEAST_BUSY_SHARE
        self.gpus = [gpu for gpu, ns in busy.items() if ns >= least_ns or (loop and gpu == loop.gpu)]
        self._traits, count = set[str](), self._step_count()
        self.contexts = {
            gpu: Context(
                trace,
                gpu,
                phase,
                window,
                max(recorded[gpu], 1),
                max(busy[gpu], 1),
                count,
                self._traits,
                binary,
                steps.noun if steps else "step",
            )
            for gpu in recorded
        }

    @cached_property
    def parts(self) -> list[tuple[Context, Part]]:
        """For each GPU, one for each cause and subject."""
        by_gpu = defaultdict[int, defaultdict[Hashable, list[tuple[Part, float]]]](lambda: defaultdict(list))
        for window, weight in self.windows:
            for gpu, part in self._parts_in(window):
                by_gpu[gpu][part.rule, part.keys].append((part, weight))
        self._traits |= self._find_traits()
        straggler = find_straggler(self.trace, self.window) if self.phase in (STEADY, RUN) else None
        found = [(self.contexts[straggler.gpu], straggler.part)] if straggler else []
        if self._steps and self._frames:
            context = self.contexts[self._steps.gpu]
            found += [(context, part) for part in frames.find(context, self._frames)]
        for gpu, by_key in by_gpu.items():
            context, by_subject = self.contexts[gpu], defaultdict[Hashable, list[tuple[Part, float]]](list)
            for part in starvation.regrouped(context, list(map(summed, by_key.values()))):
                by_subject[part.rule, part.subject].append((part, 1))
            own = list(map(summed, by_subject.values()))
            if self._steps and gpu == self._steps.gpu:
                own += slow_steps.extra_work(context, self._steps, self.slow, own)
            for part in own:
                if straggler and part.rule is transfers.COMMUNICATION:
                    part.figures["waiting_ns"] = min(straggler.waiting_ns.get(gpu, 0), part.cost_ns)
                    part = replace(part, cost_ns=part.cost_ns - part.figures["waiting_ns"])
                found.append((context, part))
        return found

    def candidates(self, basis_ns: int | None = None) -> Iterator[Candidate]:
        """Their least cost is a share of `basis_ns`, or else of the phase."""
        by_subject = defaultdict[Hashable, list[tuple[Context, Part]]](list)
        for context, part in self.parts:
            by_subject[part.rule.cause, part.subject].append((context, part))
        for found in by_subject.values():
            # GPUs run side by side, so the time at stake is the worst one's, and not their sum.
            context, part = max(found, key=lambda item: item[1].cost_ns)
            least_ns = part.rule.least_share * (basis_ns or context.recorded_ns)
            if max(part.cost_ns, part.figures.get("reach_ns", 0)) >= least_ns:
                others = len({own.gpu for own, other in found if other.cost_ns >= least_ns} - {context.gpu})
                if finding := self._finding(context, part, self._selector(found), others):
                    is_wait = finding.cause in _WAITS and part.figures["count"] < _FEW_WAITS * context.steps
                    yield Candidate(finding, least_ns, is_wait)

    def _selector(self, found: list[tuple[Context, Part]]) -> Select:
        """For the replay, which chooses its own steps: the like of these parts in any window."""
        wanted = {
            (context.gpu, starvation.HOST_WORK if isinstance(key, starvation.StallKey) else part.rule, key)
            for context, part in found
            for key in part.keys
        }

        def select(window: Window) -> Selection:
            whole = self.window if len(self.windows) == 1 and window.start >= self.window.start else window
            parts = [part for gpu, part in self._parts_in(whole) if (gpu, part.rule, *part.keys) in wanted]
            events = [part.events for part in parts if part.rule is not starvation.HOST_WORK]
            spans = HostSpans.joined([part.spans for part in parts])
            return Selection(np.concatenate([np.empty(0, np.intp), *events]), spans)

        return select

    def _parts_in(self, window: Window) -> list[tuple[int, Part]]:
        if window not in self._found:
            trace, work = self.trace, WindowGraph(self.trace, window)
            stretches = (Stretch(work, gpu) for gpu in self.gpus)
            finders = _FRAME_FINDERS if self._frames else _FINDERS
            self._found[window] = [
                (one.gpu, part)
                for one in stretches
                for find in finders
                for part in find(one)
                if not (self._frames and part.rule is blocking.SYNCHRONISATION)
            ]
            ranges = activity_ranges(trace, window).ids
            self._names.update(
                distinct(trace.events.name[np.concatenate([work.ids, work.calls, ranges])]).tolist()
            )
        return self._found[window]

    def _find_traits(self) -> set[str]:
        names = {self.trace.names[name] for name in self._names}
        functions = {frame.function for frame in frames_of(self.trace)}
        traits = traits_of(names, functions.union(inner_paths(self.trace)))
        if self._steps and "decode" in self._steps.groups:
            traits.add("decode")
        return traits

    def _step_count(self) -> float:
        """A step that the window cuts counts by its share."""
        if self._steps is None:
            return 0
        at = self._steps.steady
        start, end = self._steps.start[at], self._steps.end[at]
        inside = end.clip(*self.window) - start.clip(*self.window)
        return max(float((inside / np.maximum(end - start, 1)).sum()), 1)

    def _finding(self, context: Context, part: Part, select: Select, others: int) -> Finding | None:
        trace, rule = self.trace, part.rule
        if (description := rule.describe(context, part, select)) is None:
            return None
        named = None if description.stacks is None else name_lines(trace, description.stacks)
        message, line, title = description.message, named and named.main, trace.lanes.titles[context.gpu]
        if named:
            message += f" Where: {named.text}."
        if line and rule is known_work.DATA_LOADING and (made := _loader_line(trace, line)):
            message += f" The loader is made at {made}."
            line = made
        if others:
            message += (
                f" This is {title}; {count_text(others, 'other GPU shows', 'other GPUs show')} the same."
            )
        elif len(self.gpus) > 1 and rule is not STRAGGLER:
            message += f" This is {title}."
        is_rare = rule.name == "host-stall" and slow_steps.is_in_slow_steps(part, self.slow)
        is_rare &= 4 * part.figures.get("count", 0) <= context.steps
        subject = part.subject
        if subject.startswith("line "):
            subject = line.function if line else ""
        return Finding(
            cause=rule.cause,
            rule="slow-step" if is_rare else description.rule or rule.name,
            title=description.title or rule.title,
            phase=self.phase,
            gpu=title,
            message=message,
            remedy=remedy_for(rule.cause, {*context.traits, *description.traits}),
            cost_ns=round(part.cost_ns),
            start_ns=max(part.longest.start, 0),
            end_ns=min(part.longest.end, trace.duration_ns),
            subject=subject,
            step_cost_ns=round(part.cost_ns / context.steps) if context.steps else None,
            line=line,
            source=stored_text(trace, line.file).lines.get(line.line, "").strip() if line else "",
            evidence=Evidence(part.events, part.idle),
            changes=description.changes,
            assumption=description.assumption,
            step_noun=context.step_noun,
        )


def _loader_line(trace: Trace, line: Line) -> Line | None:
    """The one stored line of the same file that makes a loader."""
    found = [at for at, text in stored_text(trace, line.file).lines.items() if LOADER_SET_UP.search(text)]
    return Line(line.file, found[0], "", True) if len(found) == 1 else None

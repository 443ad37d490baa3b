"""What to fix first, and what that would gain. docs/internals/findings.md describes the method."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from lanescope.analysis.findings import summary
from lanescope.analysis.findings.frames import PRESENTATION_BOUND
from lanescope.analysis.findings.gains import rank, worthwhile
from lanescope.analysis.findings.start_up import start_up_finding
from lanescope.analysis.findings.survey import RULES, Survey
from lanescope.analysis.findings.verdict import (
    RUN,
    START_UP,
    STEADY,
    TEARDOWN,
    Finding,
    StepSummary,
    Verdict,
    findings_table,
)
from lanescope.analysis.findings.words import share_text, time_text
from lanescope.analysis.frames.bounds import ambiguity_notes, bounds_of
from lanescope.analysis.frames.summary import frame_notes, stutter_text, title_of
from lanescope.analysis.frames.table import all_frames, frames_of_process
from lanescope.analysis.reports.gpus import busy_ns, busy_share
from lanescope.analysis.scope import Window, window_of, working_gpus
from lanescope.analysis.steps import Steps, find_steps
from lanescope.analysis.steps.inference import latencies
from lanescope.analysis.unrecorded import profiler_steps, unrecorded_ns
from lanescope.model.kinds import GPU_WORK
from lanescope.model.trace import Trace

__all__ = ["RULES", "Finding", "Verdict", "explain", "findings_table", "verdict_of"]

_MOST_AFTER_THE_LOOP = 3
_LEAST_PHASE_SHARE = 0.03


def explain(
    trace: Trace, start_ns: int | None = None, end_ns: int | None = None, *, binary: bool = False
) -> pa.Table:
    """The findings, the costliest first, with the verdict's sentences as the table's notes."""
    verdict = verdict_of(trace, start_ns, end_ns, binary=binary)
    table = findings_table(sorted(verdict.findings, key=lambda finding: -finding.cost_ns))
    return table.replace_schema_metadata({"notes": "\n".join([*verdict.summary, *verdict.notes])})


def verdict_of(
    trace: Trace, start_ns: int | None = None, end_ns: int | None = None, *, binary: bool = False
) -> Verdict:
    """`binary` spells the sizes and rates in messages in powers of 1024."""
    window, steps = window_of(trace, start_ns, end_ns), find_steps(trace)
    is_before_origin = end_ns is not None and trace.extent[0] < end_ns <= 0
    if not working_gpus(trace) or is_before_origin:
        sampled = ["The lines report shows where the host's time went."] if len(trace.samples) else []
        text = "This range has no GPU work." if working_gpus(trace) else "There is no GPU work to explain."
        for frames in all_frames(trace)[:1]:
            if len(at := frames.within(window)):
                text, *sampled = (
                    *frame_notes(frames, at),
                    "No GPU times were recorded to tell what binds them.",
                )
        return Verdict(window, None, None, [], [], None, [text, *sampled])
    gpu = (
        steps.gpu
        if steps
        else max((it.id for it in working_gpus(trace)), key=lambda it: busy_ns(trace, it, window))
    )
    phases = {
        phase: own
        for phase, whole in _phases(trace, steps, gpu).items()
        if (own := Window(max(whole.start, window.start), min(whole.end, window.end))).length > 0
    }
    surveys = {phase: Survey(trace, phase, own, binary=binary) for phase, own in phases.items()}
    main = surveys.get(STEADY) or surveys.get(RUN)
    verdict = (
        _main_verdict(main, gpu, steps.as_shown if steps else None)
        if main
        else _outside_the_loop(trace, gpu, window)
    )
    findings, start_up, teardown = list(verdict.findings), "", ""
    basis_ns = max(busy_ns(trace, gpu, window), 1)
    if survey := surveys.get(START_UP):
        earliest_ns = trace.extent[0] if start_ns is None else start_ns
        if finding := start_up_finding(survey, gpu, earliest_ns, window.length):
            findings.append(finding)
            start_up = finding.message
    if survey := surveys.get(TEARDOWN):
        known = {(finding.cause, finding.subject) for finding in findings}
        found = sorted(worthwhile(list(survey.candidates(basis_ns))), key=lambda finding: -finding.cost_ns)
        findings += [one for one in found if (one.cause, one.subject) not in known][:_MOST_AFTER_THE_LOOP]
        is_long = survey.contexts[gpu].recorded_ns >= window.length * _LEAST_PHASE_SHARE
        # After a profiler's last step it is the profiler that stops, not the program.
        if found or (is_long and not profiler_steps(trace)):
            teardown = _teardown_text(survey, gpu, found)
    notes = verdict.notes
    if (missing_ns := unrecorded_ns(trace, gpu, window)) > 0:
        notes = [*notes, f"{time_text(missing_ns)} was not recorded or cannot be trusted, and is left out."]
    return replace(verdict, findings=findings, start_up=start_up, teardown=teardown, notes=notes)


def _phases(trace: Trace, steps: Steps | None, gpu: int) -> dict[str, Window]:
    if steps:
        steady = steps.as_shown.steady_window
        if (frames := frames_of_process(trace, steps.process)) and frames.is_reported:
            # Such a capture is of a program that was running already, and shows nothing but its frames.
            return {STEADY: steady}
        return {
            START_UP: Window(0, steady.start),
            STEADY: steady,
            TEARDOWN: Window(steady.end, trace.duration_ns),
        }
    rows = trace.rows_with(GPU_WORK)
    first = min(int(trace.events.start[row.lo]) for row in rows if trace.lanes[row.lane].parent == gpu)
    last = max(int(trace.events.end[row.hi - 1]) for row in rows)
    return {START_UP: Window(0, first), RUN: Window(first, last)}


def _main_verdict(survey: Survey, gpu: int, steps: Steps | None) -> Verdict:
    trace, window, context = survey.trace, survey.window, survey.contexts[gpu]
    ranking = rank(trace, window, context.steps, list(survey.candidates()))
    step_summary = _step_summary(steps, window, ranking.baseline_ns) if steps else None
    share = busy_share(trace, gpu, window) or 0.0
    is_partial = steps is not None and any(((steps.start < at) & (at < steps.end)).any() for at in window)
    shares = [own for one in survey.gpus if (own := busy_share(trace, one, window)) is not None]
    spread, notes = summary.spread_text(shares), []
    sentences = [summary.steps_sentence(step_summary, context.recorded_ns, share, spread, is_partial)]
    is_ambiguous = False
    if steps and steps.are_frames and (frames := frames_of_process(trace, steps.process)):
        if frames.is_stutter[at := frames.within(window)].any():
            notes.append(f"{stutter_text(frames, at)} The frames report lists them.")
        bounds = bounds_of(trace, frames)
        notes += ambiguity_notes(bounds, at)
        is_ambiguous = bounds.is_ambiguous[at].sum() * 2 > len(at)
        if len(all_frames(trace)) > 1:
            notes.append(f"The frames are those of {title_of(trace, frames)}.")
    examined = [own for own, _ in survey.windows]
    if ranking.fixes:
        sentences += summary.fixes_sentences(ranking, step_summary, context.recorded_ns)
    elif paced := [one for one in ranking.findings if one.cause == PRESENTATION_BOUND.cause]:
        sentences += summary.presentation_sentences(paced[0], context.recorded_ns)
    elif is_ambiguous:
        sentences.append("The recording cannot tell whether the CPU or a fence sets the pace.")
    else:
        sentences += summary.no_fixes_sentences(trace, gpu, examined, share)
    if ranking.no_prediction and ranking.fixes:
        notes.append(f"No gain is predicted: {ranking.no_prediction}.")
    if examined != [window]:
        part = share_text(sum(own.length for own in examined) / window.length)
        notes.append(
            f"Findings are estimated from {len(examined)} stretches, {part} of the time: the slowest, and an "
            "even spread of the rest."
        )
    return Verdict(
        window,
        step_summary,
        share,
        ranking.findings,
        ranking.fixes,
        ranking.predicted_ns,
        sentences,
        notes=notes,
    )


def _outside_the_loop(trace: Trace, gpu: int, window: Window) -> Verdict:
    share = busy_share(trace, gpu, window)
    text = "Nothing was recorded in this range."
    if share is not None:
        text = f"The range holds no steady step, and the GPU is busy for {share_text(share)} of it."
    return Verdict(window, None, share, [], [], None, [text])


def _step_summary(steps: Steps, window: Window, baseline_ns: int | None) -> StepSummary | None:
    at = steps.steady
    at = at[(steps.end[at] > window.start) & (steps.start[at] < window.end)]
    if not len(at):
        return None
    group = max(steps.groups, key=lambda group: steps.period[at[steps.group[at] == group]].sum())
    at = at[steps.group[at] == group]
    period = steps.period[steps.whole(at)]
    first = latencies(steps)
    has_first = group == "decode" and len(first.first_token) and not first.is_first_token_warm_up
    first_token_ns = int(np.median(first.first_token)) if has_first else None
    return StepSummary(
        len(at),
        group,
        int(np.median(period)),
        round(period.mean()),
        baseline_ns,
        first_token_ns,
        steps.noun,
    )


def _teardown_text(survey: Survey, gpu: int, found: list[Finding]) -> str:
    context = survey.contexts[gpu]
    share = share_text(busy_share(survey.trace, gpu, survey.window) or 0)
    text = f"Teardown takes {time_text(context.recorded_ns)}, with the GPU busy for {share} of it"
    return f"{text}: {time_text(found[0].cost_ns)} for {summary.name_of(found[0])}." if found else f"{text}."

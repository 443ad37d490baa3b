"""What a prediction takes for granted, in words."""

import math
from collections.abc import Sequence

from lanescope.analysis.graph.hidden_waits import fence_threads, served_threads
from lanescope.analysis.replay.changes import AddLaunches, Change, NoWait, UseGraph
from lanescope.analysis.replay.overhead import tool_cost, unit_ns
from lanescope.analysis.replay.parts import LONGEST_DISPATCH_NS
from lanescope.analysis.replay.program import Program
from lanescope.analysis.replay.timing import Timing
from lanescope.model.roles import Role
from lanescope.model.schema import NONE
from lanescope.model.trace import Trace
from lanescope.support.units import count_text, short_time


def of_input(wait_ns: int, speed_ratio: float) -> list[str]:
    """`wait_ns` of each recorded step was a wait for input that set the pace."""
    if not wait_ns:
        return []
    waiting = f"Each step waits {short_time(wait_ns)} for input from a queue"
    if speed_ratio > 1:
        return [f"{waiting}. Its producers must become {speed_ratio:.1f} times as fast."]
    return [f"{waiting}. Its producers keep their rate, so a faster step only waits longer."]


def of_changes(
    changes: Sequence[Change], timings: Sequence[Timing], moved_ns: int, step_ns: int
) -> list[str]:
    """`moved_ns` of host work leave each step's thread, and the step then takes `step_ns`."""
    kinds = {type(change) for change in changes}
    found = []
    if NoWait in kinds:
        found.append("The program does not need what it waited for within the step. The GPU work still runs.")
    if moved_ns:
        workers = count_text(math.ceil(moved_ns / max(step_ns, 1)), "worker")
        found.append(
            f"The {short_time(moved_ns)} of host work that move out of each step are done in time, without "
            f"slowing the launching thread. That takes at least {workers}."
        )
    if any(timing.moved.any() for timing in timings):
        found.append("The moved GPU work runs beside the rest without slowing it.")
    if UseGraph in kinds:
        found.append(
            "The launches between two waits become one graph with the same kernels. The host time between "
            f"them goes, except for stretches of over {short_time(LONGEST_DISPATCH_NS)}."
        )
    if AddLaunches in kinds:
        found.append("Each added launch costs the host what the mean launch does, and the GPU nothing.")
    return [*found, "All other work takes as long as it did, and no other work is added."]


def of_trace(trace: Trace, programs: Sequence[Program]) -> list[str]:
    found = []
    if cost := tool_cost(trace):
        unit = unit_ns(trace, programs[0])
        call, operator = (short_time(int(round(units * unit, -2))) for units in (cost.call, cost.operator))
        operators = f" and {operator} for each operator," if trace.names_with(Role.OPERATOR).any() else ""
        found.append(
            f"Recording cost up to {call} for each launch, copy or wait,{operators} by figures measured on "
            f"other programs ({cost.tool})."
        )
    else:
        found.append(
            "The cost of the tool that made this trace is unknown: only what it reports is taken out."
        )
    if any((program.collective != NONE).any() for program in programs):
        found.append(
            "A collective starts its transfer when its last rank arrives. All ranks get the changes."
        )
    if any(
        (trace.has_role(one.ids, Role.COMMUNICATION) & (one.collective == NONE)).any() for one in programs
    ):
        found.append("Communication that is seen on one rank only keeps its length, with any waiting in it.")
    if any(len(program.unseen_waits.target) for program in programs):
        found.append("A thread that resumes just after the same GPU work in most steps was waiting for it.")
    if trace.counts["present"]:
        found.append("A present or an acquire waits only for the GPU: no refresh rate limits the frames.")
    if set(fence_threads(trace)) - served_threads(trace).keys():
        found.append(
            "A thread that submits nothing waits for the GPU. Any wait of another thread for that one is "
            "taken for host work, which would hide a gain from faster GPU work."
        )
    if any(program.calls.follows for program in programs):
        found.append("Threads that launch little keep pace with the main thread of their process.")
    return found

"""When a thread was doing host work of a known cause, by its stacks and its ranges."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from lanescope.analysis.scope import Window, cached_per_object
from lanescope.analysis.stacks.idleness import nearby_thread_times
from lanescope.analysis.stacks.tree import frames_of, has_stacks, stack_tree
from lanescope.analysis.stacks.user_lines import inner_paths, user_lines
from lanescope.formats.known_code import ACTIVITIES
from lanescope.formats.library_code import Owner
from lanescope.model import intervals
from lanescope.model.intervals import Intervals
from lanescope.model.kinds import Kind
from lanescope.model.query import Query
from lanescope.model.schema import NONE
from lanescope.model.trace import Trace
from lanescope.support.arrow import arrow_strings

_FRAME_PATTERNS = [(at, re.compile(one.frames)) for at, one in enumerate(ACTIVITIES) if one.frames]


class StackActivities(NamedTuple):
    """Columns for each stack, with a last element for NONE."""

    activity: np.ndarray
    """An index into `ACTIVITIES`, or NONE."""
    entry: np.ndarray
    """The stack at which it was entered."""


class ActivityRanges(NamedTuple):
    ids: np.ndarray
    activity: np.ndarray
    thread: np.ndarray


@cached_per_object
def stack_activities(trace: Trace) -> StackActivities:
    tree, lines = stack_tree(trace), user_lines(trace)
    functions = (frame.function.rpartition(".")[2] for frame in frames_of(trace))
    places = list(map("{}:{}".format, inner_paths(trace), functions))
    of_place = {
        place: next((at for at, pattern in _FRAME_PATTERNS if pattern.search(place)), NONE)
        for place in set(places)
    }
    own = np.array([*map(of_place.__getitem__, places), NONE])[tree.frame]
    calls_back = np.array([*(one.calls_back for one in ACTIVITIES), False])[own]
    entry = np.full(len(tree) + 1, NONE, np.int32)
    for level in tree.levels:
        outer = entry[tree.parent[level]]
        goes_on = (outer != NONE) & (calls_back[outer] | (lines.owner[level] != Owner.USER))
        entry[level] = np.where(goes_on, outer, np.where(own[level] == NONE, NONE, level))
    return StackActivities(own[entry], entry)


def activity_ranges(trace: Trace, window: Window) -> ActivityRanges:
    of_name = _name_activities(trace)
    is_known = of_name != NONE
    ids = Query(*window, [Kind.RANGE, Kind.RUNTIME] if is_known.any() else [], names=is_known).ids(trace)
    return ActivityRanges(ids, of_name[trace.events.name[ids]], trace.lanes_of(ids))


def thread_activities(trace: Trace, thread: int, window: Window, ranges: ActivityRanges) -> list[Intervals]:
    """For each of `ACTIVITIES`, the thread's time in it. They do not overlap."""
    stack = start = end = np.empty(0, np.int64)
    if has_stacks(trace):
        _, stack, length = nearby_thread_times(
            trace, thread, np.array([window.start]), np.array([window.end])
        )
        end = window.start + np.cumsum(length)
        start = end - length
    sampled, found = stack_activities(trace).activity[stack], list[Intervals]()
    in_process = trace.lanes.parents[ranges.thread] == trace.lanes.parents[thread]
    for at, activity in enumerate(ACTIVITIES):
        is_own = in_process if activity.stops_process else ranges.thread == thread
        ids = ranges.ids[(ranges.activity == at) & is_own]
        spans = intervals.union(
            [start[sampled == at], trace.events.start[ids]], [end[sampled == at], trace.events.end[ids]]
        )
        for earlier in found:
            spans = intervals.subtract(spans, earlier)
        found.append(intervals.clip(spans, *window))
    return found


@cached_per_object
def _name_activities(trace: Trace) -> np.ndarray:
    names, found = arrow_strings(trace.names), np.full(len(trace.names), NONE, np.int8)
    for at, activity in reversed(list(enumerate(ACTIVITIES))):
        if activity.ranges:
            found[pc.match_substring_regex(names, activity.ranges).to_numpy(zero_copy_only=False)] = at
    return found

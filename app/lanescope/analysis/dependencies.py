"""What each piece of GPU work, and each host thread, was the last to wait for."""

import numpy as np

from lanescope.analysis.groups import distinct
from lanescope.analysis.host import Cause, leaders, waiting_calls
from lanescope.analysis.scope import working_gpus
from lanescope.analysis.work import NEVER, Work
from lanescope.model.lanes import LaneType
from lanescope.model.trace import NONE

_PROMPT_NS = 10_000
"""Work that starts this soon after it could needs no further explanation."""


class HostWaits:
    """The calls in which a thread waited for GPU work that was not done yet, in order of their ends.

    Every column has one more element, so that the index NONE gives a wait that never was.
    """

    def __init__(self, work: Work) -> None:
        trace, events = work.trace, work.trace.events
        calls, causes = waiting_calls(trace)
        lanes, start, end = trace.lanes_of(calls), events.start[calls], events.end[calls]

        awaited = np.full(len(calls), NONE, np.intp)
        sources = _sources(work, calls, lanes)
        for source in distinct(sources).tolist():
            asked = sources == source
            awaited[asked] = work.last_ended(work.under(source), end[asked])
        copying = causes == Cause.BLOCKING_COPY
        awaited[copying] = NONE
        copies = np.flatnonzero(work.blocks)
        # A copy that outlasts its call still made the call wait for the work ahead of it.
        awaited[calls.searchsorted(work.call[copies])] = np.where(
            work.end[copies] <= work.call_end[copies], copies, work.previous[copies]
        )
        done = work.end_of(awaited) if len(work) else np.full(len(calls), NEVER)
        kept = np.flatnonzero((done > start) & (done <= end))
        kept = kept[np.argsort(end[kept], kind="stable")]
        self.call, self.work = np.append(calls[kept], NONE), np.append(awaited[kept], NONE)
        self.end, self.cause = np.append(end[kept], NEVER), np.append(causes[kept], Cause.UNKNOWN)
        self._thread = leaders(trace)[lanes[kept]]

    def before(self, threads: np.ndarray, times: np.ndarray) -> np.ndarray:
        """For each thread, its last wait that ended by a time, or NONE."""
        found = np.full(len(threads), NONE, np.intp)
        for thread in distinct(self._thread).tolist():
            own, asked = np.flatnonzero(self._thread == thread), threads == thread
            found[asked] = np.append(own, NONE)[self.end[own].searchsorted(times[asked], "right") - 1]
        return found


class Dependencies:
    """For each piece of work, the last of the things that had to happen before it could start."""

    def __init__(self, work: Work, waits: HostWaits) -> None:
        self._work = work
        previous_end, awaited_end = work.end_of(work.previous), work.end_of(work.awaited)
        # A blocking call lasts until its copy is done, so it is its start that lets the copy go.
        launched = np.minimum(np.where(work.blocks, work.call_start, work.call_end), work.start)
        self.by_stream_wait = awaited_end > np.maximum(previous_end, launched)
        self.before = np.where(self.by_stream_wait, work.awaited, work.previous)
        self.by_launch = launched > np.maximum(previous_end, awaited_end)
        ready = np.maximum(launched, np.maximum(previous_end, awaited_end))

        # Late work was held by something unrecorded: a busy engine, the default stream, a graph's edge.
        for gpu in working_gpus(work.trace):
            own = work.under(gpu.id)
            late = own[work.start[own] - ready[own] > _PROMPT_NS]
            if len(late):
                other = work.last_ended(own, work.start[late])
                explains = (work.end_of(other) > ready[late]) & (work.start[other] < work.start[late])
                late = late[explains]
                self.before[late], self.by_launch[late], self.by_stream_wait[late] = (
                    other[explains],
                    False,
                    True,
                )

        self.wait = np.full(len(work), NONE, np.intp)
        launches = np.flatnonzero(self.by_launch)
        self.wait[launches] = waits.before(work.thread[launches], work.call_start[launches])
        self.before[launches] = waits.work[self.wait[launches]]

    def chain_to(self, last: int, since: int) -> np.ndarray:
        """The pieces that lead to one, in order, as far back as a time."""
        start, index = self._work.start, np.arange(len(self._work))
        earlier = start[self.before]
        # Clocks that disagree could make a loop; each link must lead back.
        leads_back = (earlier < start) | ((earlier == start) & (self.before < index))
        before = np.where(leads_back & (start > since), self.before, NONE).data
        chain = []
        while last != NONE:
            chain.append(last)
            last = before[last]
        return np.array(chain[::-1], np.intp)


def _sources(work: Work, calls: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    """The lane that each call waits for. Where the trace does not say: its process, else its host."""
    trace = work.trace
    owners = {trace.lanes[stream].process for stream in work.streams}
    sources = np.full(len(calls), NONE, np.int32)
    for lane in distinct(lanes).tolist():
        process, host = (trace.lanes.ancestor(lane, level) for level in (LaneType.PROCESS, LaneType.HOST))
        sources[lanes == lane] = process.id if process and process.id in owners else host.id if host else lane
    waits = trace.waits[(trace.waits["waiter"] == NONE) & (trace.waits["source"] != NONE)]
    waits = waits[np.isin(waits["call"], calls, kind="table")]
    sources[calls.searchsorted(waits["call"])] = waits["source"]
    return sources

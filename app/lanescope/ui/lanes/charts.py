"""How many rows each thread's stack chart gets, and the colours and labels of its frames."""

import zlib
from typing import NamedTuple

import numpy as np

from lanescope.analysis.stacks.call_tree import frame_label
from lanescope.analysis.stacks.chart import chart_depth, last_row, runs_user_code, sampled_threads
from lanescope.analysis.stacks.tree import frames_of
from lanescope.model.trace import Trace
from lanescope.present.frames import stored_line
from lanescope.ui.theme import Theme

ROW_HEIGHT = 16
STATE_HEIGHT = 5
_USUAL_ROWS = {True: 6, False: 16}
"""By whether libraries are folded."""
_MOST_ROWS = 100
_LONGEST_LABEL = 200


class Chart(NamedTuple):
    """`top` counts from the top of its band. The thread's states are drawn there, above the rows."""

    lane: int
    top: int
    rows_top: int
    rows: int
    fold_libraries: bool
    row_height: int = ROW_HEIGHT

    @property
    def bottom(self) -> int:
        return self.rows_top + self.rows * self.row_height


class Charts:
    """Made on a worker. It fills the analysis's caches, so that drawing only looks things up."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.threads = set(sampled_threads(trace))
        self._with_states = {lane for lane in self.threads if trace.samples_of(lane)["state"].any()}
        self._rows = {
            (lane, fold): self._count_rows(lane, fold) for lane in self.threads for fold in _USUAL_ROWS
        }
        for (_, fold), counts in self._rows.items():
            for rows in (1, *counts):
                last_row(trace, fold, rows)
        # A line keeps its colour from run to run, and its neighbours have others.
        hashes = (
            zlib.crc32(frame.function.encode(errors="replace")) + frame.line for frame in frames_of(trace)
        )
        self._hashes = np.fromiter(hashes, np.int64)

    def place(
        self, lane: int, top: int, collapsed: bool, full: bool, fold_libraries: bool
    ) -> tuple[Chart, int]:
        """A thread's chart, and how many more rows it has when it is shown in full."""
        usual, most = (1, 1) if collapsed else self._rows[lane, fold_libraries]
        rows_top = top + STATE_HEIGHT * (lane in self._with_states)
        return Chart(lane, top, rows_top, most if full else usual, fold_libraries), most - usual

    def usual_rows(self, lane: int) -> int:
        """With libraries folded."""
        return self._rows[lane, True][0]

    def colors(self, frames: np.ndarray, is_users: np.ndarray, theme: Theme) -> np.ndarray:
        """As 0xRRGGBB."""
        own = np.array(theme.user_frames, np.uint32)
        return np.where(is_users, own[self._hashes[frames] % len(own)], np.uint32(theme.library_frame))

    def label(self, frame: int, is_users: bool) -> str:
        label = frame_label(self._trace, frame, is_users)
        source = stored_line(self._trace, frame) if is_users else ""
        return f"{label}   {source}".rstrip()[:_LONGEST_LABEL]

    def _count_rows(self, lane: int, fold: bool) -> tuple[int, int]:
        """The usual number, and the full one. A library's helper thread usually gets one row."""
        depth = min(max(chart_depth(self._trace, lane, fold_libraries=fold), 1), _MOST_ROWS)
        is_helper = fold and not runs_user_code(self._trace, lane)
        return 1 if is_helper else min(depth, _USUAL_ROWS[fold]), depth

"""Reads one log of a process image, and counts what is missing from it."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from lanescope.threads import ARRAY_THREADS, Result, core_count, in_order
from lanescope_capture import rows


class Log:
    def __init__(self, folder: Path, name: str, prunable: bool = False) -> None:
        self.window_rows = rows.WINDOW_ROWS[name]
        self.windows = rows.windows(folder, name)
        self.cut_short = False
        self._first = min(self.windows, default=0) if prunable else 0
        self._reach = self._whole = 0

    def start_at(self, number: int) -> None:
        self._first = number
        self.windows = {at: path for at, path in self.windows.items() if at >= number}

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.map(lambda found: found)

    def map(self, prepare: Callable[[np.ndarray], Result]) -> Iterator[Result]:
        """What `prepare` makes of each window's whole rows. Other cores work on the next few."""

        def load(path: Path) -> tuple[Result, int, int, int]:
            found, reach, size = self._load(path)
            return prepare(found), len(found), reach, size

        with ThreadPoolExecutor(core_count(ARRAY_THREADS)) as pool:
            loaded = in_order(pool, load, self.windows.values(), ARRAY_THREADS)
            for number, (prepared, whole, reach, size) in zip(self.windows, loaded, strict=True):
                self.cut_short |= size < self.window_rows
                if reach:
                    self._reach = number * self.window_rows + reach
                    self._whole += whole
                    yield prepared

    def _load(self, path: Path) -> tuple[np.ndarray, int, int]:
        """The whole rows, how far the window was filled, and its size in rows."""
        found = rows.load(path)[: self.window_rows]
        # One of the two is left where a stretch of the file was zeroed.
        used = np.flatnonzero(found["check"] | found["type"])
        filled = found[: used[-1] + 1 if len(used) else 0]
        whole = rows.is_whole(filled)
        return filled if whole.all() else rows.take(filled, whole), len(filled), len(found)

    def newest(self) -> np.ndarray:
        """The whole rows of the last two windows in use, and of the spare."""
        return rows.joined(map(rows.whole_rows, list(self.windows.values())[-3:]))

    def missing_rows(self, written: int = 0) -> int:
        """After reading: how many rows were damaged or gone, of at least `written`."""
        return max(max(self._reach, written) - self._first * self.window_rows - self._whole, 0)

"""The mapping between times and columns of pixels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Viewport:
    start_ns: int
    span_ns: int
    width: int

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.span_ns

    def x_of(self, time_ns: int) -> float:
        return (int(time_ns) - self.start_ns) * self.width / self.span_ns

    def time_at(self, x: float) -> int:
        return self.start_ns + round(x * self.span_ns / self.width)

    @cached_property
    def shift(self) -> int:
        """Edges are multiples of `2**shift`, which is at most half a pixel, so the zoom index has them."""
        return max((self.span_ns // (2 * self.width)).bit_length() - 1, 0)

    @cached_property
    def edges(self) -> np.ndarray:
        """The times that bound the columns. There is a column for each pixel, or for each nanosecond."""
        if self.span_ns < self.width:
            return np.arange(self.start_ns, self.end_ns + 1, dtype=np.int64)
        whole, part = divmod(self.span_ns, self.width)
        pixels = np.arange(self.width + 1, dtype=np.int64)
        nearest = self.start_ns + (1 << self.shift >> 1)
        return (nearest + pixels * whole + pixels * part // self.width) >> self.shift << self.shift

    @cached_property
    def column_ns(self) -> np.ndarray:
        return np.diff(self.edges)

    def spread(self, by_column: np.ndarray) -> np.ndarray:
        """A value for each pixel, from a value for each column."""
        if self.span_ns >= self.width:
            return by_column
        return by_column[np.arange(self.width) * self.span_ns // self.width]

"""Fits a name into its bar. Where it is too long, a prefix that it shares with its neighbours goes first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QFontMetrics, QStaticText

from lanescope.formats.kernel_names import display_name
from lanescope.model.trace import Trace

_LONGEST_LABEL = 300
_SHORTEST_LABEL = 4
_WIDTH_STEP = 6
_SAMPLED_EVENTS = 4096
_SAMPLED_NAMES = 200
_SHARED_BY = 0.15
_ARGUMENTS = re.compile(r"[,(<\[=#].*", re.DOTALL)
# After a separator, or after a library's letters as in `cudaMalloc`.
_WORD_START = re.compile(r"(?<=[:_./ ])(?=[A-Za-z]|\d+$)|(?<= )(?=\d)|(?<=[a-z])(?=[A-Z][a-z])")
_SHORT_ENDING = re.compile(r"(?<=\d) ([a-z]{2,3})$")
_PYTHON_LOCATION = re.compile(r"\S+\.py(?:\(\d+\):|:\d+) ")
"""As PyTorch's and JAX's profilers put it before a function's name."""


class Prefixes(NamedTuple):
    common: frozenset[str]
    """Namespaces and the like, which many names begin with, and whole words that at least two do."""
    forks: frozenset[str]
    """All after which two names go on with different words."""


class BarLabels:
    def __init__(self, trace: Trace, metrics: QFontMetrics) -> None:
        self._trace, self._metrics = trace, metrics
        self._text = lru_cache(maxsize=8192)(self._make_text)
        self._full_width = lru_cache(maxsize=8192)(self._measure)
        self._prefixes = lru_cache(maxsize=1024)(self._find_prefixes)

    def text_of(self, event: int, row: int, room: int) -> QStaticText | None:
        """`row` is the id of the row whose names it is compared with."""
        name = int(self._trace.events.name[event])
        if room >= (width := self._full_width(name)):
            return self._text(name, None, width)
        return self._text(name, row, room // _WIDTH_STEP * _WIDTH_STEP)

    def _label_of(self, name: int) -> str:
        return display_name(self._trace.names[name])[:_LONGEST_LABEL]

    def _measure(self, name: int) -> int:
        return self._metrics.horizontalAdvance(self._label_of(name)) + 1

    def _find_prefixes(self, row: int) -> Prefixes:
        """From the middle of the row, so that a label stays the same while the view moves."""
        own = self._trace.rows[row]
        first = max((own.lo + own.hi - _SAMPLED_EVENTS) // 2, own.lo)
        names = np.unique(self._trace.events.name[first : min(first + _SAMPLED_EVENTS, own.hi)])
        return shared_prefixes(map(self._label_of, names[:_SAMPLED_NAMES].tolist()))

    def _make_text(self, name: int, row: int | None, width: int) -> QStaticText | None:
        label = self._label_of(name)
        shown = label if row is None else fitted(self._metrics, label, self._prefixes(row), width)
        if not shown:
            return None
        text = QStaticText(shown)
        text.setTextFormat(Qt.TextFormat.PlainText)
        return text


def shared_prefixes(labels: Iterable[str]) -> Prefixes:
    names = {_ARGUMENTS.sub("", label) for label in labels}
    counts, next_words = Counter[str](), defaultdict[str, set[str]](set)
    for name in names:
        for prefix, longer in pairwise([*_prefixes_of(name), name]):
            counts[prefix] += 1
            next_words[prefix].add(longer)
    forks = frozenset(prefix for prefix, words in next_words.items() if len(words) > 1)
    common = {prefix for prefix, count in counts.items() if count >= max(len(names) * _SHARED_BY, 2)}
    return Prefixes(frozenset(common | {prefix for prefix in forks if prefix.endswith(" ")}), forks)


def fitted(metrics: QFontMetrics, label: str, shared: Prefixes, width: int) -> str:
    """With as little of a shared prefix dropped as lets it fit; empty if too little would be left."""
    location = _PYTHON_LOCATION.match(label)
    prefixes = [location[0]] if location else list(_prefixes_of(label))
    starts = [0, *(len(prefix) for prefix in prefixes if location or prefix in shared.common)]
    for start in starts:
        whole = "…" * bool(start) + label[start:]
        if metrics.horizontalAdvance(whole) <= width:
            return whole
    start, shown = starts[-1], _cut(metrics, label[starts[-1] :], width)
    for fork in (len(prefix) for prefix in prefixes if prefix in shared.forks):
        # What is left would read the same as the names that part from this one here.
        if start < fork and start + len(shown) < fork + _SHORTEST_LABEL:
            rest = f"…{label[fork:]}"
            return rest if metrics.horizontalAdvance(rest) <= width else _cut(metrics, label[fork:], width)
    return shown


def _cut(metrics: QFontMetrics, text: str, width: int) -> str:
    """The letters after a size stay, such as a product's `nn`."""
    if metrics.horizontalAdvance(text) <= width:
        return text
    if ending := _SHORT_ENDING.search(text):
        room = width - metrics.horizontalAdvance(ending[1])
        head = metrics.elidedText(text[: ending.start()] + "…", Qt.TextElideMode.ElideRight, room)
        if len(head) >= _SHORTEST_LABEL - 1:
            return head + ending[1]
        return f"…{ending[1]}" if metrics.horizontalAdvance("…") <= room else ""
    shown = metrics.elidedText(text, Qt.TextElideMode.ElideRight, width)
    return shown if len(shown) >= _SHORTEST_LABEL else ""


def _prefixes_of(label: str) -> Iterator[str]:
    """The shortest first."""
    return (label[: match.start()] for match in _WORD_START.finditer(_SHORT_ENDING.sub("", label)))

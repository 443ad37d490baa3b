"""The shapes of an operator's inputs, as people read them."""

import json
from itertools import groupby
from typing import Any

from lanescope.support.text import printable

_SHORTEST_RUN = 3


def compact_shapes(text: str) -> str:
    """`[[768], [4096, 3072], []]` as `768, 4096×3072`. Text that is no list of shapes stays as it is."""
    try:
        return _listed(json.loads(text))
    except (ValueError, RecursionError):
        return printable(text)


def _listed(shapes: Any) -> str:
    """Equal neighbours are counted: `5 of 64`."""
    if not isinstance(shapes, list):
        raise ValueError("it is no list of shapes")
    parts = list[str]()
    for text, run in groupby(filter(None, map(_input, shapes))):
        count = len(list(run))
        parts += [f"{count} of {text}"] if count >= _SHORTEST_RUN else [text] * count
    return ", ".join(parts)


def _input(shape: Any) -> str:
    """A tensor, or a list of them in brackets."""
    if isinstance(shape, list) and all(type(length) is int for length in shape):
        return "×".join(map(str, shape))
    listed = _listed(shape)
    return f"[{listed}]" if listed else ""

"""Decimal microseconds to integer nanoseconds, with no float between."""

from decimal import ROUND_HALF_UP, Context, Decimal, InvalidOperation

import numpy as np
from msgspec import Raw
from msgspec.json import encode

from lanescope.formats.columns import MISSING

LONGEST_NS = 2**62
ABSENT = Raw(b"9" * 16)
"""The default for a time that may be left out. It is out of range, yet takes the fast path."""
_POWERS = 10 ** np.arange(19, dtype=np.int64)
_EXACT = Context(prec=60, rounding=ROUND_HALF_UP)


def nanoseconds(values: list[Raw]) -> np.ndarray:
    """From JSON numbers, quoted or not. Whatever is no number, or too large, gives MISSING."""
    plain = _plain(encode(values)[1:-1].replace(b'"', b"") + b",", len(values)) if values else None
    return np.array([_any(bytes(value)) for value in values], np.int64) if plain is None else plain


def _plain(text: bytes, count: int) -> np.ndarray | None:
    """All at once, where every value is digits with at most one point among them."""
    if text.translate(None, b"0123456789.,"):
        return None
    characters = np.frombuffer(text, np.uint8)
    if _has_three_places(characters, count):
        return np.fromstring(text[:-1].replace(b".", b""), np.int64, sep=",")
    stops = np.flatnonzero(characters < ord("0"))
    digits = np.diff(stops, prepend=-1) - 1
    at_point = characters[stops] == ord(".")
    is_fraction = np.append(False, at_point[:-1])
    wholes = np.flatnonzero(~is_fraction)
    if len(wholes) != count or digits.min() < 1 or digits.max() > 18 or (at_point & is_fraction).any():
        return None
    numbers = np.fromstring(text[:-1].replace(b".", b","), np.int64, sep=",")
    whole = numbers[wholes]
    result = whole * 1000
    fraction, places = numbers[is_fraction], digits[is_fraction]
    divisor = _POWERS[np.maximum(places - 3, 0)]
    result[at_point[wholes]] += (fraction * _POWERS[np.maximum(3 - places, 0)] + divisor // 2) // divisor
    result[whole >= LONGEST_NS // 1000] = MISSING
    return result


def _has_three_places(characters: np.ndarray, count: int) -> bool:
    """As PyTorch writes them: such a value is its nanoseconds, with a point among the digits."""
    commas, points = (np.flatnonzero(characters == ord(mark)) for mark in ",.")
    if not len(commas) == len(points) == count:
        return False
    return bool((commas - points == 4).all()) and max(commas[0] + 1, np.diff(commas).max(initial=0)) <= 20


def _any(text: bytes) -> int:
    try:
        value = Decimal(text.strip(b'"').decode("ascii", "replace"))
    except InvalidOperation:
        return MISSING
    if not value.is_finite() or value.copy_abs() >= LONGEST_NS // 1000:
        return MISSING
    return int(_EXACT.to_integral_value(value.scaleb(3, _EXACT)))

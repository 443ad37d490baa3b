"""How a table's cells read, the same in the terminal and in the window.

A column's key gives its unit: `_ns` is a time, `bytes` a size, `bytes_per_second` a rate,
`flops` a count of operations, and `share` a fraction.
"""

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lanescope.present.shapes import compact_shapes
from lanescope.support.text import printable
from lanescope.support.units import exact_time, flops_text, rate_text, rounded_time, size_text, time_unit

_ON_THE_TIMELINE = ("start_ns", "end_ns", "time_ns")
_INSTANTS = (*_ON_THE_TIMELINE, "offset_ns")
_HEADINGS = {"algorithm_bytes_per_second": "algorithm bandwidth", "bus_bytes_per_second": "bus bandwidth"}
_ACRONYMS = {"gpu": "GPU", "cpu": "CPU", "api": "API", "id": "ID", "ppm": "(ppm)", "flops": "FLOPs"}


def heading(key: str) -> str:
    key = (
        _HEADINGS.get(key, key)
        .replace("bytes_per_second", "throughput")
        .replace("flops_per_second", "FLOP/s")
    )
    words = key.removesuffix("_ns").split("_")
    text = " ".join(_ACRONYMS.get(word, word) for word in words)
    return printable(text[:1].upper() + text[1:])


def is_numeric(column: pa.ChunkedArray) -> bool:
    return any(test(column.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def exact_keys(keys: Collection[str]) -> set[str]:
    """The columns of a table that keep every digit: instants, and all that is about a single event."""
    return {key for key in keys if key in _INSTANTS or "id" in keys}


def reading_order(keys: list[str]) -> list[str]:
    """Shapes tell the rows of one operator apart, so people see them beside its name."""
    if keys[:1] != ["name"] or "shapes" not in keys:
        return keys
    return list(dict.fromkeys(["name", "shapes", *keys]))


def is_share(key: str) -> bool:
    """A part of a whole, unlike a relative change."""
    return key.endswith("share") and "change" not in key


def column_formatter(table: pa.Table, key: str, *, exact: bool, binary: bool = False) -> Callable[[Any], str]:
    """A start and an end that stand side by side share their unit."""
    column = table[key]
    if key in _ON_THE_TIMELINE and is_numeric(column):
        instants = (table[it] for it in _ON_THE_TIMELINE if it in table.column_names)
        chunks = [chunk for it in instants if it.type == column.type for chunk in it.chunks]
        column = pa.chunked_array(chunks, column.type)
    return cell_formatter(key, column, exact=exact, binary=binary)


def cell_formatter(
    key: str, column: pa.ChunkedArray, *, exact: bool, binary: bool = False
) -> Callable[[Any], str]:
    """Exact times share one unit. Other times and reals have four digits, each time in its own unit."""
    show: Callable[[Any], str]
    if key == "shapes" and not exact and not is_numeric(column):
        show = lambda value: compact_shapes(str(value))  # noqa: E731
    elif not is_numeric(column):
        show = lambda value: printable(str(value))  # noqa: E731
    elif key.endswith("_ns"):
        as_time = partial(exact_time, unit=_typical_unit(column)) if exact else rounded_time
        show = lambda value: as_time(round(value)) if math.isfinite(value) else str(value)  # noqa: E731
    elif key.endswith("bytes_per_second"):
        show = lambda value: rate_text(value, binary=binary)  # noqa: E731
    elif key.endswith("flops_per_second"):
        show = lambda value: f"{flops_text(value)}/s"  # noqa: E731
    elif key.endswith("flops"):
        show = flops_text
    elif key.endswith("bytes"):
        show = lambda value: size_text(value, binary=binary)  # noqa: E731
    elif key.endswith("share"):
        show = "{:.1%}".format
    elif key.startswith("calls_"):
        show = lambda value: f"{value:,.2f}".rstrip("0").rstrip(".")  # noqa: E731
    elif key in ("id", "launched_by", "line") or key.endswith("_id"):
        show = str
    elif pa.types.is_integer(column.type):
        show = "{:,}".format
    else:
        show = _real_text if exact else _rounded_real_text
    return lambda value: "" if value is None else show(value)


def _typical_unit(times: pa.ChunkedArray) -> str:
    sizes = pc.abs(times.cast(pa.float64(), safe=False))
    typical = pc.approximate_median(sizes.filter(pc.not_equal(sizes, 0))).as_py() or 0
    return time_unit(int(typical) if math.isfinite(typical) else 0)


def _real_text(value: float) -> str:
    return f"{value:.3g}" if 0 < abs(value) < 0.001 else f"{value:,.3f}"


def _rounded_real_text(value: float) -> str:
    """To four digits, or to a whole number if that has more."""
    if not 1 <= abs(value) < math.inf:
        return _real_text(value)
    whole_digits = len(str(int(float(f"{abs(value):.4g}"))))
    return f"{value:,.{max(4 - whole_digits, 0)}f}"

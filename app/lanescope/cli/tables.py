"""Prints results to stdout as a table, CSV or JSON."""

import json
import shutil
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import pyarrow as pa
from rich.cells import cell_len, set_cell_size

from lanescope.analysis.variants import distinct_names
from lanescope.cli.options import Format
from lanescope.cli.ordering import AS_GIVEN, Order
from lanescope.formats.table_text import write_csv, write_json
from lanescope.present.cells import column_formatter, exact_keys, heading, is_numeric
from lanescope.support.text import printable, with_unicode

_NARROWEST_NAME = 24
_WIDEST_NAME = 100
_WIDEST_SHAPES = 56
_WIDEST_PADDING = 500
"""A longer cell is printed whole, but does not widen the other rows."""
_NAMES = {"name", "kernel"}


def print_object(value: Any) -> None:
    print(json.dumps(with_unicode(value), indent=2))


def print_tables(
    tables: Iterable[pa.Table], output: Format, *, binary: bool = False, exact: bool = False
) -> None:
    """Print one table that comes in parts. With `exact`, sums keep every digit too."""
    if output == Format.TABLE:
        for table in tables:
            _print_aligned(table, binary, table.column_names if exact else exact_keys(table.column_names))
        return
    sys.stdout.flush()
    (write_csv if output == Format.CSV else write_json)(tables, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def print_table(
    table: pa.Table, output: Format, *, binary: bool = False, exact: bool = False, order: Order = AS_GIVEN
) -> None:
    shown = order.rows_shown(len(table), output)
    print_tables([order.sorted(table).slice(0, shown)], output, binary=binary, exact=exact)
    if output == Format.TABLE and shown < len(table):
        print(order.cut_note(shown, len(table)))


def print_cells(lines: Sequence[Sequence[str]], sides: str) -> None:
    """Print text that is already formatted. `sides` has `<` or `>` for each column."""
    lines = [list(map(printable, line)) for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, sides, widths, strict=True)
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())


def _print_aligned(table: pa.Table, binary: bool, exact: Collection[str]) -> None:
    cells, widths = {}, {}
    for key, column in zip(table.column_names, table.columns, strict=True):
        values = column.to_pylist()
        if key in _NAMES and not is_numeric(column):
            names = ["" if value is None else str(value) for value in values]
            cells[key] = [heading(key), *map(distinct_names(names).__getitem__, names)]
        else:
            show = column_formatter(table, key, exact=key in exact, binary=binary)
            cells[key] = [heading(key), *map(show, values)]
        widths[key] = min(max(map(cell_len, set(cells[key]))), _WIDEST_PADDING)
    cut = set(_NAMES)
    if "shapes" in widths and "shapes" not in exact:
        widths["shapes"] = min(widths["shapes"], _WIDEST_SHAPES)
        cut.add("shapes")
    for key in widths.keys() & _NAMES:
        others = sum(widths.values()) - widths[key] + 2 * len(widths)
        room = shutil.get_terminal_size().columns - others if sys.stdout.isatty() else _WIDEST_NAME
        widths[key] = min(widths[key], max(room, _NARROWEST_NAME))
    columns = [
        [text.rjust(widths[key]) for text in texts]
        if is_numeric(table[key])
        else [(_fitted if key in cut else _padded)(text, widths[key]) for text in texts]
        for key, texts in cells.items()
    ]
    sys.stdout.writelines("  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))


def _padded(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


def _fitted(text: str, width: int) -> str:
    return set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"

"""Prints a table with the notes that say how to read it."""

import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable

import pyarrow as pa

from lanescope.cli.options import Format
from lanescope.cli.ordering import AS_GIVEN, Order
from lanescope.cli.tables import print_table
from lanescope.present.cells import reading_order
from lanescope.support.text import printable

_WIDEST_PROSE = 110


def print_report(
    table: pa.Table,
    notes: Iterable[str],
    output: Format,
    *,
    hidden: Collection[str] = (),
    binary: bool = False,
    order: Order = AS_GIVEN,
    notes_first: bool = False,
) -> None:
    """A table omits `hidden` and empty columns. CSV and JSON have all, and their notes go to stderr."""
    table, order = order.sorted(table), order._replace(sort=None)
    if output != Format.TABLE:
        print_table(table, output, order=order)
        sys.stderr.writelines(f"{wrapped(note)}\n" for note in notes)
        return
    prose = "".join(f"{wrapped(note)}\n" for note in notes)
    if not len(table):
        print(prose, end="")
        return
    shown = [key for key in table.column_names if key not in hidden and table[key].null_count < len(table)]
    notes_first = notes_first or order.rows_shown(len(table), output) < len(table)
    if notes_first and prose:
        print(prose)
    print_table(table.select(reading_order(shown)), output, binary=binary, order=order)
    if not notes_first:
        print(f"\n{prose}", end="")


def wrapped(text: str, indent: str = "") -> str:
    """Prose, broken into lines only for a terminal, so that it can be searched in a pipe."""
    if not sys.stdout.isatty():
        return indent + printable(text)
    width = max(min(shutil.get_terminal_size().columns, _WIDEST_PROSE), len(indent) + 20)
    return textwrap.fill(printable(text), width, initial_indent=indent, subsequent_indent=indent)

"""A sortable view of a report's Arrow table."""

from collections.abc import Callable, Collection
from typing import Any

import pyarrow as pa

from lanescope.analysis.variants import distinct_names
from lanescope.formats.kernel_names import display_name
from lanescope.present.cells import column_formatter, exact_keys, heading, is_numeric, is_share
from lanescope.present.rows import is_text, rows_named, sorted_rows
from lanescope.present.stacks import short_paths
from lanescope.support.text import printable
from lanescope.ui.tables.share_bars import ShareBars
from lanescope.ui.tables.table import TableView, TextModel
from lanescope.ui.tasks import Task

_SAMPLED_ROWS = 10_000
_LABELLED_NAMES = 1000


class ArrowRows(TextModel):
    def __init__(self, *, exact: bool) -> None:
        super().__init__()
        self._is_exact = exact
        self.table = pa.table({})
        self.keys: list[str] = []
        self.labels: dict[str, str] = {}
        self._formats: list[Callable[[Any], str]] = []
        self._exact_formats: list[Callable[[Any], str]] = []

    def show_rows(self, table: pa.Table) -> None:
        """Some of the same rows, or the same in another order. Each reads as it did."""
        self.beginResetModel()
        self.table, self.length = table, table.num_rows
        self.endResetModel()

    def show(self, table: pa.Table, keys: list[str], binary: bool) -> None:
        self.beginResetModel()
        self.table, self.keys, self.length = table, keys, table.num_rows
        self.headings, self.numeric = list(map(heading, keys)), [is_numeric(table[key]) for key in keys]
        self.shares = {at for at, key in enumerate(keys) if is_share(key) and self.numeric[at]}
        sample = table[:_SAMPLED_ROWS]
        self._formats, self._exact_formats = (
            [column_formatter(sample, key, exact=key in exact, binary=binary) for key in keys]
            for exact in (keys if self._is_exact else exact_keys(keys), keys)
        )
        is_named = "name" in keys and is_text(table["name"])
        names = sample["name"].drop_null().unique()[:_LABELLED_NAMES].to_pylist() if is_named else []
        self.labels = distinct_names(names)
        if "file" in keys and "line" in keys:
            files = {file for file in table["file"][:_SAMPLED_ROWS].to_pylist() if isinstance(file, str)}
            self.labels |= {file: printable(short) for file, short in short_paths(files).items()}
        self.endResetModel()

    def record(self, row: int) -> dict[str, Any]:
        return self.table.slice(row, 1).to_pylist()[0]

    def text(self, row: int, column: int) -> str:
        value = self.table[self.keys[column]][row].as_py()
        if isinstance(value, str) and self.keys[column] == "shapes":
            return self._formats[column](value)[:500]
        if isinstance(value, str):
            return (self.labels.get(value) or display_name(value))[:500]
        return self._formats[column](value)

    def full_text(self, row: int, column: int) -> str:
        value = self.table[self.keys[column]][row].as_py()
        return value if isinstance(value, str) else self._exact_formats[column](value)

    def share(self, row: int, column: int) -> float:
        return float(self.table[self.keys[column]][row].as_py() or 0)


class ArrowTable(TableView):
    rows: ArrowRows

    def __init__(self, *, sortable: bool = True, exact: bool = False) -> None:
        """With `exact`, sums keep every digit too."""
        super().__init__(ArrowRows(exact=exact), sortable=sortable)
        self.setItemDelegate(ShareBars(self.rows))
        self.whole, self._filter = self.rows.table, ""
        self._arranging = Task(self)
        self.sort_requested.connect(self._arrange)

    def show_table(
        self,
        table: pa.Table,
        hidden: Collection[str] = (),
        *,
        binary: bool = False,
        ordered: Callable[[list[str]], list[str]] = list,
    ) -> None:
        """A table with the columns of the one before keeps its order."""
        keys = ordered([key for key in table.column_names if key not in hidden])
        if keys != self.rows.keys:
            self.show_sort(-1, False)
        self.whole = table
        self._arranging.cancel()
        self.rows.show(table, keys, binary)
        if self.rows.sorted_by[0] >= 0 or self._filter:
            self._arrange()

    def set_filter(self, text: str) -> None:
        """Show only the rows with a name that holds the text."""
        self._filter = text.strip()
        self._arrange()

    def empty(self, hint: str) -> None:
        self.show_table(pa.table({}))
        self.set_hint(hint)

    def _arrange(self) -> None:
        table, text, labels = self.whole, self._filter, self.rows.labels
        column, descending = self.rows.sorted_by
        key = self.rows.keys[column] if column >= 0 else None
        if key is not None and pa.types.is_nested(table[key].type):
            self.status_message.emit("A column of lists cannot be sorted.")
            return

        def arranged(_: object) -> pa.Table:
            rows = rows_named(table, text, labels) if text else table
            return rows if key is None else sorted_rows(rows, key, labels, descending=descending)

        self._arranging.start(arranged, self.rows.show_rows)

"""Locating the header and the first data row among a table's leading rows."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile, zip_longest
from statistics import median, mode
from typing import Self

from glorot.data.tables.values import is_missing, list_decimal_separators

LABEL_NAMES = ("label", "labels", "class", "classes", "target", "y")
MAX_EXAMINED_COLUMN_COUNT, MAX_TITLE_ROW_COUNT = 200, 20
Row = Sequence[str]


@dataclass(frozen=True)
class TableLayout:
    """Where a table's data starts, and what its columns are named.

    Attributes:
        names: One name per column. Without a header they are "0", "1", ..., as in pandas.
        data_start: The index of the first row of data.
        notes: What was assumed or skipped.
    """

    names: list[str]
    data_start: int
    notes: list[str]


def normalize_name(name: object) -> str:
    """Return a column name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def find_layout(rows: Sequence[Row], label_names: Sequence[str]) -> TableLayout:
    """Find the header among `rows`, skipping titles above it and a row of units below it.

    Args:
        rows: The table's leading rows as stripped text. At least one is not blank.
        label_names: Names that identify a row as the header, even if its other cells are numbers.
    """
    filled = {index: row for index, row in enumerate(rows) if any(row)}
    body = _Body.from_rows(list(filled.values())[len(filled) // 2 :])
    candidates = [index for index, row in filled.items() if body.is_full_row(row)] or [*filled]
    expected_names = set(map(normalize_name, label_names))

    def has_label_name(index: int) -> bool:
        return not expected_names.isdisjoint(map(normalize_name, rows[index]))

    # Export details above a narrow table can look like full rows.
    header_like = (i for i in candidates[:MAX_TITLE_ROW_COUNT] if body.is_text_row(rows[i]))
    start = next(filter(has_label_name, header_like), candidates[0])
    following = (index for index in filled if index > start)
    text_rows = [start, *takewhile(lambda index: body.is_units_row(rows[index]), following)]
    if not (body.is_text_row(rows[start]) or body.is_header(rows[start], expected_names)):
        notes = [f"no header row, so the columns are named 0 to {body.width - 1}"]
        skipped = [rows[index] for index in filled if index < start]
        names = list(map(str, range(body.width)))
        return TableLayout(names, start, notes + _describe_rows(skipped))

    header = max(text_rows, key=lambda index: (has_label_name(index), _count_filled(rows[index])))
    names, end = list(rows[header]), text_rows[-1] + 1
    if len(names) == body.width - 1 and any(body.columns[body.width - 1]):
        names.insert(0, "")  # R writes no name for the column of row names
    width = max(body.width, *(index + 1 for index, name in enumerate(names) if name))
    skipped = [rows[index] for index in filled if index < end and index != header]
    return TableLayout([*names, *[""] * width][:width], end, _describe_rows(skipped))


@dataclass(frozen=True)
class _Body:
    """Rows that are known to be data, against which the earlier rows are classified."""

    columns: list[Row]
    numeric_indices: list[int]  # of a sample of the columns
    width: int
    typical_filled_count: float

    @classmethod
    def from_rows(cls, rows: list[Row]) -> Self:
        columns: list[Row] = list(zip_longest(*rows, fillvalue=""))
        sample = range(0, len(columns), max(1, len(columns) // MAX_EXAMINED_COLUMN_COUNT))
        return cls(
            columns,
            [index for index in sample if _is_numeric_column(columns[index])],
            mode(map(len, rows)),
            median(map(_count_filled, rows)),
        )

    def is_full_row(self, row: Row) -> bool:
        """Return false for a title, which fills few of the cells that a row of data does."""
        minimum_count = max(1, self.typical_filled_count / 2)
        return len(row) >= self.width - 1 and _count_filled(row) > minimum_count

    def is_text_row(self, row: Row) -> bool:
        """Return whether `row` has more text than numbers in the numeric columns."""
        cells = [row[i] for i in self.numeric_indices if i < len(row) and not is_missing(row[i])]
        return 2 * sum(map(_is_number, cells)) < len(cells)

    def is_units_row(self, row: Row) -> bool:
        """Return whether `row` continues a header: it is text, and has no value of the data."""
        pairs = zip(row, self.columns, strict=False)
        return self.is_text_row(row) and all(is_missing(a) or a not in b for a, b in pairs)

    def is_header(self, row: Row, label_names: set[str]) -> bool:
        """Decide for a first row whose cells mostly have the types of their columns."""
        pairs = zip(row, self.columns, strict=False)
        new_cells = [(cell, column) for cell, column in pairs if cell not in column]
        if not self.numeric_indices:
            return len(self.columns[0]) == 1 or 2 * len(new_cells) > len(row)
        integers = [int(cell) for cell in row if cell.isdecimal()]
        is_range = all(b == a + 1 for a, b in pairwise(integers))  # pandas' default names
        return (is_range and len(integers) > max(2, len(row) - 3)) or any(
            normalize_name(cell) in label_names or _is_numeric_column(column)
            for cell, column in new_cells
            if not (_is_number(cell) or is_missing(cell))
        )


def _is_number(cell: str) -> bool:
    return bool(list_decimal_separators(cell))


def _count_filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_numeric_column(cells: Row) -> bool:
    present = [cell for cell in cells if not is_missing(cell)]
    return sum(map(_is_number, present)) > 0.9 * len(present)


def _describe_rows(rows: list[Row]) -> list[str]:
    texts = [repr(" ".join(filter(None, row))[:40]) for row in rows]
    return [f"rows skipped above the data: {', '.join(texts)}"] if rows else []

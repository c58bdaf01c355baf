"""Reading a delimited text, Parquet or xlsx file into a DataFrame."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from glorot.data.formats.archives import ARCHIVE_ERRORS, MAX_UNPACKED_BYTE_COUNT, check_archive_size
from glorot.data.tables import TEXT_SUFFIXES
from glorot.data.tables.header import LABEL_NAMES, find_layout
from glorot.data.tables.values import (
    SAMPLE_ROW_COUNT,
    detect_decimal_separator,
    format_cell,
    list_decimal_separators,
)
from glorot.errors import UserError
from glorot.utils.memory import require_memory

MAX_ROW_COUNT, MAX_COLUMN_COUNT = 10_000_000, 50_000
MAX_WORKBOOK_BYTE_COUNT, MAX_WORKBOOK_CELL_COUNT = 300_000_000, 10_000_000
MAX_LINE_LENGTH = BLOCK_BYTE_COUNT = 2**24
DELIMITERS = "\t;|,"  # by priority: a file with another delimiter may have decimal commas
ENCODING_HINT = "is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8), or as .xlsx."
Table = tuple[pd.DataFrame, list[str]]  # the cells, and notes on what was assumed or skipped


def read_table_file(path: Path, label: str | None = None) -> Table:
    """Read one table. Its column names are unique strings.

    Raises:
        UserError: The file is unreadable, empty or too large.
    """
    label_names = [*LABEL_NAMES, *filter(None, [label])]
    try:
        if path.name.lower().endswith(TEXT_SUFFIXES):
            frame, notes = _read_delimited_text(path, label_names)
        elif path.suffix.lower() in (".xlsx", ".xlsm"):
            frame, notes = _read_workbook(path, label_names)
        else:
            frame, notes = _read_parquet(path), []
    except UserError:
        raise
    except UnicodeDecodeError as error:
        raise UserError(f"{path} {ENCODING_HINT}") from error
    except (*ARCHIVE_ERRORS, KeyError, SyntaxError, csv.Error, pa.ArrowException) as error:
        raise UserError(f"{path} is not a readable {path.suffix} file: {error}") from error
    if frame.empty:
        raise UserError(f"{path} has no rows of data.")
    return normalize_column_names(frame, str(path)), notes


def normalize_column_names(frame: pd.DataFrame, subject: str) -> pd.DataFrame:
    """Return `frame` with stripped string names. A blank name becomes "Unnamed: 0", etc."""
    names = [format_cell(name) or f"Unnamed: {index}" for index, name in enumerate(frame.columns)]
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise UserError(f"{subject} has {count} columns named {name!r}. Rename or remove one.")
    return frame.set_axis(names, axis=1)


def check_table_size(row_count: int, column_count: int, subject: object) -> None:
    for count, limit, noun in (
        (row_count, MAX_ROW_COUNT, "rows"),
        (column_count, MAX_COLUMN_COUNT, "columns"),
    ):
        if count > limit:
            raise UserError(f"{subject} has more than {limit:,} {noun}, which is the limit.")
    # Up to three copies of 8 bytes per cell exist at once.
    require_memory(24 * row_count * column_count, str(subject), "Use fewer rows or columns.")


def _open_stream(path: Path) -> Any:
    return pa.input_stream(path.open("rb"), "gzip" if path.suffix.lower() == ".gz" else None)


def _read_delimited_text(path: Path, label_names: Sequence[str]) -> Table:
    with io.TextIOWrapper(_open_stream(path), "utf-8", newline="") as file:
        raw_lines = list(islice(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), SAMPLE_ROW_COUNT))
    lines = [line.removeprefix("\ufeff") for line in raw_lines]
    if not "".join(lines).strip():
        raise UserError(f"{path} is empty.")
    delimiter = _detect_delimiter(lines, path)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, line_counts = [], [0]
    for row in reader:
        check_table_size(0, len(row), path)
        rows.append([cell.strip() for cell in row])
        line_counts.append(reader.line_num)
    if not any(map(any, rows)):
        raise UserError(f"{path} is empty.")
    layout = find_layout(rows, label_names)
    if len(raw_lines) < SAMPLE_ROW_COUNT and not any(map(any, rows[layout.data_start :])):
        return pd.DataFrame(), []
    check_table_size(_count_lines(path) - layout.data_start, len(layout.names), path)

    cells = [cell for row in rows[layout.data_start :] for cell in row[:1000]]
    has_decimal_comma = _has_decimal_comma(cells, delimiter, path)
    with _open_stream(path) as stream:
        stream.read(len("".join(raw_lines[: line_counts[layout.data_start]]).encode()))
        table = _parse_rows(stream, delimiter, len(layout.names), has_decimal_comma, path)
    if pa.binary() in table.schema.types:
        raise UserError(f"{path} {ENCODING_HINT}")
    frame = table.to_pandas(split_blocks=True, self_destruct=True)
    return frame.set_axis(layout.names, axis=1), layout.notes


def _detect_delimiter(lines: list[str], path: Path) -> str:
    """Return the delimiter that splits the most lines into one number of fields."""

    def count_consistent_rows(delimiter: str) -> int:
        if not any(delimiter in line for line in lines):
            return 0
        counts = Counter(len(row) for row in csv.reader(lines, delimiter=delimiter) if len(row) > 1)
        return max(counts.values(), default=0)

    scores = {delimiter: count_consistent_rows(delimiter) for delimiter in DELIMITERS}
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    if count_consistent_rows(" ") > len(lines) / 2:  # as np.savetxt writes
        return " "
    raise UserError(f"{path} has one column. Separate the columns by commas, semicolons or tabs.")


def _count_lines(path: Path) -> int:
    """Count the lines without parsing them, and stop once past a limit."""
    line_count = byte_count = 0
    with _open_stream(path) as stream:
        while line_count <= MAX_ROW_COUNT + SAMPLE_ROW_COUNT and (block := stream.read(2**20)):
            line_count += block.count(b"\n") or block.count(b"\r")
            byte_count += len(block)
            if byte_count > MAX_UNPACKED_BYTE_COUNT:
                limit = f"{MAX_UNPACKED_BYTE_COUNT / 1e9:g} GB"
                raise UserError(f"{path} has more than {limit} of text, which is the limit.")
    require_memory(2 * byte_count, str(path), "Use fewer rows or columns.")
    return line_count


def _has_decimal_comma(cells: list[str], delimiter: str, path: Path) -> bool:
    decimal = detect_decimal_separator(cells)
    if decimal is None and delimiter == ";":  # both conventions use this delimiter
        for cell in cells:
            if re.search("[.,]", cell) and list_decimal_separators(cell):
                raise UserError(
                    f"{path} has numbers such as {cell}, whose separator could mark decimals or "
                    "thousands. Save it with commas between the columns and with decimal points."
                )
    return decimal == ","


def _parse_rows(stream: Any, delimiter: str, width: int, as_text: bool, path: Path) -> pa.Table:
    """Parse the data rows. With a decimal comma they stay text, since 1.234 is then an integer."""
    invalid_rows = []

    def handle_invalid_row(row: Any) -> str:
        if not row.text.replace(delimiter, "").strip() or row.text.startswith(("#", "```")):
            return "skip"
        invalid_rows.append(row)
        return "error"

    names = list(map(str, range(width)))
    try:
        return pyarrow.csv.read_csv(
            stream,
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=BLOCK_BYTE_COUNT, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=handle_invalid_row
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names if as_text else [], pa.string())
            ),
        )
    except pa.ArrowInvalid as error:
        for row in invalid_rows:
            raise UserError(
                f"{path}, data row {row.number:,}: expected {width} fields, found "
                f"{row.actual_columns} in {row.text[:60]!r}."
            ) from error
        raise


def _read_parquet(path: Path) -> pd.DataFrame:
    with pyarrow.parquet.ParquetFile(path) as file:
        metadata, schema = file.metadata, file.schema_arrow
        check_table_size(metadata.num_rows, metadata.num_columns, path)
        for field in schema:
            if pa.types.is_nested(field.type) or "binary" in str(field.type):
                raise UserError(
                    f"{path}: column {field.name!r} has the type {field.type}. Expected one number "
                    "or string per cell."
                )
        frame = file.read().to_pandas(split_blocks=True, self_destruct=True)
    # Arrow restores the categorical dtype for strings only.
    columns = (schema.pandas_metadata or {}).get("columns", [])
    names = {column["name"] for column in columns if column["pandas_type"] == "categorical"}
    categorical = {name: "category" for name in frame.columns if str(name) in names}
    return (frame.astype(categorical) if categorical else frame).reset_index(drop=True)


def _read_workbook(path: Path, label_names: Sequence[str]) -> Table:
    """Read the sheet with the most cells, provided that no other is of comparable size."""
    import openpyxl  # slow to import

    with zipfile.ZipFile(path) as archive:
        check_archive_size(archive, path, MAX_WORKBOOK_BYTE_COUNT)
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # on styles and extensions
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {sheet.title: _read_sheet(sheet, path) for sheet in workbook.worksheets}
    sizes = {title: sum(map(len, rows)) for title, rows in sheets.items()}
    title = max(sizes, key=sizes.__getitem__)
    if not sizes[title]:
        raise UserError(f"{path} is empty.")
    if len(large_sheets := [each for each in sizes if sizes[each] > sizes[title] / 10]) > 1:
        raise UserError(
            f"{path} has tables on the sheets {', '.join(large_sheets)}. Save one as its own file."
        )
    frame = pd.DataFrame(sheets[title], dtype=object)
    head = frame.head(SAMPLE_ROW_COUNT).to_numpy()
    layout = find_layout([list(map(format_cell, row)) for row in head], label_names)
    frame = frame.iloc[layout.data_start :].infer_objects().reset_index(drop=True)
    notes = [f"read the sheet {title!r}"] if len(sheets) > 1 else []
    return frame.set_axis(layout.names, axis=1), notes + layout.notes


def _read_sheet(sheet: Any, path: Path) -> list[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some programs write wrong ones
    rows, width = [], 0
    for row in sheet.iter_rows(values_only=True):
        if any(map(format_cell, row)):
            rows.append(row)
            width = max(width, len(row))
            if len(rows) * width > MAX_WORKBOOK_CELL_COUNT:
                raise UserError(
                    f"{path} has more than {MAX_WORKBOOK_CELL_COUNT:,} cells in a sheet, which is "
                    "the limit. Save it as CSV."
                )
    return [(*row, *[None] * (width - len(row))) for row in rows]

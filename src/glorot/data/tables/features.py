"""Imputation and one-hot encoding: from a table's columns to a numeric matrix."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glorot.data.encoding import TableSchema
from glorot.data.robust import Indices
from glorot.data.tables.columns import parse_numeric_column
from glorot.data.tables.files import normalize_column_names, read_table_file
from glorot.data.tables.labels import find_column
from glorot.data.tables.values import compact_numbers, convert_to_text, detect_frame_separator
from glorot.errors import UserError
from glorot.utils.memory import require_memory
from glorot.utils.messages import format_list


def fit_table_schema(frame: pd.DataFrame, train_indices: Indices) -> tuple[TableSchema, list[str]]:
    """Fit medians and categories to the rows of `select_features`' frame at `train_indices`.

    Returns:
        The schema, and notes on the imputed and one-hot encoded columns.
    """
    medians, categories, imputed, indices = [], {}, [], np.sort(train_indices)
    for name, column in frame.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            categories[name] = sorted(column.iloc[indices].dropna().unique())
            continue
        values = column.to_numpy()
        present = np.sort(values[indices][~np.isnan(values[indices])])
        medians.append(float(present[(len(present) - 1) // 2]) if len(present) else 0.0)
        if missing_count := np.isnan(values).sum():
            imputed.append(f"{name} ({missing_count:,})")
    encoded = [f"{name} ({len(values):,} categories)" for name, values in categories.items()]
    notes = [
        f"{action}: {format_list(names)}"
        for action, names in (
            ("missing values imputed with the training median", imputed),
            ("one-hot encoded", encoded),
        )
        if names
    ]
    return TableSchema(tuple(frame.columns), tuple(medians), categories), notes


def encode_table(frame: pd.DataFrame, schema: TableSchema, subject: str) -> NDArray[Any]:
    """Return the unscaled inputs. A missing or unseen category has an all-zero one-hot vector.

    Raises:
        UserError: `frame` lacks a column of `schema`, or a numeric cell is invalid.
    """
    names, columns = list(frame.columns), dict(frame.items())
    sources = {name: name if name in columns else find_column(name, names) for name in schema.names}
    if missing := [name for name, source in sources.items() if source is None]:
        raise UserError(f"{subject} lacks the columns {format_list(missing)}.")
    decimal, numeric = detect_frame_separator(frame), []
    for name, median in zip(schema.numeric_names, schema.medians, strict=True):
        values = parse_numeric_column(columns[sources[name]], decimal, subject)
        if (is_missing := np.isnan(values)).any():
            values = compact_numbers(np.where(is_missing, np.float64(median), values))
        numeric.append(values)

    dtype = np.result_type(np.uint8, *{values.dtype for values in numeric})
    width = len(numeric) + sum(map(len, schema.categories.values()))
    hint = "Use fewer rows, or remove text columns with many categories."
    require_memory(1.3 * len(frame) * width * dtype.itemsize, subject, hint)
    matrix, offset = np.zeros((len(frame), width), dtype), len(numeric)
    for start in range(0, offset, 64):  # a block at a time, which is faster than a column
        block = np.array(numeric[start : start + 64], dtype)
        matrix[:, start : start + len(block)] = block.T
    for name, categories in schema.categories.items():
        codes = convert_to_text(columns[sources[name]]).set_categories(categories).codes
        rows = np.flatnonzero(codes >= 0)
        matrix[rows, offset + codes[rows].astype(np.intp)] = 1
        offset += len(categories)
    return matrix


def convert_to_frame(examples: Any, schema: TableSchema) -> pd.DataFrame:
    """Return raw examples as a DataFrame. Rows without names have the schema's column order."""
    if isinstance(examples, str | PathLike):
        return read_table_file(Path(examples).expanduser())[0]
    if isinstance(examples, pd.Series):
        examples = examples.to_dict()
    if isinstance(examples, Mapping):
        is_one_row = all(np.ndim(value) == 0 for value in examples.values())
        examples = pd.DataFrame([examples] if is_one_row else examples)
    elif isinstance(examples, list) and examples and isinstance(examples[0], Mapping):
        examples = pd.DataFrame(examples)
    elif not isinstance(examples, pd.DataFrame):
        cells = np.asarray(examples, getattr(examples, "dtype", object))
        if cells.ndim < 2:  # one row, or the values of the only column
            cells = cells.reshape((-1, 1) if len(schema.names) == 1 else (1, -1))
        if cells.shape[1:] != (len(schema.names),):
            raise UserError(
                f"Expected rows of {len(schema.names)} values ({format_list(schema.names)}), not "
                f"an array of shape {cells.shape}."
            )
        examples = pd.DataFrame(cells, columns=schema.names).infer_objects()
    return normalize_column_names(examples, "The input").reset_index(drop=True)

"""Deciding whether each column is a number, a category, or not a feature."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glorot.data.splits import tokenize_name
from glorot.data.tables.header import normalize_name
from glorot.data.tables.values import (
    compact_numbers,
    convert_to_text,
    has_numeric_dtype,
    parse_numbers,
    remove_missing_categories,
)
from glorot.errors import UserError
from glorot.utils.messages import format_list

MAX_CATEGORY_COUNT = 1000
MIN_IDENTIFIER_ROW_COUNT = 20  # in a shorter table, any column may have distinct values
IDENTIFIER_TOKENS = {"id", "uuid", "guid", "identifier"}
ROW_INDEX_NAMES = {"index", "idx", "level0", "rownames", "rownumber", "rowid", "unnamed0"}
DATE_PATTERN = r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2})(?:[ T].*)?"


def select_features(
    frame: pd.DataFrame, decimal: str, subject: str
) -> tuple[pd.DataFrame, list[str]]:
    """Parse the feature columns, and leave out identifiers, dates and empty columns.

    Returns:
        A frame of numeric and categorical columns, and notes on the columns left out.

    Raises:
        UserError: A numeric column has a cell that is no finite number, a text column has too
            many categories, or no feature remains.
    """
    features: dict[str, Any] = {}
    excluded: dict[str, list[str]] = {}
    for name, column in frame.items():
        values = None if column.dtype.kind in "mM" else _parse_column(column, decimal, subject)
        if reason := _find_exclusion_reason(name, values, is_only_column=frame.shape[1] == 1):
            excluded.setdefault(reason, []).append(name)
        elif isinstance(values, pd.Categorical) and len(values.categories) > MAX_CATEGORY_COUNT:
            raise UserError(
                f"{subject}: column {name!r} has {len(values.categories):,} categories, and the "
                f"limit is {MAX_CATEGORY_COUNT:,}. Remove the column or group its values."
            )
        else:
            features[name] = values
    notes = [
        f"not a feature ({reason}): {format_list(names)}" for reason, names in excluded.items()
    ]
    if not features:
        raise UserError("; ".join([f"{subject} has no feature columns", *notes]) + ".")
    return pd.DataFrame(features, copy=False), notes


def parse_numeric_column(column: pd.Series, decimal: str, subject: str) -> NDArray[Any]:
    """Return a column as numbers, with NaN for missing values, or name the first invalid cell."""
    if has_numeric_dtype(column):
        is_masked = not isinstance(column.dtype, np.dtype)
        numbers = column.to_numpy(float, na_value=np.nan) if is_masked else column.to_numpy()
        is_invalid = np.isinf(numbers)
    else:
        text = remove_missing_categories(convert_to_text(column))
        numbers = parse_numbers(text, decimal)
        is_invalid = text.notna() & ~np.isfinite(numbers)
    if is_invalid.any():
        position = is_invalid.argmax()
        raise UserError(
            f"{subject}, data row {column.index[position] + 1:,}: column {column.name!r} has "
            f"{str(column.iloc[position])[:60]!r}. Expected a finite number or an empty cell."
        )
    return compact_numbers(numbers)


def _parse_column(column: pd.Series, decimal: str, subject: str) -> NDArray[Any] | pd.Categorical:
    if has_numeric_dtype(column):
        return parse_numeric_column(column, decimal, subject)
    text = remove_missing_categories(convert_to_text(column))
    if isinstance(column.dtype, pd.CategoricalDtype) or text.isna().all():
        return text
    all_numbers = parse_numbers(text, decimal)
    numbers = all_numbers[text.notna()]
    if np.isfinite(numbers).all():
        return compact_numbers(all_numbers)
    is_number = ~np.isnan(numbers)
    fraction = is_number.mean()
    # Values such as 0, 1, 2 and 3+ are categories. Isolated text among numbers is an error.
    is_measurement = len(text.categories) > 12 and (
        fraction >= 0.9
        or (fraction >= 0.5 and (numbers[is_number] != numbers[is_number].round()).any())
    )
    if (fraction >= 0.98 or is_measurement) and not _is_named_like_identifier(column.name):
        return parse_numeric_column(column, decimal, subject)  # names the invalid cell
    return text


def _find_exclusion_reason(
    name: str, values: NDArray[Any] | pd.Categorical | None, is_only_column: bool
) -> str | None:
    if values is None:
        return "date or time"
    if pd.isna(values).all():
        return "empty"
    if isinstance(values, pd.Categorical):
        return _find_text_exclusion_reason(name, values)
    is_identifier = not is_only_column and _is_numeric_identifier(name, values)
    return "row index or identifier" if is_identifier else None


def _find_text_exclusion_reason(name: str, text: pd.Categorical) -> str | None:
    distinct_count, row_count = len(text.categories), text.notna().sum()
    if text.categories.str.fullmatch(DATE_PATTERN).all():
        return "date or time"
    if distinct_count == 1 and row_count == len(text):
        return "constant"
    if _has_identifier_name(name, distinct_count, row_count):
        return "row index or identifier"
    is_unique = row_count >= MIN_IDENTIFIER_ROW_COUNT and distinct_count > row_count / 2
    return "identifier or free text" if is_unique else None


def _is_numeric_identifier(name: str, numbers: NDArray[Any]) -> bool:
    """Recognize integers by their name, or by being distinct where chance would repeat some."""
    is_named = _is_named_like_identifier(name) or normalize_name(name) in ROW_INDEX_NAMES
    head = numbers[:300]
    if not is_named and len(np.unique(head)) < len(head):  # the common case, decided cheaply
        return False
    values = numbers[~np.isnan(numbers)].astype(float)
    if (values % 1).any():
        return False
    distinct_count, row_count = len(np.unique(values)), len(values)
    expected_repeat_count = row_count**2 / (2 * (np.ptp(values) + 1))
    is_distinct = distinct_count == row_count and expected_repeat_count >= 10
    return bool(is_distinct) or _has_identifier_name(name, distinct_count, row_count)


def _is_named_like_identifier(name: str) -> bool:
    tokens = tokenize_name(name)
    return not IDENTIFIER_TOKENS.isdisjoint(tokens[:1] + tokens[-1:])


def _has_identifier_name(name: str, distinct_count: int, row_count: int) -> bool:
    """A column such as store_id with a few distinct values is a feature."""
    has_many_values = distinct_count > min(50, row_count / 2)
    is_row_index = normalize_name(name) in ROW_INDEX_NAMES and distinct_count > min(
        10, row_count / 2
    )
    return is_row_index or (_is_named_like_identifier(name) and has_many_values)

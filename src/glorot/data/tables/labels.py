"""Finding and parsing a table's label column."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glorot.data.tables.header import LABEL_NAMES, normalize_name
from glorot.data.tables.values import (
    BOOLEANS,
    convert_to_text,
    has_numeric_dtype,
    parse_numbers,
    remove_missing_categories,
)
from glorot.errors import UserError
from glorot.utils.messages import format_list

# Fewer than for features, because "None" and "-" are plausible class names. So is "NA", among
# codes such as "EU".
MISSING_LABELS = ["", "?", "n/a", "N/A", "#N/A", "NaN", "nan", "NULL"]
MAX_LISTED_COLUMN_COUNT = 40


def find_column(name: str, names: Sequence[str]) -> str | None:
    """Return `name`, or the only one of `names` that differs from it in case or punctuation."""
    if name in names:
        return name
    matches = [each for each in names if normalize_name(each) == normalize_name(name)]
    return matches[0] if len(matches) == 1 else None


def find_label_column(names: Sequence[str], label: str | None, subject: str) -> str:
    """Return the column that `dataset.label` names, or else the only one named like a label."""
    columns = f"The columns are: {format_list(names, MAX_LISTED_COLUMN_COUNT)}."
    if label is not None:
        if label not in names and re.fullmatch("-[1-9][0-9]*", label):  # counted from the end
            if -int(label) <= len(names):
                return names[int(label)]
        elif column := find_column(label, names):
            return column
        raise UserError(f"dataset.label={label}: {subject} has no such column. {columns}")
    candidates = [name for name in names if normalize_name(name) in LABEL_NAMES]
    if len(candidates) > 1 and find_column("x", names):  # x and y are coordinates
        candidates = [name for name in candidates if normalize_name(name) != "y"]
    if len(candidates) == 1:
        return candidates[0]
    cause = (
        f"several columns named like a label ({', '.join(candidates)})"
        if candidates
        else "no column named label, class, target or y"
    )
    raise UserError(f"{subject} has {cause}. Set dataset.label. {columns}")


def parse_label_column(
    column: pd.Series, decimal: str, is_typed: bool, subject: str
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Parse labels as integers, Booleans or strings.

    Args:
        column: The cells, indexed by data row from 0.
        decimal: The table's decimal separator.
        is_typed: Whether the file stores types, so that the string "1" is not an integer.
        subject: The column's name in messages.

    Returns:
        The labels that are present, and a mask of their rows.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    is_present = column.notna().to_numpy()
    if not is_present.any():
        raise UserError(f"{subject} is empty.")
    present = column[is_present].infer_objects()
    if has_numeric_dtype(present):
        return _convert_to_integers(present.to_numpy(), subject), is_present

    text = convert_to_text(column)
    values = remove_missing_categories(text)
    numbers = parse_numbers(values, decimal)
    is_number = ~np.isnan(numbers)
    is_text = values.notna() & ~is_number
    if not is_typed and is_number.any() and is_text.sum() < 3 and is_text.mean() < 0.02:
        if is_text.any():
            row_number, cell = column.index[is_text.argmax()] + 1, values[is_text.argmax()]
            raise UserError(f"{subject}, data row {row_number:,}: {cell!r} among numeric labels.")
        is_boolean = values.categories.str.lower().isin(BOOLEANS).all()
        labels = numbers[is_number].astype(bool if is_boolean else float)
        return _convert_to_integers(labels, subject), is_number
    has_code_labels = all(len(name) <= 3 and name == name.upper() for name in text.categories)
    is_present = ~text.isin([*MISSING_LABELS, "" if has_code_labels else "NA"])
    if not is_present.any():
        raise UserError(f"{subject} is empty.")
    text = text[is_present].remove_unused_categories()
    _check_class_names(pd.Series(text, column.index[is_present]), subject)
    return np.array(text.categories, str)[text.codes], is_present


def _convert_to_integers(values: NDArray[Any], subject: str) -> NDArray[Any]:
    if values.dtype.kind == "f":
        is_integer = (np.abs(values) < 2**63) & (values == np.round(values))
        if not is_integer.all():
            raise UserError(
                f"{subject} has the value {values[is_integer.argmin()]:g}. Labels must be integers "
                "or text: this is classification, not regression."
            )
    return values if values.dtype.kind == "b" else values.astype(np.int64)


def _check_class_names(labels: pd.Series, subject: str) -> None:
    """Reject a rare class that is a misspelling of a frequent one, or spans lines."""
    counts = labels.value_counts()
    frequent_spellings: dict[str, str] = {}
    for name, count in counts.items():
        if len(name) > 1000 or len(name.splitlines()) > 1:
            problem = "spans lines or is over 1,000 characters long. Look for an unclosed quote"
        else:
            key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
            frequent = frequent_spellings.setdefault(key, name)
            # Single letters are exempt: a and A are distinct classes of handwriting.
            if frequent == name or len(key) < 2 or count > counts[frequent] / 2:
                continue
            problem = f"differs from {frequent!r} only in case or punctuation. Use one spelling"
        row_number = (labels == name).idxmax() + 1
        raise UserError(f"{subject}, data row {row_number:,}: {name[:60]!r} {problem}.")

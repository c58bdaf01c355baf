"""Parsing cells: text, missing values, and numbers with either decimal separator."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# In lowercase. The last alternative is a spreadsheet error, such as #DIV/0!.
MISSING_PATTERN = r"|na|n/a|n\.a\.|nan|<na>|null|none|missing|[?.–—]|-+|#[a-z/0]+[!?]|#n/a"
BOOLEANS = {"false": "0", "true": "1"}
# Currency and percent signs, and spaces and apostrophes between groups of three digits.
_DECORATION_PATTERN = r"[$€£¥]\s*|\s*[$€£¥%]$"
_GROUP_SEPARATORS = {".": r"[, '’]", ",": r"[. '’]"}  # noqa: RUF001
NUMBER_PATTERNS = {
    decimal: rf"[+-]?(?:(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)(?:[{decimal}][0-9]*)?"
    rf"|[{decimal}][0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"
    for decimal, group in _GROUP_SEPARATORS.items()
}
SAMPLE_ROW_COUNT, SAMPLE_CELL_COUNT = 100, 5000


def format_cell(value: Any) -> str:
    """Return a cell as stripped text. 1 and 1.0 are the same value."""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value).strip()


def is_missing(text: str) -> bool:
    return bool(re.fullmatch(MISSING_PATTERN, text.lower()))


def list_decimal_separators(text: str) -> list[str]:
    """Return the decimal separators with which `text` is a number: both for 12 and for 1,234."""
    text = re.sub(_DECORATION_PATTERN, "", " ".join(text.lower().split()).replace("−", "-"))
    return [decimal for decimal, pattern in NUMBER_PATTERNS.items() if re.fullmatch(pattern, text)]


def detect_decimal_separator(texts: Iterable[str]) -> str | None:
    """Return the separator that most numbers require, or None if no number requires one."""
    sample = islice((text for text in texts if "." in text or "," in text), SAMPLE_CELL_COUNT)
    candidates = map(list_decimal_separators, sample)
    votes = [separators[0] for separators in candidates if len(separators) == 1]
    return max(".,", key=votes.count) if votes else None


def detect_frame_separator(frame: pd.DataFrame) -> str:
    """Return the decimal separator of the numbers that a table stores as text."""
    cells = frame.head(SAMPLE_ROW_COUNT).select_dtypes(exclude=["number", "bool"]).to_numpy().flat
    return detect_decimal_separator(cell for cell in cells if isinstance(cell, str)) or "."


def has_numeric_dtype(column: pd.Series) -> bool:
    return bool(column.dtype.kind in "buif")


def convert_to_text(column: pd.Series) -> pd.Categorical:
    """Return the cells as stripped, NFC-normalized strings. An empty cell is ""."""
    codes, values = pd.factorize(column, use_na_sentinel=True)
    if not isinstance(values.dtype, pd.StringDtype):
        values = [format_cell(value) for value in values]
    texts = pd.concat([pd.Series(each, dtype="string[pyarrow]") for each in (values, [""])])
    # The CSV parser keeps the quotes of a field that starts with a space.
    texts = _normalize_unicode(texts, "NFC").str.strip().str.replace(r'^"(.*)"$', r"\1", regex=True)
    text_codes, categories = pd.factorize(texts)
    return pd.Categorical.from_codes(text_codes[codes], categories).remove_unused_categories()


def _normalize_unicode(texts: pd.Series, form: str) -> pd.Series:
    # Unlike the search, normalization is a Python loop.
    return texts.str.normalize(form) if texts.str.contains(r"[^\x00-\x7f]").any() else texts


def remove_missing_categories(text: pd.Categorical) -> pd.Categorical:
    """Return `text` with NaN for each spelling of a missing value."""
    categories = text.categories
    return text.set_categories(
        categories[~categories.str.lower().str.fullmatch(f"(?:{MISSING_PATTERN})")]
    )


def parse_numbers(text: pd.Categorical, decimal: str) -> NDArray[np.float64]:
    """Return the number in each cell, or NaN.

    The other decimal separator is used instead of `decimal` if it parses more of the values.
    """
    values = _normalize_unicode(
        pd.Series(text.categories, dtype="string[pyarrow]"), "NFKC"
    ).str.lower()
    values = values.replace(BOOLEANS).str.replace("−", "-")
    values = values.str.replace(_DECORATION_PATTERN, "", regex=True)
    # A unit that follows every number, as in "70 kg", is dropped.
    unit = re.fullmatch(r"[+-]?[0-9][0-9.,]*( [^0-9]{1,12})", values[0]) if len(values) else None
    if unit and values.str.endswith(unit[1]).all():
        values = values.str.removesuffix(unit[1])
    matches = {
        each: values.str.fullmatch(NUMBER_PATTERNS[each]).to_numpy(bool)
        for each in (decimal, "," if decimal == "." else ".")
    }
    decimal = max(matches, key=lambda each: matches[each].sum())
    literals = values[matches[decimal]].str.replace(_GROUP_SEPARATORS[decimal], "", regex=True)
    numbers = np.full(len(values) + 1, np.nan)  # the code of a missing value is -1
    numbers[:-1][matches[decimal]] = literals.str.replace(",", ".").to_numpy(object).astype(float)
    return np.asarray(numbers[text.codes])


def compact_numbers(values: NDArray[Any]) -> NDArray[Any]:
    """Return `values` in the smallest of uint8, float32 and float64 that loses nothing."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.uint8, np.float32):
            converted = values.astype(dtype)
            if np.array_equal(converted, values, equal_nan=dtype is np.float32):
                return converted
    return values.astype(float)

"""`dataset=(x, y)` and DataFrames: stored as files, so that other processes can read them."""

import hashlib
import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from glorot.data.encoding import unwrap_tensor
from glorot.data.formats.directories import DIGEST_LENGTH
from glorot.data.formats.npz import parse_arrays, parse_labels
from glorot.data.tables.files import check_table_size, normalize_column_names
from glorot.data.tables.values import format_cell
from glorot.errors import UserError
from glorot.utils.files import lock_directory, write_atomically

DATASET_DIRECTORY = "datasets"


def store_dataset(value: object, out: Path) -> dict[str, str]:
    """Write in-memory examples to a content-addressed file under `out`.

    Args:
        value: A DataFrame with a label column, or a tuple (x, y) of arrays, tensors, lists or
            pandas objects.
        out: The output directory.

    Returns:
        The overrides that select the file, such as `{"dataset": "files", "dataset.path": ...}`.

    Raises:
        UserError: `value` has another type, or its examples or labels are invalid.
    """
    directory, overrides = out.expanduser().resolve() / DATASET_DIRECTORY, {"dataset": "files"}
    if isinstance(value, pd.DataFrame):
        path = _store_frame(value, directory)
    elif not (isinstance(value, tuple) and len(value) == 2):
        raise UserError(
            f"dataset: expected a name, a tuple (x, y) or a DataFrame, not {type(value).__name__}."
        )
    elif isinstance(value[0], pd.DataFrame):
        frame, overrides["dataset.label"] = _join_labels(*value)
        path = _store_frame(frame, directory)
    else:
        x, y = (_convert_to_array(each, name) for each, name in zip(value, "xy", strict=True))
        x, y = parse_arrays(x, y, "dataset: x", "dataset: y")
        buffer = io.BytesIO()
        np.savez(buffer, x=x, y=y)
        path = _write_once(
            directory, hashlib.sha256(buffer.getbuffer()).hexdigest(), ".npz", buffer
        )
    return overrides | {"dataset.path": str(path)}


def _convert_to_array(value: Any, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(unwrap_tensor(value))
        if array.dtype.kind not in "OT":
            return array
        if (is_missing := pd.isna(array)).any():
            raise ValueError(f"example {is_missing.nonzero()[0][0]} has a missing value")
        return np.array(array.tolist())
    except (TypeError, ValueError) as error:
        raise UserError(f"dataset: can't convert {name} to an array: {error}") from error


def _join_labels(frame: pd.DataFrame, labels: Any) -> tuple[pd.DataFrame, str]:
    """Return `frame` with the labels appended as a column, by position, and that column's name."""
    frame = normalize_column_names(frame, "dataset: x")
    name = format_cell(getattr(labels, "name", None))
    if name in frame.columns:
        raise UserError(f"dataset: x contains the label column {name!r}. Drop it from x.")
    name = "label"
    while name in frame.columns:
        name += "_"
    if not isinstance(labels, pd.Series):
        labels = pd.Series(parse_labels(_convert_to_array(labels, "y"), "dataset: y"))
    if len(labels) != len(frame):
        raise UserError(f"dataset: x has {len(frame):,} rows, and y has {len(labels):,}.")
    parts = [each.reset_index(drop=True) for each in (frame, labels.rename(name))]
    return pd.concat(parts, axis=1), name


def _store_frame(frame: pd.DataFrame, directory: Path) -> Path:
    check_table_size(len(frame), frame.shape[1], "The DataFrame")
    frame = normalize_column_names(frame, "The DataFrame").reset_index(drop=True)
    for name, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        if column.dtype == object and not column.map(pd.api.types.is_scalar).all():
            raise UserError(f"The DataFrame's column {name!r} must have one value per cell.")
        if pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer"):
            frame[name] = column.map(format_cell)
        elif (
            isinstance(column.dtype, pd.CategoricalDtype)
            and column.cat.categories.dtype.kind == "O"
        ):
            frame[name] = column.map(format_cell, na_action="ignore").astype("category")
    buffer = io.BytesIO()
    try:
        frame.to_parquet(buffer, index=False)
    except (pa.ArrowException, TypeError) as error:
        raise UserError(f"Can't store the DataFrame: {error}") from error
    # A Parquet file's bytes depend on library versions, so its name is a digest of the values.
    digest = hashlib.sha256(repr([(n, str(t)) for n, t in frame.dtypes.items()]).encode())
    digest.update(pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes())
    return _write_once(directory, digest.hexdigest(), ".parquet", buffer)


def _write_once(directory: Path, digest: str, suffix: str, buffer: io.BytesIO) -> Path:
    path = directory / f"{digest[:DIGEST_LENGTH]}{suffix}"
    with lock_directory(directory):
        if not path.exists():
            write_atomically(path, buffer.getbuffer())
    return path

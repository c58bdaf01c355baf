"""A table, or a directory with one table per split, as labels and feature columns."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glorot.data.examples import RawDataset
from glorot.data.formats.directories import list_table_files
from glorot.data.splits import parse_split_name
from glorot.data.tables.columns import select_features
from glorot.data.tables.files import read_table_file
from glorot.data.tables.labels import find_label_column, parse_label_column
from glorot.data.tables.values import convert_to_text, detect_frame_separator
from glorot.errors import UserError
from glorot.utils.messages import format_count, format_list


def read_tables(path: Path, label: str | None) -> RawDataset:
    """Read each split's table. The training table decides which columns are features.

    Args:
        path: A table file, or a directory with one table or with train, valid and test tables.
        label: The value of `dataset.label`.
    """
    frames, labels, notes = {}, {}, []
    for split, file in _assign_splits(path).items():
        frame, file_notes = read_table_file(file, label)
        label = find_label_column(list(frame.columns), label, str(file))
        decimal = detect_frame_separator(frame)
        frames[split], labels[split] = _separate_labels(frame, label, decimal, file, file_notes)
        if split == "train":
            _check_class_count(labels[split], label, file)
            frames[split], column_notes = select_features(frames[split], decimal, str(file))
            notes.append(f"labels from the column {label!r}")
            notes += ["numbers read with a decimal comma"] if decimal == "," else []
            notes += column_notes
        notes += [f"{file.name}: {note}" if file != path else note for note in file_notes]
    return RawDataset(frames, labels, notes)


def _assign_splits(path: Path) -> dict[str, Path]:
    """Return each split's file, with "train" first."""
    files = list_table_files(path) if path.is_dir() else [path]
    if len(files) == 1:
        return {"train": files[0]}
    splits = {parse_split_name(file.relative_to(path).as_posix()) or "": file for file in files}
    if len(splits) < len(files) or "" in splits or "train" not in splits:
        raise UserError(
            f"{path} holds the tables {format_list([file.name for file in files])}. Set "
            "dataset.path to one of them, or keep only tables named train, valid and test."
        )
    return {"train": splits["train"], **splits}


def _separate_labels(
    frame: pd.DataFrame, label: str, decimal: str, file: Path, notes: list[str]
) -> tuple[pd.DataFrame, NDArray[Any]]:
    """Return the other columns and the labels, without the rows that have no label."""
    is_typed = file.suffix.lower() in (".parquet", ".pq")
    column = frame.pop(label)
    # Concatenated files repeat the header.
    if column.dtype.kind == "O" and frame.shape[1]:
        is_header = convert_to_text(column) == label
        is_header &= convert_to_text(frame.iloc[:, -1]) == frame.columns[-1]
        if is_header.any():
            frame, column = frame[~is_header], column[~is_header]
            notes.append(f"skipped {format_count(is_header.sum(), 'repeated header row')}")
    labels, is_labeled = parse_label_column(column, decimal, is_typed, f"{file}: column {label!r}")
    if is_labeled.all():
        return frame, labels
    unlabeled = frame[~is_labeled]
    if count := int((unlabeled.notna() & (unlabeled != "")).any(axis=1).sum()):
        notes.append(f"skipped {format_count(count, 'row')} without a label")
    return frame[is_labeled], labels


def _check_class_count(labels: NDArray[Any], label: str, file: Path) -> None:
    class_count = len(np.unique(labels))
    if class_count > max(20, len(labels) / 3):
        raise UserError(
            f"{file}: column {label!r} has {class_count:,} distinct values in {len(labels):,} "
            "rows, so it doesn't hold classes. Set dataset.label to a column that does."
        )

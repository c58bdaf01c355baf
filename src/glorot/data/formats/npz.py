"""Arrays in an .npz file."""

import re
import zipfile
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glorot.data.examples import RawDataset
from glorot.data.formats.archives import ARCHIVE_ERRORS
from glorot.data.splits import parse_split_name
from glorot.errors import UserError
from glorot.utils.memory import require_memory

ARRAY_ROLES = {"x": "x", "images": "x", "y": "y", "labels": "y"}
EXPECTED_NAMES = "x and y, images and labels, or x_train and y_train (optionally _valid and _test)"


def read_npz(path: Path) -> RawDataset:
    """Read the example and label arrays of each split. Pickled arrays are never loaded."""
    try:
        with zipfile.ZipFile(path) as archive:
            all_names = [member.removesuffix(".npy") for member in archive.namelist()]
            names = _find_arrays(all_names, path)
            _check_headers(archive, list(names.values()), path)
        with np.load(path, allow_pickle=False) as file:
            arrays = {key: file[name] for key, name in names.items()}
    except UserError:
        raise
    except (*ARCHIVE_ERRORS, KeyError) as error:
        raise UserError(f"{path} is not a readable .npz file ({error}). Use np.savez.") from error

    inputs, labels = {}, {}
    for split in dict.fromkeys(["train", *(split for split, _ in names)]):
        subjects = [f"{names[split, role]} in {path.name}" for role in "xy"]
        inputs[split], labels[split] = parse_arrays(
            arrays[split, "x"], arrays[split, "y"], *subjects
        )
        if inputs[split].shape[1:] != inputs["train"].shape[1:]:
            raise UserError(
                f"Examples of {subjects[0]} have shape {inputs[split].shape[1:]}, but the "
                f"training examples have {inputs['train'].shape[1:]}."
            )
    unused = [name for name in all_names if name not in names.values()]
    notes = [f"arrays not used: {', '.join(unused)}"] if unused else []
    return RawDataset(inputs, labels, notes, is_version_1=True)


def _find_arrays(names: list[str], path: Path) -> dict[tuple[str, str], str]:
    """Return the array name for each (split, "x" or "y")."""
    found: dict[tuple[str, str], str] = {}
    for name in names:
        tokens = re.split(r"[_\- ]", name.lower())
        roles = [ARRAY_ROLES[token] for token in tokens if token in ARRAY_ROLES]
        splits = [
            split for token in tokens if token.isalpha() and (split := parse_split_name(token))
        ]
        if len(roles) == 1 and len(tokens) == 1 + len(splits):
            key = splits[0] if splits else "train", roles[0]
            if found.setdefault(key, name) != name:
                raise UserError(f"{path} has both {found[key]} and {name}. Keep one.")
    if len(found) != 2 * len({"train", *(split for split, _ in found)}):
        raise UserError(f"{path} holds {', '.join(names) or 'nothing'}. Expected {EXPECTED_NAMES}.")
    return found


def _check_headers(archive: zipfile.ZipFile, names: list[str], path: Path) -> None:
    """Reject pickled or oversized arrays before any data is decompressed."""
    byte_count = 0
    for name in names:
        with archive.open(f"{name}.npy") as file:
            major_version = min(np.lib.format.read_magic(file)[0], 2)
            shape, _, dtype = getattr(np.lib.format, f"read_array_header_{major_version}_0")(file)
        if dtype.hasobject:
            raise UserError(
                f"{name} in {path} holds pickled Python objects, which are never loaded. "
                "Save it as numbers or text, for example with .astype(str)."
            )
        byte_count += prod(shape) * dtype.itemsize
    require_memory(1.5 * byte_count, str(path), "Use fewer examples, or store them as uint8.")


def parse_arrays(
    inputs: NDArray[Any], labels: NDArray[Any], input_subject: str, label_subject: str
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Validate a split's arrays, which the subjects name in messages.

    Returns:
        Finite examples of at least one dimension, and integer, Boolean or string labels.
    """
    inputs, labels = _parse_inputs(inputs, input_subject), parse_labels(labels, label_subject)
    if len(inputs) != len(labels):
        raise UserError(
            f"The lengths differ: {input_subject} has {len(inputs):,} examples, and "
            f"{label_subject} has {len(labels):,}."
        )
    return inputs, labels


def _parse_inputs(array: NDArray[Any], subject: str) -> NDArray[Any]:
    if array.dtype.kind not in "buif" or not array.ndim or not array.size:
        raise UserError(
            f"{subject} must hold real numbers, not {array.dtype} of shape {array.shape}."
        )
    limit = np.finfo(np.float32).max
    if not (np.abs(np.array([array.min(), array.max()], float)) < limit).all():
        index = (np.abs(array) < limit).reshape(len(array), -1).all(axis=1).argmin()
        raise UserError(f"{subject} has a NaN or infinite value, first in example {index}.")
    return np.ascontiguousarray(array[:, None] if array.ndim == 1 else array)


def parse_labels(array: NDArray[Any], subject: str) -> NDArray[Any]:
    """Return one integer, Boolean or string per example, from labels or one-hot rows."""
    if array.ndim == 2 and 1 in array.shape:
        array = array.ravel()
    if array.ndim == 2 and np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all():
        array = array.argmax(axis=1)
    if array.ndim != 1:
        raise UserError(f"{subject} has shape {array.shape}. Expected one label per example.")
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8", "replace")
    if array.dtype.kind == "U":
        return np.strings.strip(array)
    if array.dtype.kind not in "buif" or not (np.isfinite(array).all() and (array % 1 == 0).all()):
        raise UserError(f"{subject} has NaN or fractions. Labels must be integers or text.")
    return array if array.dtype.kind == "b" else array.astype(np.int64)

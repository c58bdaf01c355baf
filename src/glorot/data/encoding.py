"""The map from a user's examples to network inputs, and from class indices to labels."""

import base64
import re
import zlib
from dataclasses import dataclass, field
from math import prod
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from glorot.data.scaling import Scaling
from glorot.errors import UserError

MAX_LISTED_NUMBER_COUNT = 256  # to_dict packs a longer vector into a string


@dataclass(frozen=True)
class TableSchema:
    """A table's feature columns, as fitted on the training split.

    The inputs are the numeric columns, followed by each text column's one-hot vector.

    Attributes:
        names: All feature columns, in the table's order.
        medians: The value that replaces a missing one, for each numeric column.
        categories: The one-hot categories of each text column, by column name.
    """

    names: tuple[str, ...]
    medians: tuple[float, ...]
    categories: dict[str, list[str]] = field(hash=False)

    @property
    def numeric_names(self) -> list[str]:
        return [name for name in self.names if name not in self.categories]


@dataclass(frozen=True)
class Encoding:
    """A data set's input shape, scaling and classes. A run stores it in summary.json.

    Attributes:
        shape: The shape of one example. For a table, it counts the one-hot inputs.
        classes: The label of each output, as a string.
        scaling: The map from raw values to inputs.
        label_type: The labels' type. None means int if every class is an integer, else str.
        table: The feature columns, if the source is a table.
        white_level: The value that 255 in an 8-bit image file is read as. None means 255.
    """

    shape: tuple[int, ...]
    classes: tuple[str, ...]
    scaling: Scaling = field(default_factory=Scaling)
    label_type: Literal["bool", "str"] | None = None
    table: TableSchema | None = None
    white_level: int | None = None

    @property
    def size(self) -> int:
        """The input count of the network."""
        return prod(self.shape)

    def encode_inputs(self, examples: Any) -> NDArray[np.float32]:
        """Return the scaled inputs, one row per example.

        Args:
            examples: One or more raw examples: an array, tensor or nested list; for a table, also
                a DataFrame, a Series, dicts or a table file's path; for images, also PIL images
                or image files' paths.

        Raises:
            UserError: The shape or the columns differ from those of the training data, or a value
                is not a finite number.
        """
        examples = unwrap_tensor(examples)
        # The imports are deferred because pandas and Pillow are slow to import.
        if self.table and not self._is_feature_matrix(examples):
            from glorot.data.tables.features import convert_to_frame, encode_table

            examples = encode_table(convert_to_frame(examples, self.table), self.table, "The input")
        elif _contains_image_objects(examples):
            from glorot.data.formats.pixels import read_example_images

            examples = read_example_images(examples, self.shape, self.white_level or 255)
        return self.scaling.scale_rows(self._convert_to_rows(examples))

    def _is_feature_matrix(self, examples: Any) -> bool:
        return (
            isinstance(examples, np.ndarray)
            and examples.dtype.kind in "buif"
            and examples.shape[-1:] == self.shape
            and not np.isnan(examples).any()
        )

    def _convert_to_rows(self, examples: Any) -> NDArray[Any]:
        try:
            array = np.asarray(examples)
            array = array if array.dtype.kind in "buif" else array.astype(float)
        except (TypeError, ValueError) as error:
            raise UserError(f"Expected numeric examples of shape {self.shape}: {error}") from error
        expected, actual = ([n for n in each if n != 1] for each in (self.shape, array.shape[1:]))
        is_single_example = array.shape in (self.shape, (self.size,))
        if not is_single_example and actual not in (expected, [self.size]):
            raise UserError(f"Expected examples of shape {self.shape}, not {array.shape[1:]}.")
        rows = array.reshape(-1, self.size)
        if rows.dtype.kind == "f" and not np.isfinite(rows).all():
            index = np.isfinite(rows).all(axis=1).argmin()
            raise UserError(f"Example {index} has a NaN or infinite value.")
        return rows

    def decode_labels(self, class_indices: ArrayLike) -> NDArray[Any]:
        """Return the user's label (an integer, a Boolean or a string) for each class index."""
        labels = np.array(self.classes)
        if self.label_type != "str" and are_integer_literals(self.classes):
            labels = labels.astype(np.int64).astype(self.label_type or np.int64)
        return np.asarray(labels[np.asarray(class_indices, np.intp)])

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-compatible values. Keys that format 1 lacks are omitted when unused."""
        table = self.table
        values = {
            "shape": list(self.shape),
            "classes": list(self.classes),
            "low": _pack_numbers(self.scaling.low),
            "high": _pack_numbers(self.scaling.high),
            "centered": self.scaling.centered,
            "clip": _pack_numbers(self.scaling.clip),
            "label_type": self.label_type,
            "white_level": self.white_level,
            "columns": table and list(table.names),
            "medians": table and _pack_numbers(table.medians),
            "categories": table and table.categories,
        }
        return {key: value for key, value in values.items() if value is not None}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        """Return the encoding that `to_dict`, or any earlier release, stored as `values`."""
        low, high, clip, medians = (
            _unpack_numbers(values.get(key)) for key in ("low", "high", "clip", "medians")
        )
        has_table = "columns" in values
        return cls(
            tuple(values["shape"]),
            tuple(values["classes"]),
            Scaling(low, high, values["centered"], clip),
            values.get("label_type"),
            TableSchema(tuple(values["columns"]), medians, values["categories"])
            if has_table
            else None,
            values.get("white_level"),
        )


def unwrap_tensor(value: Any) -> Any:
    """Return a torch tensor or a SciPy sparse matrix as an array, and anything else unchanged."""
    # The type is examined because a DataFrame exposes its columns as attributes.
    if hasattr(type(value), "detach"):
        return value.numpy(force=True)
    return value.toarray() if hasattr(type(value), "toarray") else value


def are_integer_literals(labels: tuple[str, ...]) -> bool:
    """Return whether each label survives a conversion to int64 and back."""
    return all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels)


def _contains_image_objects(examples: Any) -> bool:
    first = examples[0] if isinstance(examples, list | tuple) and examples else examples
    return isinstance(first, str | PathLike) or hasattr(first, "getbands")


def _pack_numbers(value: float | tuple[float, ...] | None) -> float | list[float] | str | None:
    """Return a short vector as a list, and a long one as base64 of deflated float64 values."""
    if not isinstance(value, tuple):
        return value
    if len(value) <= MAX_LISTED_NUMBER_COUNT:
        return list(value)
    return base64.b64encode(zlib.compress(np.array(value, "<f8").tobytes())).decode()


def _unpack_numbers(value: Any) -> Any:
    if isinstance(value, str):
        value = np.frombuffer(zlib.decompress(base64.b64decode(value)), "<f8").tolist()
    return tuple(value) if isinstance(value, list) else value

"""The types that data sources return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glorot.data.encoding import Encoding

SPLITS = ("train", "valid", "test")


class Examples(NamedTuple):
    """Unscaled examples, indexed along the first axis, and their class indices."""

    images: NDArray[Any]
    labels: NDArray[np.int64]

    def select_rows(self, indices: NDArray[np.intp]) -> "Examples":
        return Examples(self.images[indices], self.labels[indices])


# Called as stream(seed, split, start, count), where split is "train" or "unlabelled".
Stream = Callable[[int, str, int, int], Examples]


@dataclass(frozen=True)
class Dataset:
    """A training stream, the evaluation splits, and the encoding that applies to all of them."""

    stream: Stream
    valid: Examples
    test: Examples
    encoding: Encoding
    description: str


@dataclass(frozen=True)
class RawDataset:
    """The contents of files, before splitting and scaling.

    Attributes:
        inputs: By split, an array of examples or a table's DataFrame. Only "train" is required.
        labels: By split, an array of integers, Booleans or strings.
        notes: What the reader assumed or skipped, for the run's description.
        white_level: For image files, the value that an 8-bit 255 is read as.
        is_version_1: Whether version 1 of the reader returned the same examples.
    """

    inputs: dict[str, Any]
    labels: dict[str, NDArray[Any]]
    notes: Sequence[str] = ()
    white_level: int | None = None
    is_version_1: bool = False

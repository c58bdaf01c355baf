"""Per-column statistics that a few outliers don't change."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Indices = NDArray[np.intp]
BLOCK_VALUE_COUNT = 2**21
MIN_SAMPLE_ROW_COUNT = 100


@dataclass(frozen=True)
class TrimmedRange:
    """The bounds of each column without its most extreme values.

    Attributes:
        low: The lower bounds.
        high: The upper bounds.
        density: The fraction of values that differ from the median. It is small in a sparse column.
    """

    low: Vector
    high: Vector
    density: Vector

    @property
    def span(self) -> Vector:
        return self.high - self.low

    @classmethod
    def from_sample(cls, sample: NDArray[Any], fraction: float = 0.1) -> Self:
        """Trim `fraction` of the values on either side of the median.

        For continuous values, the default gives the 5th and 95th percentiles. Values that equal
        the median don't count, so the nonzero values of a sparse column set its bounds.
        """
        ordered = np.sort(sample.T.astype(float, order="C"))
        row_count, columns = len(sample), np.arange(len(ordered))
        median = ordered[:, [row_count // 2]]
        below, above = (ordered < median).sum(axis=1), (ordered > median).sum(axis=1)
        trimmed_count = np.ceil(fraction * np.maximum(below, above)).astype(np.intp)
        trimmed_count = trimmed_count.clip(max=(row_count - 1) // 2)
        low, high = ordered[columns, trimmed_count], ordered[columns, -1 - trimmed_count]
        return cls(low, high, (below + above) / row_count)

    def get_fences(self, margin: float) -> tuple[Vector, Vector]:
        """Return the bounds widened by `margin` spans. A column of span 0 is unbounded."""
        distance = np.where(self.span > 0, margin * self.span, np.inf)
        return self.low - distance, self.high + distance


@dataclass(frozen=True)
class RowSubset:
    """The rows of a matrix at `indices`, which are in random order, without a copy of them."""

    matrix: NDArray[Any]
    indices: Indices

    def get_sample(self) -> NDArray[Any]:
        """Return a random sample of about BLOCK_VALUE_COUNT values."""
        return next(self.iterate_blocks())

    def iterate_blocks(self) -> Iterator[NDArray[Any]]:
        step = max(MIN_SAMPLE_ROW_COUNT, BLOCK_VALUE_COUNT // self.matrix.shape[1])
        for start in range(0, len(self.indices), step):
            yield self.matrix[self.indices[start : start + step]]


def compute_extremes(
    rows: RowSubset, lower: Vector | float = -np.inf, upper: Vector | float = np.inf
) -> tuple[Vector, Vector]:
    """Return each column's minimum and maximum among its values in [lower, upper]."""
    minimum, maximum = np.array([np.inf]), np.array([-np.inf])
    for block in rows.iterate_blocks():
        lowest, highest = block.min(axis=0), block.max(axis=0)
        if (lowest < lower).any() or (highest > upper).any():
            is_inlier = (block >= lower) & (block <= upper)
            lowest = np.where(is_inlier, block, np.inf).min(axis=0)
            highest = np.where(is_inlier, block, -np.inf).max(axis=0)
        minimum, maximum = np.minimum(minimum, lowest), np.maximum(maximum, highest)
    return minimum, maximum


def compute_moments(
    rows: RowSubset, lower: Vector | float = -np.inf, upper: Vector | float = np.inf
) -> tuple[Vector, Vector]:
    """Return each column's mean and standard deviation over its values in [lower, upper]."""
    # Sums about a typical value don't cancel, and are exactly 0 for a constant column.
    pivot = np.median(rows.get_sample().astype(float), axis=0)
    count, total, square_total = np.zeros((3, len(pivot)))
    for block in rows.iterate_blocks():
        is_inlier = (block >= lower) & (block <= upper)
        deviations = np.where(is_inlier, block - pivot, 0)
        count += is_inlier.sum(axis=0)
        total += deviations.sum(axis=0)
        square_total += np.einsum("ij,ij->j", deviations, deviations)
    shift = total / count
    return pivot + shift, np.sqrt(np.maximum(square_total / count - shift**2, 0))

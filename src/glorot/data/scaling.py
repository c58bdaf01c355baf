"""`dataset.scaling`: the map from raw values to inputs, and how it is fitted."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glorot.data.robust import RowSubset, TrimmedRange, Vector, compute_extremes, compute_moments

# Under dataset.scaling=auto, these bounds on the scaled inputs limit the effect of an outlier.
RANGE_CLIP = (-1.0, 2.0)
Z_SCORE_CLIP = (-10.0, 10.0)
PRESTANDARDIZED_CLIP = (-40.0, 40.0)  # a sparse column has z-scores up to sqrt(row count)

OUTLIER_MARGIN = 5  # in trimmed spans: 18 standard deviations of a normal distribution
PIXEL_TRIM_FRACTION, PIXEL_OUTLIER_MARGIN = 0.02, 0.5
MIN_PIXEL_COUNT = 16
MIN_DENSITY = 0.02  # a sparser column, such as a border pixel, says nothing about its units


@dataclass(frozen=True)
class Scaling:
    """The affine map of `low` to 0 and `high` to 1, followed by optional clipping.

    Attributes:
        low: One value for all inputs, or one per input. For z-scores, the mean.
        high: Likewise. For z-scores, the mean plus one standard deviation.
        centered: Whether [0, 1] is then mapped to [-1, 1].
        clip: The bounds of the scaled values, before centering.
    """

    low: float | tuple[float, ...] = 0
    high: float | tuple[float, ...] = 255
    centered: bool = False
    clip: tuple[float, float] | None = None

    @cached_property
    def _coefficients(self) -> tuple[Vector, Vector]:
        offset = np.array(self.low, float)
        return offset, np.asarray((np.array(self.high) - offset) / (2 if self.centered else 1))

    def scale_rows(self, rows: NDArray[Any]) -> NDArray[np.float32]:
        """Return the inputs for a matrix with one example per row."""
        offset, divisor = self._coefficients
        # Subtract in float64: in float32, a large offset would absorb the differences.
        shifted = rows - offset if offset.any() else rows
        with np.errstate(over="ignore"):  # an outlier is clipped below
            if divisor.ndim:
                inputs: NDArray[np.float32] = (shifted / divisor).astype(np.float32, order="C")
            else:
                inputs = shifted.astype(np.float32, order="C")
                inputs /= np.float32(divisor)
        if self.clip:
            factor = 2 if self.centered else 1
            inputs.clip(factor * self.clip[0], factor * self.clip[1], out=inputs)
        if self.centered:
            inputs -= 1
        return inputs

    def append_unscaled_inputs(self, scaled_count: int, unscaled_count: int) -> "Scaling":
        """Return a scaling of `scaled_count` inputs that also passes one-hot inputs through."""
        low, high = (
            (*np.broadcast_to(bound, scaled_count).tolist(), *[fill] * unscaled_count)
            for bound, fill in ((self.low, 0.0), (self.high, 1.0))
        )
        return replace(self, low=low, high=high)


def fit_scaling(
    rows: RowSubset, method: str, centered: bool, shape: tuple[int, ...], is_image: bool
) -> tuple[Scaling, str]:
    """Fit a scaling to the training split.

    Args:
        rows: The training examples, flattened.
        method: The value of `dataset.scaling`.
        centered: The value of `dataset.centered`.
        shape: The shape of one example.
        is_image: Whether the values are known to be pixels.

    Returns:
        The scaling and its description.
    """
    if method == "none":
        return Scaling(0, 1), "not scaled"
    if method == "standardize":
        return _build_z_scores(*compute_moments(rows)), "standardized per column"
    if method == "range":
        minimum, maximum = compute_extremes(rows)
        return _build_common_range(minimum.min(), maximum.max(), centered)
    return _fit_automatic_scaling(rows, centered, shape, is_image)


def fit_version_1_scaling(splits: Iterable[NDArray[Any]], centered: bool) -> tuple[Scaling, str]:
    """Return the scaling that `dataset.version=1` denotes: one range that covers all splits."""
    extremes = [float(each) for split in splits for each in (split.min(), split.max())]
    low, high = min(extremes), max(extremes)
    if low >= 0 and (high <= 1 or 32 < high <= 255):
        low, high = 0, 1 if high <= 1 else 255
    return _build_common_range(low, high, centered)


def _fit_automatic_scaling(
    rows: RowSubset, centered: bool, shape: tuple[int, ...], is_image: bool
) -> tuple[Scaling, str]:
    sample = rows.get_sample()
    pooled = TrimmedRange.from_sample(sample.reshape(-1, 1), PIXEL_TRIM_FRACTION)
    if is_image:
        return _fit_pixel_range(rows, pooled, centered)
    columns = TrimmedRange.from_sample(sample)
    fences = columns.get_fences(OUTLIER_MARGIN)
    sample_moments = compute_moments(RowSubset(sample, np.arange(len(sample))), *fences)
    if not centered and _is_standardized(columns, *sample_moments):
        return Scaling(0, 1, clip=PRESTANDARDIZED_CLIP), "already standardized"
    if _has_common_range(columns, pooled, sample_moments[1], shape):
        return _fit_pixel_range(rows, pooled, centered)
    if centered:
        low, high = compute_extremes(rows, *fences)
        high = np.where(high > low, high, low + 1)
        scaling = Scaling(tuple(low.tolist()), tuple(high.tolist()), True, RANGE_CLIP)
        return scaling, "each column scaled to [-1, 1]"
    scaling = replace(_build_z_scores(*compute_moments(rows, *fences)), clip=Z_SCORE_CLIP)
    return scaling, "standardized per column"


def _is_standardized(columns: TrimmedRange, mean: Vector, deviation: Vector) -> bool:
    """Return whether the columns have a mean near 0 and a standard deviation near 1."""
    is_dense = columns.density > MIN_DENSITY
    mean, deviation = mean[is_dense], deviation[is_dense]
    return bool(
        is_dense.any()
        and abs(mean).max() < 0.5
        and 0.9 < np.median(deviation) < 1.1
        and 0.25 < deviation.min() <= deviation.max() < 2
    )


def _has_common_range(
    columns: TrimmedRange, pooled: TrimmedRange, deviation: Vector, shape: tuple[int, ...]
) -> bool:
    """Return whether the columns share one range and fill it, as pixels do."""
    if len(deviation) < MIN_PIXEL_COUNT or pooled.span[0] == 0:
        return False
    is_dense = columns.density > MIN_DENSITY
    lower, upper = pooled.get_fences(PIXEL_OUTLIER_MARGIN)
    has_other_units = (
        (columns.low < lower) | (columns.high > upper) | (columns.span < pooled.span / 16)
    )
    # The ratio is 0.26 for MNIST's and CIFAR-10's pixels, and 0.21 for a normal distribution.
    spread = np.sqrt(np.mean(deviation**2)) / pooled.span[0]
    has_background = pooled.density[0] < 0.75
    minimum_spread = 0.1 if len(shape) > 1 or has_background else 0.23
    return bool(spread > minimum_spread and not has_other_units[is_dense].any())


def _fit_pixel_range(rows: RowSubset, pooled: TrimmedRange, centered: bool) -> tuple[Scaling, str]:
    """Use [0, 1] or [0, 255] if the pixels fill a quarter of it, and else the inliers' range."""
    for high in (1, 255):
        if pooled.low[0] >= 0 and pooled.high[0] <= high and pooled.span[0] >= high / 4:
            return _build_common_range(0, high, centered, RANGE_CLIP)
    minimum, maximum = compute_extremes(rows, *pooled.get_fences(PIXEL_OUTLIER_MARGIN))
    return _build_common_range(minimum.min(), maximum.max(), centered, RANGE_CLIP)


def _build_common_range(
    low: float, high: float, centered: bool, clip: tuple[float, float] | None = None
) -> tuple[Scaling, str]:
    low, high = (bound if isinstance(bound, int) else float(bound) for bound in (low, high))
    description = f"{low:g}..{high:g} scaled to {'[-1, 1]' if centered else '[0, 1]'}"
    return Scaling(low, high if high > low else low + 1, centered, clip), description


def _build_z_scores(mean: Vector, deviation: Vector) -> Scaling:
    high = np.where(mean + deviation > mean, mean + deviation, mean + np.maximum(1, abs(mean)))
    return Scaling(tuple(mean.tolist()), tuple(high.tolist()))

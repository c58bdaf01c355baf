"""Checks that a user's validation or test split matches the training split."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glorot.data.robust import RowSubset, TrimmedRange
from glorot.errors import UserError
from glorot.utils.messages import format_list

MIN_RELIABLE_ROW_COUNT = 20


def check_split_labels(train: NDArray[Any], labels: NDArray[Any], subject: str) -> None:
    """Reject a split whose labels are mostly absent from training, or are offset from them."""
    if (train.dtype.kind == "U") != (labels.dtype.kind == "U"):
        raise UserError(f"{subject}: use text labels in all splits or in none.")
    expected, actual = np.unique(train), np.unique(labels)
    is_offset = (
        train.dtype.kind == labels.dtype.kind == "i"
        and len(expected) == len(actual)
        and np.ptp(actual - expected) == 0 != actual[0] - expected[0]
    )
    if is_offset or np.isin(labels, expected).mean() < 0.5:
        raise UserError(
            f"{subject} has the labels {format_list(actual)}, but the training split has "
            f"{format_list(expected)}. Use the same labels in all splits."
        )


def check_split_scale(
    train: RowSubset, split: RowSubset, subject: str, column_names: Sequence[str] = ()
) -> None:
    """Reject a split in which most columns differ in scale, or one differs by a factor of 50."""
    samples = [train.get_sample(), split.get_sample()]
    expected = TrimmedRange.from_sample(samples[0])
    if not (expected.density > 0.2).any():  # sparse inputs: compare the pooled values
        samples, column_names = [sample.reshape(-1, 1) for sample in samples], ()
        expected = TrimmedRange.from_sample(samples[0], fraction=0.02)
    is_compared = (expected.density > min(0.2, expected.density.max() / 2)) & (expected.span > 0)
    actual = TrimmedRange.from_sample(samples[1])
    full_span = np.ptp(samples[1].astype(float), axis=0)
    row_count = min(len(train.indices), len(split.indices))

    def find_mismatches(margin: float, ratio: float) -> Any:
        lower, upper = expected.get_fences(margin)
        is_narrow = (full_span > 0) & (full_span < expected.span / ratio)
        return is_compared & (is_narrow | (actual.low < lower) | (actual.high > upper))

    is_reliable = row_count >= MIN_RELIABLE_ROW_COUNT
    is_mismatched = find_mismatches(0.75, 3) if is_reliable else find_mismatches(10, 100)
    if is_mismatched.sum() <= is_compared.sum() / 2:
        is_dense = np.minimum(expected.density, actual.density) > 0.5
        is_mismatched = find_mismatches(20, 50) & is_dense & is_reliable
    if is_mismatched.any():
        index = int((is_mismatched * expected.density).argmax())
        column = f"column {column_names[index]!r}" if column_names else f"input {index}"
        raise UserError(
            f"{subject} is on another scale than the training split: {column} spans "
            f"{actual.low[index]:g}..{actual.high[index]:g}, against {expected.low[index]:g}.."
            f"{expected.high[index]:g} in training. Scale all splits alike. If the shift is "
            "intended, scale the inputs yourself and set dataset.scaling=none."
        )

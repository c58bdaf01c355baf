"""Split names, stratified held-out splits, and a finite training set as a stream of epochs."""

import re
from collections.abc import Collection
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from glorot.config.grid import PROBE_EXAMPLE_COUNT
from glorot.data.examples import Examples, Stream
from glorot.data.robust import Indices
from glorot.errors import UserError

HELD_OUT_FRACTION = 0.1
SPLIT_PATTERNS = {
    "train": "train|training",
    "valid": "val|valid|validation|validate|dev",
    "test": "test|testing",
}


def tokenize_name(name: str) -> list[str]:
    """Return the lowercase alphabetic tokens of a name in snake case, camel case or prose."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def parse_split_name(name: str) -> str | None:
    """Return the split that a name such as `val`, `seg_test` or `trainingSet` denotes."""
    for token in tokenize_name(name):
        for split, pattern in SPLIT_PATTERNS.items():
            if re.fullmatch(f"({pattern})(set|data|dataset|images|imgs|split)?", token):
                return split
    return None


def compute_permutation(count: int, *key: int) -> Indices:
    # Unlike Generator.permutation, a bit generator's output is stable across NumPy releases.
    return np.random.PCG64(key).random_raw(count).argsort()


def hold_out_splits(
    class_indices: NDArray[np.int64], splits: Collection[str], source: str
) -> dict[str, Indices]:
    """Assign 10% of each class to each of `splits`, and the remainder to "train".

    A class of three or more examples gives at least one to each split.

    Returns:
        The example indices of each split, in random order.
    """
    remaining, indices = compute_permutation(len(class_indices), 0), {}
    counts = np.bincount(class_indices)
    quotas = np.where(counts >= 3, np.maximum(1, np.round(counts * HELD_OUT_FRACTION)), 0)
    for split in splits:
        labels = class_indices[remaining]
        is_held_out = _compute_ranks_in_class(labels) < quotas[labels]
        if not is_held_out.any():
            raise UserError(f"{source} is too small to split: no class has 3 or more examples.")
        indices[split], remaining = remaining[is_held_out], remaining[~is_held_out]
    return {"train": remaining, **indices}


def _compute_ranks_in_class(labels: NDArray[np.int64]) -> Indices:
    """Return, for each example, the count of preceding examples of its class."""
    order = labels.argsort(kind="stable")
    ranks = np.empty(len(labels), np.intp)
    ranks[order] = np.arange(len(labels)) - labels[order].searchsorted(labels[order])
    return ranks


def is_grouped_by_class(labels: NDArray[np.int64]) -> bool:
    """Return whether the probe's labels change less than half as often as shuffled ones would."""
    if len(labels) <= PROBE_EXAMPLE_COUNT:
        return False
    expected_change_fraction = 1 - np.square(np.bincount(labels) / len(labels)).sum()
    return bool((np.diff(labels[:PROBE_EXAMPLE_COUNT]) != 0).mean() < expected_change_fraction / 2)


def build_epoch_stream(pool: Examples, indices: Indices) -> Stream:
    """Return a stream over `pool` at `indices`, in an order that (seed, split, epoch) sets."""
    size = len(indices)

    @lru_cache(maxsize=1)
    def get_epoch_order(seed: int, split: str, epoch: int) -> Indices:
        return indices[compute_permutation(size, seed, split == "train", epoch)]

    def read_stream(seed: int, split: str, start: int, count: int) -> Examples:
        end = start + count
        parts = [
            get_epoch_order(seed, split, epoch)[max(0, start - epoch * size) : end - epoch * size]
            for epoch in range(start // size, (end - 1) // size + 1)
        ]
        return pool.select_rows(np.concatenate(parts))

    return read_stream

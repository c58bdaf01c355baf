"""The `shapeset` source: an infinite stream, or a fixed training set from its start."""

from functools import partial

import numpy as np

from glorot.config.dataset import DatasetConfig
from glorot.data.encoding import Encoding
from glorot.data.examples import Dataset, Examples, Stream
from glorot.data.scaling import Scaling
from glorot.data.shapeset.generator import CLASSES, shapeset
from glorot.data.splits import build_epoch_stream
from glorot.utils.memory import require_memory


def load_shapeset(config: DatasetConfig) -> Dataset:
    size, held_out_count, train_count = config.size or 32, config.held_out or 0, config.examples
    stored_count = 2 * held_out_count + (train_count or 0)
    hint = "Lower dataset.size, dataset.held_out or dataset.examples."
    require_memory(stored_count * size**2, f"{stored_count:,} images", hint)

    stream: Stream = partial(_generate_examples, size)
    if train_count:
        stream = build_epoch_stream(shapeset(train_count, size=size), np.arange(train_count))
    valid, test = (shapeset(held_out_count, split=split, size=size) for split in ("valid", "test"))
    training = (
        f"{train_count:,} training examples" if train_count else "an infinite training stream"
    )
    description = (
        f"Shapeset-3×2 at {size}×{size}: {training}, {held_out_count:,} examples each for "
        f"validation and test, in {'[-1, 1]' if config.centered else '[0, 1]'}"
    )
    encoding = Encoding((size, size), CLASSES, Scaling(centered=config.centered))
    return Dataset(stream, valid, test, encoding, description)


def _generate_examples(size: int, seed: int, split: str, start: int, count: int) -> Examples:
    return shapeset(count, seed, split, start, size)

"""Helpers shared by the tests of the data sources."""

from pathlib import Path

import numpy as np
from support import compose_config

from glorot.config.dataset import DatasetConfig
from glorot.data.sources import load_dataset, resolve_dataset

LABELS = np.repeat([0, 1, 2], [100, 60, 40])  # sorted by class
IMAGES = np.random.default_rng(0).integers(0, 100, (200, 4, 4)) + 70 * LABELS[:, None, None]
IMAGES = IMAGES.astype(np.uint8)


def compose_dataset_config(path, name="files", **settings):
    overrides = {f"dataset.{key}": value for key, value in {"path": path, **settings}.items()}
    return compose_config(dataset=name, **overrides)


def load_path(path, name="files", **settings):
    """Load a data set without composing the YAML files, which takes longer than loading."""
    config = DatasetConfig(name, path=path and str(Path(path).resolve()), **settings)
    return load_dataset(resolve_dataset(config))


def load_arrays(settings=None, **arrays):
    np.savez("data.npz", **arrays)
    return load_path("data.npz", **settings or {})


def get_training_examples(dataset):
    """Return one epoch of the training stream."""
    count = int(dataset.description.split(" training")[0].split()[-1].replace(",", ""))
    return dataset.stream(0, "train", 0, count)


def get_training_inputs(dataset):
    return dataset.encoding.encode_inputs(get_training_examples(dataset).images)


def assert_same_inputs(actual, expected, tolerance=0):
    for split in (get_training_examples, lambda each: each.valid, lambda each: each.test):
        inputs = [each.encoding.encode_inputs(split(each).images) for each in (actual, expected)]
        np.testing.assert_allclose(*inputs, rtol=0, atol=tolerance)
        np.testing.assert_array_equal(split(actual).labels, split(expected).labels)

"""The registry of data sources, which `dataset.source` selects from."""

from collections.abc import Callable
from dataclasses import dataclass

from glorot.config.dataset import PUBLISHED_SOURCES, DatasetConfig
from glorot.data import files, published
from glorot.data.examples import Dataset


@dataclass(frozen=True)
class Source:
    """The two operations of a data source.

    Attributes:
        load: Returns the examples of a resolved config.
        resolve: Returns the config with the fields that depend on the files' contents.
    """

    load: Callable[[DatasetConfig], Dataset]
    resolve: Callable[[DatasetConfig], DatasetConfig] = lambda config: config


def _load_shapeset(config: DatasetConfig) -> Dataset:
    from glorot.data.shapeset.dataset import load_shapeset  # numba is slow to import

    return load_shapeset(config)


SOURCES = {
    "shapeset": Source(_load_shapeset),
    "files": Source(files.load_files, files.resolve_files),
    **dict.fromkeys(
        PUBLISHED_SOURCES, Source(published.load_published, published.resolve_published)
    ),
}


def resolve_dataset(config: DatasetConfig) -> DatasetConfig:
    """Return `config` with the `digest` and `version` that identify the contents of its files.

    Raises:
        UserError: The files are missing or invalid, or a setting doesn't apply to their format.
    """
    return SOURCES[config.source_name].resolve(config)


def load_dataset(config: DatasetConfig) -> Dataset:
    """Return the examples that a resolved config describes.

    Raises:
        UserError: The files are invalid, or have changed since `config` was resolved.
    """
    return SOURCES[config.source_name].load(config)

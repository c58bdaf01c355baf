"""The `files` source: a registry of the formats that `dataset.path` can name."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from glorot.config.dataset import DatasetConfig
from glorot.data.examples import Dataset, RawDataset
from glorot.data.finite import build_finite_dataset
from glorot.data.formats.archives import ARCHIVE_ERRORS, check_archive_size
from glorot.data.formats.directories import hash_files, list_files, list_table_files
from glorot.data.formats.images import hash_images, read_images
from glorot.data.formats.npz import read_npz
from glorot.data.formats.pixels import is_image_file
from glorot.data.tables import TABLE_SUFFIXES
from glorot.errors import UserError
from glorot.utils.memory import require_memory

# Version 1 scaled all splits to one range, and read image files at 8 bits.
CURRENT_VERSION = 2
FORMAT_SETTINGS = ("label", "size", "grey")


@dataclass(frozen=True)
class Format:
    """A format of users' data.

    Attributes:
        description: The format's name in messages.
        suffixes: The lowercase endings of the file names that select it.
        read: Returns the contents at a path.
        settings: The keys among FORMAT_SETTINGS that it supports. The others are rejected.
        compute_digest: Returns a digest that changes with the contents, and not with the path.
    """

    description: str
    suffixes: tuple[str, ...]
    read: Callable[[Path, DatasetConfig], RawDataset]
    settings: tuple[str, ...] = ()
    compute_digest: Callable[[Path], str] = hash_files


def _read_tables(path: Path, config: DatasetConfig) -> RawDataset:
    from glorot.data.tables.reader import read_tables  # pandas is slow to import

    return read_tables(path, config.label)


def _read_archive(path: Path, config: DatasetConfig) -> RawDataset:
    with TemporaryDirectory(prefix="glorot-") as directory:
        try:
            with zipfile.ZipFile(path) as archive:
                check_archive_size(archive, path)
                archive.extractall(directory)
        except UserError:
            raise
        except ARCHIVE_ERRORS as error:
            raise UserError(f"Can't unpack {path}: {error}") from error
        try:
            return _read_path(Path(directory), config)
        except UserError as error:
            raise UserError(str(error).replace(directory, str(path))) from error


TABLES = Format("a table", TABLE_SUFFIXES, _read_tables, ("label",))
IMAGES = Format("images", (), read_images, ("size", "grey"), hash_images)
FORMATS = [
    TABLES,
    IMAGES,
    Format("an .npz file", (".npz",), lambda path, _: read_npz(path)),
    Format("a .zip file", (".zip",), _read_archive, FORMAT_SETTINGS),
]


def find_format(path: Path) -> Format:
    """Return the format of a file by its suffix, or of a directory by its files' suffixes."""
    if not path.exists():
        raise UserError(f"dataset.path: {path} does not exist.")
    if path.is_dir():
        # A directory of tables may hold a few figures, and one of images tables of metadata.
        has_images = sum(map(is_image_file, list_files(path))) >= 3
        return IMAGES if has_images or not list_table_files(path) else TABLES
    for each in FORMATS:
        if path.name.lower().endswith(each.suffixes):
            require_memory(path.stat().st_size, str(path), "Use fewer examples.")
            return each
    suffixes = ", ".join(suffix for each in FORMATS for suffix in each.suffixes)
    raise UserError(
        f"dataset.path: {path} has an unknown suffix. Expected a directory or {suffixes}."
    )


def resolve_files(config: DatasetConfig) -> DatasetConfig:
    """Read the files, and set `digest` and `version`.

    The version stays 1 where the current reader and scaling give the inputs that version 1 gave,
    so that such a run keeps its identity.
    """
    digest = _compute_digest(config)
    current = replace(config, digest=digest, version=max(config.version, CURRENT_VERSION))
    raw, version_1 = _read_cached(current), replace(current, version=1)
    if config.version == 1 and config.scaling == "auto" and raw.is_version_1:
        new, old = (build_finite_dataset(raw, c).encoding.scaling for c in (current, version_1))
        if (new.low, new.high) == (old.low, old.high):
            return version_1
    return current


def load_files(config: DatasetConfig) -> Dataset:
    if _compute_digest(config) != config.digest:
        raise UserError(f"{config.path} has changed since this run was configured.")
    return _build_cached(config)


@lru_cache(maxsize=1)
def _build_cached(config: DatasetConfig) -> Dataset:
    raw = _read_cached(replace(config, version=max(config.version, CURRENT_VERSION)))
    if config.version == 1 and not raw.is_version_1:
        raise UserError(
            f"This run decoded {config.path} with an earlier reader (dataset.version=1). Train "
            "it again to use the current one."
        )
    return build_finite_dataset(raw, config)


def _compute_digest(config: DatasetConfig) -> str:
    path = Path(config.path or "")
    try:
        return find_format(path).compute_digest(path)
    except OSError as error:
        raise UserError(f"dataset.path: can't read {error.filename}: {error.strerror}.") from error


@lru_cache(maxsize=1)  # planning and each job of a sweep need the same contents
def _read_cached(config: DatasetConfig) -> RawDataset:
    return _read_path(Path(config.path or ""), config)


def _read_path(path: Path, config: DatasetConfig) -> RawDataset:
    data_format = find_format(path)
    for key in FORMAT_SETTINGS:
        if getattr(config, key) is not None and key not in data_format.settings:
            raise UserError(f"dataset.{key} doesn't apply to {data_format.description} ({path}).")
    return data_format.read(path, config)

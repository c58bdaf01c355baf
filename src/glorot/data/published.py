"""MNIST, Fashion-MNIST and CIFAR-10: locating, verifying and downloading their files."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from glorot.config.dataset import DatasetConfig
from glorot.data.download import download_file
from glorot.data.examples import Dataset, RawDataset
from glorot.data.finite import build_finite_dataset
from glorot.data.formats.binary import read_cifar_files, read_contents, read_idx_files
from glorot.data.formats.directories import DIGEST_LENGTH
from glorot.errors import UserError
from glorot.utils import paths

IDX_FILES = [
    f"{split}-{kind}-ubyte.gz"
    for split in ("train", "t10k")
    for kind in ("images-idx3", "labels-idx1")
]
CIFAR_ARCHIVE = "cifar-10-binary.tar.gz"
ALGORITHMS_BY_LENGTH = {32: "md5", 40: "sha1", 64: "sha256"}
Checksums = dict[str, str]  # by file name


@dataclass(frozen=True)
class PublishedSet:
    """A published data set.

    Attributes:
        mirrors: The base URLs of its files.
        distributions: The sets of files that each hold all of it. The first is downloaded. Copies
            of an IDX file differ in compression, so its checksum is of the decompressed bytes.
        read: Returns the contents of one distribution's files.
    """

    mirrors: list[str]
    distributions: list[Checksums]
    read: Callable[[list[Path]], RawDataset] = read_idx_files


def _list_idx_distributions(*checksums: str) -> list[Checksums]:
    return [dict(zip(IDX_FILES, checksums, strict=True))]


PUBLISHED_SETS = {
    "mnist": PublishedSet(
        [
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
            "https://storage.googleapis.com/cvdf-datasets/mnist/",
        ],
        _list_idx_distributions(
            "6bbc9ace898e44ae57da46a324031adb",
            "a25bea736e30d166cdddb491f175f624",
            "2646ac647ad5339dbf082846283269ea",
            "27ae3e4e09519cfbb04c329615203637",
        ),
    ),
    "fashion_mnist": PublishedSet(
        ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"],
        _list_idx_distributions(
            "f4a8712d7a061bf5bd6d2ca38dc4d50a",
            "9018921c3c673c538a1fc5bad174d6f9",
            "8181f5470baa50b63fa0f6fddb340f0a",
            "15d484375f8d13e6eb1aabb0c3f46965",
        ),
    ),
    "cifar10": PublishedSet(
        ["https://www.cs.toronto.edu/~kriz/", "https://cave.cs.toronto.edu/kriz/"],
        [
            {CIFAR_ARCHIVE: "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
            {
                "data_batch_1.bin": "aadd24acce27caa71bf4b10992e9e7b2d74c2540",
                "data_batch_2.bin": "c0ba65cce70568cd57b4e03e9ac8d2a5367c1795",
                "data_batch_3.bin": "1dd00a74ab1d17a6e7d73e185b69dbf31242f295",
                "data_batch_4.bin": "aab85764eb3584312d3c7f65fd2fd016e36a258e",
                "data_batch_5.bin": "26e2849e66a845b7f1e4614ae70f4889ae604628",
                "test_batch.bin": "67eb016db431130d61cd03c7ad570b013799c88c",
            },
        ],
        read_cifar_files,
    ),
}


def resolve_published(config: DatasetConfig) -> DatasetConfig:
    """Set `digest` if `dataset.path` names files other than the published ones."""
    if config.path is None:
        return config
    files, is_verified = find_local_files(config.source_name, Path(config.path))
    return replace(config, digest=None if is_verified else _hash_files(files))


def load_published(config: DatasetConfig) -> Dataset:
    name, is_verified = config.source_name, True
    if config.path is None:
        files = _download_files(name)
    else:
        files, is_verified = find_local_files(name, Path(config.path))
        is_unchanged = _hash_files(files) == config.digest if config.digest else is_verified
        if not is_unchanged:
            raise UserError(f"{config.path} has changed since this run was configured.")
    raw = PUBLISHED_SETS[name].read(files)
    if not is_verified:
        note = "not verified as the published files, so not compared with the paper"
        raw = replace(raw, notes=[note])
    return build_finite_dataset(raw, config)


def find_local_files(name: str, path: Path) -> tuple[list[Path], bool]:
    """Find a data set's files, compressed or not, at `path` or up to three levels below it.

    Returns:
        The files, and whether they have the published checksums.

    Raises:
        UserError: A file is missing or has several differing copies, or the files are another set.
    """
    if not path.exists():
        raise UserError(f"dataset.path: {path} does not exist.")
    copies: dict[str, list[Path]] = {}
    for file in [path, *(f for glob in ("*", "*/*", "*/*/*") for f in sorted(path.glob(glob)))]:
        if file.is_file():
            copies.setdefault(_normalize_file_name(file.name), []).append(file)
    distributions = PUBLISHED_SETS[name].distributions
    for checksums in distributions:
        candidates = [
            _filter_by_directory(copies.get(_normalize_file_name(file_name), []), name, path)
            for file_name in checksums
        ]
        if all(candidates):
            files = list(map(_select_copy, candidates, checksums.values()))
            if _are_intact(files, checksums):
                return files, True
            for other_name, other in PUBLISHED_SETS.items():
                if other_name != name and _are_intact(files, other.distributions[0]):
                    raise UserError(f"dataset.path: {files[0].parent} is {other_name}, not {name}.")
            return files, False
    missing = [each for each in distributions[0] if _normalize_file_name(each) not in copies]
    raise UserError(
        f"dataset.path: {path} lacks {name}'s {', '.join(missing or distributions[0])}."
    )


def _normalize_file_name(name: str) -> str:
    return name.removesuffix(".gz").replace(".idx", "-idx")


def _filter_by_directory(files: list[Path], name: str, root: Path) -> list[Path]:
    """Prefer the files under a directory named after the set, as in a torchvision root."""

    def is_in_named_directory(file: Path) -> bool:
        directories = file.relative_to(root).parts[:-1]
        return name.replace("_", "") in (
            "".join(filter(str.isalnum, d.lower())) for d in directories
        )

    return list(filter(is_in_named_directory, files)) or files


def _select_copy(files: list[Path], checksum: str) -> Path:
    if len(files) == 1:
        return files[0]
    if intact := next((file for file in files if _is_intact(file, checksum)), None):
        return intact
    if len({_hash_files([file]) for file in files}) > 1:
        raise UserError(
            f"dataset.path holds different copies of one file: {', '.join(map(str, files))}. "
            "Name the directory of one."
        )
    return files[0]


def _compute_checksum(file: Path, algorithm: str) -> str:
    return hashlib.new(algorithm, read_contents(file), usedforsecurity=False).hexdigest()


def _is_intact(file: Path, checksum: str) -> bool:
    try:
        return _compute_checksum(file, ALGORITHMS_BY_LENGTH[len(checksum)]) == checksum
    except UserError:
        return False


def _are_intact(files: list[Path], checksums: Checksums) -> bool:
    return len(files) == len(checksums) and all(map(_is_intact, files, checksums.values()))


def _hash_files(files: list[Path]) -> str:
    checksums = (_compute_checksum(f, "md5" if "idx" in f.name else "sha256") for f in files)
    return hashlib.sha256("".join(checksums).encode()).hexdigest()[:DIGEST_LENGTH]


def _download_files(name: str) -> list[Path]:
    """Return the set's files in the download cache, fetching any that are missing or corrupt."""
    published, directory = PUBLISHED_SETS[name], paths.DOWNLOAD_DIRECTORY / name
    checksums, *alternatives = published.distributions
    for alternative in alternatives:
        if _are_intact(files := [directory / each for each in alternative], alternative):
            return files
    hint = f"Copy {', '.join(checksums)} to {directory} manually, or set dataset.path."
    for file_name, checksum in checksums.items():
        is_intact = partial(_is_intact, checksum=checksum)
        download_file(directory / file_name, published.mirrors, is_intact, hint)
    return [directory / file_name for file_name in checksums]

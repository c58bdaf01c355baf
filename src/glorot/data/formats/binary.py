"""The binary formats of the published sets: IDX, and CIFAR-10's batches."""

import gzip
import tarfile
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from glorot.data.examples import RawDataset
from glorot.errors import UserError

READ_ERRORS = (OSError, EOFError, zlib.error, tarfile.TarError)
CIFAR_BATCHES = [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]
CIFAR_RECORD_SIZE = 1 + 3 * 32 * 32  # a label byte, then the red, green and blue planes
Bytes = NDArray[np.uint8]


def read_contents(path: Path) -> bytes:
    """Return a file's bytes, decompressed if it is a gzipped IDX file."""
    try:
        data = path.read_bytes()
        is_compressed = data.startswith(b"\x1f\x8b") and "idx" in path.name
        return gzip.decompress(data) if is_compressed else data
    except READ_ERRORS as error:
        raise UserError(f"{path} is corrupt ({error}). Replace it.") from error


def read_idx_files(paths: list[Path]) -> RawDataset:
    """Read the training images and labels, then the test ones. The last sixth is for validation."""
    images, labels, test_images, test_labels = map(_read_idx_array, paths)
    if (len(images), len(test_images)) != (len(labels), len(test_labels)):
        raise UserError(f"The image and label counts in {paths[0].parent} differ.")
    return _build_splits(images, labels, test_images, test_labels, len(labels) * 5 // 6)


def _read_idx_array(path: Path) -> Bytes:
    data = read_contents(path)
    try:
        shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
        return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (ValueError, IndexError) as error:
        raise UserError(f"{path} is not a complete IDX file. Replace it.") from error


def read_cifar_files(paths: list[Path]) -> RawDataset:
    """Read the archive or its six batches. The fifth batch is for validation."""
    try:
        if len(paths) == 1:
            with tarfile.open(paths[0]) as archive:
                members = ((member, archive.extractfile(member)) for member in archive)
                batches = {Path(member.name).name: file.read() for member, file in members if file}
        else:
            batches = {path.name: path.read_bytes() for path in paths}
        *train, test = (
            np.frombuffer(batches[name], np.uint8).reshape(-1, CIFAR_RECORD_SIZE)
            for name in CIFAR_BATCHES
        )
    except (*READ_ERRORS, KeyError, ValueError) as error:
        raise UserError(f"{paths[0]} is not CIFAR-10's binary version ({error}).") from error
    images, labels = _parse_cifar_records(np.concatenate(train))
    return _build_splits(images, labels, *_parse_cifar_records(test), len(labels) * 4 // 5)


def _parse_cifar_records(records: Bytes) -> tuple[Bytes, Bytes]:
    planes = records[:, 1:].reshape(-1, 3, 32, 32)
    return np.ascontiguousarray(planes.transpose(0, 2, 3, 1)), records[:, 0].copy()


def _build_splits(
    images: Bytes, labels: Bytes, test_images: Bytes, test_labels: Bytes, train_count: int
) -> RawDataset:
    return RawDataset(
        {"train": images[:train_count], "valid": images[train_count:], "test": test_images},
        {"train": labels[:train_count], "valid": labels[train_count:], "test": test_labels},
    )

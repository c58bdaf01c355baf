"""A directory of images, with one subdirectory per class."""

import hashlib
import unicodedata
from collections import Counter
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glorot.config.dataset import DatasetConfig
from glorot.data.examples import RawDataset
from glorot.data.formats.directories import DIGEST_LENGTH, compute_file_digest, list_files
from glorot.data.formats.pixels import has_gray_pixels, is_image_file, read_header, read_pixels
from glorot.data.splits import parse_split_name
from glorot.errors import UserError
from glorot.utils.memory import require_memory
from glorot.utils.messages import format_count, format_list

MAX_NATIVE_SIZE, DEFAULT_SIZE = 64, 32
Parts = tuple[str, ...]  # the components of a relative path


class ImageListing(NamedTuple):
    images: dict[str, list[tuple[Path, str]]]  # by split: each file and its class
    skipped: list[Path]  # relative to the root


def list_images(root: Path) -> ImageListing:
    """Assign each image under `root` to a split and a class.

    The layouts are CLASS/, SPLIT/CLASS/ and CLASS/SPLIT/, optionally inside wrapper directories.
    """
    files = {file: file.parts[len(root.parts) :] for file in list_files(root)}
    parents = {parts[:-1] for file, parts in files.items() if is_image_file(file)}
    depth = _count_wrapper_directories(parents)
    base = root.joinpath(*next(iter(parents), ())[:depth])
    targets = _parse_layout({parent[depth:] for parent in parents}, base)
    listing = ImageListing({}, [])
    for file, parts in files.items():
        if is_image_file(file) and (target := targets.get(parts[depth:-1])):
            label = unicodedata.normalize("NFC", target[1])
            listing.images.setdefault(target[0], []).append((file, label))
        else:
            listing.skipped.append(Path(*parts))
    return listing


def _count_wrapper_directories(parents: set[Parts]) -> int:
    """Return how many leading directories all nested images share, as in most .zip files."""
    depth = 0
    while True:
        nested = [parent for parent in parents if len(parent) > depth]
        if len({parent[depth] for parent in nested}) != 1 or max(map(len, nested)) == depth + 1:
            return depth
        depth += 1


def _parse_layout(parents: set[Parts], root: Path) -> dict[Parts, tuple[str, str]]:
    """Return the split and class of each directory that holds examples."""
    parents = parents - {()}
    if not parents:
        raise UserError(f"{root} has no class directories with images (cat/1.png), and no table.")
    children: dict[str, set[str]] = {}  # "" stands for images directly in the directory
    for parent in sorted(parents):
        children.setdefault(parent[0], set()).add(parent[1] if len(parent) > 1 else "")
    splits = {name: split for name in children if (split := parse_split_name(name))}
    # A class can be named "train" or "test" too, but then it is the only such name.
    is_split_layout = len(set(splits.values())) > 1 or any(
        split == "train" and children[name] != {""} for name, split in splits.items()
    )
    if is_split_layout:
        _check_split_directories(children, splits, root)
        return {parent: (splits[parent[0]], parent[1]) for parent in parents if len(parent) > 1}
    inner_splits = {parent: parse_split_name("".join(parent[1:2])) for parent in parents}
    if all(inner_splits.values()) and "train" in inner_splits.values():
        return {parent: (str(split), parent[0]) for parent, split in inner_splits.items()}
    shared = set.intersection(*children.values())
    if len(children) in (2, 3) and len(shared) > 1 and not any("" in c for c in children.values()):
        raise UserError(
            f"{format_list(children)} in {root} all have the subdirectories "
            f"{format_list(sorted(shared))}. If they are splits, name them train, valid and test. "
            "If they are classes, move the images directly into them."
        )
    return {parent: ("train", parent[0]) for parent in parents}


def _check_split_directories(
    children: dict[str, set[str]], splits: dict[str, str], root: Path
) -> None:
    seen_splits = set()
    for name, subdirectories in children.items():
        if name not in splits or splits[name] in seen_splits:
            raise UserError(
                f"{root} may hold one train, valid and test directory. Move {root / name}."
            )
        if subdirectories == {""}:
            raise UserError(
                f"The split {root / name} has no class directories, so its images have no labels. "
                f"Expected paths such as {name}/cat/1.png."
            )
        seen_splits.add(splits[name])
    if "train" not in seen_splits:
        raise UserError(f"{root} has the splits {format_list(splits)}, but no train directory.")


def hash_images(root: Path) -> str:
    """Return a digest of each image's split, class and contents."""
    digest = hashlib.sha256()
    for split, entries in sorted(list_images(root).images.items()):
        for file, label in entries:
            digest.update(f"{split}/{label}/".encode(errors="replace") + compute_file_digest(file))
    return digest.hexdigest()[:DIGEST_LENGTH]


def read_images(root: Path, config: DatasetConfig) -> RawDataset:
    """Read all images at one size. `dataset.size` and `dataset.grey` default to the images' own."""
    listing = list_images(root)
    files = [file for entries in listing.images.values() for file, _ in entries]
    headers = {file: read_header(file) for file in files}
    (width, height), *other_sizes = {header.size for header in headers.values()}
    if config.size or other_sizes or max(width, height) > MAX_NATIVE_SIZE:
        width = height = config.size or DEFAULT_SIZE
    is_gray, undecided = config.grey, []
    if is_gray is None:
        undecided = [file for file, header in headers.items() if header.is_gray is None]
        has_color_mode = any(header.is_gray is False for header in headers.values())
        is_gray = not has_color_mode and all(map(has_gray_pixels, undecided))
    shape = (height, width) if is_gray else (height, width, 3)
    is_high_depth = np.array([headers[file].is_high_depth for file in files])
    pixels, white_level = _read_all_pixels(files, shape, is_high_depth, root)

    notes = [f"images read as {width}×{height}, {'grayscale' if is_gray else 'color'}"]
    if listing.skipped:
        notes.append(_describe_skipped_files(listing.skipped))
    ends = np.cumsum([len(entries) for entries in listing.images.values()])
    inputs = dict(zip(listing.images, np.split(pixels, ends[:-1]), strict=True))
    labels = {
        split: np.array([label for _, label in entries])
        for split, entries in listing.images.items()
    }
    has_rotated_tiff = not config.size and any(each.is_rotated_tiff for each in headers.values())
    is_version_1 = not (is_high_depth.any() or has_rotated_tiff or (is_gray and undecided))
    return RawDataset(inputs, labels, notes, white_level, is_version_1)


def _read_all_pixels(
    files: list[Path], shape: tuple[int, ...], is_high_depth: NDArray[np.bool_], root: Path
) -> tuple[NDArray[Any], int]:
    """Return the images, with any 8-bit ones raised to the others' depth, and the white level."""
    dtype = np.dtype(np.float32 if is_high_depth.any() else np.uint8)
    byte_count = 1.2 * len(files) * prod(shape) * dtype.itemsize
    require_memory(byte_count, f"The images in {root}", "Lower dataset.size.")
    pixels = np.empty((len(files), *shape), dtype)
    for index, file in enumerate(files):
        pixels[index] = read_pixels(file, shape)
    if not is_high_depth.any():
        return pixels, 255
    # The depth in use, such as 12 bits in a 16-bit file, ignoring a few images with hot pixels.
    maxima = pixels.reshape(len(files), -1).max(axis=1)[is_high_depth]
    typical_maximum = np.quantile(maxima, 0.9)
    white_level = 1 if typical_maximum <= 1 else 2 ** max(8, int(typical_maximum).bit_length()) - 1
    pixels[~is_high_depth] *= white_level / 255
    return pixels, white_level


def _describe_skipped_files(files: list[Path]) -> str:
    counts = Counter((file.parent / f"*{file.suffix.lower()}").as_posix() for file in files)
    groups = [f"{pattern} ({count:,})" for pattern, count in counts.most_common()]
    return (
        f"skipped {format_count(len(files), 'file')} (not images, or not in a class directory): "
        f"{format_list(groups, 6)}"
    )

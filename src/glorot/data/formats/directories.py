"""Listing and hashing the files of a data set."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from glorot.data.tables import TABLE_SUFFIXES

DIGEST_LENGTH = 16


def list_files(root: Path) -> list[Path]:
    """Return the visible files under `root`, sorted by path. Symbolic links are followed."""
    return list(_walk_directory(root, frozenset()))


def _walk_directory(directory: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    target = directory.resolve()
    if any(ancestor.is_relative_to(target) for ancestor in ancestors):  # a cycle of links
        return
    with os.scandir(directory) as entries:
        visible = [e for e in entries if not e.name.startswith(".") and e.name != "__MACOSX"]
    for entry in sorted(visible, key=lambda entry: os.path.normcase(entry.name)):
        if entry.is_dir():
            yield from _walk_directory(directory / entry.name, ancestors | {target})
        else:
            yield directory / entry.name


def compute_file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def hash_files(path: Path) -> str:
    """Return a digest of a file's contents, or of a directory's tables and their names."""
    if path.is_dir():
        parts = [
            os.fsencode(file.relative_to(path).as_posix()) + compute_file_digest(file)
            for file in list_table_files(path)
        ]
    else:
        parts = [compute_file_digest(path)]
    return hashlib.sha256(b"".join(parts)).hexdigest()[:DIGEST_LENGTH]


def list_table_files(directory: Path) -> list[Path]:
    """Return a directory's tables. A .txt file there is taken to be documentation."""
    suffixes = tuple(suffix for suffix in TABLE_SUFFIXES if suffix != ".txt")
    return [file for file in list_files(directory) if file.name.lower().endswith(suffixes)]

"""Atomic file writes and inter-process locks."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from glorot.errors import UserError

logger = logging.getLogger(__name__)
LOCK_FILE = ".lock"


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    """Replace `path`, so that a reader sees the complete old or new content, even after a crash."""
    temporary_path = path.with_name(f"{path.name}.partial")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        temporary_path.unlink(missing_ok=True)
        raise UserError(
            f"Can't write {path}: {error.strerror}. Previously saved data is intact, and the "
            "same command resumes from it."
        ) from error


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and hold an exclusive lock on it, which the OS releases on exit.

    Raises:
        UserError: The file system does not support `flock`.
    """
    from filelock import FileLock, Timeout  # imports asyncio, which is slow

    directory.mkdir(parents=True, exist_ok=True)
    # A soft lock is a marker file that outlives a killed process and blocks other nodes forever.
    lock = FileLock(directory / LOCK_FILE, fallback_to_soft=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        logger.info(f"Another process is writing to {directory}. Waiting for it.")
        lock.acquire()
    except (OSError, NotImplementedError) as error:
        raise UserError(
            f"Can't lock {directory} with flock ({error}). Use a directory on a file system "
            "with file locks (on Lustre, the mount option flock)."
        ) from error
    try:
        yield
    finally:
        lock.release()

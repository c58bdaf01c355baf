"""The files of a run directory. docs/runs.md specifies the format."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path

from glorot.errors import UserError

FORMAT = 2
CHECKPOINT_FILE = "checkpoint.pt"
CONFIG_FILE = "config.yaml"
CORRECT_FILE = "correct.npz"
HISTOGRAMS_FILE = "histograms.npz"
LAYERS_FILE = "layers.csv"
METRICS_FILE = "metrics.csv"
SUMMARY_FILE = "summary.json"
RESULT_FILES = (CONFIG_FILE, METRICS_FILE, LAYERS_FILE, HISTOGRAMS_FILE, CORRECT_FILE, SUMMARY_FILE)


class RunStatus(StrEnum):
    RUNNING = "running"  # or interrupted
    FINISHED = "finished"
    DIVERGED = "diverged"
    FAILED = "failed"


class CorruptRunError(UserError):
    """A result file is missing, corrupt, or belongs to another run."""


def check_format(format_version: int, path: Path) -> None:
    if format_version > FORMAT:
        raise UserError(
            f"{path} has format {format_version}, from a newer glorot. Upgrade to open it."
        )


def compute_checksum(text: bytes) -> int:
    """Return a CRC-32 that survives git's conversion of line endings."""
    return zlib.crc32(text.replace(b"\r\n", b"\n"))


@contextmanager
def read_result_file(path: Path) -> Iterator[bytes]:
    """Yield a file's content. Any failure to read or parse it becomes a CorruptRunError."""
    try:
        yield path.read_bytes()
    except UserError:
        raise
    except FileNotFoundError as error:
        raise CorruptRunError(f"{path} is missing.") from error
    except Exception as error:  # parsers raise many exception types on arbitrary bytes
        reason = f"no key {error}" if isinstance(error, KeyError) else str(error).split("\n")[0]
        raise CorruptRunError(f"{path} is corrupt ({reason}).") from error


def list_run_directories(*roots: Path) -> list[Path]:
    """Return each run directory under `roots` once, including incomplete and symlinked ones."""
    directories, visited = [], set()
    for root in roots:
        for directory, subdirectories, files in os.walk(root, followlinks=True):
            subdirectories.sort()
            if (real_path := os.path.realpath(directory)) in visited:
                subdirectories.clear()
            elif SUMMARY_FILE in files or {METRICS_FILE, LAYERS_FILE} <= set(files):
                directories.append(Path(directory))
            visited.add(real_path)
    return directories

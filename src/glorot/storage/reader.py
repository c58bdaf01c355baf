"""Find run directories, verify their files and load them."""

import io
import logging
import os
import zipfile
from bisect import bisect_left
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from glorot.config.schema import RunConfig
from glorot.errors import UserError
from glorot.storage import layout
from glorot.storage.header import Summary, read_header
from glorot.storage.inventory import list_stored_updates
from glorot.storage.layout import CorruptRunError, RunStatus
from glorot.storage.run import Run

logger = logging.getLogger(__name__)


def load_run(path: str | os.PathLike[str]) -> Run:
    """Open a run directory, finished or not. It needs no checkpoint.

    Raises:
        UserError: `path` is not a run directory, or has a newer format.
        CorruptRunError: A result file is missing or corrupt.
    """
    directory = Path(path).expanduser().absolute()
    if not _has_result_file(directory):
        raise UserError(f"{directory} is not a run directory: it has no {layout.SUMMARY_FILE}.")
    config, summary = read_header(directory)
    metrics = _read_table(directory / layout.METRICS_FILE, summary, rows_per_update=1)
    layers = _read_table(directory / layout.LAYERS_FILE, summary, rows_per_update=config.depth)
    run = Run(directory, config, summary, metrics, layers, summary["updates"])
    with layout.read_result_file(directory / layout.HISTOGRAMS_FILE) as content:
        _verify_npz(content, summary)
        updates = np.load(io.BytesIO(content))["updates"]
        if updates.max(initial=0) < max(run.measured_updates, default=0):
            raise ValueError(f"it is older than {layout.SUMMARY_FILE}")
    with layout.read_result_file(directory / layout.CORRECT_FILE) as content:
        archive = _verify_npz(content, summary)
        for update in run.measured_updates.intersection(summary["budgets"]):
            archive.getinfo(f"update_{update}.npy")
    return run


def _has_result_file(directory: Path) -> bool:
    return any((directory / name).is_file() for name in layout.RESULT_FILES)


def _read_table(path: Path, summary: Summary, rows_per_update: int) -> pd.DataFrame:
    """Return the rows that the summary counts. A concurrent writer may have appended more."""
    row_count = summary["measurements"] * rows_per_update
    with layout.read_result_file(path) as content:
        lines = content.splitlines(keepends=True)[: 1 + row_count]
        committed = b"".join(lines)
        if (found_count := committed.count(b"\n") - 1) < row_count:
            raise ValueError(f"expected {row_count} rows, found {max(0, found_count)}")
        checksum = summary.get("checksums", {}).get(path.name)
        if checksum not in (None, layout.compute_checksum(committed)):
            raise ValueError("checksum mismatch")
        table = pd.read_csv(io.BytesIO(committed))
        if row_count and any(dtype.kind not in "if" for dtype in table.dtypes):
            raise ValueError("a value is not a number")
        # Format 1 overwrote an off-grid last row when a run was extended.
        return table[table["update"] <= summary["updates"]]


def _verify_npz(content: bytes, summary: Summary) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(content))
    if member := archive.testzip():
        raise ValueError(f"bad CRC in {member}")
    expected_comments = (summary["hash"], "") if summary["format"] == 1 else (summary["hash"],)
    if archive.comment.decode() not in expected_comments:
        raise ValueError("it belongs to another run")
    return archive


def find_runs(*roots: Path) -> list[Run]:
    """Load every run under `roots`, and log each directory that is skipped.

    Of several directories with one hash, the one with the most updates is used.
    """
    copies_by_hash: dict[str, list[Run]] = defaultdict(list)
    for directory in layout.list_run_directories(*roots):
        try:
            run = load_run(directory)
        except CorruptRunError as error:
            logger.warning(
                f"Skipped: {error} Repeat its command to rebuild it from the checkpoint."
            )
        else:
            copies_by_hash[run.summary["hash"]].append(run)
    return [_select_copy(copies) for copies in copies_by_hash.values()]


def _select_copy(copies: list[Run]) -> Run:
    selected = max(copies, key=lambda run: (run.updates, len(run.metrics)))
    for copy in copies:
        if not copy.metrics.equals(selected.metrics):
            is_tie = (copy.updates, len(copy.metrics)) == (selected.updates, len(selected.metrics))
            reason = "they are equally long, and it was found first" if is_tie else "it is longer"
            logger.warning(
                f"{selected.path} ({selected.outcome}) and {copy.path} ({copy.outcome}) have the "
                f"same settings but different results. Using the first: {reason}."
            )
    return selected


def load_existing_run(config: RunConfig) -> Run | None:
    """Return the run stored for `config`, or None if it is new or must be rebuilt.

    Raises:
        UserError: Its results are corrupt and there is no checkpoint, or they are another run's.
    """
    directory = config.run_directory
    if not _has_result_file(directory):
        return None
    try:
        run = load_run(directory)
    except CorruptRunError as error:
        if (directory / layout.CHECKPOINT_FILE).exists() or not list_stored_updates(config):
            return None
        raise UserError(
            f"{error} There is no checkpoint to rebuild it from. Restore the file, or move the "
            "directory away to train again."
        ) from error
    if run.summary["hash"] != config.compute_hash():
        raise UserError(f"{directory} holds another run, {run.config.label}. Move it away.")
    return run


def get_run_at_update(run: Run | None, update: int) -> Run | None:
    """Return `run` as it was at `update`, or None if it needs more training.

    Raises:
        UserError: The run has passed `update` without a measurement there.
    """
    if run is None:
        return None
    if update >= run.updates:
        is_finished = update == run.updates and run.status == RunStatus.FINISHED
        return run if is_finished or run.status == RunStatus.DIVERGED else None
    if update not in run.measured_updates:
        points = sorted({0, *run.measured_updates, run.updates})
        index = bisect_left(points, update)
        raise UserError(
            f"updates={update}: {run.path} is already at {run.updates:,} updates, and has no "
            f"measurement there. The nearest are updates={points[max(0, index - 1)]} and "
            f"updates={points[index]}."
        )
    return run.truncate(update)

"""Which measurements a run directory holds, even if some of its files are missing or corrupt."""

import io
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from glorot.config.schema import RunConfig
from glorot.storage import layout
from glorot.storage.header import read_summary


def read_metric_rows(directory: Path, batch_size: int) -> dict[int, float]:
    """Return `train_loss` by update, for each row of metrics.csv that is still consistent."""
    rows = {}
    for update, example_count, loss in _match_lines(directory / layout.METRICS_FILE):
        with suppress(ValueError):
            if int(update) * batch_size == int(example_count):
                rows[int(update)] = float(loss or "nan")
    return rows


def list_stored_updates(config: RunConfig) -> set[int]:
    """Return every update for which any readable result file has a measurement."""
    directory = config.run_directory
    updates = set(read_metric_rows(directory, config.batch_size))
    if not updates:
        updates |= {int(fields[0]) for fields in _match_lines(directory / layout.LAYERS_FILE)}
    path = directory / layout.HISTOGRAMS_FILE
    with suppress(layout.CorruptRunError), layout.read_result_file(path) as content:
        archive = np.load(io.BytesIO(content))
        if archive.zip.comment.decode() in ("", config.compute_hash()):
            updates |= set(archive["updates"].tolist())
    return updates


def list_finished_updates(config: RunConfig) -> set[int]:
    """Return each `updates` value that the run has finished, if its summary is readable."""
    with suppress(layout.CorruptRunError):
        summary = read_summary(config.run_directory)
        if summary["hash"] == config.compute_hash():
            return set(summary["budgets"])
    return set()


def _match_lines(path: Path) -> list[tuple[bytes, bytes, bytes]]:
    """Return the first three fields of each complete CSV line that starts with two integers."""
    content = path.read_bytes() if path.is_file() else b""
    return re.findall(rb"^(\d+),(\d+),([^,\n]*),.*\n", content, re.MULTILINE)

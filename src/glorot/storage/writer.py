"""Write a run's result files from its training state."""

import io
import logging
import zipfile
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from glorot.config.grid import PROBE_EXAMPLE_COUNT
from glorot.config.schema import RunConfig
from glorot.data.examples import Dataset
from glorot.diagnostics.columns import QUANTITIES, STATISTICS
from glorot.storage import layout
from glorot.storage.header import Summary, write_summary
from glorot.storage.run import select_best_row
from glorot.storage.state import TrainingState
from glorot.utils.files import write_atomically

logger = logging.getLogger(__name__)
METRIC_COLUMNS = ("update", "examples", "train_loss", "valid_error", "test_error")
LAYER_COLUMNS = ("update", "layer", *STATISTICS)
SHAPESET_MAJORITY_FRACTION = 1 / 6  # exact, by construction of the generator


def write_run_files(state: TrainingState, config: RunConfig, dataset: Dataset) -> None:
    """Replace the result files. Stored rows that `state` doesn't reproduce are archived first."""
    directory, run_hash = config.run_directory, config.compute_hash()
    tables = {
        layout.METRICS_FILE: _format_csv(
            state.get_metric_rows(config.batch_size), METRIC_COLUMNS, significant_digits=6
        ),
        layout.LAYERS_FILE: _format_csv(
            state.get_layer_rows(), LAYER_COLUMNS, significant_digits=4
        ),
    }
    if not all(_is_prefix(directory / name, content) for name, content in tables.items()):
        _archive_result_files(directory)
    config_text = yaml.safe_dump(config.to_mapping(), sort_keys=False, allow_unicode=True)
    correct_masks = _get_correct_masks(state, config, len(dataset.test.labels))
    contents = tables | {
        layout.CONFIG_FILE: config_text.encode(),
        layout.HISTOGRAMS_FILE: _format_npz(_get_histogram_arrays(state), run_hash),
        layout.CORRECT_FILE: _format_npz(correct_masks, run_hash),
    }
    for name, content in contents.items():
        write_atomically(directory / name, content)
    # Write summary.json last; readers use its `measurements` count as the commit marker.
    checksums = {name: layout.compute_checksum(content) for name, content in tables.items()}
    write_summary(directory, _build_summary(state, config, dataset) | {"checksums": checksums})


def _is_prefix(path: Path, content: bytes) -> bool:
    return not path.exists() or content.startswith(path.read_bytes().replace(b"\r\n", b"\n"))


def _archive_result_files(directory: Path) -> None:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name in layout.RESULT_FILES:
            if (directory / name).exists():
                archive.write(directory / name, name)
    paths = (directory / f"superseded-{number}.zip" for number in count(1))
    path = next(path for path in paths if not path.exists())
    write_atomically(path, buffer.getbuffer())
    logger.warning(f"The stored results differ from the checkpoint's. They were moved to {path}.")


def _format_csv(
    rows: list[dict[str, float]], columns: tuple[str, ...], significant_digits: int
) -> bytes:
    def format_cell(value: float) -> str:
        if isinstance(value, int):
            return str(value)
        return f"{value:.{significant_digits}g}".replace("nan", "")

    lines = [columns, *([format_cell(row[column]) for column in columns] for row in rows)]
    return "".join(f"{','.join(line)}\n" for line in lines).encode()


def _format_npz(arrays: dict[str, Any], run_hash: str) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = run_hash.encode()
    return buffer.getvalue()


def _get_histogram_arrays(state: TrainingState) -> dict[str, Any]:
    by_update = state.get_histograms()
    arrays: dict[str, Any] = {"updates": np.array(list(by_update), np.int64)}
    for index, quantity in enumerate(QUANTITIES):
        arrays[f"{quantity}_limits"] = np.array([h.limits[index] for h in by_update.values()])
        arrays[f"{quantity}_densities"] = np.array([h.densities[index] for h in by_update.values()])
    return arrays


def _get_correct_masks(
    state: TrainingState, config: RunConfig, example_count: int
) -> dict[str, Any]:
    """Return the masks of each finished update and of the best validation point up to it."""
    rows = state.measurements
    selected = [row for row in rows if row.update in state.finished_updates]
    selected += [select_best_row(rows, row.update, config) for row in selected]
    bits = {f"update_{row.update}": row.correct_bits for row in selected}
    bits |= {f"update_{update}": each for update, each in state.orphaned_correct_bits.items()}
    if rows:
        bits["best"] = select_best_row(rows, state.update, config).correct_bits
    return {
        name: np.unpackbits(packed.numpy(), count=example_count).view(bool)
        for name, packed in bits.items()
    }


def _build_summary(state: TrainingState, config: RunConfig, dataset: Dataset) -> Summary:
    rows, labels = state.measurements, dataset.test.labels
    best = select_best_row(rows, state.update, config) if rows else None
    last = rows[-1] if rows and state.status != layout.RunStatus.DIVERGED else None
    majority_fraction = np.bincount(labels).max() / len(labels)
    if config.dataset.is_generated:
        majority_fraction = SHAPESET_MAJORITY_FRACTION
    probe_inputs = dataset.encoding.encode_inputs(dataset.test.images[:PROBE_EXAMPLE_COUNT])
    update_rate = state.update / state.training_seconds if state.training_seconds else None
    return {
        "format": layout.FORMAT,
        "hash": config.compute_hash(),
        "status": state.status,
        "updates": state.update,
        "target": config.update_count,
        "test_error": last and last.test_error,
        "valid_error": last and last.valid_error,
        "best_update": best and best.update,
        "best_test_error": best and best.test_error,
        "chance_error": round(100 * (1 - majority_fraction), 2),
        "test_examples": len(labels),
        "input_mean_square": round(float(np.mean(np.square(probe_inputs))), 6),
        "unlabelled_examples": state.pretraining_update * config.batch_size,
        "measurements": len(rows),
        "budgets": state.finished_updates,
        "updates_per_second": update_rate and round(update_rate, 1),
        "seconds": round(state.total_seconds, 1),
        **{key: value for key, value in state.stages[-1].items() if key != "from_update"},
        "stages": state.stages,
        "encoding": dataset.encoding.to_dict(),
    }

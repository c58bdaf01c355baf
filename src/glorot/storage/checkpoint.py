"""checkpoint.pt: the training state, replaced atomically and verified on loading."""

import io
import math
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch.utils.serialization import config as serialization_config

from glorot.config.schema import RunConfig
from glorot.errors import UserError
from glorot.storage import layout
from glorot.storage.inventory import read_metric_rows
from glorot.storage.state import Measurement, TrainingState
from glorot.utils.files import write_atomically

# Persisted key: attribute. The keys are part of the format; the attributes can be renamed.
STATE_KEYS = {
    "weights": "weights",
    "optimizer": "optimizer_state",
    "generators": "rng_states",
    "status": "status",
    "update": "update",
    "loss_sum": "loss_sum",
    "pretrained": "pretraining_update",
    "visible_bias": "visible_bias",
    "measurements": "measurements",
    "budgets": "finished_updates",
    "best_weights": "best_weights",
    "dropped": "orphaned_correct_bits",
    "stages": "stages",
    "seconds": "total_seconds",
    "training_seconds": "training_seconds",
}
MEASUREMENT_KEYS = {
    "update": "update",
    "train_loss": "train_loss",
    "valid_error": "valid_error",
    "test_error": "test_error",
    "correct": "correct_bits",
    "layers": "layer_statistics",
    "histograms": "histograms",
}
# Up to this update, rounding differences between machines are still within the tolerance.
LAST_REPRODUCIBLE_UPDATE, LOSS_TOLERANCE = 20, 1e-4


def save_checkpoint(state: TrainingState, config: RunConfig) -> None:
    content = {"format": layout.FORMAT, "hash": config.compute_hash()}
    content |= _get_persisted_values(state, STATE_KEYS)
    content["status"] = str(state.status)
    content["measurements"] = [
        _get_persisted_values(each, MEASUREMENT_KEYS) for each in state.measurements
    ]
    buffer = io.BytesIO()
    with serialization_config.patch({"save.compute_crc32": True}):  # type: ignore[attr-defined]
        torch.save(content, buffer)
    write_atomically(config.run_directory / layout.CHECKPOINT_FILE, buffer.getbuffer())


def load_checkpoint(directory: Path, config: RunConfig) -> TrainingState | None:
    """Return the state saved in `directory`, or None if it has no checkpoint.

    Raises:
        UserError: The checkpoint is corrupt, has a newer format, or is not of the run `config`.
    """
    path = directory / layout.CHECKPOINT_FILE
    if not path.exists():
        return None
    hint = (
        "Restore it, or delete it to retrain from update 0; the stored results are kept until "
        "the new run has reached them."
    )
    try:
        with layout.read_result_file(path) as raw:
            if member := zipfile.ZipFile(io.BytesIO(raw)).testzip():  # torch.load checks no CRC
                raise ValueError(f"bad CRC in {member}")
            content = torch.load(io.BytesIO(raw), map_location="cpu", weights_only=True)
            layout.check_format(content["format"], path)
            if content["format"] == 1:
                content = _migrate_format_1(content, directory, config)
            content["measurements"] = [
                Measurement(**_get_attributes(each, MEASUREMENT_KEYS))
                for each in content["measurements"]
            ]
            state = TrainingState(**_get_attributes(content, STATE_KEYS))
            run_hash = content["hash"]
    except layout.CorruptRunError as error:
        raise UserError(f"{error} {hint}") from error
    if run_hash != config.compute_hash():
        raise UserError(f"{path} is the checkpoint of another run. {hint}")
    return state


def _migrate_format_1(
    content: dict[str, Any], directory: Path, config: RunConfig
) -> dict[str, Any]:
    """Add the keys of format 2. Format 1 has no hash, so metrics.csv identifies the run."""
    rows = read_metric_rows(directory, config.batch_size)
    is_same_run = all(
        math.isclose(each["train_loss"], rows[each["update"]], rel_tol=LOSS_TOLERANCE)
        for each in content["measurements"]
        if 0 < each["update"] <= LAST_REPRODUCIBLE_UPDATE and each["update"] in rows
    )
    generator = torch.Generator()
    generator.set_state(content["random"])
    is_same_run &= generator.initial_seed() == config.seed
    return content | {
        "hash": config.compute_hash() if is_same_run else None,
        "generators": {"cpu": content["random"]},
        "optimizer": {},
        "best_weights": {},
    }


def _get_persisted_values(record: object, keys: dict[str, str]) -> dict[str, Any]:
    return {key: getattr(record, attribute) for key, attribute in keys.items()}


def _get_attributes(values: dict[str, Any], keys: dict[str, str]) -> dict[str, Any]:
    return {attribute: values[key] for key, attribute in keys.items()}

"""The callback that saves the checkpoint and the result files."""

import time

from glorot.errors import UserError
from glorot.storage.checkpoint import save_checkpoint
from glorot.storage.layout import RunStatus
from glorot.storage.state import TrainingState
from glorot.storage.writer import write_run_files
from glorot.training.trainer import Trainer


def find_missing_updates(state: TrainingState | None, stored_updates: set[int]) -> set[int]:
    """Return the updates that the result files have a measurement for and `state` doesn't."""
    if state is None:
        return stored_updates
    measured_updates = {row.update for row in state.measurements}
    return stored_updates - measured_updates - state.orphaned_correct_bits.keys()


class CheckpointManager:
    """Saves every `checkpoint_seconds` and at the end of training.

    The result files are written only from a state that has every update in `stored_updates`, so a
    lost or outdated checkpoint never shortens them.
    """

    def __init__(self, stored_updates: set[int]) -> None:
        self._stored_updates = stored_updates
        self._save_time = time.monotonic()

    def __call__(self, trainer: Trainer) -> None:
        config, state = trainer.config, trainer.state
        is_due = time.monotonic() - self._save_time >= config.checkpoint_seconds
        if state.status == RunStatus.RUNNING and not is_due:
            return
        missing_updates = find_missing_updates(state, self._stored_updates)
        if missing_updates and state.status == RunStatus.DIVERGED:
            raise UserError(
                f"Retraining {config.run_directory} diverged at update {state.update:,}. Its "
                "stored results are unchanged. Use another `out` to record this."
            )
        # Write the checkpoint first: the other files can be rebuilt from it.
        save_checkpoint(trainer.capture_state(), config)
        if not missing_updates:
            write_run_files(state, config, trainer.dataset)
        self._save_time = time.monotonic()

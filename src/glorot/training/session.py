"""Bring a run directory to its target update: start, resume, extend or repair the run."""

import logging
from collections.abc import Callable
from contextlib import suppress

from glorot.config.grid import is_on_grid
from glorot.config.schema import RunConfig
from glorot.data.examples import Dataset
from glorot.data.sources import load_dataset
from glorot.engines.selection import select_engine
from glorot.errors import UserError
from glorot.storage.checkpoint import load_checkpoint
from glorot.storage.header import read_summary, write_summary
from glorot.storage.inventory import list_finished_updates, list_stored_updates
from glorot.storage.layout import CHECKPOINT_FILE, CorruptRunError, RunStatus
from glorot.storage.reader import get_run_at_update, load_existing_run, load_run
from glorot.storage.run import Run
from glorot.storage.state import TrainingState
from glorot.storage.writer import write_run_files
from glorot.training.checkpointing import CheckpointManager, find_missing_updates
from glorot.training.tensorboard import TensorBoardWriter
from glorot.training.trainer import Trainer, build_engine_spec, create_trainer
from glorot.utils.files import lock_directory
from glorot.utils.messages import format_count
from glorot.utils.torch_modes import use_matmul_precision, use_torch_threads

logger = logging.getLogger(__name__)


def train_run(
    config: RunConfig,
    report_progress: Callable[[int, str], None],
    get_thread_count: Callable[[], int],
) -> Run:
    """Train the remaining updates of `config`, holding the lock of its run directory.

    Args:
        config: The run and its target, `config.update_count`.
        report_progress: Receives the completed updates, including pre-training, and a short note.
        get_thread_count: Returns the cores that are free now; used if `threads=auto`.
    """
    dataset, directory = load_dataset(config.dataset), config.run_directory

    def update_progress(trainer: Trainer) -> None:
        state = trainer.state
        trainer.engine.thread_count = config.thread_count or get_thread_count()
        report_progress(state.pretraining_update + state.update, _describe_progress(state))

    # Outside its own engine torch gets one thread, because its idle threads spin.
    with use_torch_threads(1), use_matmul_precision(config.tf32):
        # Built before the directory is created, so that an invalid setting creates no file.
        spec = build_engine_spec(config, dataset)
        select_engine(config.engine, config.device, spec)
        with lock_directory(directory):
            if run := get_run_at_update(load_existing_run(config), config.update_count):
                return run  # finished by the previous holder of the lock
            state, stored_updates = load_checkpoint(directory, config), list_stored_updates(config)
            if missing_updates := find_missing_updates(state, stored_updates):
                _check_retraining(config, state, missing_updates)
            elif state and (run := _rebuild_result_files(config, dataset, state)):
                return run

            thread_count = config.thread_count or get_thread_count()
            trainer = create_trainer(config, dataset, thread_count, state, spec)
            _log_start(trainer, is_resumed=state is not None)
            trainer.callbacks += [update_progress, CheckpointManager(stored_updates)]
            if config.tensorboard:
                trainer.callbacks.append(TensorBoardWriter(directory))
            if not missing_updates:
                write_run_files(trainer.state, config, dataset)
            update_progress(trainer)
            off_grid_updates = {update for update in missing_updates if not is_on_grid(update)}
            try:
                trainer.fit(off_grid_updates | (missing_updates & list_finished_updates(config)))
            except Exception as error:
                if not find_missing_updates(trainer.state, stored_updates):
                    _record_failure(config, error)
                raise
            return load_run(directory)


def _rebuild_result_files(config: RunConfig, dataset: Dataset, state: TrainingState) -> Run | None:
    """Write the files from the checkpoint. Return the run if it needs no more training."""
    finished_updates = list_finished_updates(config) & {row.update for row in state.measurements}
    state.finished_updates = sorted({*state.finished_updates, *finished_updates})
    write_run_files(state, config, dataset)
    return get_run_at_update(load_run(config.run_directory), config.update_count)


def _check_retraining(
    config: RunConfig, state: TrainingState | None, missing_updates: set[int]
) -> None:
    """Raise a UserError unless training from `state` will reproduce every stored measurement."""
    directory, last_update = config.run_directory, max(missing_updates)
    start = state.update if state else 0
    situation = f"{directory} has results up to update {last_update:,}, but " + (
        f"its {CHECKPOINT_FILE} is at update {start:,}." if state else f"no {CHECKPOINT_FILE}."
    )
    if min(missing_updates) < start:
        raise UserError(
            f"{directory / CHECKPOINT_FILE} lacks the stored result at update "
            f"{min(missing_updates):,}. Restore the right checkpoint, or delete it to retrain."
        )
    if config.update_count < last_update:
        try:
            load_run(directory)
        except CorruptRunError as error:
            situation = f"{error} {situation}"
        raise UserError(f"{situation} Restore the files, or retrain with updates={last_update}.")
    logger.info(f"{situation} Retraining from update {start:,}; the results are kept meanwhile.")


def _log_start(trainer: Trainer, is_resumed: bool) -> None:
    stage = trainer.state.stages[-1]
    threads = format_count(stage["threads"], "thread")
    logger.info(f"{trainer.config.label}\n{trainer.dataset.description}")
    logger.info(f"Engine: {stage['engine']} on {stage['device']}, up to {threads}")
    if is_resumed:
        logger.info(f"Continuing from update {trainer.state.update:,}.")


def _describe_progress(state: TrainingState) -> str:
    if not state.measurements:
        return "pre-training" if state.pretraining_update else "starting"
    last = state.measurements[-1]
    return f"validation error {last.valid_error:.1f}% at {last.update:,}"


def _record_failure(config: RunConfig, error: Exception) -> None:
    with suppress(UserError):  # the failure may be a full disk
        summary = read_summary(config.run_directory)
        if summary["status"] == RunStatus.RUNNING:
            failure = {"status": RunStatus.FAILED, "error": f"{type(error).__name__}: {error}"}
            write_summary(config.run_directory, summary | failure)

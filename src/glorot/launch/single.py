"""Complete one run in this process."""

import logging
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import joblib

from glorot.config.schema import RunConfig
from glorot.errors import UserError
from glorot.storage.reader import get_run_at_update, load_existing_run
from glorot.storage.run import Run
from glorot.training.tensorboard import EVENT_DIRECTORY, export_run
from glorot.utils.console import ProgressView

logger = logging.getLogger(__name__)


def check_writable(output_directory: str) -> None:
    """Create `output_directory`, or raise a UserError if no file can be written there."""
    try:
        Path(output_directory).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output_directory).close()
    except OSError as error:
        raise UserError(
            f"out={output_directory} can't be written to ({error.strerror}). Choose another."
        ) from error


def complete_run(
    config: RunConfig,
    report_progress: Callable[[int, str], None],
    get_thread_count: Callable[[], int],
) -> Run:
    """Train the run's remaining updates, if any, and refresh its plots.

    Args:
        config: The run's settings.
        report_progress: Called with the completed updates, pre-training included, and a note.
        get_thread_count: Returns the cores that the run may use at the moment.

    Returns:
        The run at `config.update_count`, or where it diverged.
    """
    run = get_run_at_update(load_existing_run(config), config.update_count)
    if run is None:
        check_writable(config.output_directory)
        from glorot.training.session import train_run  # a finished run needs no torch

        run = train_run(config, report_progress, get_thread_count)
    else:
        logger.info(f"{config.label}: already done, so there is nothing to train.")
    if run.updates == run.summary["updates"]:  # requesting an earlier result changes no file
        from glorot.plots.run_plots import refresh_run_plots

        if config.tensorboard and not (run.path / EVENT_DIRECTORY).exists():
            export_run(run)
        refresh_run_plots(run)
    return run


def run_with_progress(config: RunConfig) -> Run:
    """Complete a run on all usable cores, and show its progress."""
    core_count = joblib.cpu_count()
    total = config.pretraining_update_count + config.update_count
    with closing(ProgressView()) as view:
        return complete_run(
            config, lambda completed, note: view.show(completed, total, note), lambda: core_count
        )

"""Run one task of a sweep, in a worker process or a cluster job."""

import logging
import os
import shlex
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cloudpickle
import joblib
import psutil

from glorot.errors import UserError
from glorot.hydra_adapter.launcher import enter_job_environment
from glorot.launch.planning import Task
from glorot.launch.single import complete_run
from glorot.launch.status import StatusStore, TaskState, TaskStatus
from glorot.utils.console import log_to_console, suppress_output
from glorot.utils.paths import add_import_directory

logger = logging.getLogger(__name__)
STATUS_INTERVAL_SECONDS = 0.5


@dataclass(frozen=True)
class LocalPool:
    """The cores that the workers of a sweep on this machine share."""

    core_count: int
    worker_count: int
    task_count: int
    parent_pid: int


@dataclass(frozen=True)
class Worker:
    """Runs tasks by index. Each task is a file, so that a launcher pickles only this small object.

    Attributes:
        statuses: Where progress is reported. Its directory also holds the pickled tasks.
        working_directory: The parent's working directory.
        import_directories: The parent's `sys.path`, where a user's modules are found.
        changes_directory: Whether `hydra.job.chdir` asks to run each job in its `out`.
        pool: The shared cores; None on a cluster, where each job has its own.
    """

    statuses: StatusStore
    working_directory: Path
    import_directories: tuple[str, ...]
    changes_directory: bool
    pool: LocalPool | None

    def save_task(self, index: int, task: Task) -> None:
        """Store a task, with any classes and functions that were defined in a notebook."""
        try:
            content = cloudpickle.dumps(task)
        except Exception as error:
            message = f"{task.config.label}: can't pickle its settings for a worker ({error})."
            raise UserError(message) from error
        self._get_task_path(index).write_bytes(content)

    def run_task(self, index: int) -> None:
        """Run a task. A failure is reported and not raised, so that the other tasks continue."""
        if self.pool and os.getpid() != self.pool.parent_pid:
            _start_parent_watchdog(self.pool.parent_pid)
        for directory in self.import_directories:
            add_import_directory(directory)
        # Local workers share the parent's console. A cluster job has a log file of its own.
        with log_to_console(), suppress_output(self.pool is not None):
            try:
                status = self._complete_task(index)
            except (UserError, OSError) as error:
                status = TaskStatus(TaskState.FAILED, message=str(error))
            except Exception as error:
                logger.exception("The job failed.")
                frame = traceback.extract_tb(error.__traceback__)[-1]
                message = f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
                status = TaskStatus(TaskState.FAILED, message=message)
            logger.info(f"{status.state}: {status.message}")
        self.statuses.write(index, status)

    def _complete_task(self, index: int) -> TaskStatus:
        task: Task = cloudpickle.loads(self._get_task_path(index).read_bytes())
        thread_count, next_report_time = self._compute_thread_count(), 0.0

        def report_progress(completed_updates: int, note: str) -> None:
            nonlocal thread_count, next_report_time
            if time.monotonic() >= next_report_time:
                next_report_time = time.monotonic() + STATUS_INTERVAL_SECONDS
                thread_count = self._compute_thread_count()
                self.statuses.write(index, TaskStatus(TaskState.RUNNING, completed_updates, note))

        for job in task.jobs:
            logger.info(f"Overrides: {shlex.join(job.overrides)}")
            config, directory = job.config, self.working_directory
            if self.changes_directory:
                directory /= config.output_directory
                config = replace(config, output_directory=str(directory))
            with enter_job_environment(job.environment, directory):
                run = complete_run(config, report_progress, lambda: thread_count)
        return TaskStatus(TaskState(run.status), message=run.outcome)

    def _compute_thread_count(self) -> int:
        """The last tasks of a sweep take over the cores of the workers that have become idle."""
        if self.pool is None:
            return int(joblib.cpu_count())
        remaining_count = self.pool.task_count - self.statuses.count_ended()
        return max(1, self.pool.core_count // max(1, min(self.pool.worker_count, remaining_count)))

    def _get_task_path(self, index: int) -> Path:
        return self.statuses.directory / f"task-{index}.pickle"


@cache
def _start_parent_watchdog(parent_pid: int) -> None:
    """Exit this process when the parent dies, even of SIGKILL."""

    def wait_and_exit() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()

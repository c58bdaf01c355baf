"""Run a sweep: plan it, launch its unfinished runs, and collect the results."""

import logging
import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import joblib
from joblib.externals.loky import get_reusable_executor

from glorot.config.schema import RunConfig
from glorot.errors import UserError
from glorot.hydra_adapter.composer import ComposedJob
from glorot.hydra_adapter.launcher import LaunchSpec, launch_jobs
from glorot.hydra_adapter.settings import HydraSettings
from glorot.launch.monitor import format_status_table, monitor_tasks
from glorot.launch.planning import Plan, plan_sweep
from glorot.launch.request import Job, Request, resolve_job
from glorot.launch.status import StatusStore, TaskState, TaskStatus
from glorot.launch.worker import LocalPool, Worker
from glorot.storage.layout import RunStatus
from glorot.storage.reader import get_run_at_update, load_existing_run
from glorot.storage.run import Run

logger = logging.getLogger(__name__)
SWEEPS_DIRECTORY = ".sweeps"
DIVERGED_ERROR = 100.0  # the objective of a diverged run, in %


@dataclass
class SweepResult:
    """The outcome of a sweep.

    Attributes:
        runs: The result of each job that has one, by run directory and `updates`.
        failures: Why a run has no result, by run directory.
    """

    runs: dict[tuple[Path, int], Run] = field(default_factory=dict)
    failures: dict[Path, str] = field(default_factory=dict)

    def get_run(self, config: RunConfig) -> Run | None:
        return self.runs.get((config.run_directory, config.update_count))


def run_sweep(request: Request) -> SweepResult:
    """Train the request's unfinished runs. A failed job does not stop the others.

    Raises:
        UserError: A job is invalid. This is raised before any job of its batch starts.
    """
    result, settings = SweepResult(), request.sweep.hydra_settings
    with ExitStack() as cleanup:
        if settings.uses_optuna:
            _run_study(request, result, cleanup)
        else:
            _run_batch(request.jobs, settings, result, cleanup)
    return result


def _run_study(request: Request, result: SweepResult, cleanup: ExitStack) -> None:
    from glorot.hydra_adapter.optuna_sweeper import run_study  # an extra

    def get_objective(config: RunConfig) -> float | Exception:
        run = result.get_run(config)
        if run is None:
            return RuntimeError(result.failures[config.run_directory])
        if run.status == RunStatus.DIVERGED:
            return DIVERGED_ERROR
        return float(run.get_result(run.updates).valid_error)

    def evaluate_jobs(composed_jobs: list[ComposedJob]) -> list[float | Exception]:
        jobs = [resolve_job(request.resolver, job) for job in composed_jobs]
        _run_batch(jobs, request.sweep.hydra_settings, result, cleanup)
        return [get_objective(job.config) for job in jobs]

    study = run_study(request.sweep, evaluate_jobs, Path(request.configs[0].output_directory))
    if study is None:
        logger.info("The study stopped: failed trials exceed hydra.sweeper.max_failure_rate.")
        return
    best = " ".join(f"{key}={value}" for key, value in study["best_params"].items())
    logger.info(f"Best trial: {best}, with validation error {study['best_value']:.2f}%")


def _run_batch(
    jobs: list[Job], settings: HydraSettings, result: SweepResult, cleanup: ExitStack
) -> None:
    """Run jobs in parallel, and add their outcomes to `result`."""
    plan = plan_sweep(jobs, settings.is_local)
    runs: dict[Path, Run | None] = dict(plan.finished_runs)
    statuses = _run_tasks(plan, settings, cleanup) if plan.tasks else []
    for task, status in zip(plan.tasks, statuses, strict=True):
        directory = task.config.run_directory
        with suppress(UserError):  # the status table reports this failure
            runs[directory] = load_existing_run(task.config)
        if not status.has_result:
            reason = status.message if status.has_ended else "the launcher stopped"
            result.failures[directory] = f"{task.config.label}: {reason}"
    for job in jobs:
        directory, update_count = job.config.run_directory, job.config.update_count
        with suppress(UserError):
            if run := get_run_at_update(runs.get(directory), update_count):
                result.runs[directory, update_count] = run


def _run_tasks(plan: Plan, settings: HydraSettings, cleanup: ExitStack) -> list[TaskStatus]:
    parent_directory = Path(plan.tasks[0].config.output_directory, SWEEPS_DIRECTORY).resolve()
    parent_directory.mkdir(exist_ok=True)
    directory = Path(tempfile.mkdtemp(dir=parent_directory))
    store, pool = StatusStore(directory / "tasks"), create_local_pool(plan, settings)
    store.directory.mkdir()
    # On a cluster, `directory` is kept because it holds the job logs.
    cleanup.callback(shutil.rmtree, directory if pool else store.directory, ignore_errors=True)
    if pool and pool.worker_count > 1:
        cleanup.callback(_stop_workers)
    worker = Worker(store, Path.cwd(), tuple(sys.path), settings.changes_directory, pool)
    for index, task in enumerate(plan.tasks):
        worker.save_task(index, task)

    def report_failure(index: int, reason: str) -> None:
        if not store.read(index).has_ended:
            store.write(index, TaskStatus(TaskState.FAILED, message=reason))

    worker_count = pool.worker_count if pool else len(plan.tasks)
    spec = LaunchSpec(
        worker.run_task, len(plan.tasks), directory, worker_count, plan.uses_gpu, report_failure
    )
    try:
        with monitor_tasks(plan.tasks, store):
            launch_jobs(settings, spec)
    except UserError:
        raise
    except Exception as error:  # a worker was killed, or the scheduler refused the jobs
        logger.info(f"The launcher stopped: {type(error).__name__}: {str(error).strip()}")
    except KeyboardInterrupt:
        _log_final_statuses(plan, store)
        raise
    return _log_final_statuses(plan, store)


def _log_final_statuses(plan: Plan, store: StatusStore) -> list[TaskStatus]:
    """Return the status of each task, and log them all unless every task has a result."""
    statuses = [store.read(index) for index in range(len(plan.tasks))]
    if not all(status.has_result for status in statuses):
        logger.info(format_status_table(plan, statuses))
    return statuses


def create_local_pool(plan: Plan, settings: HydraSettings) -> LocalPool | None:
    """Divide this machine's cores among workers. Returns None for a cluster."""
    if not settings.is_local:
        return None
    core_count, worker_count = joblib.cpu_count(), settings.requested_worker_count
    if worker_count < 0:  # as in joblib: -1 uses all cores, and -2 all but one
        core_count = max(1, core_count + 1 + worker_count)
        thread_count = max(task.config.thread_count or 1 for task in plan.tasks)
        worker_count = 1 if plan.uses_gpu else max(1, core_count // thread_count)
    task_count = len(plan.tasks)
    return LocalPool(core_count, min(worker_count, task_count), task_count, os.getpid())


def _stop_workers() -> None:
    """joblib keeps idle workers, which would hold memory and outdated versions of user modules."""
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)

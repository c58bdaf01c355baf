"""Run jobs on Slurm, with the settings of Hydra's submitit launcher.

That launcher keeps no job handles, so it can neither cancel jobs nor continue after one fails.
"""

import logging
import math
import subprocess
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import submitit
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from omegaconf import DictConfig, OmegaConf

from glorot.errors import UserError

if TYPE_CHECKING:
    from glorot.hydra_adapter.launcher import LaunchSpec

logger = logging.getLogger(__name__)
MAX_ARRAY_SIZE = 1000  # Slurm's default MaxArraySize is 1001
POLL_INTERVAL_SECONDS = 1
# sbatch rejects each key together with one of its alternatives.
EXCLUSIVE_PARAMETERS = {
    "mem_gb": ("mem", "mem_per_cpu", "mem_per_gpu"),
    "cpus_per_task": ("cpus_per_gpu",),
}
GPU_PARAMETERS = {"gpus", "gpus_per_node", "gpus_per_task", "gres"}
# submitit treats these states as final.
TRANSIENT_STATES = {"CONFIGURING", "RESIZING", "SUSPENDED", "REQUEUE_HOLD", "REQUEUE_FED"}
Jobs = dict[int, submitit.Job[None]]


@dataclass(frozen=True)
class _RequeuedTask:
    """A task that is submitted again at its time limit or on preemption."""

    task: Callable[[int], None]

    def __call__(self, index: int) -> None:
        self.task(index)

    def checkpoint(self, index: int) -> Any:
        """Called by submitit. The run resumes from its own checkpoint, so no state is needed."""
        return submitit.helpers.DelayedSubmission(self, index)


def run_with_submitit(
    launcher: DictConfig, changed_keys: Collection[str], spec: "LaunchSpec", indices: range
) -> None:
    """Submit the jobs with the given indices and wait. An interruption or error cancels them.

    Args:
        launcher: The `hydra.launcher` node.
        changed_keys: The Hydra settings that the user or a preset set.
        spec: The task, and the callback for failed jobs.
        indices: The jobs to submit.

    Raises:
        UserError: Slurm is unavailable, or two launcher settings conflict.
    """
    executor = _create_executor(launcher, changed_keys, spec, len(indices))
    jobs: Jobs = {}

    def submit_array(array: range) -> None:
        jobs.update(zip(array, executor.map_array(_RequeuedTask(spec.task), array), strict=True))

    try:
        for start in range(0, len(indices), MAX_ARRAY_SIZE):
            # On another thread, so that Ctrl-C can't come between sbatch and recording its job IDs.
            with ThreadPoolExecutor(1) as pool:
                pool.submit(submit_array, indices[start : start + MAX_ARRAY_SIZE]).result()
        log_directory = jobs[indices[0]].paths.folder.parent
        logger.info(f"Submitted job {', '.join(_list_array_ids(jobs))}. Logs: {log_directory}")
        _wait_for_jobs(jobs, spec.report_failure)
    finally:
        _cancel_jobs(jobs)


def _create_executor(
    launcher: DictConfig, changed_keys: Collection[str], spec: "LaunchSpec", job_count: int
) -> submitit.AutoExecutor:
    parameters: Any = OmegaConf.to_container(launcher, resolve=True)
    cluster = "slurm" if parameters.pop("_target_").endswith("SlurmLauncher") else "local"
    options = {}
    if cluster == "slurm":
        options["slurm_max_num_timeout"] = parameters.pop("max_num_timeout")
        _adjust_slurm_parameters(parameters, changed_keys, spec.needs_gpu, job_count)
    try:
        executor = submitit.AutoExecutor(parameters.pop("submitit_folder"), cluster, **options)
    except RuntimeError as error:
        raise UserError(f"hydra/launcher={cluster}: {error}") from error
    common_names = {field.name for field in fields(BaseQueueConf)}
    executor.update_parameters(
        **{
            name if name in common_names else f"{cluster}_{name}": value
            for name, value in parameters.items()
            if value is not None
        }
    )
    return executor


def _adjust_slurm_parameters(
    parameters: dict[str, Any], changed_keys: Collection[str], needs_gpu: bool, job_count: int
) -> None:
    given_names = {
        name.replace("-", "_")
        for name, value in (parameters | parameters["additional_parameters"]).items()
        if value is not None
    }
    for name, alternatives in EXCLUSIVE_PARAMETERS.items():
        for alternative in given_names.intersection(alternatives):
            if name in given_names and f"hydra.launcher.{name}" in changed_keys:
                raise UserError(
                    f"hydra.launcher.{name} conflicts with {alternative}. Set only one."
                )
            parameters[name] = None
    if needs_gpu and not given_names & GPU_PARAMETERS:
        parameters["gpus_per_node"] = 1
    array_count = math.ceil(job_count / MAX_ARRAY_SIZE)
    parameters["array_parallelism"] = max(1, parameters["array_parallelism"] // array_count)


def _wait_for_jobs(jobs: Jobs, report_failure: Callable[[int, str], None]) -> None:
    """Remove each job from `jobs` when it ends."""
    while jobs:
        time.sleep(POLL_INTERVAL_SECONDS)
        for index, job in list(jobs.items()):
            if job.done():
                has_result, state = job.paths.result_pickle.exists(), job.state
                if has_result or state not in TRANSIENT_STATES:
                    del jobs[index]
                    if job.exception() if has_result else state != "COMPLETED":
                        reason = f"job {job.job_id} ended with state {state}"
                        report_failure(index, f"{reason}. Logs: {job.paths.folder}")


def _cancel_jobs(jobs: Jobs) -> None:
    if not jobs:
        return
    array_ids = _list_array_ids(jobs)
    logger.info(f"Canceling job {', '.join(array_ids)}.")
    if all(isinstance(job, submitit.SlurmJob) for job in jobs.values()):
        subprocess.run(["scancel", *array_ids], check=False)
    else:
        for job in jobs.values():
            job.cancel(check=False)


def _list_array_ids(jobs: Jobs) -> list[str]:
    return list(dict.fromkeys(job.job_id.partition("_")[0] for job in jobs.values()))

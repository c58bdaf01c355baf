"""Run a task once per job index through the configured Hydra launcher."""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

from glorot.hydra_adapter.loader import translate_errors
from glorot.hydra_adapter.overrides import escape_interpolations
from glorot.hydra_adapter.settings import HydraSettings, LauncherKind


@dataclass(frozen=True)
class LaunchSpec:
    """The jobs to launch.

    Attributes:
        task: Runs the job with the given index. It is pickled.
        job_count: The number of jobs.
        directory: The absolute path of a directory for the launcher's own files.
        worker_count: The number of local worker processes.
        needs_gpu: Whether a job on a cluster needs a GPU.
        report_failure: Called with a job's index and the reason if the scheduler ends the job.
    """

    task: Callable[[int], None]
    job_count: int
    directory: Path
    worker_count: int
    needs_gpu: bool
    report_failure: Callable[[int, str], None]


def launch_jobs(settings: HydraSettings, spec: LaunchSpec) -> None:
    """Run every job of `spec`, and return when all have ended.

    Raises:
        Exception: The launcher failed, for example because a local worker was killed.
    """
    config = _build_launcher_config(settings, spec)
    batch_size = config.hydra.sweeper.get("max_batch_size") or spec.job_count
    for start in range(0, spec.job_count, batch_size):
        indices = range(start, min(start + batch_size, spec.job_count))
        if settings.launcher_kind is LauncherKind.SUBMITIT:
            from glorot.hydra_adapter.slurm import run_with_submitit  # an extra

            run_with_submitit(config.hydra.launcher, settings.changed_keys, spec, indices)
        else:
            with settings.activate():  # restores the global state that in-process jobs set
                _run_with_plugin(config, spec.task, indices)


def _build_launcher_config(settings: HydraSettings, spec: LaunchSpec) -> DictConfig:
    """Return a config with only the `hydra` node, which refers to no setting of a job."""
    with translate_errors(), settings.activate():
        config: Any = copy.deepcopy(settings.node._get_root())
        node = config.hydra
        node.sweep.dir, node.sweep.subdir = escape_interpolations(str(spec.directory)), "."
        # The task applies these itself, since their values differ between jobs.
        node.job.env_set, node.job.chdir = {}, False
        node.output_subdir = None
        node.job_logging = node.hydra_logging = {"version": 1, "root": None}
        if settings.launcher_kind is LauncherKind.JOBLIB:
            node.launcher.n_jobs = spec.worker_count
            if "hydra.launcher.batch_size" not in settings.changed_keys:
                node.launcher.batch_size = 1
        OmegaConf.resolve(node.launcher)
    return OmegaConf.masked_copy(config, "hydra")


def _run_with_plugin(config: DictConfig, task: Callable[[int], None], indices: range) -> None:
    loader: Any = _JobIndexLoader()
    launcher = Plugins.instance().instantiate_launcher(
        hydra_context=HydraContext(loader, Callbacks()),
        task_function=partial(_call_task, task),
        config=config,
    )
    for result in launcher.launch([[f"job_index={index}"] for index in indices], indices.start):
        result.return_value  # noqa: B018 (raises the job's exception)


class _JobIndexLoader:
    """Replaces the config loader in workers, so that they read no YAML file."""

    def load_sweep_config(self, config: DictConfig, overrides: Sequence[str]) -> DictConfig:
        job_config = copy.deepcopy(config)
        with open_dict(job_config):
            job_config.merge_with_dotlist(list(overrides))
        return job_config


def _call_task(task: Callable[[int], None], config: DictConfig) -> None:
    task(config.job_index)


@contextmanager
def enter_job_environment(variables: dict[str, str], directory: os.PathLike[str]) -> Iterator[None]:
    """Set a job's environment variables and working directory, and restore both on exit."""
    with env_override(variables), chdir(directory):
        yield

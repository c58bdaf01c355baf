"""Determine what a sweep still has to train, and check it before any job starts."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import joblib

from glorot.config import grid
from glorot.config.dataset import DatasetConfig
from glorot.config.schema import RunConfig
from glorot.data.encoding import Encoding
from glorot.data.examples import Dataset
from glorot.data.sources import load_dataset
from glorot.launch.request import Job
from glorot.launch.single import check_writable
from glorot.storage.reader import get_run_at_update, load_existing_run
from glorot.storage.run import Run
from glorot.utils.console import format_duration
from glorot.utils.messages import format_count

logger = logging.getLogger(__name__)

# Approximate speeds for the initial estimate. The progress bar then measures the real speed.
FLOPS_PER_CORE = {"fused": 70e9, "autograd": 12e9}
SECONDS_PER_JOB, SECONDS_PER_EXAMPLE = 3, 3e-6
GPU_ENGINES = ("triton", "cuda_graph")


@dataclass(frozen=True)
class Task:
    """The work of one worker: an unfinished run.

    Attributes:
        jobs: The jobs that the run has not completed, in order of `updates`.
        start_update: The update that its stored results have reached.
    """

    jobs: list[Job]
    start_update: int

    @property
    def config(self) -> RunConfig:
        """The config with the most updates."""
        return self.jobs[-1].config


@dataclass(frozen=True)
class Plan:
    """The runs of a sweep, divided into unfinished and finished ones."""

    tasks: list[Task]
    finished_runs: dict[Path, Run]
    uses_gpu: bool


def plan_sweep(jobs: list[Job], is_local: bool) -> Plan:
    """Group jobs by run, check those that need training, and log a summary.

    Args:
        jobs: The sweep's jobs. Those that differ only in `updates` are one run.
        is_local: Whether the jobs will run on this machine, so that its devices can be checked.

    Raises:
        UserError: A data set, network, engine, device or output directory is unusable.
    """
    jobs_by_run: dict[Path, dict[int, Job]] = defaultdict(dict)
    for job in jobs:
        jobs_by_run[job.config.run_directory][job.config.update_count] = job
    tasks, finished_runs = [], {}
    for directory, jobs_by_length in jobs_by_run.items():
        run = load_existing_run(jobs_by_length[max(jobs_by_length)].config)
        lengths = [n for n in sorted(jobs_by_length) if get_run_at_update(run, n) is None]
        if lengths:
            tasks.append(Task([jobs_by_length[n] for n in lengths], run.updates if run else 0))
        elif run:
            finished_runs[directory] = run

    uses_gpu, core_seconds = _check_tasks(tasks, is_local)
    partial_count = sum(task.config.run_directory.exists() for task in tasks)
    summary = (
        f"{format_count(len(jobs_by_run), 'run')}: "
        f"{len(tasks) - partial_count} new, {partial_count} partial, {len(finished_runs)} finished."
    )
    if tasks and is_local and not uses_gpu:
        core_count = joblib.cpu_count()
        duration = format_duration(core_seconds / core_count)
        summary += f" Estimated time on {core_count} CPU cores: about {duration}."
    logger.info(summary)
    return Plan(tasks, finished_runs, uses_gpu)


def _check_tasks(tasks: list[Task], is_local: bool) -> tuple[bool, float]:
    """Return whether any task uses a GPU, and the estimated core-seconds of all on a CPU."""
    for output_directory in {task.config.output_directory for task in tasks}:
        check_writable(output_directory)
    datasets: dict[DatasetConfig, Dataset] = {}
    engines: dict[tuple[str, str, str], tuple[str, bool]] = {}
    core_seconds = 0.0
    for task in tasks:
        config = task.config
        if config.dataset not in datasets:
            datasets[config.dataset] = load_dataset(config.dataset)
            logger.info(datasets[config.dataset].description)
        dataset = datasets[config.dataset]
        key = config.compute_hash("lr", "seed"), config.engine, config.device
        if key not in engines:
            engines[key] = _check_network(config, dataset, is_local)
        core_seconds += _estimate_core_seconds(task, dataset.encoding, engines[key][0])
    return any(uses_gpu for _, uses_gpu in engines.values()), core_seconds


def _check_network(config: RunConfig, dataset: Dataset, is_local: bool) -> tuple[str, bool]:
    """Build the network. Return its engine, and whether it uses a GPU."""
    from glorot.engines.selection import select_engine  # a finished sweep needs no torch
    from glorot.training.trainer import build_engine_spec

    spec = build_engine_spec(config, dataset)
    if not is_local and config.engine != "fused" and config.device != "cpu":
        # A login node does not have the devices of a compute node.
        return config.engine, config.device.startswith("cuda") or config.engine in GPU_ENGINES
    engine, device = select_engine(config.engine, config.device, spec)
    return engine, device != "cpu"


def _estimate_core_seconds(task: Task, encoding: Encoding, engine: str) -> float:
    config, start = task.config, task.start_update
    sizes = [encoding.size, *config.widths, len(encoding.classes)]
    forward_flops = 2 * sum(n_in * n_out for n_in, n_out in pairwise(sizes))
    update_count = (
        config.update_count - start + (0 if start else config.pretraining_update_count / 2)
    )
    trained_count = update_count * config.batch_size
    evaluation_count = sum(point >= start for point in grid.list_grid_points(config.update_count))
    evaluated_count = evaluation_count * 2 * (config.dataset.held_out or 10_000)
    training_speed = FLOPS_PER_CORE.get(engine, FLOPS_PER_CORE["autograd"])
    return (
        SECONDS_PER_JOB
        + trained_count * (3 * forward_flops / training_speed + SECONDS_PER_EXAMPLE)
        + evaluated_count * forward_flops / FLOPS_PER_CORE["fused"]
    )

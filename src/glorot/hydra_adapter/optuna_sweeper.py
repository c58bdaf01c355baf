"""Drive Hydra's Optuna sweeper with an objective that evaluates a batch of jobs."""

import copy
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import yaml
from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.types import HydraContext

from glorot.errors import UserError
from glorot.hydra_adapter.composer import ComposedJob
from glorot.hydra_adapter.loader import translate_errors
from glorot.hydra_adapter.overrides import escape_interpolations, parse_override
from glorot.hydra_adapter.sweep import Axis, Sweep, build_axis

RESULTS_FILE = "optimization_results.yaml"
Objective = Callable[[list[ComposedJob]], Sequence[float | Exception]]


def run_study(sweep: Sweep, objective: Objective, output_directory: Path) -> dict[str, Any] | None:
    """Minimize `objective` over the swept keys of `sweep`.

    Args:
        sweep: The search space and the fixed overrides.
        objective: Returns each job's value, or the exception that made it fail.
        output_directory: Where the sweeper writes optimization_results.yaml.

    Returns:
        The contents of that file: `best_params` and `best_value`. None if the study stopped
        because too many jobs failed.

    Raises:
        UserError: The search space or a setting of the sweeper is invalid.
    """
    settings = sweep.hydra_settings
    search_space = [_format_axis(axis) for axis in sweep.axes if axis.source.is_sweep_override()]
    options = settings.node.sweeper
    if not (search_space or options.custom_search_space or options.search_space):
        raise UserError(
            "hydra/sweeper=optuna needs a search space, such as 'lr=tag(log,interval(0.001,0.1))'."
        )
    config: Any = copy.deepcopy(settings.node._get_root())
    config.hydra.sweep.dir = escape_interpolations(str(output_directory))
    config.hydra.sweeper.params = None  # they are among the axes
    sampler = config.hydra.sweeper.sampler
    # With a fixed seed, the same command samples the same trials and so resumes the study.
    if options.storage is None and "seed" in sampler and sampler.seed is None:
        sampler.seed = 0
    with translate_errors(), settings.activate():
        sweeper: Any = Plugins.instance().instantiate_sweeper(
            hydra_context=HydraContext(sweep.composer.loader, Callbacks()),
            task_function=objective,
            config=config,
        )
    launcher = sweeper.sweeper.launcher = _BatchLauncher(sweep, objective)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(logging.WARNING)
    try:
        sweeper.sweep(search_space)
    except UserError:
        raise
    except Exception as error:
        if launcher.has_failed_job:
            return None
        raise UserError(f"hydra/sweeper=optuna: {type(error).__name__}: {error}") from error
    finally:
        optuna.logging.set_verbosity(verbosity)
    return dict(yaml.safe_load((output_directory / RESULTS_FILE).read_text("utf-8")))


def _format_axis(axis: Axis) -> str:
    if not axis.source.is_choice_sweep():
        return str(axis.source.input_line)
    values = ",".join(override.get_value_string() for override in axis.overrides)
    return f"{axis.source.get_key_element()}=choice({values})"


@dataclass
class _BatchLauncher:
    """Replaces the sweeper's launcher, to compose trials from the cached files."""

    sweep: Sweep
    objective: Objective
    has_failed_job: bool = False

    def launch(self, trials: Sequence[Sequence[str]], initial_job_idx: int) -> list[JobReturn]:
        jobs = [
            self._compose_trial(trial, index) for index, trial in enumerate(trials, initial_job_idx)
        ]
        values = self.objective(jobs)
        self.has_failed_job |= any(isinstance(value, Exception) for value in values)
        return [
            JobReturn(
                overrides=trial,
                status=JobStatus.FAILED if isinstance(value, Exception) else JobStatus.COMPLETED,
                _return_value=value,
            )
            for trial, value in zip(trials, values, strict=True)
        ]

    def _compose_trial(self, trial: Sequence[str], index: int) -> ComposedJob:
        composer = self.sweep.composer
        axes = [axis for axis in self.sweep.axes if not axis.source.is_sweep_override()]
        axes += [build_axis(composer.loader, parse_override(argument)) for argument in trial]
        overrides = [axis.overrides[0] for axis in axes]
        return composer.compose_job(overrides, self.sweep.hydra_settings, index)

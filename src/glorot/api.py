"""`glorot.train` and `glorot.sweep`: runs from Python, with the command line's keys."""

import logging
import os
from typing import Any

from glorot.config.names import capitalize_first
from glorot.errors import UserError
from glorot.hydra_adapter.overrides import parse_override
from glorot.interactive import Run, RunCollection, convert_trained_run
from glorot.launch.python_settings import build_overrides
from glorot.launch.request import build_request
from glorot.launch.single import run_with_progress
from glorot.launch.sweep import run_sweep
from glorot.utils.console import log_to_console, suppress_output

logger = logging.getLogger(__name__)


def train(
    *,
    verbose: bool = True,
    config_dir: str | os.PathLike[str] | None = None,
    config_name: str | None = None,
    **settings: Any,
) -> Run:
    """Train one run, or resume, extend or reopen it.

    >>> run = glorot.train(activation="tanh", init="standard", updates=20_000, out="runs")
    >>> run = glorot.train(dataset="files", **{"dataset.path": "my.npz"})

    Args:
        verbose: Whether to print progress and the result.
        config_dir: A directory with more YAML files, laid out like conf/.
        config_name: A primary config in `config_dir`, to use in place of conf/config.yaml.
        **settings: Values by command-line key. `activation`, `init`, `cost` and `optimizer` also
            take a class or function, and `dataset` a tuple `(inputs, labels)` or a DataFrame.

    Returns:
        The run at `updates`, or where it diverged.

    Raises:
        UserError: A setting is invalid, or describes a sweep.
    """
    with log_to_console(), suppress_output(not verbose):
        request = build_request(
            build_overrides(settings, sweep_lists=False), config_dir, config_name
        )
        if request.is_sweep:
            keys = ", ".join(request.sweep.hydra_settings.launch_keys) or "hydra.mode"
            raise UserError(f"These settings describe a sweep ({keys}). Use glorot.sweep.")
        run = run_with_progress(request.configs[0])
        logger.info(f"{capitalize_first(run.outcome)}. Plots: {run.path}")
    return convert_trained_run(run)


def sweep(
    *overrides: str,
    verbose: bool = True,
    config_dir: str | os.PathLike[str] | None = None,
    config_name: str | None = None,
    **settings: Any,
) -> RunCollection:
    """Train every combination of the listed values in parallel, skipping what is finished.

    >>> runs = glorot.sweep(activation=["tanh", "relu"], seed=range(3), out="runs")
    >>> runs = glorot.sweep("activation=glob(*)", width=[100, (200, 50)], updates=1000)

    Args:
        *overrides: Overrides in the command line's syntax.
        verbose: Whether to print progress.
        config_dir: A directory with more YAML files, laid out like conf/.
        config_name: A primary config in `config_dir`, to use in place of conf/config.yaml.
        **settings: As for `train`. A list, a range or an array is swept; a tuple is one value.

    Returns:
        One run per combination, in the order of the values.

    Raises:
        UserError: A setting is invalid, or a job failed. In the second case the other jobs have
            run, and the same call trains only the failed ones.
    """
    with log_to_console(), suppress_output(not verbose):
        parsed = [*map(parse_override, overrides), *build_overrides(settings, sweep_lists=True)]
        result = run_sweep(build_request(parsed, config_dir, config_name, is_multirun=True))
    if result.failures:
        raise UserError("\n  ".join(["The sweep is incomplete:", *result.failures.values()]))
    return RunCollection(result.runs.values())

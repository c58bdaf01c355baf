"""The public `Run` and `RunCollection`, which add plots, tables and HTML representations."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import pandas as pd

from glorot.config.defaults import get_settings
from glorot.config.schema import RunConfig
from glorot.config.serialization import format_value
from glorot.errors import UserError
from glorot.storage import run as storage
from glorot.storage.layout import RunStatus
from glorot.storage.reader import find_runs, load_run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Identifies a run even if no other setting differs.
ALWAYS_SHOWN_KEYS = ("activation", "init", "lr", "seed")


class Run(storage.Run):
    """One run's results and weights. See `glorot.storage.run.Run` for the attributes."""

    def plot(self) -> "Figure":
        """Return a figure of the errors, the training loss and the layer statistics."""
        from glorot.plots.run_plots import plot_run

        return plot_run(self)

    def _repr_html_(self) -> str:
        table = self.metrics.tail().to_html(index=False, na_rep="")
        return f"<p><b>{escape(self.config.label)}</b>: {escape(self.outcome)}</p>{table}"


class RunCollection(Sequence[Run]):
    """Several runs, as a sequence and as long-format tables with a column per setting."""

    def __init__(self, runs: Iterable[storage.Run]) -> None:
        self._runs = [_convert_run(run) for run in runs]

    def __len__(self) -> int:
        return len(self._runs)

    @overload
    def __getitem__(self, index: int) -> Run: ...
    @overload
    def __getitem__(self, index: slice) -> "RunCollection": ...
    def __getitem__(self, index: int | slice) -> "Run | RunCollection":
        return RunCollection(self._runs[index]) if isinstance(index, slice) else self._runs[index]

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per run: its settings, status and reported errors in %."""
        results = pd.DataFrame([_get_result_row(run) for run in self])
        return pd.concat([self._settings, results], axis=1)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """One row per run and measurement: the settings and the columns of `Run.metrics`."""
        return self._join_settings([run.metrics for run in self])

    @cached_property
    def layers(self) -> pd.DataFrame:
        """One row per run, measurement and layer: the settings and `Run.layers`."""
        return self._join_settings([run.layers for run in self])

    def plot(self, metric: str = "test_error") -> "Figure":
        """Return a figure of each condition's learning curve, with a band over its seeds.

        Args:
            metric: `test_error`, `valid_error` or `train_loss`.
        """
        from glorot.plots.curves import plot_learning_curves

        return plot_learning_curves(self._runs, metric)

    def __repr__(self) -> str:
        return str(self._get_brief_table().to_string(index=False))

    def _repr_html_(self) -> str:
        return str(self._get_brief_table().to_html(index=False, na_rep=""))

    @cached_property
    def _settings(self) -> pd.DataFrame:
        return pd.DataFrame([_get_setting_columns(run.config) for run in self])

    def _join_settings(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        indices = [index for index, table in enumerate(tables) for _ in range(len(table))]
        rows = pd.concat([table for table in tables if len(table)] or tables or [pd.DataFrame()])
        parts = self._settings.iloc[indices], rows
        return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)

    def _get_brief_table(self) -> pd.DataFrame:
        """Return `table` without the path and the settings that are equal in all runs."""
        hidden_keys = [
            key
            for key, values in self._settings.items()
            if key not in ALWAYS_SHOWN_KEYS and values.nunique() <= 1
        ]
        return self.table.drop(columns=[*hidden_keys, "path"], errors="ignore")


def _get_setting_columns(config: RunConfig) -> dict[str, Any]:
    """Return the experiment's settings by command-line key, as hashable values."""
    return {
        key: format_value(value) if isinstance(value, tuple) else value
        for key, value in get_settings(config).items()
        if not key.endswith("._target_")
    }


def _get_result_row(run: Run) -> dict[str, Any]:
    has_result = run.status != RunStatus.DIVERGED and not run.metrics.empty
    result = run.get_result(run.updates) if has_result else None
    return {
        "status": str(run.status),
        "updates": run.updates,
        "result_update": result and result.update,
        "valid_error": result and result.valid_error,
        "test_error": result and result.test_error,
        "path": str(run.path),
    }


def _convert_run(run: storage.Run) -> Run:
    if isinstance(run, Run):
        return run
    return Run(**{each.name: getattr(run, each.name) for each in fields(run)})


def convert_trained_run(run: storage.Run) -> Run:
    """Return a just-trained run with its weights loaded, since extending it replaces them."""
    wrapped = _convert_run(run)
    with suppress(UserError):  # raised again when the weights are requested
        _ = wrapped.weights_by_update
    return wrapped


def load(path: str | os.PathLike[str]) -> Run:
    """Open a run directory, finished or not. Only `model` and `predict` need its checkpoint.

    Args:
        path: A directory such as `results/local/runs/shapeset-tanh-normalized-lr0.01-seed0-…`.

    Raises:
        UserError: It is not a run directory, or a result file is missing or corrupt.
    """
    return _convert_run(load_run(path))


def load_runs(*directories: str | os.PathLike[str]) -> RunCollection:
    """Open every run under some directories. A corrupt run is logged and skipped.

    Args:
        directories: Values of `out`, or any directories that contain runs. The default is
            `results/local`.

    Raises:
        UserError: A directory does not exist, or there is no run in any of them.

    Example:
        >>> runs = glorot.load_runs("runs", "other_runs")
        >>> runs.table.groupby("activation").test_error.mean()
    """
    roots = [Path(each).expanduser() for each in directories or [RunConfig().output_directory]]
    for root in roots:
        if not root.is_dir():
            raise UserError(f"{root} is not a directory.")
    if not (runs := find_runs(*roots)):
        raise UserError(f"There are no runs in {', '.join(map(str, roots))}.")
    return RunCollection(runs)

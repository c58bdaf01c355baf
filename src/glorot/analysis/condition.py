"""A condition: the runs whose settings differ only in the seed."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal

from glorot.config.schema import RunConfig
from glorot.storage.layout import RunStatus
from glorot.storage.run import Run

Split = Literal["valid", "test"]
FITTED_COST = 0.01  # below this mean training cost, the weights and errors hardly change


@dataclass(frozen=True, eq=False)
class Condition:
    """Runs that differ only in their seed, lowest seed first."""

    runs: list[Run]

    @property
    def config(self) -> RunConfig:
        return self.runs[0].config

    @property
    def chance_error(self) -> float:
        """The test error in % of always predicting the most frequent class."""
        return float(self.runs[0].summary["chance_error"])

    @property
    def test_example_count(self) -> int:
        return int(self.runs[0].summary["test_examples"])

    def is_comparable_at(self, update: float) -> bool:
        """Return False for an update before the end of a decaying schedule."""
        return update >= (self.config.schedule.horizon or 0)

    @cached_property
    def comparable_updates(self) -> set[int]:
        """The updates at which some run was measured and can be compared with other conditions."""
        measured = set().union(*(run.measured_updates for run in self.runs))
        return set(filter(self.list_runs_at, measured))

    @cached_property
    def max_update(self) -> int:
        return max(self.comparable_updates, default=0)

    @cached_property
    def finished_updates(self) -> set[int]:
        """The updates at which its runs finished. A diverged run counts at its target."""
        finished = {update for run in self.runs for update in run.summary["budgets"]}
        targets = {run.summary["target"] for run in self.list_diverged_runs()}
        return finished & self.comparable_updates | set(filter(self.is_comparable_at, targets))

    @property
    def longest_run(self) -> Run:
        """The run with the latest measurement, and among equals the one with the lowest seed."""
        return max(self.runs, key=lambda run: max(run.measured_updates, default=-1))

    def list_runs_at(self, update: int) -> list[Run]:
        """Return the runs that have a comparable measurement at `update`, and had not diverged."""
        runs = self.runs if self.is_comparable_at(update) else []
        diverged = self.list_diverged_runs(update)
        return [run for run in runs if update in run.measured_updates and run not in diverged]

    def list_diverged_runs(self, update: float = math.inf) -> list[Run]:
        """Return the runs that had diverged by `update`."""
        return [
            run for run in self.runs if run.status == RunStatus.DIVERGED and run.updates <= update
        ]

    def list_errors(self, split: Split, update: int) -> list[float]:
        """Return each run's error in % on `split` at `update`."""
        results = (run.get_result(update) for run in self.list_runs_at(update))
        return [float(getattr(result, f"{split}_error")) for result in results]

    def get_mean_error(self, split: Split, update: int) -> float:
        """Return the mean over seeds of the error in %, or NaN if no run reached `update`."""
        errors = self.list_errors(split, update)
        return fmean(errors) if errors else math.nan

    def is_at_chance(self, split: Split, update: int) -> bool:
        """Return whether the mean error is less than three standard errors below chance."""
        chance = self.chance_error
        return self.get_mean_error(split, update) > chance - 3 * self.compute_standard_error(chance)

    def is_fitted(self, update: int) -> bool:
        """Return whether every run had fitted its finite training set at `update`."""
        runs = [] if self.config.dataset.is_infinite else self.list_runs_at(update)
        costs = [run.metrics.set_index("update")["train_loss"][update] for run in runs]
        return bool(costs) and all(cost < FITTED_COST for cost in costs)

    def compute_standard_error(self, error: float) -> float:
        """Return the binomial standard error of `error`, in %, on a set of the test set's size."""
        return math.sqrt(error * (100 - error) / self.test_example_count)

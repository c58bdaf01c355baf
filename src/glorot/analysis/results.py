"""A condition's result at one update, and the tests between results."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from statistics import fmean, stdev

import numpy as np
from numpy.typing import NDArray

from glorot.analysis import paper, statistics
from glorot.analysis.condition import Condition
from glorot.analysis.ranking import LearningRateSearch
from glorot.analysis.statistics import StandardError
from glorot.config.names import get_test_set_key
from glorot.config.schema import RunConfig


class IntervalKind(StrEnum):
    """The noise that an interval covers. The value is written to table.csv."""

    SEEDS = "over seeds"
    SINGLE_RUN = "test set and fluctuation"
    NONE = ""


@dataclass(frozen=True, eq=False)
class Result:
    """A condition's test error in % at one update."""

    condition: Condition
    update: int
    is_chosen: bool = True  # whether its learning rate is the best of its search

    @property
    def config(self) -> RunConfig:
        return self.condition.config

    @cached_property
    def test_errors(self) -> list[float]:
        """One per seed that had not diverged."""
        return self.condition.list_errors("test", self.update)

    @cached_property
    def test_error(self) -> float:
        return self.condition.get_mean_error("test", self.update)

    @property
    def diverged_count(self) -> int:
        return len(self.condition.list_diverged_runs(self.update))

    @property
    def seed_count(self) -> int:
        return len(self.test_errors) + self.diverged_count

    @cached_property
    def seed_deviation(self) -> float | None:
        """The sample standard deviation over seeds, or None with fewer than two."""
        return stdev(self.test_errors) if len(self.test_errors) > 1 else None

    @cached_property
    def fluctuations(self) -> list[StandardError]:
        """Each run's fluctuation between successive measurements."""
        curves = [
            (run.metrics["update"].to_numpy(), run.metrics["test_error"].to_numpy(float))
            for run in self.condition.list_runs_at(self.update)
        ]
        return [
            statistics.estimate_fluctuation(x[x <= self.update], y[x <= self.update])
            for x, y in curves
        ]

    @cached_property
    def standard_error(self) -> StandardError:
        """The noise from training: over seeds, or else the single run's fluctuation."""
        if self.seed_deviation is None:
            return self.fluctuations[0]
        count = len(self.test_errors)
        return StandardError(self.seed_deviation / math.sqrt(count), count - 1)

    @cached_property
    def training_margin(self) -> float:
        """The 95% half-width from training. Seeds that agree by coincidence don't narrow it."""
        fluctuation = fmean(each.margin for each in self.fluctuations)
        return max(self.standard_error.margin, fluctuation / math.sqrt(len(self.test_errors)))

    @cached_property
    def total_interval(self) -> tuple[float, float]:
        """The 95% interval from training and the test set, combined in quadrature."""
        mean, margin = self.test_error, self.training_margin
        low, high = statistics.compute_wilson_interval(mean, self.condition.test_example_count)
        return (
            max(0, mean - math.hypot(mean - low, margin)),
            min(100, mean + math.hypot(high - mean, margin)),
        )

    @property
    def interval(self) -> tuple[float, float, IntervalKind]:
        """The tabulated 95% interval, and its kind."""
        if not self.test_errors:
            return math.nan, math.nan, IntervalKind.NONE
        if self.seed_deviation is None:
            return *self.total_interval, IntervalKind.SINGLE_RUN
        mean, margin = self.test_error, self.standard_error.margin
        return max(0, mean - margin), min(100, mean + margin), IntervalKind.SEEDS

    @cached_property
    def correct_fractions(self) -> NDArray[np.float64] | None:
        """Per test example, the fraction of seeds that classified it correctly, if stored."""
        runs = self.condition.list_runs_at(self.update)
        masks = [mask for run in runs if (mask := run.get_correct_mask(self.update)) is not None]
        return np.mean(masks, axis=0) if masks and len(masks) == len(runs) else None


def compute_p_value(first: Result, second: Result) -> float:
    """Test two results on the same test set for a difference, two-sided.

    Returns:
        The p-value over test examples. If either result has several seeds, the larger of that and
        the p-value over seeds.
    """
    if first.correct_fractions is None or second.correct_fractions is None:
        p_value = statistics.compute_fisher_p_value(
            first.test_error, second.test_error, first.condition.test_example_count
        )
    else:
        differences = first.correct_fractions - second.correct_fractions
        p_value = statistics.compute_mcnemar_p_value(differences)
    fewer, more = sorted((first, second), key=lambda result: len(result.test_errors))
    if more.seed_deviation is None:
        return p_value
    standard_error = fewer.standard_error
    if fewer.seed_deviation is None and standard_error.value < more.seed_deviation:
        # A single run's seed is assumed to matter as much as the other condition's seeds do.
        standard_error = StandardError(more.seed_deviation, len(more.test_errors) - 1)
    difference = first.test_error - second.test_error
    return max(
        p_value, statistics.compute_welch_p_value(difference, standard_error, more.standard_error)
    )


@dataclass(frozen=True, eq=False)
class Comparison:
    """Results on the same test examples, after the same number of updates."""

    update: int
    results: list[Result]

    @cached_property
    def lowest(self) -> Result | None:
        """The lowest test error among the chosen learning rates."""
        chosen = [result for result in self.results if result.is_chosen and result.test_errors]
        return min(chosen, key=lambda result: result.test_error, default=None)

    @cached_property
    def p_values(self) -> dict[Result, float]:
        """Each measured result but the lowest, tested against the lowest."""
        return {
            result: compute_p_value(result, self.lowest)
            for result in self.results
            if self.lowest and result is not self.lowest and result.test_errors
        }

    def is_significant(self, result: Result) -> bool:
        """Return whether `result` passes the test and exceeds both results' training margins."""
        if self.lowest is None or self.p_values.get(result, 1) >= paper.SIGNIFICANCE_LEVEL:
            return False
        difference = abs(result.test_error - self.lowest.test_error)
        return difference > result.training_margin + self.lowest.training_margin

    @property
    def has_final_result(self) -> bool:
        """Whether there was training, and one of its conditions stops at this update."""
        conditions = (result.condition for result in self.results)
        return self.update > 0 and any(
            self.update in {*condition.finished_updates, condition.max_update}
            for condition in conditions
        )


def _list_default_updates(conditions: list[Condition]) -> set[int]:
    """Return where any run finished, and the last update of conditions that reached none."""
    updates = set().union(*(condition.finished_updates for condition in conditions))
    return updates | {
        condition.max_update
        for condition in conditions
        if condition.comparable_updates
        and not condition.list_diverged_runs()
        and not condition.comparable_updates & (updates - {0})
    }


def build_comparisons(
    searches: list[LearningRateSearch], updates: Iterable[int] | None = None
) -> list[Comparison]:
    """Build one comparison per test set and update.

    Args:
        searches: The runs, grouped by `group_searches`.
        updates: Where to compare. The default is wherever a run finished.

    Returns:
        The comparisons by test set, Shapeset first, and then from the last update to the first.
        In each, the paper's conditions come first.
    """
    conditions = [candidate for search in searches for candidate in search.candidates]
    chosen = {search.best_candidate for search in searches}
    order = [*paper.CONDITIONS, None]
    conditions.sort(key=lambda c: order.index(paper.get_condition_name(c.config)))
    by_test_set = defaultdict(list)
    for condition in conditions:
        by_test_set[get_test_set_key(condition.config)].append(condition)
    updates = sorted(_list_default_updates(conditions) if updates is None else set(updates))
    comparisons = [
        Comparison(
            update,
            [
                Result(c, update, c in chosen)
                for c in by_test_set[key]
                if c.list_runs_at(update)
                or (c.is_comparable_at(update) and c.list_diverged_runs(update))
            ],
        )
        for key in sorted(by_test_set, key=lambda key: (key[0] != "shapeset", key))
        for update in reversed(updates)
    ]
    return [comparison for comparison in comparisons if comparison.results]

"""An adaptive learning-rate search: which rates to train next, and for how many updates.

The search starts with three neighboring rates. It widens the grid while the best rate is at an
edge, and lengthens the runs while all are at chance or a neighbor may still overtake the best.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from glorot.analysis.condition import Condition
from glorot.analysis.paper import FULL_UPDATE_COUNT
from glorot.analysis.ranking import LearningRateSearch
from glorot.config.grid import UPDATES_PER_EPOCH

LEARNING_RATE_GRID = tuple(float(f"{m}e{exponent}") for exponent in range(-8, 1) for m in (1, 3))
SEARCH_UPDATE_COUNTS = (300_000, 500_000, 700_000, 1_000_000)
RECENT_FRACTION = 0.2  # of a run's updates


@dataclass(frozen=True)
class SearchStep:
    """Train each of `learning_rates` to `update_count` updates."""

    learning_rates: list[float]
    update_count: int


def plan_next_step(
    search: LearningRateSearch,
    initial_learning_rate: float,
    update_counts: Sequence[int] = SEARCH_UPDATE_COUNTS,
) -> SearchStep | None:
    """Return the next runs of a search, or None if it is complete.

    Args:
        search: The runs so far; it may be empty.
        initial_learning_rate: The middle one of the first three rates, from LEARNING_RATE_GRID.
        update_counts: The length of a new run, followed by the lengths it may be extended to.
    """
    stable = {c.config.learning_rate: c for c in search.candidates if not c.list_diverged_runs()}
    tried_learning_rates = [candidate.config.learning_rate for candidate in search.candidates]
    index = LEARNING_RATE_GRID.index(initial_learning_rate)
    learning_rates = sorted(
        {*tried_learning_rates, *LEARNING_RATE_GRID[max(0, index - 1) : index + 2]}
    )
    first_count, best = update_counts[0], search.best_candidate
    if learning_rates != tried_learning_rates or any(
        c.max_update < first_count for c in stable.values()
    ):
        return SearchStep(learning_rates, first_count)
    if best is None:
        return _widen_grid(learning_rates[0], -1, first_count)
    if best.is_at_chance("valid", search.decision_update):
        return _lengthen_runs(list(stable), search.decision_update, update_counts)

    best_learning_rate = best.config.learning_rate
    for learning_rate, candidate in stable.items():
        update = min(candidate.max_update, search.decision_update)
        if (
            abs(learning_rates.index(learning_rate) - learning_rates.index(best_learning_rate)) == 1
            and update < update_counts[-1]
            and _may_overtake(candidate, best, update)
        ):
            pair = sorted([learning_rate, best_learning_rate])
            return _lengthen_runs(pair, update, update_counts)
    if best_learning_rate in (learning_rates[0], learning_rates[-1]):
        direction = 1 if best_learning_rate == learning_rates[-1] else -1
        return _widen_grid(best_learning_rate, direction, first_count)
    return None


def _may_overtake(candidate: Condition, best: Condition, update: int) -> bool:
    if candidate.config.dataset.is_infinite:
        return _is_projected_to_lead(candidate, best, update)
    return _is_still_improving(candidate, update)


def _is_still_improving(condition: Condition, update: int) -> bool:
    """Return whether the validation error fell by over a standard error shortly before `update`."""
    earlier_update = max(
        point for point in condition.comparable_updates if point <= (1 - RECENT_FRACTION) * update
    )
    earlier_error, error = (condition.get_mean_error("valid", u) for u in (earlier_update, update))
    return earlier_error - error > condition.compute_standard_error(error)


def _is_projected_to_lead(candidate: Condition, best: Condition, update: int) -> bool:
    """Extrapolate the gap in validation error to the full length, linearly in log(update)."""

    def compute_gap(end: int) -> float:
        # The mean of three measurements, since each fluctuates by about a percentage point.
        points = range(end - 2 * UPDATES_PER_EPOCH, end + 1, UPDATES_PER_EPOCH)
        return fmean(
            candidate.get_mean_error("valid", point) - best.get_mean_error("valid", point)
            for point in points
        )

    midpoint = update // (2 * UPDATES_PER_EPOCH) * UPDATES_PER_EPOCH
    closing_speed = (compute_gap(midpoint) - compute_gap(update)) / math.log(update / midpoint)
    return closing_speed * math.log(FULL_UPDATE_COUNT / update) > compute_gap(update)


def _lengthen_runs(
    learning_rates: list[float], update: int, update_counts: Sequence[int]
) -> SearchStep | None:
    longer_counts = [count for count in update_counts[1:] if count > update]
    return SearchStep(learning_rates, longer_counts[0]) if longer_counts else None


def _widen_grid(edge_learning_rate: float, direction: int, update_count: int) -> SearchStep | None:
    beyond = [
        rate
        for rate in LEARNING_RATE_GRID[::direction]
        if direction * (rate - edge_learning_rate) > 0
    ]
    return SearchStep(beyond[:1], update_count) if beyond else None

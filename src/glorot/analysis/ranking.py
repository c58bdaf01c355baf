"""Learning rates ranked on validation error. docs/report.md states the rules."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import pairwise

from glorot.analysis.condition import Condition
from glorot.storage.run import Run

MAX_LENGTH_RATIO = 10  # a ranking says little about a run this many times as long


class SearchWarning(Enum):
    """Why a search's best candidate is in doubt. The value is the message."""

    ALL_DIVERGED = "every learning rate diverged: try lower ones"
    AT_CHANCE = "every learning rate is at chance, so they can't be ranked yet: train longer"
    SHORTER_RUN_AHEAD = "a shorter run was ahead when it stopped: extend it to rank it"
    LOWER_EDGE = "the best is at the edge of the grid: try a lower learning rate"
    UPPER_EDGE = "the best is at the edge of the grid: try a higher learning rate"


@dataclass(frozen=True, eq=False)
class RankingRound:
    """Candidates compared at one update, on the seeds that all of them have there."""

    candidates: list[Condition]

    @cached_property
    def update(self) -> int:
        """The last update at which all candidates were measured, on a common seed if possible."""
        measurements = [
            {(update, run.config.seed) for run in c.runs for update in run.measured_updates}
            for c in self.candidates
        ]
        common = max(set.intersection(*(c.comparable_updates for c in self.candidates)))
        paired = max((update for update, _ in set.intersection(*measurements)), default=0)
        # A short run of a common seed must not move the comparison to its own end.
        is_usable = self.candidates[0].is_comparable_at(paired) and 2 * paired >= common
        return paired if is_usable else common

    @cached_property
    def validation_errors(self) -> dict[Condition, float]:
        """Means over the common seeds, so that adding seeds to one candidate changes nothing."""
        runs = {candidate: candidate.list_runs_at(self.update) for candidate in self.candidates}
        seeds = set.intersection(*({run.config.seed for run in each} for each in runs.values()))
        return {
            candidate: Condition(
                [run for run in each if run.config.seed in seeds] or each
            ).get_mean_error("valid", self.update)
            for candidate, each in runs.items()
        }

    @cached_property
    def best_candidate(self) -> Condition:
        """The lowest validation error. If all are at chance, that is noise: the longest run."""
        ranked = sorted(self.candidates, key=self.validation_errors.__getitem__)
        if all(candidate.is_at_chance("valid", self.update) for candidate in ranked):
            return max(ranked, key=lambda candidate: candidate.max_update)
        return ranked[0]


@dataclass(frozen=True, eq=False)
class LearningRateSearch:
    """Conditions that differ only in their learning rate, lowest first."""

    candidates: list[Condition]

    @cached_property
    def _lengths(self) -> dict[Condition, int]:
        """The last finished update of each candidate that can be ranked.

        Diverged candidates are excluded, and so are unfinished ones unless none has finished.
        """
        stable = [c for c in self.candidates if c.comparable_updates and not c.list_diverged_runs()]
        finished = {c: max(c.finished_updates) for c in stable if any(c.finished_updates)}
        return finished or {candidate: candidate.max_update for candidate in stable}

    @cached_property
    def rounds(self) -> list[RankingRound]:
        """One round per run length, among the candidates that reached it. The last one decides."""
        by_length = [
            RankingRound([c for c, length in self._lengths.items() if length >= minimum])
            for minimum in sorted(set(self._lengths.values()))
        ]
        if len(by_length) > 1 and self._is_extension(*by_length[-2:]):
            by_length.pop()
        return list({each.update: each for each in by_length}.values())

    def _is_extension(self, previous: RankingRound, last: RankingRound) -> bool:
        """Return whether `last` only extends one candidate of a search that `previous` decided."""
        longest, *others = last.candidates
        if others:
            return False
        if previous.update == 0 or self._lengths[longest] > MAX_LENGTH_RATIO * previous.update:
            # The much longer run is best in any case; keep the round if it shows why.
            return previous.best_candidate is longest and previous.update > 0
        is_search = len(previous.candidates) > 2 or previous.update in longest.finished_updates
        return is_search or previous.best_candidate is longest

    @property
    def decision_update(self) -> int:
        """The update at which the best candidate was chosen."""
        return self.rounds[-1].update if self.rounds else 0

    @cached_property
    def best_candidate(self) -> Condition | None:
        """The only candidate, or else the best. None if no candidate can be ranked."""
        if len(self.candidates) == 1:
            return self.candidates[0]
        return self.rounds[-1].best_candidate if self.rounds else None

    @cached_property
    def warning(self) -> SearchWarning | None:
        best = self.best_candidate
        if len(self.candidates) == 1:
            return None
        if best is None:
            all_diverged = all(candidate.list_diverged_runs() for candidate in self.candidates)
            return SearchWarning.ALL_DIVERGED if all_diverged else None
        min_update = self.decision_update / MAX_LENGTH_RATIO
        if any(
            earlier.update >= min_update and earlier.best_candidate not in later.candidates
            for earlier, later in pairwise(self.rounds)
        ):
            return SearchWarning.SHORTER_RUN_AHEAD
        if best.is_at_chance("valid", self.decision_update):
            return SearchWarning.AT_CHANCE
        grid = [c for c in self.candidates if c.list_diverged_runs() or c.max_update >= min_update]
        if len(grid) == 1:
            return None
        return {grid[0]: SearchWarning.LOWER_EDGE, grid[-1]: SearchWarning.UPPER_EDGE}.get(best)

    def describe_outcome(self) -> str:
        """Return a sentence that names the candidates, the best one and any warning."""
        remarks = [
            f"{_format_learning_rates(c for c in earlier.candidates if c not in later.candidates)} "
            f"stopped at {earlier.update:,}"
            for earlier, later in pairwise(self.rounds)
        ]
        if self.warning:
            remarks.append(self.warning.value)
        outcome = "none can be ranked"
        if self.best_candidate:
            outcome = (
                f"lr={self.best_candidate.config.learning_rate:g} is best on validation error at "
                f"{self.decision_update:,} updates"
            )
        suffix = f" ({'; '.join(remarks)})" if remarks else ""
        return f"of {_format_learning_rates(self.candidates)}, {outcome}{suffix}."


def _format_learning_rates(candidates: Iterable[Condition]) -> str:
    return ", ".join(f"{candidate.config.learning_rate:g}" for candidate in candidates)


def group_searches(runs: Iterable[Run]) -> list[LearningRateSearch]:
    """Group `runs` into one search per setting of everything but the learning rate and seed."""
    groups: dict[str, dict[float, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in sorted(runs, key=lambda run: (run.config.model_label, run.config.seed)):
        groups[run.config.compute_hash("lr", "seed")][run.config.learning_rate].append(run)
    return [
        LearningRateSearch([Condition(group[learning_rate]) for learning_rate in sorted(group)])
        for group in groups.values()
    ]


def find_decided_searches(runs: Iterable[Run]) -> dict[str, LearningRateSearch]:
    """Return the searches whose best candidate has finished, by `compute_hash("lr", "seed")`."""
    return {
        best.config.compute_hash("lr", "seed"): search
        for search in group_searches(runs)
        if (best := search.best_candidate)
        and best.finished_updates
        and not best.list_diverged_runs()
    }

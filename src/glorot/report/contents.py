"""What a report shows, and in which order: a reproduction of the paper, or a user's own study."""

from dataclasses import dataclass
from functools import cached_property

from glorot.analysis import paper
from glorot.analysis.results import Comparison, build_comparisons
from glorot.config import names
from glorot.report import tables
from glorot.report.claims import CLAIMS
from glorot.report.claims.verdicts import Evaluation, evaluate_claim
from glorot.report.formats import Table
from glorot.report.run_index import RunIndex

REPRODUCTION_TITLE = "Glorot & Bengio (2010), reproduced"


@dataclass(frozen=True)
class Contents:
    index: RunIndex

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return build_comparisons(self.index.searches)

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        return [evaluate_claim(claim, self.index) for claim in CLAIMS]

    @cached_property
    def _paper_comparisons(self) -> list[Comparison]:
        return tables.select_paper_comparisons(self.comparisons)

    @cached_property
    def paper_table(self) -> Table | None:
        """Table 1, if any run has a result for it."""
        return (
            tables.build_paper_table(self._paper_comparisons) if self._paper_comparisons else None
        )

    @cached_property
    def _paper_fraction(self) -> float:
        configs = [search.candidates[0].config for search in self.index.searches]
        return sum(paper.get_condition_name(c) is not None for c in configs) / len(configs)

    @property
    def has_paper_runs(self) -> bool:
        return self._paper_fraction > 0

    @property
    def is_reproduction(self) -> bool:
        """Whether the runs fill a column of Table 1, or are mostly the paper's conditions."""
        row_counts = [len(comparison.results) for comparison in self._paper_comparisons]
        is_column_full = len(paper.TABLE_1_CONDITIONS) in row_counts
        return is_column_full or (bool(row_counts) and self._paper_fraction > 0.5)

    @cached_property
    def _all_tables(self) -> dict[Comparison, Table]:
        final = [each for each in self.comparisons if each.has_final_result] or self.comparisons
        all_tables = tables.build_tables(final, include_unchosen=self.index.is_learning_rate_study)
        return dict(zip(final, all_tables, strict=True))

    @cached_property
    def _main_comparisons(self) -> list[Comparison]:
        """Per test set, the longest comparison, and the one that covers the most training."""
        by_test_set: dict[object, list[Comparison]] = {}
        for comparison in self._all_tables:
            key = names.get_test_set_key(comparison.results[0].config)
            by_test_set.setdefault(key, []).append(comparison)
        selected: set[Comparison] = set()
        for group in by_test_set.values():
            counts = {c: sum(result.is_chosen for result in c.results) for c in group}
            selected.add(max(group, key=lambda c: (min(counts[c], 2), c.update)))
            selected.add(max(group, key=lambda c: counts[c] ** 2 * c.update))
        if not self.is_reproduction:  # a study shows every condition in a main table
            for comparison in self._all_tables:
                listed = {result.condition for each in selected for result in each.results}
                if any(r.is_chosen and r.condition not in listed for r in comparison.results):
                    selected.add(comparison)
        else:  # omit what only repeats Table 1
            listed = {r.condition for c in self._paper_comparisons for r in c.results}
            selected = {
                comparison
                for comparison in selected
                if any(r.is_chosen and r.condition not in listed for r in comparison.results)
            }
        return [comparison for comparison in self._all_tables if comparison in selected]

    @property
    def main_tables(self) -> list[Table]:
        return [self._all_tables[comparison] for comparison in self._main_comparisons]

    @property
    def other_tables(self) -> list[Table]:
        return [t for c, t in self._all_tables.items() if c not in self._main_comparisons]

    @property
    def leading_tables(self) -> list[Table]:
        """The tables that the page shows expanded, in its order."""
        paper_tables = [self.paper_table] if self.paper_table else []
        if self.is_reproduction:
            return paper_tables + self.main_tables
        return self.main_tables + paper_tables

    @property
    def title(self) -> str:
        """The paper's title, or the settings that a study varies and its data sets."""
        if self.is_reproduction:
            return REPRODUCTION_TITLE
        searches = self.index.searches
        configs = [c.config for search in searches for c in search.candidates]
        ignored_keys = ["seed", "dataset"]
        if all(len(search.candidates) == 1 for search in searches):
            ignored_keys.append("lr")
        selections = names.find_distinguishing_settings(configs, ignored_keys)
        keys = dict.fromkeys(key.partition("._")[0] for each in selections for key in each)
        subject = _join_list(list(dict.fromkeys(map(names.describe_key, keys))))
        datasets = _join_list(list(dict.fromkeys(map(names.get_dataset_title, configs))))
        return f"Test error by {subject} on {datasets}" if subject else f"Test error on {datasets}"


def _join_list(items: list[str]) -> str:
    """Return "a, b and c", with at most four items."""
    if len(items) > 4:
        items = [*items[:3], f"{len(items) - 3} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))

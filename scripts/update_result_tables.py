"""Regenerate the result tables in README.md and docs/reproduction.md from the published runs.

    python scripts/update_result_tables.py

A table stands between the lines `<!-- table: NAME -->` and `<!-- end of table -->`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from glorot.analysis import paper
from glorot.analysis.condition import Condition
from glorot.analysis.ranking import group_searches
from glorot.analysis.results import Result
from glorot.analysis.svm import load_svm_result
from glorot.config import names
from glorot.config.defaults import find_overrides
from glorot.report.claims.errors import get_error, subtract_errors
from glorot.report.claims.verdicts import SHORT_UPDATE_COUNT
from glorot.report.contents import Contents
from glorot.report.formats import format_markdown
from glorot.report.run_index import RECTIFIERS, RunIndex
from glorot.storage.reader import find_runs

ROOT = Path(__file__).resolve().parents[1]
DOCUMENTS = ("README.md", "docs/reproduction.md")
TABLE_PATTERN = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end of table -->)", re.DOTALL)


def format_rows(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def format_result(result: Result) -> str:
    if not result.test_errors:
        return ""
    deviation = "" if result.seed_deviation is None else f" ± {result.seed_deviation:.2f}"
    return f"{result.test_error:.2f}{deviation}"


def format_table_1(contents: Contents) -> str:
    assert contents.paper_table
    return format_markdown(contents.paper_table)


def format_claims(contents: Contents) -> str:
    rows = [
        (str(each.claim.number), each.claim.statement, each.verdict.value)
        for each in contents.evaluations
    ]
    return format_rows(["", "Claim", "Verdict"], rows)


def format_curves(contents: Contents) -> str:
    """Return our errors at the points of the paper's Figure 11, with the paper's in parentheses."""
    rows = []
    for name, readings in paper.FIGURE_11_ERRORS.items():
        condition = contents.index.find_paper_condition(name)
        errors = [condition.get_mean_error("test", update) for update in paper.FIGURE_11_UPDATES]
        cells = [f"{ours:.1f} ({theirs:g})" for ours, theirs in zip(errors, readings, strict=True)]
        rows.append([name, *cells])
    return format_rows(["Updates", *(f"{u / 1e6:g}M" for u in paper.FIGURE_11_UPDATES)], rows)


def format_variants(contents: Contents) -> str:
    """Return every condition on the Shapeset stream but the rectifiers, and its variants."""
    return _format_conditions(contents, lambda activation: activation not in RECTIFIERS)


def format_rectifiers(contents: Contents) -> str:
    return _format_conditions(contents, lambda activation: activation in RECTIFIERS)


def _format_conditions(contents: Contents, is_included: Callable[[str], bool]) -> str:
    conditions = [
        condition
        for condition in contents.index.select_dataset("shapeset").chosen_conditions
        if is_included(condition.config.activation.name)
        and condition.max_update >= SHORT_UPDATE_COUNT
    ]
    conditions.sort(
        key=lambda c: (
            c.config.activation.name,
            bool(find_overrides(c.config)),
            names.get_sort_key(c.config),
        )
    )
    updates = SHORT_UPDATE_COUNT, 1_000_000, paper.FULL_UPDATE_COUNT
    row_names = names.name_configs([c.config for c in conditions], ("lr", "seed"))
    rows = [
        [name, f"{c.config.learning_rate:g}", *(format_result(Result(c, u)) for u in updates)]
        for name, c in zip(row_names, conditions, strict=True)
    ]
    return format_rows(["Condition", "Learning rate", *(f"{u:,}" for u in updates)], rows)


def format_fixed_shapeset(contents: Contents) -> str:
    (table,) = [table for table in contents.main_tables if "fixed set" in table.title]
    return format_markdown(table)


def format_cifar(contents: Contents) -> str:
    """Return every CIFAR-10 run that fitted its training set."""
    searches = contents.index.select_dataset("cifar10").searches
    conditions = [c for search in searches for c in search.candidates if c.is_fitted(c.max_update)]
    conditions.sort(key=lambda c: (names.get_sort_key(c.config), c.config.learning_rate))
    row_names = names.name_configs([c.config for c in conditions], ("lr", "seed"))
    rows = [
        [
            name,
            f"{c.config.learning_rate:g}",
            f"{c.max_update:,}",
            format_result(Result(c, c.max_update)),
            f"{c.longest_run.metrics['test_error'].iloc[-1]:.2f}",
        ]
        for name, c in zip(row_names, conditions, strict=True)
    ]
    header = ["Condition", "Learning rate", "Updates", "At the best validation point", "At the end"]
    return format_rows(header, rows)


def format_searches(contents: Contents) -> str:
    """Return the validation errors of each search's deciding round, with the best in bold."""
    searches = [s for s in contents.index.searches if len(s.candidates) > 1 and s.rounds]
    searches.sort(key=lambda search: names.get_sort_key(search.candidates[0].config))
    row_names = names.name_configs([s.candidates[0].config for s in searches], ("lr", "seed"))
    rows = []
    for name, search in zip(row_names, searches, strict=True):
        errors = [
            ("**{:g}: {:.2f}**" if candidate is search.best_candidate else "{:g}: {:.2f}").format(
                candidate.config.learning_rate, error
            )
            for candidate, error in search.rounds[-1].validation_errors.items()
        ]
        rates = [candidate.config.learning_rate for candidate in search.candidates]
        update = f"{search.decision_update:,}"
        rows.append([name, f"{rates[0]:g} to {rates[-1]:g}", update, "; ".join(errors)])
    return format_rows(["Condition", "Rates tried", "Decided at", "Rate: validation error"], rows)


def format_remedies(contents: Contents) -> str:
    """Return both initializations' errors at their best rates, and the gap, for each remedy."""
    pairs: dict[str, dict[str, Condition]] = defaultdict(dict)
    conditions = contents.index.chosen_conditions
    for condition in sorted(conditions, key=lambda c: names.get_sort_key(c.config)):
        config = condition.config
        pairs[config.compute_hash("init", "lr", "seed")][config.init.name] = condition
    complete_pairs = [(p["standard"], p["normalized"]) for p in pairs.values() if len(p) == 2]
    rows = []
    for pair in complete_pairs:
        config = pair[0].config
        errors = [get_error("", condition, config.update_count) for condition in pair]
        cells = [
            f"{error.mean:.1f} ({condition.config.learning_rate:g})"
            for error, condition in zip(errors, pair, strict=True)
        ]
        gap = subtract_errors(*errors)
        gap_text = f"{gap.mean:.1f} ({gap.low:.1f} to {gap.high:.1f})".replace("-", "−")
        optimizer = names.format_setting_value("optimizer", config.optimizer.name)
        flags = ["yes" if flag else "" for flag in (config.norm == "layer", config.residual)]
        rows.append([names.capitalize_first(optimizer), *flags, *cells, gap_text])
    header = ["Optimizer", "Layer norm", "Skip connections"]
    return format_rows(
        [*header, "Standard (rate)", "Normalized (rate)", "Gap (95% interval)"], rows
    )


TABLES = {
    "table_1": format_table_1,
    "claims": format_claims,
    "curves": format_curves,
    "variants": format_variants,
    "rectifiers": format_rectifiers,
    "fixed_shapeset": format_fixed_shapeset,
    "cifar": format_cifar,
    "searches": format_searches,
    "remedies": format_remedies,
}
# The tables that don't read results/paper.
RESULT_DIRECTORIES = {"remedies": "results/remedies"}


@cache
def load_contents(directory: Path) -> Contents:
    return Contents(
        RunIndex(group_searches(find_runs(directory)), "", load_svm_result([directory]))
    )


def render_documents() -> dict[Path, str]:
    """Return the text of each document, with its tables regenerated."""

    def replace_table(match: re.Match[str]) -> str:
        contents = load_contents(ROOT / RESULT_DIRECTORIES.get(match[2], "results/paper"))
        return f"{match[1]}\n{TABLES[match[2]](contents)}\n{match[3]}"

    paths = [ROOT / name for name in DOCUMENTS]
    return {path: TABLE_PATTERN.sub(replace_table, path.read_text("utf-8")) for path in paths}


if __name__ == "__main__":
    for path, text in render_documents().items():
        path.write_text(text, "utf-8")

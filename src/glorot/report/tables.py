"""The tables of test errors: table.csv, one table per comparison, and the paper's Table 1."""

import math
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import pandas as pd

from glorot.analysis import paper
from glorot.analysis.results import Comparison, Result
from glorot.config import names
from glorot.config.defaults import find_overrides, get_settings
from glorot.config.serialization import format_value
from glorot.report.formats import Cell, Column, Table

CSV_COLUMNS = [
    *("dataset", "activation", "init", "gain", "bias", "cost", "depth", "width", "batch_size"),
    *("lr", "updates", "seeds", "diverged", "valid_error", "test_error", "chosen", "paper_error"),
    *("difference", "interval_low", "interval_high", "interval", "p_value", "significant"),
    *("paper_final_error", "centered", "measured_at", "note", "condition"),
]
RENAMED_CSV_KEYS = {"gain": "init.gain", "centered": "dataset.centered"}
FINAL_PAPER_HEADING = "Paper at 2.5M"
SHORT_RUN_NOTE = "This is short of the paper's length, so the ranking can still change."
SEED_NOTE = "± is the standard deviation over seeds."
VALIDATION_NOTE = "Each run's error is taken at its best validation point."


def _describe_anomaly(result: Result) -> str:
    if diverged := result.condition.list_diverged_runs(result.update):
        count = f"{len(diverged)} of {result.seed_count} seeds " if result.test_errors else ""
        return count + diverged[0].outcome
    return "at chance" if result.condition.is_at_chance("test", result.update) else ""


def _build_csv_record(result: Result, comparison: Comparison) -> dict[str, Any]:
    config, (low, high, interval_kind) = result.config, result.interval
    paper_error = paper.find_error(config, result.update)
    final_error = paper.find_error(config, paper.FULL_UPDATE_COUNT)
    is_tested = result in comparison.p_values
    settings = get_settings(config)
    return {
        **{k: format_value(v) if isinstance(v, tuple) else v for k, v in settings.items()},
        **{column: settings[key] for column, key in RENAMED_CSV_KEYS.items()},
        "width": format_value(config.width),
        "updates": result.update,
        "seeds": result.seed_count,
        "diverged": result.diverged_count,
        "valid_error": result.condition.get_mean_error("valid", result.update),
        "test_error": result.test_error,
        "chosen": result.is_chosen,
        "paper_error": paper_error and paper_error.value,
        "difference": paper_error and result.test_error - paper_error.value,
        "interval_low": low,
        "interval_high": high,
        "interval": interval_kind.value,
        "p_value": comparison.p_values.get(result, math.nan),
        "significant": comparison.is_significant(result) if is_tested else None,
        "paper_final_error": final_error and final_error.value,
        "measured_at": "last update" if config.dataset.is_infinite else "best validation point",
        "note": _describe_anomaly(result),
        "condition": config.compute_hash("seed"),
    }


def build_frame(comparisons: list[Comparison]) -> pd.DataFrame:
    """Return table.csv: the fixed columns, then one for every other overridden setting."""
    pairs = [(result, comparison) for comparison in comparisons for result in comparison.results]
    keys = {key for result, _ in pairs for key in find_overrides(result.config)}
    extra_columns = sorted(keys - {*CSV_COLUMNS, *RENAMED_CSV_KEYS.values()})
    records = [_build_csv_record(*pair) for pair in pairs]
    return pd.DataFrame(records, columns=CSV_COLUMNS + extra_columns)


def _build_error_cell(result: Result, comparison: Comparison) -> Cell:
    if not result.test_errors:
        return Cell("", "diverged")
    marks = [] if result.seed_deviation is None else [f"± {result.seed_deviation:.2f}"]
    if comparison.is_significant(result):
        marks.append("*")
    is_lowest = bool(comparison.p_values) and result is comparison.lowest
    return Cell(f"{result.test_error:.2f}", " ".join(marks), is_lowest)


def _build_p_value_cell(result: Result, comparison: Comparison) -> Cell:
    p_value = comparison.p_values.get(result)
    return Cell("" if p_value is None else "< 0.001" if p_value < 0.001 else f"{p_value:.3f}")


def _list_test_notes(comparisons: list[Comparison], reference: str) -> list[str]:
    results = [(result, each) for each in comparisons for result in each.results]
    notes = [SEED_NOTE] if any(r.seed_deviation is not None for r, _ in results) else []
    level = f"p < {paper.SIGNIFICANCE_LEVEL}"
    if any(comparison.is_significant(result) for result, comparison in results):
        notes.append(f"* differs from {reference} at {level}, by more than the training noise.")
    elif any(comparison.p_values for comparison in comparisons):
        notes.append(f"No error differs significantly from {reference}.")
    return notes


def _list_displayed_results(comparison: Comparison) -> list[Result]:
    """Return the chosen and diverged learning rates, and others if the chosen one is absent."""
    covered = {r.config.compute_hash("lr", "seed") for r in comparison.results if r.is_chosen}
    return [
        result
        for result in comparison.results
        if result.is_chosen
        or result.diverged_count
        or result.config.compute_hash("lr", "seed") not in covered
    ]


def _build_paper_columns(results: list[Result], update: int) -> list[Column]:
    errors = [paper.find_error(result.config, update) for result in results]
    differences = [
        f"{result.test_error - error.value:+.2f}" if error and result.test_errors else ""
        for result, error in zip(results, errors, strict=True)
    ]
    columns = [
        Column("Paper", [Cell(str(error or "")) for error in errors]),
        Column("Difference", list(map(Cell, differences)), is_in_latex=False),
    ]
    if update < paper.FULL_UPDATE_COUNT:
        finals = [paper.find_error(result.config, paper.FULL_UPDATE_COUNT) for result in results]
        cells = [Cell(str(error or "")) for error in finals]
        columns.append(Column(FINAL_PAPER_HEADING, cells, is_in_latex=False))
    return columns


def _build_table(comparison: Comparison, include_unchosen: bool) -> Table:
    """Return a comparison as a table with one row per condition, without its empty columns."""
    update = comparison.update
    results = comparison.results if include_unchosen else _list_displayed_results(comparison)
    if not set(paper.TABLE_1_CONDITIONS) <= {paper.get_condition_name(r.config) for r in results}:
        results = sorted(results, key=lambda result: names.get_sort_key(result.config))
    comparison = replace(comparison, results=results)
    configs = [result.config for result in results]
    row_names = names.name_configs(configs, ("lr", "seed"))
    learning_rates, intervals = [], []
    for result, name in zip(results, row_names, strict=True):
        mark = "(chosen)" if result.is_chosen and row_names.count(name) > 1 else ""
        mark = mark if result.is_chosen or include_unchosen else "(not chosen)"
        learning_rates.append(Cell(f"{result.config.learning_rate:g}", mark))
        low, high, _ = result.interval
        intervals.append(Cell(f"{low:.2f}", f"to {high:.2f}") if result.test_errors else Cell(""))
    name_cells = list(map(Cell, row_names))
    learning_rate_column = Column("Learning rate", learning_rates, is_numeric=False)
    is_learning_rate_study = len(results) > 1 and len(set(row_names)) == 1
    columns = [
        learning_rate_column
        if is_learning_rate_study
        else Column("Condition", name_cells, is_numeric=False),
        Column("Test error (%)", [_build_error_cell(result, comparison) for result in results]),
        Column("95% interval", intervals, is_in_latex=False),
        Column(
            "p",
            [_build_p_value_cell(r, comparison) for r in results],
            is_numeric=False,
            is_in_latex=False,
        ),
        *_build_paper_columns(results, update),
        *([] if is_learning_rate_study else [learning_rate_column]),
        Column("Seeds", [_build_seed_cell(result) for result in results]),
        Column(
            "Note",
            [Cell(_describe_anomaly(r)) for r in results],
            is_numeric=False,
            is_in_latex=False,
        ),
    ]
    notes = _list_test_notes([comparison], "the lowest error")
    if not configs[0].dataset.is_infinite:
        notes.insert(0, VALIDATION_NOTE)
    if paper_errors := [e for config in configs if (e := paper.find_error(config, update))]:
        notes.append("The paper is Glorot and Bengio (2010).")
        if any(error.is_from_figure for error in paper_errors):
            notes.append("Its values without two decimals are read off its Figure 11 (±1).")
    notes.append(f"Chance is {results[0].condition.chance_error:.1f}%.")
    screen_notes = []
    if any(len(result.test_errors) == 1 for result in results):
        screen_notes.append("With one seed, the interval leaves out the variation between seeds.")
    if update < paper.FULL_UPDATE_COUNT and any(map(paper.get_condition_name, configs)):
        screen_notes.append(SHORT_RUN_NOTE)
    dataset_name = re.sub(r"[^a-z0-9]+", "-", names.get_dataset_title(configs[0]).lower())
    return Table(
        f"{names.describe_shared_settings(configs)}: test error after {update:,} updates",
        f"{dataset_name.strip('-')}-{update}",
        [column for column in columns if any(map(str, column.cells))],
        notes,
        screen_notes,
    )


def build_tables(comparisons: list[Comparison], include_unchosen: bool = False) -> list[Table]:
    """Return one table per comparison, each with a unique title and label.

    Args:
        comparisons: As returned by `build_comparisons`.
        include_unchosen: Whether to list the learning rates that were not chosen.
    """
    tables = [_build_table(comparison, include_unchosen) for comparison in comparisons]
    indices_by_label = defaultdict(list)
    for index, table in enumerate(tables):
        indices_by_label[table.label].append(index)
    # Test sets can share a name, as a file does before and after an edit.
    for indices in (each for each in indices_by_label.values() if len(each) > 1):
        for number, index in enumerate(indices, 1):
            digest = comparisons[index].results[0].config.dataset.digest
            suffix = f" ({names.describe_setting('dataset.digest', digest)})" if digest else ""
            title, label = tables[index].title + suffix, f"{tables[index].label}-{number}"
            tables[index] = replace(tables[index], title=title, label=label)
    return tables


def _build_seed_cell(result: Result) -> Cell:
    """Return the seed count, so that a mean over the seeds that did not diverge says so."""
    if result.diverged_count and result.test_errors:
        return Cell(str(len(result.test_errors)), f"of {result.seed_count}")
    return Cell(str(result.seed_count))


def select_paper_comparisons(comparisons: list[Comparison]) -> list[Comparison]:
    """Return the columns of Table 1: per data set, a comparison among the paper's five conditions.

    `_rank_paper_column` selects each one's update, and its values of the settings that the paper
    leaves unstated. A condition that stopped earlier is included if it had fitted its training set.
    """
    groups: dict[tuple[str, object], dict[int, list[Result]]] = defaultdict(dict)
    for result in (result for comparison in comparisons for result in comparison.results):
        config, name = result.config, paper.get_condition_name(result.config)
        if name in paper.TABLE_1_CONDITIONS and result.is_chosen and result.test_errors:
            key = config.dataset.name, tuple(find_overrides(config).items())
            groups[key].setdefault(result.update, []).append(result)
    candidates: dict[str, list[Comparison]] = defaultdict(list)
    for (dataset, _), by_update in groups.items():
        last_results = {r.condition: r for update in sorted(by_update) for r in by_update[update]}
        fitted = [r for condition, r in last_results.items() if condition.is_fitted(r.update)]
        candidates[dataset] += [
            Comparison(update, results + [each for each in fitted if each.update < update])
            for update, results in by_update.items()
            if Comparison(update, results).has_final_result
        ]
    return [max(candidates[d], key=_rank_paper_column) for d in paper.TABLE_1 if candidates[d]]


def _rank_paper_column(column: Comparison) -> tuple[int, ...]:
    results = column.results
    unfitted_count = sum(not result.condition.is_fitted(result.update) for result in results)
    return (
        any(column.update in result.condition.finished_updates for result in results),
        len(results),
        not find_overrides(results[0].config),
        -unfitted_count,
        column.update if unfitted_count else 0,
        sum(result.update == column.update for result in results),
        column.update,
    )


def build_paper_table(comparisons: list[Comparison]) -> Table:
    """Return Table 1 for the result of `select_paper_comparisons`, ours beside the paper's."""
    by_name = [{paper.get_condition_name(r.config): r for r in c.results} for c in comparisons]
    row_names = [name for name in paper.TABLE_1_CONDITIONS if any(name in c for c in by_name)]
    columns, lengths = [Column("Condition", list(map(Cell, row_names)), is_numeric=False)], []
    for comparison, results in zip(comparisons, by_name, strict=True):
        config, update = comparison.results[0].config, comparison.update
        title = names.get_dataset_title(config)
        ours = [
            _build_error_cell(results[n], comparison) if n in results else Cell("")
            for n in row_names
        ]
        columns.append(Column("Ours", ours, title))
        heading = "Paper"
        if config.dataset.name == "shapeset" and update in paper.FIGURE_11_UPDATES[:-1]:
            index = paper.FIGURE_11_UPDATES.index(update)
            cells = [Cell(f"{paper.FIGURE_11_ERRORS[name][index]:g}") for name in row_names]
            columns.append(Column("Paper, Figure 11", cells, title))
            heading = FINAL_PAPER_HEADING
        published = paper.TABLE_1[config.dataset.name]
        columns.append(Column(heading, [Cell(f"{published[n]:.2f}") for n in row_names], title))
        details = [names.describe_setting(*item) for item in find_overrides(config).items()]
        if (shortest := min(result.update for result in comparison.results)) < update:
            details.append(f"or from {shortest:,} for runs that had fitted the training set")
        if not config.dataset.is_infinite:
            details.append("at the best validation point")
        lengths.append(f"{update:,} updates on {title}" + "".join(f", {d}" for d in details))
    notes = [
        "N is normalized initialization.",
        f"Ours are after {'; '.join(lengths)}.",
        f"The paper's Table 1 is after {paper.FULL_UPDATE_COUNT:,} updates.",
        *_list_test_notes(comparisons, "the lowest error in its column"),
    ]
    for comparison in comparisons:
        notes += [
            f"{paper.get_condition_name(result.config)}: {_describe_anomaly(result)}."
            for result in comparison.results
            if result.diverged_count
        ]
    return Table(
        "Test error in %, beside Table 1 of Glorot and Bengio (2010)", "table1", columns, notes
    )

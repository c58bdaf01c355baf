"""The results that commands print to the terminal."""

from collections.abc import Iterable

from glorot.analysis import paper
from glorot.analysis.ranking import LearningRateSearch, group_searches
from glorot.analysis.results import build_comparisons
from glorot.config.names import name_configs
from glorot.report.formats import format_text
from glorot.report.tables import SHORT_RUN_NOTE, build_tables
from glorot.storage.layout import RunStatus
from glorot.storage.run import Run


def describe_searches(searches: list[LearningRateSearch]) -> list[str]:
    """Return one line on the outcome of each search that has several candidates."""
    searches = [search for search in searches if len(search.candidates) > 1]
    search_names = name_configs([s.candidates[0].config for s in searches], ("lr", "seed"))
    return [f"{n}: {s.describe_outcome()}" for n, s in zip(search_names, searches, strict=True)]


def describe_incomplete_schedules(runs: Iterable[Run]) -> list[str]:
    """Return a line on the runs that no table lists because their decay has not ended, if any."""
    count = sum(
        run.status != RunStatus.DIVERGED and run.updates < (run.config.schedule.horizon or 0)
        for run in runs
    )
    subject = "1 run is" if count == 1 else f"{count} runs are"
    line = f"{subject} short of schedule.updates, and not compared until extended to it."
    return [line] if count else []


def format_comparison(runs: list[Run], updates: Iterable[int]) -> str:
    """Return the tables of `runs` at each of `updates`, and the outcome of each rate search."""
    searches = group_searches(runs)
    tables = map(
        format_text, build_tables(build_comparisons(searches, updates), include_unchosen=True)
    )
    lines = [
        "\n\n".join(tables),
        *describe_searches(searches),
        *describe_incomplete_schedules(runs),
    ]
    return "\n".join(filter(None, lines))


def format_paper_reference(run: Run) -> list[str]:
    """Return lines that quote the paper's errors for a finished run, if it follows the protocol."""
    lines = []
    if error := paper.find_error(run.config, run.updates):
        source = "read off its Figure 11, ±1" if error.is_from_figure else "as published"
        lines.append(f"The paper's at that point: {error}% ({source})")
    final_error = paper.find_error(run.config, paper.FULL_UPDATE_COUNT)
    if final_error and run.updates < paper.FULL_UPDATE_COUNT:
        length = f"{paper.FULL_UPDATE_COUNT:,} updates"
        lines += [f"The paper's final result, after {length}: {final_error}%", SHORT_RUN_NOTE]
    return lines

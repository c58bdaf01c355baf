"""Write the report of one or more directories of runs."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
import pandas as pd

from glorot.analysis.ranking import group_searches
from glorot.analysis.svm import load_svm_result
from glorot.config import names
from glorot.errors import UserError
from glorot.report import formats, tables, text
from glorot.report.claims.verdicts import Evaluation
from glorot.report.contents import Contents
from glorot.report.figures.catalog import FIGURES, Section
from glorot.report.figures.rendering import RenderedFigure, render_figures
from glorot.report.run_index import RunIndex
from glorot.storage.layout import list_run_directories
from glorot.storage.reader import find_runs
from glorot.storage.run import Run
from glorot.utils.files import lock_directory, write_atomically


def write_report(directories: Sequence[Path], output_directory: Path | None = None) -> Path:
    """Write report.html, the tables, the claims and the figures.

    Args:
        directories: Searched recursively for runs.
        output_directory: Where to write. The default is the first of `directories`.

    Returns:
        The path of report.html.

    Raises:
        UserError: A directory has no runs, or `output_directory` can't be written.
    """
    runs = _load_runs(directories)
    # Suggested commands spell the directory as the runs did, unless it has moved since.
    spellings = (run.config.output_directory for run in runs)
    run_root = next(
        (each for each in spellings if Path(each).resolve() == directories[0].resolve()),
        str(directories[0]),
    )
    contents = Contents(RunIndex(group_searches(runs), run_root, load_svm_result(directories)))
    output_directory = output_directory or directories[0]
    figure_directory = output_directory / "figures"
    try:
        figure_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Can't create {figure_directory}: {error.strerror}.") from error
    with (
        lock_directory(output_directory),  # two sweeps into one directory can finish together
        render_figures(FIGURES, contents.index, figure_directory) as figures,
    ):
        for name, content in _format_tables(contents).items():
            write_atomically(output_directory / name, content.encode())
        page = _render_page(contents, list(figures), runs)
        write_atomically(output_directory / "report.html", page.encode())
    return output_directory / "report.html"


def _load_runs(directories: Sequence[Path]) -> list[Run]:
    for directory in directories:
        if not list_run_directories(directory):
            raise UserError(
                f"{directory} has no runs. To train some: "
                f"glorot run -m experiment=demo out={directory}"
            )
    if runs := find_runs(*directories):
        return runs
    raise UserError(f"No run in {', '.join(map(str, directories))} can be read.")


def _format_tables(contents: Contents) -> dict[str, str]:
    """Return the content of each table file, by name."""
    leading, others = contents.leading_tables, contents.other_tables
    return {
        "table.csv": formats.format_csv(tables.build_frame(contents.comparisons)),
        "table.md": "\n".join(map(formats.format_markdown, leading + others)),
        "table.tex": "\n".join([formats.LATEX_HEADER, *map(formats.format_latex, leading)]),
        "claims.csv": formats.format_csv(_build_claims_frame(contents.evaluations)),
    }


def _build_claims_frame(evaluations: list[Evaluation]) -> pd.DataFrame:
    rows = [
        (e.claim.number, e.verdict.value, e.claim.statement, e.claim.criterion, e.evidence)
        for e in evaluations
    ]
    return pd.DataFrame(rows, columns=["claim", "verdict", "statement", "criterion", "evidence"])


def _render_page(contents: Contents, figures: list[RenderedFigure], runs: list[Run]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("glorot.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    runs = sorted(runs, key=lambda run: names.get_sort_key(run.config))
    configs = [run.config for run in runs]
    return environment.get_template("page.html.jinja").render(
        contents=contents,
        drawn=[figure for figure in figures if figure.png_base64],
        missing=[figure for figure in figures if figure.missing_command],
        Section=Section,
        search_notes=text.describe_searches(contents.index.searches),
        schedule_notes=text.describe_incomplete_schedules(runs),
        shared_settings=names.describe_shared_settings(configs),
        named_runs=list(zip(names.name_configs(configs), runs, strict=True)),
    )

"""Figures of test errors over training."""

from contextlib import suppress

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glorot.analysis import paper
from glorot.analysis.condition import Condition
from glorot.config import names
from glorot.plots import curves, style
from glorot.report.run_index import RECTIFIERS, MissingRunsError, NotApplicableError, RunIndex
from glorot.storage.run import Run

# The three curves that overlap, softsign, softsign N and tanh N, have the most distinct hues.
PAPER_COLORS = {
    name: style.CATEGORY_COLORS[index]
    for name, index in zip(paper.CONDITIONS, (2, 0, 3, 1, 7, 4, 6), strict=True)
}
NON_RECTIFIERS = ("sigmoid", "tanh", "softsign", "linear")


def _find_paper_conditions(index: RunIndex) -> dict[str, Condition]:
    """Return the trained conditions that the paper names, in the reference's context."""
    conditions = {}
    for name in paper.CONDITIONS if index.searches else ():
        with suppress(MissingRunsError):
            conditions[name] = index.find_paper_condition(name, 1)
    return conditions


def _draw_paper_curves(axes: Axes, index: RunIndex) -> list[curves.Curve]:
    drawn, batch_size = [], index.reference.batch_size
    for name, condition in _find_paper_conditions(index).items():
        drawn += curves.group_curves(condition.runs, curves.select_metric("test_error"))
        drawn[-1].draw(axes, PAPER_COLORS[name], name, x_scale=batch_size)
    title = names.describe_shared_settings([c.config for c in drawn], ["activation", "init"])
    axes.set_title(style.escape_math(title), loc="left")
    axes.set_ylabel("Test error (%)")
    return drawn


def plot_shapeset_errors(index: RunIndex) -> Figure:
    """Plot Figure 11, with the paper's curves as markers where the runs follow its protocol."""
    index = index.select_dataset("shapeset")
    conditions = _find_paper_conditions(index)
    if not conditions:
        raise MissingRunsError(f"glorot run -m experiment=figure11 {index.output_override}")
    figure, ((axes,),) = style.create_figure(1, 1, (5.8, 5.0))
    drawn = _draw_paper_curves(axes, index)
    batch_size, longest = index.reference.batch_size, max(c.max_update for c in conditions.values())
    updates = np.array([update for update in paper.FIGURE_11_UPDATES if update <= longest])
    if updates.size and paper.get_condition_name(drawn[0].config):
        marker = {"linestyle": "", "marker": "o", "markeredgecolor": "white", "markersize": 7}
        for name in conditions:
            errors = paper.FIGURE_11_ERRORS[name][: len(updates)]
            axes.plot(updates * batch_size, errors, color=PAPER_COLORS[name], zorder=3, **marker)
        axes.plot([], [], color=style.REFERENCE_COLOR, label="The paper (±1)", **marker)
        axes.set(ylim=(max(0, 0.9 * axes.dataLim.ymin - 2), 88), xmargin=0.02)
    else:
        curves.fit_axes(axes, drawn, x_scale=batch_size)
    curves.draw_chance_line(axes, drawn[0].runs[0])
    style.format_count_axis(axes, "Examples seen")
    figure.legend(
        loc="outside lower center", ncols=5, handlelength=1.4, columnspacing=1, fontsize=11
    )
    return figure


def plot_finite_errors(index: RunIndex) -> Figure:
    """Plot Figure 12, with a y axis that separates results which differ by tenths of a point."""
    indexes = [index.select_dataset(name) for name in ("mnist", "cifar10")]
    indexes = [each for each in indexes if _find_paper_conditions(each)]
    if not indexes:
        overrides = f"experiment=table1 dataset=mnist,cifar10 {index.output_override}"
        raise MissingRunsError(f"glorot run -m {overrides}")
    figure, grid = style.create_figure(len(indexes), 1, (7.4, 4.0))
    for axes, each in zip(grid.flat, indexes, strict=True):
        drawn = _draw_paper_curves(axes, each)
        final_errors = [curve.values.iloc[-1].mean() for curve in drawn]
        lowest = min(curve.values.min(axis=None) for curve in drawn)
        if max(final_errors) < 3 * lowest:
            axes.set_ylim(0.9 * lowest, min(100, 1.75 * max(final_errors)))
        else:
            curves.fit_axes(axes, drawn, x_scale=each.reference.batch_size)
        curves.draw_chance_line(axes, drawn[0].runs[0])
        style.format_count_axis(axes, "Examples seen")
    style.add_legend(figure)
    return figure


def plot_all_errors(index: RunIndex) -> Figure:
    """Plot each condition at its best learning rate, or every rate where they are the study."""
    conditions = [
        candidate
        for search in index.searches
        for candidate in search.candidates
        if index.is_learning_rate_study or search.best_candidate in (candidate, None)
    ]
    runs = [run for condition in conditions for run in condition.runs if any(run.measured_updates)]
    if not runs:
        raise NotApplicableError
    is_one_per_search = len(conditions) == len(index.searches) > 1
    return curves.plot_learning_curves(runs, ignored_keys=["lr"] if is_one_per_search else [])


def _get_dead_percentages(run: Run) -> pd.Series:
    return 100 * run.layers.groupby("update")["dead"].mean()


def plot_rectifiers(index: RunIndex) -> Figure:
    """Plot test error above dead units, with one column per rectifier, custom ones included."""
    runs = [
        run
        for condition in sorted(index.chosen_conditions, key=lambda c: names.get_sort_key(c.config))
        for run in condition.runs
        if run.config.depth and any(run.measured_updates)
        if run.config.activation.name not in NON_RECTIFIERS
        if names.get_test_set_key(run.config) == names.get_test_set_key(index.reference)
    ]
    if not any(r.config.activation.name in RECTIFIERS or r.layers["dead"].any() for r in runs):
        raise index.build_missing_error({"experiment": "rectifiers"})
    # A few long runs would compress the rest into the left edge, so the axis ends at the median.
    lengths = sorted(max(run.measured_updates) for run in runs)
    return _plot_by_activation([run.truncate(lengths[len(lengths) // 2]) for run in runs])


def _plot_by_activation(runs: list[Run]) -> Figure:
    errors = curves.group_curves(runs, curves.select_metric("test_error"))
    selections = names.find_distinguishing_settings([c.config for c in errors], ("lr", "seed"))
    labels = [
        names.join_phrases({key: value for key, value in selection.items() if key != "activation"})
        for selection in selections
    ]
    distinct_labels = list(dict.fromkeys(labels))
    colors = dict(
        zip(distinct_labels, style.get_category_colors(len(distinct_labels)), strict=True)
    )
    activations = list(dict.fromkeys(curve.config.activation.name for curve in errors))
    size = (2.0 + 2.4 / len(activations), 2.7)
    figure, grid = style.create_figure(2, len(activations), size, sharex=True, sharey="row")
    for curve, label in zip(errors, labels, strict=True):
        top, bottom = grid[:, activations.index(curve.config.activation.name)]
        legend_label = label or ("Default" if len(distinct_labels) > 1 else "")
        curve.draw(top, colors[label], legend_label)
        curves.Curve(curve.runs, _get_dead_percentages).draw(bottom, colors[label], legend_label)
    curves.fit_axes(grid[0, 0], errors)
    for (top, bottom), name in zip(grid.T, activations, strict=True):
        top.set_title(style.escape_math(names.join_phrases({"activation": name})), loc="left")
        style.format_count_axis(bottom, "Updates", max_tick_count=3)
    max_dead = max(1, *(axes.dataLim.ymax for axes in grid[1]))
    grid[0, 0].set_ylabel("Test error (%)")
    grid[1, 0].set(ylabel="Dead units (%)", ylim=(-0.04 * max_dead, 1.06 * max_dead))
    title = names.describe_shared_settings([curve.config for curve in errors], ["activation"])
    figure.suptitle(style.escape_math(title), wrap=True)
    style.add_legend(figure)
    return figure

"""Figures of layer statistics. Each panel shows one run: its condition's longest."""

import textwrap
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glorot.analysis import paper
from glorot.config import names
from glorot.config.defaults import find_overrides
from glorot.config.grid import UPDATES_PER_EPOCH
from glorot.config.schema import RunConfig
from glorot.plots import layers, style
from glorot.report.run_index import MissingRunsError, NotApplicableError, RunIndex
from glorot.storage.run import Run

TANH_INITS = ("Tanh", "Tanh N")
STANDARD_INIT = ("Tanh", "Softsign")
EARLY_UPDATE_COUNT = 100_000


def _find_runs(index: RunIndex, condition_names: Sequence[str], is_trained: bool) -> list[Run]:
    """Return one run of each of the paper's conditions, in the reference's context."""
    if not index.reference.depth:
        raise NotApplicableError
    try:
        conditions = [index.find_paper_condition(name) for name in condition_names]
        if not is_trained or all(condition.max_update for condition in conditions):
            return [condition.longest_run for condition in conditions]
    except MissingRunsError:
        pass
    activations, inits, _ = zip(*(paper.CONDITIONS[name] for name in condition_names), strict=True)
    raise index.build_missing_error(
        {
            "activation": ",".join(dict.fromkeys(activations)),
            "init": ",".join(dict.fromkeys(inits)),
            "updates": paper.FULL_UPDATE_COUNT if is_trained else 0,
        }
    )


def _get_title(run: Run, *details: str) -> str:
    settings = names.find_shared_settings([run.config], ["dataset"])
    return textwrap.fill(", ".join([names.join_phrases(settings), *details]), 64)


def _create_training_panels(runs: list[Run], label: str) -> tuple[Figure, list[tuple[Axes, Run]]]:
    """Create one panel per run on shared axes, and truncate the runs to their common length."""
    size = (7.4, 3.1 if len(runs) > 1 else 4.0)
    figure, grid = style.create_figure(len(runs), 1, size, sharex=True, sharey=True)
    length = min(max(run.measured_updates) for run in runs)
    for axes, run in zip(grid.flat, runs, strict=True):
        title = _get_title(run, names.describe_setting("lr", run.config.learning_rate))
        axes.set_title(style.escape_math(title), loc="left")
        axes.set_ylabel(label)
    return figure, [(axes, run.truncate(length)) for axes, run in zip(grid.flat, runs, strict=True)]


def plot_sigmoid_activations(index: RunIndex) -> Figure:
    """Plot each layer's mean on a logarithmic axis for the early collapse, and then in full."""
    try:
        run = index.find_paper_condition("Sigmoid, depth 4", 1).longest_run
    except MissingRunsError:
        (run,) = _find_runs(index, ["Sigmoid"], is_trained=True)
    is_long = run.updates > 2 * EARLY_UPDATE_COUNT
    figure, (row,) = style.create_figure(
        1, 2 if is_long else 1, (4.2 if is_long else 7.4, 3.8), sharey=True
    )
    early = run.truncate(EARLY_UPDATE_COUNT) if is_long else run
    row[0].set(xscale="log", ylim=(-0.03, 1.03), ylabel="Activation: mean ± std")
    for axes, table in zip(row, (early.layers.query("update > 0"), run.layers), strict=False):
        for rows, line in layers.group_by_layer(table):
            x, mean, std = rows["update"], rows["act_mean"], rows["act_std"]
            axes.plot(x, mean, **line)
            axes.fill_between(x, mean - std, mean + std, color=line["color"], alpha=0.13, lw=0)
        style.format_count_axis(axes, "Updates (logarithmic)" if axes is row[0] else "Updates")
    learning_rate = names.describe_setting("lr", run.config.learning_rate)
    figure.suptitle(style.escape_math(_get_title(run, learning_rate)))
    style.add_legend(figure)
    return figure


def _plot_spread(runs: list[Run], label: str, std_column: str, has_percentile: bool) -> Figure:
    figure, panels = _create_training_panels(runs, label)
    is_long = panels[0][1].updates >= 10 * UPDATES_PER_EPOCH
    for axes, run in panels:
        for rows, line in layers.group_by_layer(run.layers):
            x = rows["update"] / (UPDATES_PER_EPOCH if is_long else 1)
            axes.plot(x, rows[std_column], **line)
            axes.plot(x, -rows[std_column], color=line["color"])
            for sign in (1, -1) if has_percentile else ():
                axes.plot(x, sign * rows["act_p98"], ":", color=line["color"], linewidth=1.4)
    style.format_count_axis(
        axes, f"Epochs of {UPDATES_PER_EPOCH:,} updates" if is_long else "Updates"
    )
    if has_percentile:
        axes.plot([], [], color=style.REFERENCE_COLOR, label="± std")
        axes.plot([], [], ":", color=style.REFERENCE_COLOR, label="± 98th percentile")
    style.add_legend(figure)
    return figure


def plot_activation_spread(condition_names: Sequence[str], index: RunIndex) -> Figure:
    runs = _find_runs(index, condition_names, is_trained=True)
    return _plot_spread(runs, "Activation value", "act_std", has_percentile=True)


def plot_weight_gradient_spread(index: RunIndex) -> Figure:
    runs = _find_runs(index, TANH_INITS, is_trained=True)
    return _plot_spread(runs, "Weight gradient: ± std", "weight_grad_std", has_percentile=False)


def plot_final_histograms(index: RunIndex) -> Figure:
    panels = []
    for run in _find_runs(index, STANDARD_INIT, is_trained=True):
        update = max(run.histograms)
        panels.append((_get_title(run, f"after {update:,} updates"), run.histograms[update]))
    return layers.plot_histograms(panels, ("activations",))


def plot_initial_histograms(quantity: str, index: RunIndex) -> Figure:
    runs = _find_runs(index, TANH_INITS, is_trained=False)
    return layers.plot_histograms([(_get_title(r), r.histograms[0]) for r in runs], (quantity,))


def predict_variances(run: Run) -> tuple[list[float], list[float]]:
    """Return equations 5 and 6 per hidden layer. The gradients' are relative to the top layer's."""
    n_in, n_out = np.array(list(pairwise([run.encoding.size, *run.config.widths]))).T
    weight_variance = 1 / (3 * n_in) if run.config.init.name == "standard" else 2 / (n_in + n_out)
    forward = run.summary["input_mean_square"] * np.cumprod(n_in * weight_variance)
    backward = np.cumprod([1, *(n_out * weight_variance)[:0:-1]])[::-1]
    return forward.tolist(), backward.tolist()


def _create_variance_panels() -> tuple[Figure, Axes, Axes]:
    figure, ((forward, backward),) = style.create_figure(1, 2, (4.2, 3.6), sharex=True)
    forward.set(title="Forward pass", ylabel="Activation variance")
    backward.set(title="Backward pass", ylabel="Variance of ∂Cost/∂s")
    return figure, forward, backward


def _finish_variance_panels(figure: Figure) -> Figure:
    for axes in figure.axes:
        style.format_count_axis(axes, "Layer")
        if axes.dataLim.ymax > 0:
            style.set_log_y_axis(axes)
    style.add_legend(figure)
    return figure


def plot_predicted_variances(index: RunIndex) -> Figure:
    runs = _find_runs(index, TANH_INITS, is_trained=False)
    if find_overrides(runs[0].config).keys() & {"norm", "residual"}:
        raise NotApplicableError  # the equations describe a plain network
    figure, forward, backward = _create_variance_panels()
    for run, color in zip(runs, style.CATEGORY_COLORS, strict=False):
        rows, name = run.layers[run.layers["update"] == 0], run.config.init.name.capitalize()
        activations, gradients = predict_variances(run)
        top_variance = rows["backprop_std"].iloc[-1] ** 2
        for axes, column, predicted in (
            (forward, "act_std", activations),
            (backward, "backprop_std", top_variance * np.array(gradients)),
        ):
            axes.plot(rows["layer"], rows[column] ** 2, "o", color=color, label=f"{name}: measured")
            axes.plot(rows["layer"], predicted, "--", color=color, label=f"{name}: equation")
    return _finish_variance_panels(figure)


def plot_initial_variances(index: RunIndex) -> Figure:
    """Plot both variances per layer at update 0, for each distinct network on one test set."""
    test_set = names.get_test_set_key(index.reference)
    # Settings such as the optimizer have no effect at update 0, so equal statistics are drawn once.
    runs_by_statistics: dict[bytes, tuple[RunConfig, pd.DataFrame]] = {}
    for condition in sorted(index.chosen_conditions, key=lambda c: names.get_sort_key(c.config)):
        run = condition.longest_run
        if names.get_test_set_key(run.config) == test_set and run.config.depth > 1:
            rows = run.layers[run.layers["update"] == 0]
            statistics = rows[["act_std", "backprop_std"]].to_numpy(float).tobytes()
            runs_by_statistics.setdefault(statistics, (run.config, rows))
    if not 1 < len(runs_by_statistics) <= 2 * len(style.CATEGORY_COLORS):
        raise NotApplicableError
    configs, tables = zip(*runs_by_statistics.values(), strict=True)
    labels = names.name_configs(configs, ("lr", "seed"))
    figure, forward, backward = _create_variance_panels()
    for rows, label, color in zip(
        tables, labels, style.get_category_colors(len(labels)), strict=True
    ):
        for axes, column in ((forward, "act_std"), (backward, "backprop_std")):
            line = {
                "color": color,
                "markersize": 4,
                "label": style.escape_math(textwrap.fill(label, 40)),
            }
            axes.plot(rows["layer"], rows[column] ** 2, "o-", **line)
    return _finish_variance_panels(figure)

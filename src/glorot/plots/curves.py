"""Learning curves of any list of runs."""

import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glorot.config import names
from glorot.config.defaults import get_settings
from glorot.config.schema import RunConfig
from glorot.errors import UserError
from glorot.plots import style
from glorot.storage.layout import RunStatus
from glorot.storage.run import Run

MAX_CURVE_COUNT = 7  # per panel
MAX_PANEL_COUNT = 18
MAX_LOG_AXIS_UPDATE = 40_000  # up to here, most measurements are spaced logarithmically
METRIC_LABELS = {
    "test_error": "Test error (%)",
    "valid_error": "Validation error (%)",
    "train_loss": "Training cost",
}


@dataclass(frozen=True, eq=False)
class Curve:
    """A quantity over training, for runs that differ only in their seed."""

    runs: list[Run]
    get_series: Callable[[Run], pd.Series]  # indexed by update

    @property
    def config(self) -> RunConfig:
        return self.runs[0].config

    @cached_property
    def values(self) -> pd.DataFrame:
        """One column per run, at the updates where every run that got so far was measured."""
        series = [self.get_series(run) for run in self.runs]
        table = pd.concat(series, axis=1, ignore_index=True).sort_index()
        last_updates = np.array([each.index[-1] for each in series])
        expected_counts = (table.index.to_numpy()[:, None] <= last_updates).sum(axis=1)
        return table[table.count(axis=1) >= expected_counts]

    def draw(self, axes: Axes, color: Any, label: str, x_scale: int = 1) -> None:
        """Draw the mean over seeds against `x_scale` times the update, and the seeds' range."""
        values = self.values
        x, mean = values.index.to_numpy() * x_scale, values.mean(axis=1).to_numpy()
        marker = "o" if np.count_nonzero(x) < 2 else None
        axes.plot(x, mean, color=color, marker=marker, label=style.escape_math(label))
        if len(self.runs) > 1:
            low, high = values.min(axis=1), values.max(axis=1)
            axes.fill_between(x, low, high, color=color, alpha=0.2, linewidth=0)
        if any(run.status == RunStatus.DIVERGED for run in self.runs):
            axes.plot(x[-1:], mean[-1:], "x", color=color, markersize=10, markeredgewidth=2)


def group_curves(runs: Iterable[Run], get_series: Callable[[Run], pd.Series]) -> list[Curve]:
    """Group the measured runs into one curve per condition, in order of first appearance."""
    groups = defaultdict(list)
    for run in runs:
        if run.measured_updates:
            groups[run.config.compute_hash("seed")].append(run)
    return [Curve(group, get_series) for group in groups.values()]


def select_metric(column: str) -> Callable[[Run], pd.Series]:
    """Return a function that gives a run's `column` of metrics.csv, indexed by update."""
    return lambda run: pd.Series(run.metrics[column].to_numpy(float), run.metrics["update"].array)


def split_into_panels(curves: list[Curve], ignored_keys: Collection[str]) -> list[list[Curve]]:
    """Split `curves` by test set, and then by further settings until each panel is readable."""

    def group_by(get_key: Callable[[RunConfig], object]) -> list[list[Curve]]:
        groups = defaultdict(list)
        for curve in curves:
            groups[repr(get_key(curve.config))].append(curve)
        return list(groups.values())

    groups = group_by(names.get_test_set_key)
    if len(groups) == 1:
        if len(curves) <= MAX_CURVE_COUNT:
            return groups
        selections = names.find_distinguishing_settings([c.config for c in curves], ignored_keys)
        splits = [
            group_by(lambda config, key=key: get_settings(config).get(key))  # type: ignore[misc]
            for key in dict.fromkeys(key for selection in selections for key in selection)
        ]
        splits = [split for split in splits if 1 < len(split) <= len(curves) / 2]
        if not splits:
            size = math.ceil(len(curves) / math.ceil(len(curves) / MAX_CURVE_COUNT))
            return [curves[start : start + size] for start in range(0, len(curves), size)]
        groups = min(splits, key=lambda split: max(MAX_CURVE_COUNT, *map(len, split)))
    return [panel for group in groups for panel in split_into_panels(group, ignored_keys)]


def fit_axes(axes: Axes, curves: list[Curve], x_scale: int = 1) -> None:
    """Choose the scales and limits that show `curves` after their initial transient."""
    lengths = [int(curve.values.index[-1]) for curve in curves if len(curve.values)]
    longest = max(lengths, default=0)
    start = longest / 25
    if longest >= 20 and (longest <= MAX_LOG_AXIS_UPDATE or 5 * min(lengths) < longest):
        start = max(1, min(longest / 300, min(filter(None, lengths)) / 10))
        axes.set_xscale("log", nonpositive="mask")
        axes.set_xlim(start * x_scale, longest * x_scale * 1.15)
    visible = [c.values[c.values.index >= min(start, c.values.index.max())] for c in curves]
    values = np.concatenate([table.to_numpy().ravel() for table in visible])
    values = values[np.isfinite(values)]
    if not values.size:
        return
    low, high = values.min(), values.max()
    if low > 0 and high > 8 * low:
        axes.set_ylim(low / 1.15, high * 1.15)
        style.set_log_y_axis(axes)
    else:
        span = high - low or 10
        axes.set_ylim(max(low - 0.06 * span, -0.01 * span), high + 0.06 * span)


def draw_chance_line(axes: Axes, run: Run) -> None:
    """Mark the chance error, if it lies within the y limits."""
    chance, (low, high) = run.summary["chance_error"], axes.get_ylim()
    if low < chance < high:
        axes.axhline(chance, color=style.REFERENCE_COLOR, lw=1, ls="--", zorder=1, label="Chance")


def _select_colors(labels: list[str], all_labels: list[str]) -> list[str]:
    """Return distinct colors for a panel. The first of `all_labels` keep theirs in all panels."""
    fixed = dict(zip(all_labels, style.CATEGORY_COLORS, strict=False))
    used = {fixed.get(label) for label in labels}
    unused = (color for color in style.CATEGORY_COLORS if color not in used)
    return [fixed.get(label) or next(unused) for label in labels]


def _add_legends(figure: Figure, all_axes: list[Axes], is_shared: bool) -> None:
    if is_shared:
        handles, labels = style.collect_legend_entries(all_axes)
        entries = sorted(zip(handles, labels, strict=True), key=lambda pair: pair[1] == "Chance")
        figure.legend(*zip(*entries, strict=True), loc="outside right center", handlelength=1.6)
        return
    for axes in all_axes:
        axes.legend(loc="upper left", bbox_to_anchor=(0, -0.24), fontsize=10, labelspacing=0.25)


@style.use_style()
def plot_curves(
    curves: list[Curve], y_label: str, ignored_keys: Collection[str] = (), has_chance: bool = False
) -> Figure:
    """Draw `curves` in as many panels as they need, labeled by the settings that differ."""
    ignored_keys = ("seed", *ignored_keys)
    all_panels = split_into_panels(curves, ignored_keys)
    panels = all_panels[:MAX_PANEL_COUNT]
    shared = names.find_shared_settings([curve.config for curve in curves], ignored_keys)
    labels = [names.name_configs([c.config for c in panel], ignored_keys) for panel in panels]
    distinct_labels = [label for label, _ in Counter(chain(*labels)).most_common()]
    has_shared_legend = len(distinct_labels) <= len(style.CATEGORY_COLORS)
    height = 3.2 if has_shared_legend else 3.1 + 0.2 * max(map(len, panels))
    size = (7.4, 4.4) if len(panels) == 1 else (3.5, height)
    figure, all_axes = style.create_panels(len(panels), 3, size)
    titles = _name_panels(panels, ignored_keys)
    for axes, panel, panel_labels, title in zip(all_axes, panels, labels, titles, strict=True):
        for curve, label, color in zip(
            panel, panel_labels, _select_colors(panel_labels, distinct_labels), strict=True
        ):
            curve.draw(axes, color, textwrap.fill(label, 40))
        fit_axes(axes, panel)
        if has_chance:
            draw_chance_line(axes, panel[0].runs[0])
        style.format_count_axis(axes, "Updates")
        axes.set_title(style.escape_math(textwrap.fill(title, 34)), loc="left")
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel(y_label)
    _share_y_limits(all_axes, panels)
    heading = names.join_phrases(shared)
    if len(all_panels) > len(panels):
        heading += f" (the first {len(panels)} of {len(all_panels)} panels)"
    figure.suptitle(style.escape_math(textwrap.fill(heading, 80)))
    _add_legends(figure, all_axes, has_shared_legend)
    return figure


def _name_panels(panels: list[list[Curve]], ignored_keys: Collection[str]) -> list[str]:
    """Name each panel by the distinguishing settings that all of its curves have."""
    configs = [curve.config for panel in panels for curve in panel]
    selections = iter(names.find_distinguishing_settings(configs, ignored_keys))
    titles = []
    for panel in panels:
        first, *others = (next(selections) for _ in panel)
        common = {k: v for k, v in first.items() if all(o.get(k) == v for o in others)}
        titles.append(names.join_phrases(common) if len(panels) > 1 else "")
    return titles


def _share_y_limits(all_axes: list[Axes], panels: list[list[Curve]]) -> None:
    """Give the panels of a regular grid on one test set the same y axis."""
    test_sets = {names.get_test_set_key(panel[0].config) for panel in panels}
    if len(test_sets) > 1 or len(panels) == 1 or len(set(map(len, panels))) > 1:
        return
    limits = np.array([axes.get_ylim() for axes in all_axes])
    is_logarithmic = limits.min() > 0 and any(axes.get_yscale() == "log" for axes in all_axes)
    for axes in all_axes:
        axes.set_yscale("linear")
        axes.set_ylim(limits.min(), limits.max())
        if is_logarithmic:
            style.set_log_y_axis(axes)


def plot_learning_curves(
    runs: Iterable[Run], metric: str = "test_error", ignored_keys: Collection[str] = ()
) -> Figure:
    """Plot a metric over training, with one color per condition.

    A line is the mean over seeds, a band is their range, and a cross marks a divergence. Each test
    set has its own panel, and a panel with more than seven curves is split by a setting.

    Args:
        runs: Any runs.
        metric: "test_error", "valid_error" or "train_loss".
        ignored_keys: Settings that the labels do not mention, such as "lr".

    Returns:
        A figure that displays inline in a notebook.

    Raises:
        UserError: `metric` is unknown, or no run has been measured.
    """
    if metric not in METRIC_LABELS:
        raise UserError(f"metric={metric}: expected one of {', '.join(METRIC_LABELS)}.")
    runs = sorted(runs, key=lambda run: names.get_sort_key(run.config))
    curves = group_curves(runs, select_metric(metric))
    if not curves:
        raise UserError("There is nothing to plot: no run has been measured.")
    return plot_curves(curves, METRIC_LABELS[metric], ignored_keys, metric != "train_loss")

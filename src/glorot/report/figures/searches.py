"""Validation error against the learning rate, with one panel per search."""

import textwrap
from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glorot.analysis.ranking import LearningRateSearch
from glorot.config import names
from glorot.plots import style
from glorot.report.run_index import RunIndex

MAX_SEARCH_COUNT, MAX_COLUMN_COUNT, MAX_TICK_COUNT = 32, 4, 5


def plot_searches(index: RunIndex) -> Figure:
    searches = [s for s in index.searches if len(s.candidates) > 1][:MAX_SEARCH_COUNT]
    if not searches:
        raise index.build_missing_error({"experiment": "lr_search"})
    size = (2.7, 2.2) if len(searches) > 2 else (4.4, 3.4)
    figure, all_axes = style.create_panels(len(searches), MAX_COLUMN_COUNT, size)
    updates = sorted({each.update for search in searches for each in search.rounds})
    shades = mpl.colormaps["viridis"](np.linspace(0, 0.85, len(updates)))
    colors = dict(zip(updates, shades, strict=True))
    for update, color in colors.items():  # so that the legend lists them in order
        all_axes[0].plot([], [], "o-", color=color, label=f"{update:,} updates")
    configs = [search.candidates[0].config for search in searches]
    titles = names.name_configs(configs, ("lr", "seed")) if len(searches) > 1 else [""]
    for axes, search, title in zip(all_axes, searches, titles, strict=True):
        _draw_search(axes, search, colors)
        axes.set_title(style.escape_math(textwrap.fill(title, 28)), loc="left", fontsize=11)
    figure.suptitle(style.escape_math(names.describe_shared_settings(configs)), wrap=True)
    figure.supxlabel("Learning rate")
    figure.supylabel("Validation error (%)")
    style.add_legend(figure)
    return figure


def _draw_search(axes: Axes, search: LearningRateSearch, colors: dict[int, Any]) -> None:
    for each in search.rounds:
        learning_rates = [candidate.config.learning_rate for candidate in each.validation_errors]
        errors = list(each.validation_errors.values())
        axes.plot(learning_rates, errors, "o-", color=colors[each.update])
    draw_marker = partial(axes.plot, color="black", fillstyle="none", markersize=13)
    for candidate in search.candidates:
        if candidate.list_diverged_runs():  # it has no error, so it goes along the top
            transform = axes.get_xaxis_transform()
            draw_marker(
                candidate.config.learning_rate, 0.93, "x", transform=transform, label="Diverged"
            )
    if best := search.best_candidate:
        marker, label = ("s", "Best, in doubt") if search.warning else ("o", "Best")
        error = search.rounds[-1].validation_errors[best]
        draw_marker(best.config.learning_rate, error, marker, label=label)
    ticks = [candidate.config.learning_rate for candidate in search.candidates]
    axes.set(xscale="log", xlim=(ticks[0] / 1.4, ticks[-1] * 1.4), ymargin=0.15)
    if len(ticks) > MAX_TICK_COUNT:
        ticks = [float(f"{tick:.1g}") for tick in np.geomspace(ticks[0], ticks[-1], 4)]
    axes.set_xticks(ticks, [_format_tick(tick) for tick in ticks])
    axes.set_xticks([], minor=True)
    axes.locator_params(axis="y", nbins=4)
    axes.tick_params(labelsize=10)


def _format_tick(learning_rate: float) -> str:
    """Use an exponent below 0.001, where adjacent decimal labels would overlap."""
    label = f"{learning_rate:.3g}"
    if float(label) < 0.001:
        return np.format_float_scientific(float(label), trim="-", exp_digits=1)
    return label

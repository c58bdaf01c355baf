"""Test error as a heat map over the two settings that a sweep crosses."""

import math
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from glorot.analysis.results import Comparison, Result, build_comparisons
from glorot.config import names
from glorot.config.defaults import get_settings
from glorot.plots import style
from glorot.report.run_index import RunIndex

MAX_PANEL_COUNT = 6
Coordinate = tuple[tuple[float, str], str]  # a sort key and a tick label
Panel = dict[tuple[Coordinate, ...], Result]  # by row and column


@dataclass(frozen=True)
class Grid:
    """Results that differ in two settings, with one panel per value of all other settings."""

    keys: tuple[str, str]
    panels: list[Panel]

    @property
    def results(self) -> list[Result]:
        return [result for panel in self.panels for result in panel.values()]

    def list_coordinates(self, axis: int) -> list[Coordinate]:
        return sorted({cell[axis] for panel in self.panels for cell in panel})


def _build_grid(
    keys: tuple[str, str], results: list[Result], selections: list[dict[str, Any]]
) -> Grid:
    """Arrange `results` by `keys`. A component's options are part of its row or column."""
    panels: dict[str, Panel] = defaultdict(dict)
    for result, selection in zip(results, selections, strict=True):
        others = {key: value for key, value in selection.items() if key not in keys}
        cell = []
        for key in keys:
            value = get_settings(result.config).get(key)
            options = [option for option in others if names.get_parent_group(option) == key]
            phrases = [names.describe_setting(option, others.pop(option)) for option in options]
            label = ", ".join([names.format_setting_value(key, value), *phrases])
            cell.append((names.get_value_sort_key(value), label))
        panels[repr(others)][tuple(cell)] = result

    def is_crossed(panel: Panel) -> bool:
        """Return False for a single row or column, and for one of each that meet in a cell."""
        return len(panel) >= sum(len(set(axis)) for axis in zip(*panel, strict=True))

    return Grid(keys, list(filter(is_crossed, panels.values()))[:MAX_PANEL_COUNT])


def _list_grids(comparison: Comparison) -> list[Grid]:
    """Return a grid for each pair of settings that the results cross."""
    results = [result for result in comparison.results if result.is_chosen and result.test_errors]
    results.sort(key=lambda result: names.get_sort_key(result.config))
    selections = names.find_distinguishing_settings([r.config for r in results], ("lr", "seed"))
    all_keys = dict.fromkeys(key for selection in selections for key in selection)
    grids = [_build_grid(keys, results, selections) for keys in combinations(all_keys, 2)]
    return [grid for grid in grids if grid.panels]


def plot_error_grid(index: RunIndex) -> Figure:
    """Plot the grid with the most cells, preferring long runs and few panels."""
    comparisons = [each for each in build_comparisons(index.searches) if each.has_final_result]
    grids = [grid for comparison in comparisons for grid in _list_grids(comparison)]
    if not grids:
        settings = {"activation": "sigmoid,tanh,softsign", "init": "standard,normalized"}
        raise index.build_missing_error(settings)
    grid = max(
        grids,
        key=lambda g: (len(g.results) ** 2 * math.log1p(g.results[0].update), -len(g.panels)),
    )
    row_count, column_count = (len(grid.list_coordinates(axis)) for axis in (0, 1))
    size = (1.6 + 1.15 * column_count, 1.1 + 0.5 * row_count)
    figure, all_axes = style.create_panels(len(grid.panels), 2 if column_count < 4 else 1, size)
    # Errors at chance would use up the color scale, so they are gray.
    errors = [r.test_error for r in grid.results if not r.condition.is_at_chance("test", r.update)]
    norm = Normalize(min(errors, default=0), max(errors, default=100))
    configs = [next(iter(panel.values())).config for panel in grid.panels]
    selections = names.find_distinguishing_settings(configs, ("lr", "seed", *grid.keys))
    for axes, panel, selection in zip(all_axes, grid.panels, selections, strict=True):
        _draw_panel(axes, grid, panel, norm)
        axes.set_title(style.escape_math(names.join_phrases(selection)), loc="left")
    shared = names.describe_shared_settings([result.config for result in grid.results])
    title = f"{shared}: test error (%) after {grid.results[0].update:,} updates"
    figure.suptitle(style.escape_math(textwrap.fill(title, round(9 * figure.get_figwidth()))))
    return figure


def _draw_panel(axes: Axes, grid: Grid, panel: Panel, norm: Normalize) -> None:
    rows, columns = grid.list_coordinates(0), grid.list_coordinates(1)
    colors = np.ones((len(rows), len(columns), 4))
    for cell, result in panel.items():
        row, column = rows.index(cell[0]), columns.index(cell[1])
        text = f"{result.test_error:.1f}"
        if result.seed_deviation is not None:
            text += f" ± {result.seed_deviation:.1f}"
        if result.condition.is_at_chance("test", result.update):
            colors[row, column], text = (0.85, 0.85, 0.85, 1), f"{text}\nat chance"
        else:
            colors[row, column] = mpl.colormaps["viridis_r"](0.05 + 0.85 * norm(result.test_error))
        is_dark = colors[row, column, :3] @ (0.3, 0.6, 0.1) < 0.4
        text_color = "white" if is_dark else "black"
        axes.text(column, row, text, ha="center", va="center", color=text_color, fontsize=11)
    axes.imshow(colors, aspect="auto", interpolation="none")
    for axis, key, coordinates, label_width in zip(
        (axes.yaxis, axes.xaxis), grid.keys, (rows, columns), (22, 14), strict=True
    ):
        labels = [style.escape_math(textwrap.fill(label, label_width)) for _, label in coordinates]
        axis.set_ticks(range(len(labels)), labels)
        axis.set_label_text(style.escape_math(names.capitalize_first(names.describe_key(key))))
    axes.grid(False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)

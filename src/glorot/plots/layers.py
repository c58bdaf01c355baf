"""Per-layer figures: scales and histograms at one update, and statistics over training."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from numpy.typing import NDArray

from glorot.diagnostics.columns import BIN_COUNT, QUANTITIES, Histograms
from glorot.plots import style

AXIS_LABELS = {
    "activations": "Activation value",
    "backprop": "Back-propagated gradient ∂Cost/∂s",
    "weight_grads": "Weight gradient ∂Cost/∂W",
    "act_mean": "Activation mean",
    "act_std": "Activation std",
    "saturated": "Saturated values (fraction)",
    "dead": "Dead units (fraction)",
    "backprop_std": "Back-propagated gradient std",
    "weight_grad_std": "Weight gradient std",
}
SCALE_COLUMNS = ("act_std", "backprop_std", "weight_grad_std")
PANEL_SIZE = (4.2, 3.0)
MAX_LINEAR_RANGE_RATIO = 30  # between layers; beyond it, the narrowest histogram is a spike


def group_by_layer(table: pd.DataFrame) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    """Return each layer's rows, with the keyword arguments that style its line."""
    depth = table["layer"].nunique()
    return [(rows, _get_line_style(layer, depth)) for layer, rows in table.groupby("layer")]


@style.use_style()
def plot_inspection(table: pd.DataFrame, histograms: Histograms) -> Figure:
    """Plot one network's standard deviations against the layer, above its histograms."""
    figure, grid = style.create_figure(2, len(QUANTITIES), PANEL_SIZE)
    _draw_scales(grid[0], [("", table)])
    _draw_histograms(grid[1:], [("", histograms)], QUANTITIES)
    style.add_legend(figure)
    return figure


@style.use_style()
def plot_scales(networks: Sequence[tuple[str, pd.DataFrame]]) -> Figure:
    """Plot standard deviations against the layer, with a line for each (label, table)."""
    figure, grid = style.create_figure(1, len(SCALE_COLUMNS), (4.2, 3.4 + 0.25 * len(networks)))
    _draw_scales(grid[0], networks)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower left")
    return figure


@style.use_style()
def plot_histograms(
    networks: Sequence[tuple[str, Histograms]], quantities: Sequence[str] = QUANTITIES
) -> Figure:
    """Plot a row for each (title, histograms) and a column per quantity, on shared value axes."""
    panel_size = (7.0, 2.8) if len(quantities) == 1 else PANEL_SIZE
    figure, grid = style.create_figure(len(networks), len(quantities), panel_size, sharex="col")
    _draw_histograms(grid, networks, quantities)
    style.add_legend(figure)
    return figure


@style.use_style()
def plot_layer_history(table: pd.DataFrame, title: str = "") -> Figure:
    """Plot the main statistics of layers.csv over training, with a line per layer."""
    columns = ("act_mean", "act_std", "saturated", "dead", "backprop_std", "weight_grad_std")
    figure, grid = style.create_figure(2, 3, (4.0, 3.3), sharex=True)
    draw_layer_history(list(grid.flat), table, columns)
    for axes in grid[-1]:
        style.format_count_axis(axes, "Updates")
    figure.suptitle(style.escape_math(title))
    style.add_legend(figure)
    return figure


def draw_layer_history(
    all_axes: Sequence[Axes], table: pd.DataFrame, columns: Sequence[str]
) -> None:
    """Draw one column of layers.csv on each axes, against the update, with a line per layer."""
    lines = group_by_layer(table)
    for axes, column in zip(all_axes, columns, strict=True):
        for rows, line_style in lines:
            marker = "o" if len(rows) == 1 else None
            axes.plot(rows["update"], rows[column], marker=marker, **line_style)
        axes.set_ylabel(AXIS_LABELS[column])
        if column in ("saturated", "dead"):
            axes.set_ylim(-0.02, 1.02)
        elif column in ("backprop_std", "weight_grad_std"):
            _set_log_axis_if_positive(axes)


def _get_line_style(layer: int, depth: int) -> dict[str, Any]:
    label_interval = math.ceil(depth / style.MAX_LEGEND_LAYER_COUNT)
    has_label = layer == depth or (layer - 1) % label_interval == 0
    label = f"Layer {layer}" if has_label else None
    return {"color": style.get_layer_color(layer, depth), "label": label}


def _set_log_axis_if_positive(axes: Axes) -> None:
    if 0 < axes.dataLim.y1 < math.inf:
        style.set_log_y_axis(axes)


def _draw_scales(row: Sequence[Axes], networks: Sequence[tuple[str, pd.DataFrame]]) -> None:
    colors = style.get_category_colors(len(networks))
    for axes, column in zip(row, SCALE_COLUMNS, strict=True):
        for (label, table), color in zip(networks, colors, strict=True):
            marker, label = "o" if len(table) <= 20 else ".", style.escape_math(label)
            axes.plot(table["layer"], table[column], marker=marker, color=color, label=label)
        # At least a decade, so that a level network looks level.
        low, high = axes.dataLim.minposy, axes.dataLim.y1
        if 0 < low <= high < 10 * low:
            center = math.sqrt(low) * math.sqrt(high)
            axes.set_ylim(center / 3.5, center * 3.5)
        _set_log_axis_if_positive(axes)
        axes.set(xlabel="Layer", ylabel=AXIS_LABELS[column])
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def _draw_histograms(
    grid: Any, networks: Sequence[tuple[str, Histograms]], quantities: Sequence[str]
) -> None:
    """Draw a curve per layer, or heat maps if the layers are too many or too different."""
    ranges = [[_list_ranges(histograms, name) for _, histograms in networks] for name in quantities]
    depth = max(histograms.limits.shape[1] for _, histograms in networks)
    for column, quantity, by_network in zip(grid.T, quantities, ranges, strict=True):
        needs_log_axis = any(
            len(widths) and widths.max() > MAX_LINEAR_RANGE_RATIO * widths.min()
            for widths in by_network
        )
        uses_heat_map = needs_log_axis or depth > style.MAX_LEGEND_LAYER_COUNT
        for axes, (_, histograms) in zip(column, networks, strict=True):
            (_draw_heat_map if uses_heat_map else _draw_curves)(axes, histograms, quantity)
            axes.locator_params(axis="x", nbins=9 if len(quantities) == 1 else 4)
        column[-1].set_xlabel(AXIS_LABELS[quantity])
        widths = np.concatenate(by_network)
        for axes in column:
            if not uses_heat_map:
                _add_inset_if_narrow(axes)
            elif len(widths) and widths.max() > MAX_LINEAR_RANGE_RATIO * widths.min():
                _set_symmetric_log_axis(axes, widths.min(), widths.max())
    for axes, (title, _) in zip(grid[:, 0], networks, strict=True):
        axes.set_title(style.escape_math(title), loc="left")


def _list_ranges(histograms: Histograms, quantity: str) -> NDArray[np.float64]:
    """Return the largest absolute value in each layer's histogram, where it is finite."""
    ranges = np.abs(histograms.limits[QUANTITIES.index(quantity)].astype(float)).max(axis=1)
    return np.asarray(ranges[np.isfinite(ranges)])


def _draw_curves(axes: Axes, histograms: Histograms, quantity: str) -> None:
    depth = histograms.limits.shape[1]
    for layer in range(1, depth + 1):
        axes.plot(*histograms.get_curve(quantity, layer), **_get_line_style(layer, depth))
    axes.set_ylim(bottom=0)
    axes.set_ylabel("Density")


def _draw_heat_map(axes: Axes, histograms: Histograms, quantity: str) -> None:
    """Draw a row per layer, with its own bins, shaded by density relative to its peak."""
    limits, densities = (array[QUANTITIES.index(quantity)].astype(float) for array in histograms)
    low, high = np.nan_to_num(limits).T
    edges = np.linspace(low, high, BIN_COUNT + 1, axis=1).repeat(2, axis=0)
    layer_edges = (np.arange(1, len(limits) + 1)[:, None] + [-0.5, 0.5]).reshape(-1, 1)
    shades = np.full((len(edges) - 1, BIN_COUNT), np.nan)  # odd rows join two layers: no height
    shades[::2] = densities / densities.max(axis=1, keepdims=True)
    y = np.broadcast_to(layer_edges, edges.shape)
    axes.pcolormesh(edges, y, shades, cmap="Blues", norm=PowerNorm(0.4, 0, 1), rasterized=True)
    axes.set_ylabel("Layer (darker is denser)")
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.grid(False)


def _set_symmetric_log_axis(axes: Axes, min_range: float, max_range: float) -> None:
    first, last = math.floor(math.log10(min_range)) - 1, math.floor(math.log10(max_range))
    axes.set_xscale("symlog", linthresh=10.0**first, linscale=(last - first) / 4)
    ticks = 10.0 ** np.unique([(first + last) // 2, last])
    is_signed = axes.get_xlim()[0] < -max_range / 1000
    axes.set_xticks([*(-ticks[::-1] if is_signed else []), 0, *ticks])
    axes.xaxis.set_major_formatter("{x:.3g}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.tick_params(axis="x", labelsize=9)


def _add_inset_if_narrow(axes: Axes) -> None:
    """Repeat a panel, enlarged, if the shared axis reduces it to a spike."""
    (left, right), bounds = axes.get_xlim(), axes.dataLim
    if 0 < bounds.width < (right - left) / 10 and bounds.x1 < left + 0.6 * (right - left):
        inset = axes.inset_axes((0.68, 0.25, 0.3, 0.62), yticks=[])
        for line in axes.lines:
            inset.plot(*line.get_data(), color=line.get_color(), linewidth=1.2)
        inset.set_title("Enlarged", fontsize=10)
        inset.locator_params(axis="x", nbins=3)
        inset.tick_params(labelsize=9)
        inset.ticklabel_format(style="plain")

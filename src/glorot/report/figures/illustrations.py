"""Figures that are computed without any run."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from glorot.config.names import join_phrases
from glorot.plots import style
from glorot.report.run_index import NotApplicableError, RunIndex
from glorot.report.surfaces import WEIGHTS, compute_cost_surfaces

Function = Callable[[NDArray[np.float64]], NDArray[np.float64]]
# Closed forms, at the default options, so that the report does not import torch.
BOUNDED_FUNCTIONS: dict[str, Function] = {
    "sigmoid": lambda s: 1 / (1 + np.exp(-s)),
    "tanh": np.tanh,
    "softsign": lambda s: s / (1 + abs(s)),
}
RECTIFIER_FUNCTIONS: dict[str, Function] = {
    "abs": np.abs,
    "prelu": lambda s: np.maximum(s, 0.25 * s),
    "leaky_relu": lambda s: np.maximum(s, 0.01 * s),
    "relu": lambda s: np.maximum(s, 0),
}


def _require_shapeset(index: RunIndex) -> None:
    if index.reference.dataset.name not in ("shapeset", "shapeset_100k"):
        raise NotApplicableError


def plot_samples(index: RunIndex) -> Figure:
    _require_shapeset(index)
    from glorot.data.shapeset.sheet import render_sample_sheet  # imports numba, which is slow

    sheet = render_sample_sheet(row_count=4, column_count=9, size=64)
    figure = style.InlineFigure((sheet.width / 110, sheet.height / 110))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(sheet, cmap="gray", vmin=0, vmax=255, interpolation="none")
    axes.set_axis_off()
    return figure


def plot_cost_surfaces(index: RunIndex) -> Figure:
    _require_shapeset(index)
    figure, (row,) = style.create_figure(1, 2, (4.0, 4.0), subplot_kw={"projection": "3d"})
    w1, w2 = np.meshgrid(WEIGHTS, WEIGHTS, indexing="ij")
    surfaces = compute_cost_surfaces().values()
    max_cost = max(surface.max() for surface in surfaces)
    titles_and_colors = ("Cross-entropy cost", "#000000"), ("Quadratic cost", "#D55E00")
    for axes, surface, (title, color) in zip(row, surfaces, titles_and_colors, strict=True):
        axes.plot_wireframe(w1, w2, surface, color=color, linewidth=0.5)
        axes.set(title=title, xlabel="W₁", ylabel="W₂", zlim=(0, max_cost))
        axes.locator_params(nbins=4)
        axes.xaxis.labelpad = axes.yaxis.labelpad = 10
        axes.set_box_aspect(None, zoom=0.9)
    return figure


def plot_activation_functions(index: RunIndex) -> Figure:
    _require_shapeset(index)
    figure, grid = style.create_figure(2, 2, (4.0, 2.8), sharex=True, sharey="row")
    s, colors = np.linspace(-4, 4, 800), iter(style.CATEGORY_COLORS)
    for (values, slopes), functions in zip(
        grid.T, (BOUNDED_FUNCTIONS, RECTIFIER_FUNCTIONS), strict=True
    ):
        for position, (name, function) in enumerate(functions.items()):
            # The rectifiers coincide above zero, so each is thinner than the one beneath it.
            width = 6 - 1.5 * position if functions is RECTIFIER_FUNCTIONS else 2
            line = {"color": next(colors), "linewidth": width}
            values.plot(s, function(s), label=join_phrases({"activation": name}), **line)
            slopes.plot(s, (function(s + 1e-6) - function(s - 1e-6)) / 2e-6, **line)
        slopes.set_xlabel("Pre-activation s")
    rescaled_sigmoid = 2 * BOUNDED_FUNCTIONS["sigmoid"](2 * s[20::40]) - 1
    grid[0, 0].plot(s[20::40], rescaled_sigmoid, "ko", markersize=4, label="2σ(2s) − 1")
    grid[0, 0].set(title="Bounded functions", ylabel="Activation f(s)", ylim=(-1.3, 2.3))
    grid[0, 1].set_title("Rectifiers")
    grid[1, 0].set_ylabel("Derivative df/ds")
    style.add_legend(figure)
    return figure

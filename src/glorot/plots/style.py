"""The shared figure style. Figures are created without pyplot, so no backend is selected."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from glorot.utils.files import write_atomically

# From the palettes of Okabe and Ito and of Paul Tol, which stay distinct with color blindness.
CATEGORY_COLORS = (
    *("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7"),
    *("#56B4E9", "#000000", "#882255", "#999933", "#332288"),
)
LAYER_COLORS = ("#D55E00", "#E69F00", "#009E73", "#0072B2", "#000000")
REFERENCE_COLOR = "#888888"
MAX_LEGEND_LAYER_COUNT = 12
RC_PARAMS: Any = {
    "font.size": 12,
    "axes.titlesize": 13,
    "axes.titley": 1.0,  # a fixed position skips a slow overlap search on every draw
    "figure.titlesize": 14,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 5),
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "savefig.dpi": 110,
    "pdf.fonttype": 42,
}


@contextmanager
def use_style() -> Iterator[None]:
    """Replace the user's rcParams with the project's. Use it as a context manager or decorator."""
    with mpl.rc_context(), np.errstate(all="ignore"):
        mpl.rcdefaults()
        mpl.rcParams.update(RC_PARAMS)
        yield


class InlineFigure(Figure):
    """A figure that a notebook displays inline, and that always renders in the project's style."""

    def draw(self, renderer: RendererBase) -> None:
        with use_style():  # ticks are created lazily, from the rcParams at draw time
            super().draw(renderer)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with use_style():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=90)
        return buffer.getvalue()


def escape_math(text: str) -> str:
    """Escape the dollar signs that matplotlib would parse as mathtext delimiters."""
    return text.replace("$", r"\$")


def get_category_colors(count: int) -> list[Any]:
    """Return `count` distinct colors."""
    if count <= len(CATEGORY_COLORS):
        return list(CATEGORY_COLORS[:count])
    return [tuple(color) for color in mpl.colormaps["turbo"](np.linspace(0.03, 0.97, count))]


def get_layer_color(layer: int, depth: int) -> Any:
    """Return the color of hidden layer number `layer` (from 1) of `depth`."""
    if depth <= len(LAYER_COLORS):
        return LAYER_COLORS[layer - 1]
    return mpl.colormaps["viridis"](0.9 * (depth - layer) / (depth - 1))


@use_style()
def create_figure(
    row_count: int, column_count: int, panel_size: tuple[float, float], **subplot_options: Any
) -> tuple[Figure, Any]:
    """Create a figure with a grid of axes and a margin for a legend.

    Args:
        row_count: Rows of axes.
        column_count: Columns of axes.
        panel_size: Width and height of one panel, in inches.
        **subplot_options: Passed to `Figure.subplots`, such as `sharex`.

    Returns:
        The figure, and its axes as an array of shape [row_count, column_count].
    """
    size = (panel_size[0] * column_count + 1.8, panel_size[1] * row_count + 0.6)
    figure = InlineFigure(size, layout="constrained")
    return figure, figure.subplots(row_count, column_count, squeeze=False, **subplot_options)


def create_panels(
    count: int, max_column_count: int, panel_size: tuple[float, float], **subplot_options: Any
) -> tuple[Figure, list[Axes]]:
    """Create a figure with exactly `count` axes, wrapped into rows of even length."""
    row_count = math.ceil(count / max_column_count)
    column_count = math.ceil(count / row_count)
    figure, grid = create_figure(row_count, column_count, panel_size, **subplot_options)
    for axes in grid.flat[count:]:
        axes.remove()
    return figure, list(grid.flat[:count])


def collect_legend_entries(all_axes: Sequence[Axes]) -> tuple[list[Any], list[str]]:
    """Return legend handles and labels, with each label once."""
    entries: dict[str, Any] = {}
    for axes in all_axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    return list(entries.values()), list(entries)


def add_legend(figure: Figure) -> None:
    """Add one legend for all axes, to their right."""
    handles, labels = collect_legend_entries(figure.axes)
    if labels:
        figure.legend(handles, labels, loc="outside right center", handlelength=2.2)


def format_count_axis(axes: Axes, label: str, max_tick_count: int = 6) -> None:
    """Label the x axis, linear or logarithmic, with ticks such as 500k and 2.5M."""
    if axes.get_xscale() == "linear":
        axes.xaxis.set_major_locator(MaxNLocator(max_tick_count, integer=True, steps=[1, 2, 5, 10]))
    else:
        axes.xaxis.set_major_locator(LogLocator(numticks=max_tick_count + 3))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel(label)


def set_log_y_axis(axes: Axes) -> None:
    """Make the y axis logarithmic, with plain labels, which render much faster than mathtext."""
    axes.set_yscale("log", nonpositive="mask")
    low, high = axes.get_ylim()
    multiples = (1,) if high > 300 * low else (1, 2, 5) if high > 4 * low else range(1, 10)
    axes.yaxis.set_major_locator(LogLocator(subs=multiples, numticks=8))
    axes.yaxis.set_major_formatter("{x:.3g}")
    axes.yaxis.set_minor_locator(NullLocator())


@use_style()
def save_figure(figure: Figure, *paths: Path) -> None:
    """Write `figure` atomically to each path, in the format of the path's suffix."""
    if layout_engine := figure.get_layout_engine():  # slower than drawing, so run it once
        layout_engine.execute(figure)
        figure.set_layout_engine(None)
    for path in paths:
        buffer, file_format = io.BytesIO(), path.suffix[1:]
        # Without a creation date, the same runs give the same bytes.
        metadata = {"CreationDate": None} if file_format == "pdf" else {}
        figure.savefig(buffer, format=file_format, metadata=metadata)
        write_atomically(path, buffer.getbuffer())

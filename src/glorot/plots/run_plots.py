"""The figures of a single run: `Run.plot` and the PNG files in its directory."""

from typing import TYPE_CHECKING

from glorot.storage.layout import METRICS_FILE
from glorot.storage.run import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RUN_COLOR = "#7B3294"  # differs from every layer's color


def refresh_run_plots(run: Run) -> None:
    """Write the PNG files unless they are newer than the results. Only then import matplotlib."""
    error_path, metrics_path = run.path / "error.png", run.path / METRICS_FILE
    if error_path.exists() and error_path.stat().st_mtime_ns >= metrics_path.stat().st_mtime_ns:
        return
    from glorot.plots import layers, style

    with style.use_style():
        if not run.layers.empty:
            history = layers.plot_layer_history(run.layers, run.config.label)
            style.save_figure(history, run.path / "layers.png")
            updates = sorted({0, max(run.histograms)})
            histograms = [(f"After {each:,} updates", run.histograms[each]) for each in updates]
            style.save_figure(layers.plot_histograms(histograms), run.path / "histograms.png")
        # Written last, because its modification time marks all three files as current.
        style.save_figure(plot_run(run, show_layers=False), error_path)


def plot_run(run: Run, show_layers: bool = True) -> "Figure":
    """Plot the errors and the training cost, and below them each layer's standard deviations."""
    from glorot.plots import layers, style

    show_layers = show_layers and not run.layers.empty
    with style.use_style():
        figure, grid = style.create_figure(2 if show_layers else 1, 2, (4.5, 3.2), sharex=True)
        (error_axes, loss_axes), metrics = grid[0], run.metrics
        error_axes.plot("update", "test_error", ".-", color=RUN_COLOR, data=metrics, label="Test")
        error_axes.plot(
            "update", "valid_error", ":", color=RUN_COLOR, data=metrics, label="Validation"
        )
        error_axes.axhline(run.summary["chance_error"], color=style.REFERENCE_COLOR, label="Chance")
        error_axes.set_ylabel("Error (%)")
        loss_axes.plot(metrics["update"], metrics["train_loss"], ".-", color=RUN_COLOR)
        loss_axes.set_ylabel("Training cost per example")
        if show_layers:
            layers.draw_layer_history(grid[1], run.layers, ("act_std", "backprop_std"))
        for axes in grid[-1]:
            style.format_count_axis(axes, "Updates")
        figure.suptitle(style.escape_math(f"{run.config.label}\n{run.outcome}"), wrap=True)
        style.add_legend(figure)
    return figure

"""Export a run's scalars and histograms as TensorBoard events."""

import math
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from glorot.diagnostics.columns import QUANTITIES, STATISTICS, Histograms
from glorot.storage.run import Run

if TYPE_CHECKING:
    from glorot.training.trainer import Trainer

EVENT_DIRECTORY = "tensorboard"
SCALARS = ("train_loss", "valid_error", "test_error", *STATISTICS)


class TensorBoardWriter:
    """A callback. Its first call rewrites all events, so that resuming duplicates no step."""

    def __init__(self, run_directory: Path) -> None:
        self._directory = run_directory / EVENT_DIRECTORY
        self._last_update = -1

    def __call__(self, trainer: "Trainer") -> None:
        state = trainer.state
        if state.measurements and state.measurements[-1].update > self._last_update:
            rows = [*state.get_metric_rows(trainer.config.batch_size), *state.get_layer_rows()]
            self.write_events(rows, state.get_histograms())

    def write_events(self, rows: list[dict[str, Any]], histograms: dict[int, Histograms]) -> None:
        """Write the metric rows, layer rows and histograms that are newer than the last call's."""
        from torch.utils.tensorboard import SummaryWriter

        if self._last_update < 0:
            shutil.rmtree(self._directory, ignore_errors=True)
        with SummaryWriter(self._directory) as writer:
            _write_scalars(writer, (row for row in rows if row["update"] > self._last_update))
            for update in histograms:
                if update > self._last_update:
                    _write_histograms(writer, histograms[update], update)
        self._last_update = max((row["update"] for row in rows), default=-1)


def export_run(run: Run) -> None:
    """Write the events of a run that was trained without `tensorboard=true`."""
    rows = [*run.metrics.to_dict("records"), *run.layers.to_dict("records")]
    TensorBoardWriter(run.path).write_events(rows, run.histograms)


def _write_scalars(writer: Any, rows: Iterable[dict[str, Any]]) -> None:
    for row in rows:
        suffix = f"/layer{row['layer']}" if "layer" in row else ""
        for name in SCALARS:
            if math.isfinite(row.get(name, math.nan)):
                writer.add_scalar(name + suffix, row[name], row["update"])


def _write_histograms(writer: Any, histograms: Histograms, update: int) -> None:
    for index, quantity in enumerate(QUANTITIES):
        layers = zip(histograms.limits[index].tolist(), histograms.densities[index], strict=True)
        for layer, ((low, high), density) in enumerate(layers, 1):
            if np.isfinite(density).all():
                edges = np.linspace(low, high, len(density) + 1)
                centers, fractions = (edges[1:] + edges[:-1]) / 2, density * np.diff(edges)
                moments = fractions.sum(), fractions @ centers, fractions @ centers**2
                buckets = edges[1:].tolist(), fractions.tolist()
                tag = f"{quantity}/layer{layer}"
                writer.add_histogram_raw(tag, low, high, *moments, *buckets, update)

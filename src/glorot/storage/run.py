"""`Run`: the results and weights of one run directory."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glorot.config.grid import is_on_grid
from glorot.config.schema import RunConfig
from glorot.data.encoding import Encoding
from glorot.diagnostics.columns import QUANTITIES, Histograms
from glorot.errors import UserError
from glorot.storage import layout
from glorot.storage.layout import RunStatus

if TYPE_CHECKING:
    import torch

Row = TypeVar("Row", bound=Any)
PREDICTION_BATCH_SIZE = 4096


def select_best_row(rows: Iterable[Row], last_update: int, config: RunConfig) -> Row:
    """Return the row with the lowest validation error, up to `last_update`.

    Earlier off-grid rows are excluded, so the result doesn't depend on where a run was stopped.
    """
    candidates = [
        row
        for row in rows
        if row.update == last_update or (row.update < last_update and is_on_grid(row.update))
    ]
    if config.dataset.prefers_latest_tie:
        candidates.reverse()
    return min(candidates, key=lambda row: row.valid_error)


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    """A run directory, opened for reading.

    Attributes:
        path: The directory.
        config: The settings that it was trained with.
        summary: The content of summary.json.
        metrics: metrics.csv: the training loss and the errors, by update.
        layers: layers.csv: the layer statistics, by update and layer.
        updates: The number of updates trained.
    """

    path: Path
    config: RunConfig
    summary: dict[str, Any]
    metrics: pd.DataFrame
    layers: pd.DataFrame
    updates: int

    def __repr__(self) -> str:
        return f"<Run {self.config.label}: {self.outcome}>"

    @property
    def status(self) -> RunStatus:
        is_truncated = self.updates < self.summary["updates"]
        return RunStatus.FINISHED if is_truncated else RunStatus(self.summary["status"])

    @property
    def outcome(self) -> str:
        """The result or the status, as a phrase."""
        if self.status == RunStatus.DIVERGED:
            if self.config.pretraining and self.metrics.empty:
                return "diverged in pre-training"
            return f"diverged at update {self.updates:,}"
        if self.status != RunStatus.FINISHED:
            return f"{self.status}, at {self.updates:,} updates"
        result = self.get_result(self.updates)
        if self.config.dataset.is_infinite:
            return f"test error {result.test_error:.2f}% after {self.updates:,} updates"
        return (
            f"test error {result.test_error:.2f}% at update {result.update:,}, the best "
            f"validation point in {self.updates:,} updates"
        )

    @cached_property
    def measured_updates(self) -> set[int]:
        return set(self.metrics["update"].tolist())

    def get_result(self, update: int) -> Any:
        """Return the row of `metrics` that is reported for a run of `update` updates.

        On infinite data it is the last row. A finite data set can be overfitted, so there it is
        the row with the lowest validation error.
        """
        if not self.config.dataset.is_infinite:
            return select_best_row(self._metric_rows, update, self.config)
        return self._metric_rows[
            self.metrics["update"].to_numpy().searchsorted(update, "right") - 1
        ]

    @cached_property
    def _metric_rows(self) -> list[Any]:
        return list(self.metrics.itertuples())

    def truncate(self, update: int) -> Self:
        """Return this run as it was at an earlier measurement. No file changes."""
        metrics, layers = (
            table[table["update"] <= update] for table in (self.metrics, self.layers)
        )
        return replace(self, metrics=metrics, layers=layers, updates=update)

    @cached_property
    def histograms(self) -> dict[int, Histograms]:
        """The stored histograms, by update."""
        with np.load(self.path / layout.HISTOGRAMS_FILE) as archive:
            limits, densities = (
                np.array([archive[f"{quantity}_{suffix}"] for quantity in QUANTITIES])
                for suffix in ("limits", "densities")
            )
            return {
                update: Histograms(limits[:, index], densities[:, index])
                for index, update in enumerate(archive["updates"].tolist())
                if update <= self.updates
            }

    def get_correct_mask(self, update: int) -> NDArray[np.bool_] | None:
        """Return which test examples `get_result(update)` classified correctly, if stored."""
        return self._correct.get(f"update_{self.get_result(update).update}")

    @cached_property
    def _correct(self) -> dict[str, NDArray[np.bool_]]:
        with np.load(self.path / layout.CORRECT_FILE) as archive:
            return dict(archive)

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding.from_dict(self.summary["encoding"])

    def inputs(self, examples: Any) -> "torch.Tensor":
        """Return raw examples as the flat, scaled tensor that `model` takes."""
        import torch

        return torch.from_numpy(self.encoding.encode_inputs(examples))

    def predict(self, examples: Any) -> NDArray[Any]:
        """Return the class that `best_model` gives each raw example, as labeled in the data."""
        import torch

        with torch.no_grad():
            batches = self.inputs(examples).split(PREDICTION_BATCH_SIZE)
            indices = torch.cat([self.best_model(batch).argmax(dim=1) for batch in batches])
        return self.encoding.decode_labels(indices.numpy())

    @cached_property
    def model(self) -> "torch.nn.Sequential":
        """The network after the last update: a module from inputs to logits, in eval mode."""
        return self._build_model(self.updates)

    @cached_property
    def best_model(self) -> "torch.nn.Sequential":
        """The network behind the reported test error; see `get_result`."""
        if self.metrics.empty:
            raise UserError(f"{self.path} has no result yet: {self.outcome}.")
        return self._build_model(self.get_result(self.updates).update)

    @cached_property
    def weights_by_update(self) -> dict[int, dict[str, "torch.Tensor"]]:
        """The state dicts in the checkpoint, read on first access."""
        from glorot.storage.checkpoint import load_checkpoint

        state = load_checkpoint(self.path, self.config)
        return state.best_weights | {state.update: state.weights} if state else {}

    def _build_model(self, update: int) -> "torch.nn.Sequential":
        from glorot.network.builder import build_model

        if update not in self.weights_by_update:
            reason = f"{self.path} has no {layout.CHECKPOINT_FILE}"
            if self.weights_by_update:
                last_update = max(self.weights_by_update)
                reason = f"{self.path / layout.CHECKPOINT_FILE} is at update {last_update:,}"
            raise UserError(
                f"{reason}; the weights for updates={update} were not saved. Train the same "
                "settings into another `out` to get them."
            )
        model = build_model(self.config, self.encoding.size, len(self.encoding.classes))
        model.load_state_dict(self.weights_by_update[update])
        return model.eval()

"""The training state: everything needed to resume a run and to rebuild its result files."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from glorot.diagnostics.columns import Histograms
from glorot.storage.layout import RunStatus

Weights = dict[str, Tensor]


@dataclass
class Measurement:
    update: int
    train_loss: float  # the mean since the previous grid point
    valid_error: float
    test_error: float
    correct_bits: Tensor  # one bit per test example, packed
    layer_statistics: list[dict[str, float]]
    histograms: list[Tensor] | None  # limits and densities


@dataclass
class TrainingState:
    weights: Weights = field(default_factory=dict)
    optimizer_state: dict[str, Any] = field(default_factory=dict)
    rng_states: dict[str, Any] = field(default_factory=dict)
    status: str = RunStatus.RUNNING
    update: int = 0
    loss_sum: float = 0.0  # since the previous grid point
    pretraining_update: int = 0  # counted over all layers
    visible_bias: Tensor | None = None  # of the auto-encoder that is being pre-trained
    measurements: list[Measurement] = field(default_factory=list)
    finished_updates: list[int] = field(default_factory=list)  # each `updates` value reached
    # On finite data: the grid point with the lowest validation error, and its weights.
    best_weights: dict[int, Weights] = field(default_factory=dict)
    # Format 1 deleted an off-grid measurement on extension, and kept only its `correct_bits`.
    orphaned_correct_bits: dict[int, Tensor] = field(default_factory=dict)
    stages: list[dict[str, Any]] = field(default_factory=list)  # provenance, from each update on
    total_seconds: float = 0.0
    training_seconds: float = 0.0  # supervised updates and loading their examples

    def get_histograms(self) -> dict[int, Histograms]:
        return {
            each.update: Histograms(*(tensor.numpy() for tensor in each.histograms))
            for each in self.measurements
            if each.histograms
        }

    def get_metric_rows(self, batch_size: int) -> list[dict[str, float]]:
        return [
            {
                "update": each.update,
                "examples": each.update * batch_size,
                "train_loss": each.train_loss,
                "valid_error": each.valid_error,
                "test_error": each.test_error,
            }
            for each in self.measurements
        ]

    def get_layer_rows(self) -> list[dict[str, float]]:
        return [
            {"update": each.update, "layer": layer, **statistics}
            for each in self.measurements
            for layer, statistics in enumerate(each.layer_statistics, 1)
        ]

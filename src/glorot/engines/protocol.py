"""The interface between the training loop and an engine."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from glorot.network.costs import Cost
from glorot.network.optimizers import OptimizerSpec, OptimizerState

Floats = NDArray[np.float32]
Labels = NDArray[np.int64]
LearningRates = float | NDArray[np.float64]


@dataclass(frozen=True)
class EngineSpec:
    """What an engine trains."""

    model: nn.Sequential  # from `build_mlp`
    cost: Cost
    batch_size: int
    optimizer: OptimizerSpec = field(default_factory=OptimizerSpec)


class Engine(Protocol):
    """Owns a network's parameters and its optimizer's state during training.

    An engine's class is called as `engine_class(spec, thread_count)`, with the model already on
    the device. Results don't depend on how a sequence of updates is divided into calls.

    Attributes:
        device: Where the engine computes.
        thread_count: The maximum number of CPU threads. It may be changed between calls.
    """

    device: torch.device
    thread_count: int

    def train(self, inputs: Floats, labels: Labels, learning_rates: LearningRates) -> Floats:
        """Apply one update per batch.

        Args:
            inputs: [example, input] values for a whole number of batches.
            labels: Each example's class index.
            learning_rates: One per update, or a scalar for all of them.

        Returns:
            Each batch's mean cost before its update. Divergence shows as a non-finite cost, and
            raises no exception.
        """

    def pretrain_layer(
        self,
        layer_index: int,
        inputs: Floats,
        keep_mask: Floats,
        visible_bias: Floats,
        learning_rate: float,
    ) -> Floats:
        """Train one hidden layer as a denoising auto-encoder, with one plain SGD step per batch.

        Args:
            layer_index: The hidden layer, from 0. The layers before it are not trained.
            inputs: [example, input] values for the network, for a whole number of batches.
            keep_mask: [example, layer input] factors: 1 keeps a value, and 0 corrupts it.
            visible_bias: The decoder's bias, which is updated in place.
            learning_rate: The rate of every step.

        Returns:
            Each batch's mean reconstruction cost before its update.
        """

    def compute_logits(self, inputs: Floats) -> Floats:
        """Return the [example, class] outputs in evaluation mode, for any number of examples."""

    def get_model(self) -> nn.Sequential:
        """Return `spec.model` with the current parameters and buffers. Treat it as read-only."""

    def get_optimizer_state(self) -> OptimizerState:
        """Return a CPU copy of the optimizer's state, which any engine can load.

        Returns:
            For each parameter name, the entries that `torch.optim` keeps. Empty for plain SGD.
        """

    def set_optimizer_state(self, state: OptimizerState) -> None:
        """Replace the optimizer's state with a copy of `state`.

        Args:
            state: A result of `get_optimizer_state` or `ScaledSGD.estimate`, or {} to reset.
        """

    def count_spare_threads(self) -> int:
        """Return how many of `thread_count` are idle during `train`, and can prefetch examples."""

"""Measure a network's errors and layer statistics, without changing its weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from glorot.config.grid import PROBE_EXAMPLE_COUNT
from glorot.data.examples import Dataset, Examples
from glorot.diagnostics.statistics import LayerMeasurements, measure_layers
from glorot.engines.protocol import Engine
from glorot.network.costs import Cost
from glorot.network.mlp import list_layers
from glorot.storage.state import Measurement
from glorot.utils.torch_modes import flush_denormals, use_torch_threads

EVALUATION_VALUE_COUNT = 1280 * 1024  # input values encoded at a time


def evaluate_model(
    engine: Engine, dataset: Dataset, cost: Cost, update: int, train_loss: float
) -> Measurement:
    """Return the measurement of the engine's current weights."""
    valid_mask = _compute_correct_mask(engine, dataset, dataset.valid)
    test_mask = _compute_correct_mask(engine, dataset, dataset.test)
    layers = measure_probe_layers(engine.get_model(), dataset, cost, jacobians=update == 0)
    return Measurement(
        update=update,
        train_loss=train_loss,
        valid_error=round(100 * float(1 - valid_mask.mean()), 4),
        test_error=round(100 * float(1 - test_mask.mean()), 4),
        correct_bits=torch.from_numpy(np.packbits(test_mask)),
        layer_statistics=layers.rows,
        histograms=[
            torch.from_numpy(layers.histograms.limits),
            torch.from_numpy(layers.histograms.densities),
        ],
    )


def load_probe(dataset: Dataset, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the inputs and labels that layer statistics are measured on."""
    examples, labels = (array[:PROBE_EXAMPLE_COUNT] for array in dataset.test)
    inputs = dataset.encoding.encode_inputs(examples)
    return torch.from_numpy(inputs).to(device), torch.from_numpy(labels).to(device)


def measure_probe_layers(
    model: nn.Sequential, dataset: Dataset, cost: Cost, jacobians: bool
) -> LayerMeasurements:
    """Return the statistics of each hidden layer on the probe examples."""
    inputs, labels = load_probe(dataset, next(model.parameters()).device)
    activations = [layer.activation for layer in list_layers(model)]
    # One thread, because the rounding of a reduction depends on the thread count.
    with use_torch_threads(1), flush_denormals(), _use_batch_statistics(model, len(labels)):
        return measure_layers(
            model, inputs, labels, cost, lambda _, module: module in activations, jacobians
        )


@contextmanager
def _use_batch_statistics(model: nn.Module, example_count: int) -> Iterator[None]:
    """Use eval mode, except that batch normalization sees what it sees in training."""
    modes = {module: module.training for module in model.modules()}
    for module in modes:
        module.training = isinstance(module, nn.BatchNorm1d) and example_count > 1
    try:
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def _compute_correct_mask(engine: Engine, dataset: Dataset, split: Examples) -> NDArray[np.bool_]:
    examples, labels = split
    step = max(1, EVALUATION_VALUE_COUNT // dataset.encoding.size)
    batches = (examples[start : start + step] for start in range(0, len(labels), step))
    logits = (engine.compute_logits(dataset.encoding.encode_inputs(batch)) for batch in batches)
    mask: NDArray[np.bool_] = np.concatenate([each.argmax(axis=1) for each in logits]) == labels
    return mask

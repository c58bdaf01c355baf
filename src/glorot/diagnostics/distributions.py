"""Summarize a tensor's values in float64 on the CPU, where squares of extreme gradients fit."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from glorot.diagnostics.columns import BIN_COUNT
from glorot.diagnostics.tracing import Call

SATURATION_MARGIN = 0.025  # of a bounded activation's range, at either end: |tanh| > 0.95
UNBOUNDED_FUNCTIONS = {"relu", "gelu", "silu", "geluactivation", "newgeluactivation"}
CHUNK_VALUE_COUNT = 2**16  # its float64 copy stays in the cache


@dataclass(frozen=True)
class Distribution:
    """A tensor's mean and standard deviation, and its values or a random sample of them."""

    values: NDArray[np.float64]
    mean: float
    std: float


def summarize_tensor(tensor: Tensor, max_sample_size: int | None, factor: int = 1) -> Distribution:
    """Compute the moments of `factor` × `tensor`, and keep at most `max_sample_size` values."""
    flat = tensor.detach().to_dense().cpu().flatten()
    if max_sample_size is None or len(flat) <= max_sample_size:
        values = flat.double().numpy() * factor if len(flat) else np.full(1, math.nan)
        return Distribution(values, float(values.mean()), float(values.std()))
    # Shifting by one of the values avoids cancellation when the mean dominates.
    shift, total, total_square = flat[0].item(), np.float64(0), np.float64(0)
    for chunk in flat.split(CHUNK_VALUE_COUNT):
        deviations = chunk.to(torch.float64, copy=True).sub_(shift)
        total += deviations.sum().item()
        total_square += deviations.dot(deviations).item()
    offset = total / len(flat)
    std = float(np.sqrt(np.maximum(total_square / len(flat) - offset**2, 0)))
    indices = np.random.default_rng(0).integers(len(flat), size=max_sample_size)
    sample = flat[torch.from_numpy(indices)].double().numpy()
    return Distribution(sample * factor, float(shift + offset) * factor, std * factor)


def compute_histogram(
    distribution: Distribution,
) -> tuple[tuple[float, float], NDArray[np.float64]]:
    """Return limits and densities. They cover five standard deviations, to exclude outliers."""
    values, mean, radius = distribution.values, distribution.mean, 5 * distribution.std
    if not radius < 1e30:
        return (math.nan, math.nan), np.full(BIN_COUNT, math.nan)
    low, high = max(values.min(), mean - radius), min(values.max(), mean + radius)
    if not high - low > max(1e-30, 1e-5 * abs(mean)):  # a constant layer
        low, high = mean - 1e-3 * (1 + abs(mean)), mean + 1e-3 * (1 + abs(mean))
    counts = torch.from_numpy(values).histc(BIN_COUNT, low, high).numpy()
    return (low, high), counts / (len(values) * (high - low) / BIN_COUNT)


def compute_saturated_fraction(call: Call, z_values: NDArray[np.float64]) -> float:
    """Return the fraction of `z_values` near an end of the activation's range, if it has one."""
    if call.function is None:
        return math.nan
    if call.function_name in UNBOUNDED_FUNCTIONS:  # the common cases need no evaluation
        return 0.0
    extreme = torch.full_like(call.s[:2], 3e4)
    left, middle, right = (
        float(call.function(s).detach().mean()) for s in (-extreme, 0 * extreme, extreme)
    )
    if left == right or max(abs(left), abs(right)) > 100:
        return 0.0
    # A capped rectifier, such as ReLU6, is inactive at its lower end, not saturated.
    limits = [limit for limit in (left, right) if limit != middle]
    distances = np.min([np.abs(z_values - limit) for limit in limits], axis=0)
    return float((distances < SATURATION_MARGIN * abs(right - left)).mean())

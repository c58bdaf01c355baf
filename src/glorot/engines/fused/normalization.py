"""Kernels that train layer and batch normalization, in place of the slower torch modules.

They run as modules, between two phases of the compiled loop, so a run without normalization
compiles none of this. torch still evaluates them, from the same parameters and statistics.
"""

from functools import partial

import numpy as np
from torch import nn

from glorot.engines.fused.layout import GRADIENT_ROW, LayerBuffers, Matrix, allocate_padded
from glorot.engines.fused.module_runner import LayerModule
from glorot.utils.jit import compile_entry_point, compile_kernel

f32 = np.float32


class LayerNormModule(LayerModule):
    """Normalizes each example over the layer's units."""

    def __init__(self, module: nn.LayerNorm | nn.BatchNorm1d, layer: LayerBuffers) -> None:
        super().__init__(module, layer)
        self.epsilon = f32(module.eps)
        # The [example, unit] values before the gain and bias, and three vectors of statistics.
        self.normalized = np.zeros((len(layer.s), layer.unit_count), f32)
        self.statistics = allocate_padded(3, max(self.normalized.shape))

    def run_training_forward(self, example_count: int) -> None:
        _normalize_examples(self.layer.s, *self._get_operands(example_count), self.epsilon)

    def run_backward(self, example_count: int) -> None:
        _backpropagate_examples(self.layer.gradient, *self._get_operands(example_count))

    def _get_operands(self, example_count: int) -> tuple[Matrix, Matrix, Matrix]:
        return self.normalized[:example_count], self.layer.module_parameters, self.statistics


class BatchNormModule(LayerNormModule):
    """Normalizes each unit over the batch, and tracks its running mean and variance."""

    def __init__(self, module: nn.BatchNorm1d, layer: LayerBuffers) -> None:
        super().__init__(module, layer)
        buffers = {name: buffer.numpy() for name, buffer in module.named_buffers()}
        self.batch_count = buffers["num_batches_tracked"]
        self.running = buffers["running_mean"], buffers["running_var"], f32(module.momentum)

    def run_training_forward(self, example_count: int) -> None:
        operands = self._get_operands(example_count)
        _normalize_units(self.layer.s, *operands, self.epsilon, *self.running)
        self.batch_count += 1

    def run_backward(self, example_count: int) -> None:
        _backpropagate_units(self.layer.gradient, *self._get_operands(example_count))


# By exact class, with the default options that `build_mlp` uses.
NORM_MODULES = {nn.LayerNorm: LayerNormModule, nn.BatchNorm1d: BatchNormModule}


# fastmath lets LLVM reorder these two sums into vectors.
@partial(compile_kernel, fastmath=True)
def _compute_mean(values: Matrix) -> f32:
    total = f32(0)
    for j in range(len(values)):
        total += values[j]
    return total / f32(len(values))


@partial(compile_kernel, fastmath=True)
def _compute_mean_product(left: Matrix, right: Matrix) -> f32:
    total = f32(0)
    for j in range(len(left)):
        total += left[j] * right[j]
    return total / f32(len(left))


@compile_kernel
def _apply_affine(s: Matrix, normalized: Matrix, parameters: Matrix) -> None:
    """s = gain · normalized + bias. `parameters` holds the gains, then the biases."""
    gain, bias = parameters[0], parameters[0, len(normalized) :]
    for j in range(len(normalized)):
        s[j] = gain[j] * normalized[j] + bias[j]


@compile_kernel
def _backpropagate_affine(gradient: Matrix, normalized: Matrix, parameters: Matrix) -> None:
    gain, gain_gradient = parameters[0], parameters[GRADIENT_ROW]
    bias_gradient = parameters[GRADIENT_ROW, len(normalized) :]
    for j in range(len(normalized)):
        gain_gradient[j] += gradient[j] * normalized[j]
        bias_gradient[j] += gradient[j]
        gradient[j] *= gain[j]


@compile_entry_point
def _normalize_examples(
    s: Matrix, normalized: Matrix, parameters: Matrix, statistics: Matrix, epsilon: f32
) -> None:
    for example in range(len(normalized)):
        x, row = normalized[example], s[example, : normalized.shape[1]]
        mean = _compute_mean(row)
        for j in range(len(x)):
            x[j] = row[j] - mean
        inverse_std = f32(1) / np.sqrt(_compute_mean_product(x, x) + epsilon)
        statistics[0, example] = inverse_std
        for j in range(len(x)):
            x[j] *= inverse_std
        _apply_affine(row, x, parameters)


@compile_entry_point
def _backpropagate_examples(
    gradient: Matrix, normalized: Matrix, parameters: Matrix, statistics: Matrix
) -> None:
    for example in range(len(normalized)):
        x, row = normalized[example], gradient[example, : normalized.shape[1]]
        _backpropagate_affine(row, x, parameters)
        mean, projection = _compute_mean(row), _compute_mean_product(row, x)
        inverse_std = statistics[0, example]
        for j in range(len(x)):
            row[j] = inverse_std * (row[j] - mean - projection * x[j])


@compile_entry_point
def _normalize_units(
    s: Matrix,
    normalized: Matrix,
    parameters: Matrix,
    statistics: Matrix,
    epsilon: f32,
    running_mean: Matrix,
    running_variance: Matrix,
    momentum: f32,
) -> None:
    example_count, unit_count = normalized.shape
    inverse_std, total, square_sum = statistics[0], statistics[1], statistics[2]
    for j in range(unit_count):
        total[j] = square_sum[j] = 0
    for example in range(example_count):
        for j in range(unit_count):
            total[j] += s[example, j]
    for example in range(example_count):
        x, row = normalized[example], s[example]
        for j in range(unit_count):
            x[j] = row[j] - total[j] / f32(example_count)
            square_sum[j] += x[j] * x[j]
    for j in range(unit_count):
        inverse_std[j] = f32(1) / np.sqrt(square_sum[j] / f32(example_count) + epsilon)
        running_mean[j] += momentum * (total[j] / f32(example_count) - running_mean[j])
        unbiased_variance = square_sum[j] / f32(example_count - 1)
        running_variance[j] += momentum * (unbiased_variance - running_variance[j])
    for example in range(example_count):
        x = normalized[example]
        for j in range(unit_count):
            x[j] *= inverse_std[j]
        _apply_affine(s[example], x, parameters)


@compile_entry_point
def _backpropagate_units(
    gradient: Matrix, normalized: Matrix, parameters: Matrix, statistics: Matrix
) -> None:
    example_count, unit_count = normalized.shape
    for example in range(example_count):
        _backpropagate_affine(gradient[example], normalized[example], parameters)
    # The parameters' gradients are the two sums over examples that this derivative needs.
    gain, inverse_std = parameters[0], statistics[0]
    gain_gradient, bias_gradient = parameters[GRADIENT_ROW], parameters[GRADIENT_ROW, unit_count:]
    for example in range(example_count):
        x, row = normalized[example], gradient[example]
        for j in range(unit_count):
            correction = gain[j] * (bias_gradient[j] + gain_gradient[j] * x[j]) / f32(example_count)
            row[j] = inverse_std[j] * (row[j] - correction)

"""The compiled entry points, which run many updates per call. Every thread runs the same loop."""

import numpy as np
from numpy.typing import NDArray

from glorot.engines.fused import passes, products
from glorot.engines.fused.elementwise import compute_softmax_cost, copy_vector
from glorot.engines.fused.intrinsics import call_function_pointer
from glorot.engines.fused.layout import LayerBuffers, LayerTable, Matrix, get_layer
from glorot.engines.fused.module_runner import COST
from glorot.engines.fused.passes import START
from glorot.engines.fused.scheduler import (
    WorkerContext,
    claim_partitions,
    finish_serial_phase,
    get_partition_bounds,
)
from glorot.engines.fused.tiles import BLOCK_ROW_COUNT, select_coefficients
from glorot.engines.fused.update_rules import Sgd, UpdateRule
from glorot.utils.jit import compile_entry_point, compile_kernel

TORCH_COST_CODE = -1  # the callback computes the cost


@compile_entry_point
def run_layers(
    context: WorkerContext, table: LayerTable, scratch: Matrix, inputs: Matrix, last_index: int
) -> None:
    """Run the forward pass of one batch, up to and including the layer at `last_index`."""
    input_layer = get_layer(table, START)
    for partition in claim_partitions(context):
        start, stop = get_partition_bounds(input_layer.unit_count, BLOCK_ROW_COUNT, partition)
        for example in range(len(inputs) if start < stop else 0):
            copy_vector(input_layer.output[example, start:stop], inputs[example, start:stop])
    for index in range(1, last_index + 1):
        previous, layer = get_layer(table, index - 1), get_layer(table, index)
        passes.run_forward_pass(context, previous, layer, scratch, len(inputs))


@compile_entry_point
def train_network(
    context: WorkerContext,
    table: LayerTable,
    scratch: Matrix,
    inputs: Matrix,
    labels: NDArray[np.int64],
    costs: Matrix,
    cost_code: int,
    gradient_scales: NDArray[np.float64],
    rules: UpdateRule,
    transpose_buffer: Matrix,
) -> None:
    """Apply one update per row of `costs`, which receives the cost of each example.

    `gradient_scales` has, for each update, the factor on the gradient of each example's cost.
    """
    update_count, batch_size = costs.shape
    last_index = len(table) - 1
    last = get_layer(table, last_index)
    for update in range(update_count):
        start, rule = update * batch_size, select_coefficients(rules, update)
        run_layers(context, table, scratch, inputs[start : start + batch_size], last_index)
        if cost_code == TORCH_COST_CODE:
            if context.thread_index == 0:
                call_function_pointer(context.callback_address, COST, update, batch_size)
            finish_serial_phase(context)
        for partition in claim_partitions(context):
            if partition == 0:
                for example in range(0 if cost_code == TORCH_COST_CODE else batch_size):
                    costs[update, example] = compute_softmax_cost(
                        cost_code, last.s[example, : last.unit_count], last.gradient[example],
                        labels[start + example], gradient_scales[update],
                    )  # fmt: skip
                passes.backpropagate_units(last, rule, batch_size, START, last.unit_count)
        for index in range(last_index, 0, -1):
            previous, layer = get_layer(table, index - 1), get_layer(table, index)
            passes.run_backward_pass(context, previous, layer, rule, transpose_buffer, batch_size)


@compile_entry_point
def train_autoencoder(
    context: WorkerContext,
    table: LayerTable,
    scratch: Matrix,
    inputs: Matrix,
    keep_mask: Matrix,
    costs: Matrix,
    index: int,
    visible: LayerBuffers,
    learning_rate: float,
    transpose_buffer: Matrix,
) -> None:
    """Train the layer at `index` as a denoising auto-encoder. `costs` is [update, partition].

    `visible` has the decoder's bias and gradient, and its output is the corrupted input.
    """
    batch_size, rule = len(inputs) // len(costs), Sgd()
    clean, hidden = get_layer(table, index - 1), get_layer(table, index)
    for update in range(len(costs)):
        first_example = update * batch_size
        batch = inputs[first_example : first_example + batch_size]
        run_layers(context, table, scratch, batch, index - 1)
        for partition in claim_partitions(context):
            start, stop = get_partition_bounds(clean.unit_count, BLOCK_ROW_COUNT, partition)
            for example in range(batch_size):
                corrupted, x = (
                    visible.output[example, start:stop],
                    clean.output[example, start:stop],
                )
                mask = keep_mask[first_example + example, start:stop]
                for j in range(len(x)):
                    corrupted[j] = x[j] * mask[j]
        passes.run_forward_pass(context, visible, hidden, scratch, batch_size)

        for partition in claim_partitions(context):
            start, stop = get_partition_bounds(clean.unit_count, BLOCK_ROW_COUNT, partition)
            for row in range(start, stop, BLOCK_ROW_COUNT):
                panel = range(row, min(row + BLOCK_ROW_COUNT, stop))
                products.multiply_by_transposed_panel(
                    visible.gradient, hidden.z, hidden, panel, batch_size
                )
            costs[update, partition] = _compute_reconstruction_cost(
                visible, clean.output, batch_size, start, stop, -learning_rate / batch_size
            )
            passes.backpropagate_units(visible, rule, batch_size, start, stop)

        products.multiply_by_weights(
            context, visible.gradient, visible.unit_count, hidden, scratch, batch_size
        )
        for partition in claim_partitions(context):
            start, stop = get_partition_bounds(hidden.unit_count, BLOCK_ROW_COUNT, partition)
            for example in range(batch_size):
                gradient = hidden.gradient[example, start:stop]
                products.read_product(gradient, scratch, batch_size, example, start)
            passes.backpropagate_units(hidden, rule, batch_size, start, stop)
        passes.backpropagate_module(context, hidden, rule, batch_size)

        # The weights are tied, so they take the encoder's gradient and the decoder's.
        for partition in claim_partitions(context):
            start, stop = get_partition_bounds(clean.unit_count, BLOCK_ROW_COUNT, partition)
            buffer = transpose_buffer[partition * BLOCK_ROW_COUNT :]
            for row in range(start, stop, BLOCK_ROW_COUNT):
                panel = range(row, min(row + BLOCK_ROW_COUNT, stop))
                for factor, gradients in (
                    (visible.output, hidden.gradient),
                    (visible.gradient, hidden.z),
                ):
                    products.update_panel(
                        hidden,
                        rule,
                        factor,
                        gradients,
                        panel,
                        batch_size,
                        panel.stop < stop,
                        buffer,
                    )


@compile_kernel
def _compute_reconstruction_cost(
    visible: LayerBuffers, targets: Matrix, batch_size: int, start: int, stop: int, scale: float
) -> float:
    """Replace the decoder's product in `visible.gradient` by its scaled gradient."""
    total, bias = 0.0, visible.bias[0, start:stop]
    for example in range(batch_size):
        gradient, target = visible.gradient[example, start:stop], targets[example, start:stop]
        for j in range(len(target)):
            residual = gradient[j] + bias[j] - target[j]
            gradient[j] = scale * residual
            total += residual * residual
    return total / (2 * batch_size)

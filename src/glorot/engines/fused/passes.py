"""The forward and backward pass of one layer. Every thread calls these functions together.

No gradient matrix is ever stored. The backward pass takes a panel of weights, propagates the
gradient through it, and updates it while it is still in the cache. Both passes give a thread the
same panels, because moving weights between cores can cost as much as the arithmetic.
"""

from typing import cast

import numpy as np

from glorot.engines.fused.elementwise import (
    add_vector,
    apply_activation,
    backpropagate_activation,
    copy_vector,
    update_vector,
    update_vectors,
)
from glorot.engines.fused.intrinsics import call_function_pointer
from glorot.engines.fused.layout import LayerBuffers, Matrix
from glorot.engines.fused.module_runner import BACKWARD, FORWARD
from glorot.engines.fused.products import (
    get_partition_ranges,
    multiply_by_transposed_panel,
    multiply_by_weights,
    read_product,
    update_panel,
)
from glorot.engines.fused.scheduler import (
    WorkerContext,
    claim_partitions,
    finish_serial_phase,
    get_last_partition,
    get_partition_bounds,
)
from glorot.engines.fused.tiles import BLOCK_ROW_COUNT
from glorot.engines.fused.update_rules import UpdateRule
from glorot.utils.jit import compile_kernel

# Index 0. For a literal 0, numba would compile a second copy of the function that receives it.
START = cast(int, np.intp(0))
# Elementwise partitions of this many units leave no scalar remainder in a vectorized loop.
VECTOR_ALIGNMENT = 64


@compile_kernel
def run_forward_pass(
    context: WorkerContext,
    previous: LayerBuffers,
    layer: LayerBuffers,
    scratch: Matrix,
    example_count: int,
) -> None:
    """Compute the layer's s, z and output from the previous layer's output."""
    multiply_by_weights(
        context, previous.output, previous.unit_count, layer, scratch, example_count
    )
    for partition in claim_partitions(context):
        units, examples = get_partition_ranges(
            layer.unit_count, VECTOR_ALIGNMENT, example_count, partition
        )
        for example in examples:
            s = layer.s[example, units.start : units.stop]
            read_product(s, scratch, example_count, example, units.start)
            add_vector(s, layer.bias[0, units.start :])
        if not layer.has_module and len(examples):
            _compute_output(previous.output, layer, units, examples)
    if layer.has_module:
        if context.thread_index == 0:
            call_function_pointer(
                context.callback_address, FORWARD, layer.table_index, example_count
            )
        finish_serial_phase(context)
        for partition in claim_partitions(context):
            units, examples = get_partition_ranges(
                layer.unit_count, VECTOR_ALIGNMENT, example_count, partition
            )
            _compute_output(previous.output, layer, units, examples)


@compile_kernel
def _compute_output(inputs: Matrix, layer: LayerBuffers, units: range, examples: range) -> None:
    start, stop = units.start, units.stop
    for example in examples:
        s, z = layer.s[example, start:stop], layer.z[example, start:stop]
        apply_activation(layer.activation_code, s, z, layer.negative_slope[0, start:stop])
        if layer.is_residual:
            copy_vector(layer.output[example, start:stop], z)
            add_vector(layer.output[example, start:stop], inputs[example, start:stop])


@compile_kernel
def run_backward_pass(
    context: WorkerContext,
    previous: LayerBuffers,
    layer: LayerBuffers,
    rule: UpdateRule,
    transpose_buffer: Matrix,
    example_count: int,
) -> None:
    """Update the layer's weights, and back-propagate through their old values.

    This takes the gradient of the layer's linear map, and leaves that of the previous layer's.
    """
    input_count, propagate = previous.unit_count, previous.table_index > 0
    # Prefetching another thread's panel would evict it from that core's cache.
    own_stop = get_partition_bounds(input_count, BLOCK_ROW_COUNT, get_last_partition(context))[1]
    for partition in claim_partitions(context):
        start, stop = get_partition_bounds(input_count, BLOCK_ROW_COUNT, partition)
        for row in range(start, stop, BLOCK_ROW_COUNT):
            panel = range(row, min(row + BLOCK_ROW_COUNT, stop))
            if propagate:
                multiply_by_transposed_panel(
                    previous.gradient, layer.gradient, layer, panel, example_count
                )
            update_panel(
                layer, rule, previous.output, layer.gradient, panel, example_count,
                panel.stop < own_stop, transpose_buffer[partition * BLOCK_ROW_COUNT :],
            )  # fmt: skip
        if propagate and start < stop:
            if layer.is_residual or previous.is_residual:
                _backpropagate_skip_connections(previous, layer, example_count, start, stop)
            backpropagate_units(previous, rule, example_count, start, stop)
    backpropagate_module(context, previous, rule, example_count)


@compile_kernel
def _backpropagate_skip_connections(
    previous: LayerBuffers, layer: LayerBuffers, example_count: int, start: int, stop: int
) -> None:
    for example in range(example_count):
        gradient = previous.gradient[example, start:stop]
        if layer.is_residual:
            add_vector(gradient, layer.skip_gradient[example, start:stop])
        if previous.is_residual:
            copy_vector(previous.skip_gradient[example, start:stop], gradient)


@compile_kernel
def backpropagate_units(
    layer: LayerBuffers, rule: UpdateRule, example_count: int, start: int, stop: int
) -> None:
    """Back-propagate through the activation of some units, within a parallel phase.

    `backpropagate_module` must follow that phase. One of the two updates the parameter vectors.
    """
    backpropagate_activation(layer, example_count, start, stop)
    if not layer.has_module:
        update_vectors(layer, rule, example_count, start, stop)


@compile_kernel
def backpropagate_module(
    context: WorkerContext, layer: LayerBuffers, rule: UpdateRule, example_count: int
) -> None:
    """If the layer has a torch module, back-propagate through it and update its parameters."""
    if layer.has_module:
        if context.thread_index == 0:
            call_function_pointer(
                context.callback_address, BACKWARD, layer.table_index, example_count
            )
            update_vectors(layer, rule, example_count, START, layer.unit_count)
            update_vector(layer.module_parameters, rule, START, layer.module_parameters.shape[1])
        finish_serial_phase(context)

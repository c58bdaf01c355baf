"""The memory layout of a network while the fused engine trains it.

Matrices are padded with zeros to whole tiles, so the kernels have no edge cases. The padding of
the weights stays zero, because its gradient is always zero.

Each parameter has slots: slot 0 is its value, and the following ones are its optimizer state.
"""

from dataclasses import dataclass
from functools import partial
from math import ceil, prod
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from glorot.engines.fused.intrinsics import cast_to_float_pointer
from glorot.engines.fused.tiles import (
    BLOCK_COLUMN_COUNT,
    BLOCK_ROW_COUNT,
    CACHE_LINE_LENGTH,
    TILE_ROW_COUNT,
)
from glorot.engines.fused.update_rules import MAX_STATE_COUNT
from glorot.engines.kernel_codes import ActivationCode
from glorot.utils.jit import compile_kernel

Matrix = NDArray[np.float32]
LayerTable = NDArray[np.int64]

# A parameter vector is a matrix with one row per slot, then a row that accumulates the gradient.
GRADIENT_ROW = 1 + MAX_STATE_COUNT


class LayerBuffers(NamedTuple):
    """s = module(input @ weights + bias), z = f(s), output = z + input if residual, else z.

    The network's input is layer 0, of which only `output` is used. Gradients are those of the
    batch's mean cost; under plain SGD they are also scaled by −learning rate.
    """

    table_index: int
    unit_count: int
    activation_code: int
    is_residual: int
    has_module: int  # whether torch runs a module between the linear map and f
    slot_stride: int  # rows of `weights` per slot
    weights: Matrix  # [input, unit] in blocks, in the order in which both passes read them
    bias: Matrix
    negative_slope: Matrix
    module_parameters: Matrix  # flattened and concatenated
    # Each is [example, unit].
    s: Matrix
    z: Matrix
    output: Matrix  # the same memory as z, unless the layer is residual
    gradient: Matrix  # with respect to the output, then in place with respect to s
    skip_gradient: Matrix  # a residual layer's copy of the gradient with respect to its output


@compile_kernel
def count_panel_blocks(layer: LayerBuffers) -> int:
    return (layer.unit_count + BLOCK_COLUMN_COUNT - 1) // BLOCK_COLUMN_COUNT


def _allocate_aligned(row_count: int, column_count: int) -> Matrix:
    size = row_count * column_count
    memory = np.zeros(size + CACHE_LINE_LENGTH, np.float32)
    start = -memory.ctypes.data // memory.itemsize % CACHE_LINE_LENGTH
    return memory[start : start + size].reshape(row_count, column_count)


def allocate_padded(row_count: int, column_count: int) -> Matrix:
    """Allocate zeros in whole tiles, with every row starting on a cache line."""
    width = max(ceil(column_count / size) * size for size in (BLOCK_COLUMN_COUNT, BLOCK_ROW_COUNT))
    # An odd number of lines per row spreads a column over all of the cache's sets.
    line_count = ceil(width / CACHE_LINE_LENGTH) | 1
    padded_row_count = ceil(row_count / TILE_ROW_COUNT) * TILE_ROW_COUNT
    return _allocate_aligned(padded_row_count, line_count * CACHE_LINE_LENGTH)


def allocate_layer(
    index: int,
    input_count: int,
    unit_count: int,
    example_count: int,
    activation_code: int = ActivationCode.LEAKY_RELU,
    is_residual: bool = False,
    module_parameter_count: int | None = None,
    slot_count: int = 1,
) -> LayerBuffers:
    """Allocate a layer's zero-filled buffers. `module_parameter_count` is None without a module.

    Raises:
        ValueError: If `activation_code` is unknown.
    """
    block_count = ceil(input_count / BLOCK_ROW_COUNT) * ceil(unit_count / BLOCK_COLUMN_COUNT)
    slot_stride = block_count * BLOCK_ROW_COUNT
    s, z, gradient = (allocate_padded(example_count, unit_count) for _ in range(3))
    return LayerBuffers(
        table_index=index,
        unit_count=unit_count,
        activation_code=ActivationCode(activation_code).value,
        is_residual=int(is_residual),
        has_module=int(module_parameter_count is not None),
        slot_stride=slot_stride,
        weights=_allocate_aligned(slot_count * slot_stride, BLOCK_COLUMN_COUNT),
        bias=allocate_padded(GRADIENT_ROW + 1, unit_count),
        negative_slope=allocate_padded(GRADIENT_ROW + 1, unit_count),
        module_parameters=_allocate_aligned(GRADIENT_ROW + 1, module_parameter_count or 0),
        s=s,
        z=z,
        output=allocate_padded(example_count, unit_count) if is_residual else z,
        gradient=gradient,
        skip_gradient=allocate_padded(example_count if is_residual else 0, unit_count),
    )


@dataclass(frozen=True)
class WeightStorage:
    """Reads and writes the slots of a layer's weights as ordinary [unit, input] matrices."""

    layer: LayerBuffers
    input_count: int

    def _view_panels(self, slot: int) -> Matrix:
        """Return a view indexed by [panel, row in the panel, block, column in the block]."""
        blocks = self.layer.weights[slot * self.layer.slot_stride :][: self.layer.slot_stride]
        block_count = ceil(self.layer.unit_count / BLOCK_COLUMN_COUNT)
        return blocks.reshape(-1, block_count, BLOCK_ROW_COUNT, BLOCK_COLUMN_COUNT).swapaxes(1, 2)

    def read(self, slot: int) -> Matrix:
        panels = self._view_panels(slot)
        matrix = panels.reshape(len(panels) * BLOCK_ROW_COUNT, -1)
        return matrix[: self.input_count, : self.layer.unit_count].T

    def write(self, slot: int, values: Matrix) -> None:
        panels = self._view_panels(slot)
        padding = [(0, -self.input_count % BLOCK_ROW_COUNT), (0, -len(values) % BLOCK_COLUMN_COUNT)]
        panels[...] = np.pad(values.T, padding).reshape(panels.shape)


@dataclass(frozen=True)
class VectorStorage:
    """Reads and writes the slots of a parameter that is part of a parameter vector."""

    vector: Matrix
    shape: tuple[int, ...]
    start: int = 0

    def read(self, slot: int) -> Matrix:
        """Return a view of the slot."""
        return self.vector[slot, self.start : self.start + prod(self.shape)].reshape(self.shape)

    def write(self, slot: int, values: Matrix) -> None:
        self.read(slot)[...] = values


def build_layer_table(layers: list[LayerBuffers]) -> LayerTable:
    """Encode the layers as integers, so that one compiled loop serves every depth.

    The table holds addresses: keep `layers` alive for as long as it is in use.
    """
    rows = [
        [layer[:3], layer[3:6], *((matrix.ctypes.data, *matrix.shape) for matrix in layer[6:])]
        for layer in layers
    ]
    return np.array(rows, np.int64)


# Only a function that is compiled with reference counting may return arrays.
@partial(compile_kernel, _nrt=True)
def _decode_matrix(descriptor: LayerTable) -> Matrix:
    address, shape = descriptor[0], (descriptor[1], descriptor[2])
    matrix: Matrix = numba.carray(cast_to_float_pointer(address), shape)
    return matrix


@partial(compile_kernel, _nrt=True)
def get_layer(table: LayerTable, index: int) -> LayerBuffers:
    """Decode one layer of `build_layer_table`'s result."""
    rows = table[index]
    return LayerBuffers(
        rows[0, 0], rows[0, 1], rows[0, 2], rows[1, 0], rows[1, 1], rows[1, 2],
        _decode_matrix(rows[2]), _decode_matrix(rows[3]), _decode_matrix(rows[4]),
        _decode_matrix(rows[5]), _decode_matrix(rows[6]), _decode_matrix(rows[7]),
        _decode_matrix(rows[8]), _decode_matrix(rows[9]), _decode_matrix(rows[10]),
    )  # fmt: skip

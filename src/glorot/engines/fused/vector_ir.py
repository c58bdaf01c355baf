"""Helpers that emit LLVM vector instructions, for the register tiles."""

import copy
import os
from dataclasses import dataclass
from typing import Any, Self

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from glorot.engines.fused.intrinsics import emit_call

_features = binding.get_host_cpu_features()
_host_lane_count = 16 if _features.get("avx512f") else 8 if _features.get("avx") else 4
LANE_COUNT = int(os.environ.get("GLOROT_LANES", _host_lane_count))  # floats in a vector

INT32, FLOAT = ir.IntType(32), ir.FloatType()
VECTOR, SHUFFLE_MASK = ir.VectorType(FLOAT, LANE_COUNT), ir.VectorType(INT32, LANE_COUNT)
ZERO_VECTOR = ir.Constant(VECTOR, None)
L1_CACHE, L2_CACHE = 3, 2  # the locality argument of llvm.prefetch


def emit_broadcast(builder: Any, scalar: Any) -> Any:
    """Emit a vector with `scalar` in every lane."""
    vector = builder.insert_element(ZERO_VECTOR, scalar, INT32(0))
    return builder.shuffle_vector(vector, vector, SHUFFLE_MASK(None))


@dataclass(frozen=True)
class Expression:
    """An LLVM float or vector whose arithmetic operators emit instructions."""

    builder: Any
    value: Any

    def _combine(self, instruction: Any, other: "Expression") -> "Expression":
        # `contract` lets LLVM fuse a multiplication with an addition.
        return Expression(self.builder, instruction(self.value, other.value, flags=["contract"]))

    def __add__(self, other: "Expression") -> "Expression":
        return self._combine(self.builder.fadd, other)

    def __sub__(self, other: "Expression") -> "Expression":
        return self._combine(self.builder.fsub, other)

    def __mul__(self, other: "Expression") -> "Expression":
        return self._combine(self.builder.fmul, other)

    def __truediv__(self, other: "Expression") -> "Expression":
        return self._combine(self.builder.fdiv, other)

    def sqrt(self) -> "Expression":
        name = "llvm.sqrt.f32" if self.value.type == FLOAT else f"llvm.sqrt.v{LANE_COUNT}f32"
        return Expression(
            self.builder, emit_call(self.builder, name, self.value.type, [self.value])
        )


class MatrixOperand:
    """Emits loads, stores and prefetches relative to an origin (matrix, row, column)."""

    def __init__(self, context: Any, builder: Any, matrix_type: Any, origin: Any) -> None:
        matrix, row, column = cgutils.unpack_tuple(builder, origin)
        array = context.make_array(matrix_type)(context, builder, matrix)
        self.builder = builder
        self.origin = cgutils.get_item_pointer(context, builder, matrix_type, array, [row, column])
        row_stride, column_stride = cgutils.unpack_tuple(builder, array.strides)
        # A constant stride becomes part of the instructions, which saves a register.
        is_transposed, item_size = matrix_type.layout == "F", row.type(4)
        self.strides = (item_size, column_stride) if is_transposed else (row_stride, item_size)

    def _emit_address(self, value_type: Any, *indices: Any) -> Any:
        address = self.builder.bitcast(self.origin, cgutils.voidptr_t)
        for index, stride in zip(indices, self.strides, strict=True):
            index = stride.type(index) if isinstance(index, int) else index
            address = self.builder.gep(address, [self.builder.mul(index, stride)])
        return self.builder.bitcast(address, value_type.as_pointer())

    def list_slots(self, count: int, row_stride: Any) -> list[Self]:
        """Return `count` operands, starting with this one, that are `row_stride` rows apart."""
        slots = [self]
        while len(slots) < count:
            slots.append(copy.copy(self))
            slots[-1].origin = slots[-2]._emit_address(FLOAT, row_stride, 0)
        return slots

    def load(self, row: Any, column: Any, value_type: Any = VECTOR) -> Any:
        return self.builder.load(self._emit_address(value_type, row, column), align=4)

    def broadcast(self, row: Any, column: Any) -> Any:
        return emit_broadcast(self.builder, self.load(row, column, FLOAT))

    def store(self, value: Any, row: Any, column: Any) -> None:
        self.builder.store(value, self._emit_address(value.type, row, column), align=4)

    def prefetch(self, row: int, column: Any, level: int) -> None:
        """Prefetch a cache line. An address outside the matrix is harmless."""
        address = self._emit_address(ir.IntType(8), row, column)
        arguments = [address, INT32(0), INT32(level), INT32(1)]
        emit_call(self.builder, "llvm.prefetch.p0", ir.VoidType(), arguments)


def unpack_operands(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Convert an intrinsic's named tuples to lists, and its plain tuples to matrix operands."""
    operands = []
    for argument_type, value in zip(signature.args, arguments, strict=True):
        if isinstance(argument_type, types.BaseNamedTuple):
            value = cgutils.unpack_tuple(builder, value)
        elif isinstance(argument_type, types.BaseTuple):
            value = MatrixOperand(context, builder, argument_type[0], value)
        operands.append(value)
    return operands

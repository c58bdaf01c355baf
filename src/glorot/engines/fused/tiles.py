"""The register tiles that do all of the fused engine's matrix arithmetic.

A tile keeps a small block of sums in vector registers while it streams through its operands.
numba's vectorizer does not find this form, so the Python loops below emit it as LLVM instructions
at compile time. LLVM maps vectors of any length onto any processor, so the tile shape affects
only the speed and the rounding.

A matrix operand is a tuple (matrix, row, column), and is indexed relative to that origin.
"""

from itertools import zip_longest
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from glorot.engines.fused.intrinsics import emit_call, intrinsic
from glorot.engines.fused.update_rules import list_state_keys
from glorot.engines.fused.vector_ir import (
    INT32,
    L1_CACHE,
    L2_CACHE,
    LANE_COUNT,
    SHUFFLE_MASK,
    VECTOR,
    ZERO_VECTOR,
    Expression,
    MatrixOperand,
    emit_broadcast,
    unpack_operands,
)

CACHE_LINE_LENGTH = 16  # in floats
# An outer-product tile's sums take 10 of AVX2's 16 registers, or 20 of the 32 in AVX-512 and NEON.
TILE_ROW_COUNT = 5
TILE_VECTOR_COUNT = 2 if LANE_COUNT == 8 else 4
DOT_ROW_COUNT = 2 if LANE_COUNT == 8 else 5  # weight rows in a dot tile: 10 or 25 registers
# Weights are stored in blocks. A panel is one row of blocks; with 1,000 columns it takes 200 kB,
# so that it fits a core's L2 cache together with the next one.
BLOCK_ROW_COUNT = 50
BLOCK_COLUMN_COUNT = TILE_VECTOR_COUNT * LANE_COUNT
# In rows of the blocked matrix. The weights come from L2, and the optimizer's state from memory.
WEIGHT_PREFETCH_DISTANCE, STATE_PREFETCH_DISTANCE = 3 * TILE_ROW_COUNT, 2 * BLOCK_ROW_COUNT

Accumulators = dict[tuple[int, int], Any]


def _emit_offset(builder: Any, index: Any, stride: int, offset: int) -> Any:
    return builder.add(builder.mul(index, index.type(stride)), index.type(offset))


def _allocate_accumulators(builder: Any, column_count: int) -> Accumulators:
    indices = [(i, j) for i in range(TILE_ROW_COUNT) for j in range(column_count)]
    return {index: cgutils.alloca_once_value(builder, ZERO_VECTOR) for index in indices}


def _emit_multiply_add(builder: Any, accumulator: Any, left: Any, right: Any) -> None:
    operands = [left, right, builder.load(accumulator)]
    builder.store(
        emit_call(builder, f"llvm.fmuladd.v{LANE_COUNT}f32", VECTOR, operands), accumulator
    )


def _emit_tile_prefetch(matrix: MatrixOperand, first_row: int, level: int) -> None:
    for row in range(first_row, first_row + TILE_ROW_COUNT):
        for column in range(0, BLOCK_COLUMN_COUNT, CACHE_LINE_LENGTH):
            matrix.prefetch(row, column, level)


def _emit_outer_product(
    a: MatrixOperand, b: MatrixOperand, depth: Any, upcoming: MatrixOperand, level: int
) -> Accumulators:
    """Emit a[:TILE_ROW_COUNT, :depth] @ b[:depth, :BLOCK_COLUMN_COUNT].

    The sums start at zero, so that small terms add up before they are rounded against a large
    weight. The loop also prefetches depth / 2 rows of `upcoming` into the cache at `level`.
    """
    builder, half_row = a.builder, BLOCK_COLUMN_COUNT // 2
    accumulators = _allocate_accumulators(builder, TILE_VECTOR_COUNT)
    with cgutils.for_range(builder, depth) as loop:
        k = loop.index
        for offset in range(0, half_row, CACHE_LINE_LENGTH):
            upcoming.prefetch(0, _emit_offset(builder, k, half_row, offset), level)
        vectors = [b.load(k, j * LANE_COUNT) for j in range(TILE_VECTOR_COUNT)]
        for i in range(TILE_ROW_COUNT):
            factor = a.broadcast(i, k)
            for j, vector in enumerate(vectors):
                _emit_multiply_add(builder, accumulators[i, j], factor, vector)
    return accumulators


@intrinsic
def compute_forward_tile(
    _: Any, c: Any, accumulate: Any, a: Any, b: Any, depth: Any, upcoming: Any
) -> Any:
    """Set a tile of c to the product of a and b, or add the product if `accumulate`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        c, accumulate, a, b, depth, upcoming = unpack_operands(
            context, builder, signature, arguments
        )
        _emit_tile_prefetch(c, 0, L1_CACHE)
        accumulators = _emit_outer_product(a, b, depth, upcoming, L1_CACHE)
        with builder.if_then(accumulate):
            for (i, j), total in accumulators.items():
                builder.store(builder.fadd(c.load(i, j * LANE_COUNT), builder.load(total)), total)
        for (i, j), total in accumulators.items():
            c.store(builder.load(total), i, j * LANE_COUNT)

    return types.void(c, types.boolean, a, b, types.intp, upcoming), emit


def _emit_rule(
    rule_class: Any,
    coefficients: list[Any],
    slots: list[MatrixOperand],
    gradient: Any,
    row: int,
    column: int,
) -> None:
    """Emit one application of an update rule. `slots` holds the parameters, then each state."""
    builder = slots[0].builder
    parameter, *state = (slot.load(row, column, gradient.type) for slot in slots)
    rule = rule_class(*(Expression(builder, value) for value in coefficients))
    results = rule.apply(*(Expression(builder, value) for value in (parameter, gradient, *state)))
    for slot, result in zip(slots, results, strict=False):
        slot.store(result.value, row, column)


@intrinsic
def update_tile(
    _: Any, weights: Any, slot_stride: Any, rule: Any, a: Any, b: Any, depth: Any, upcoming: Any
) -> Any:
    """Apply `rule` to a tile of weights, whose gradient is the product of a and b.

    Each optimizer state matrix starts `slot_stride` rows after the previous matrix.
    """
    rule_class = rule.instance_class

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        operands = unpack_operands(context, builder, signature, arguments)
        weights, slot_stride, coefficients, a, b, depth, upcoming = operands
        slots = weights.list_slots(1 + len(list_state_keys(rule_class)), slot_stride)
        _emit_tile_prefetch(weights, WEIGHT_PREFETCH_DISTANCE, L1_CACHE)
        for state in slots[1:]:
            _emit_tile_prefetch(state, STATE_PREFETCH_DISTANCE, L1_CACHE)
        accumulators = _emit_outer_product(a, b, depth, upcoming, L2_CACHE)
        vectors = [emit_broadcast(builder, value) for value in coefficients]
        for (i, j), total in accumulators.items():
            _emit_rule(rule_class, vectors, slots, builder.load(total), i, j * LANE_COUNT)

    return types.void(weights, types.intp, rule, a, b, types.intp, upcoming), emit


@intrinsic
def update_element(_: Any, parameter: Any, rule: Any, gradient: Any) -> Any:
    """Apply `rule` to one parameter, whose optimizer state is in the rows below it."""
    rule_class = rule.instance_class

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        parameter, coefficients, gradient = unpack_operands(context, builder, signature, arguments)
        slots = parameter.list_slots(1 + len(list_state_keys(rule_class)), ir.IntType(64)(1))
        _emit_rule(rule_class, coefficients, slots, gradient, 0, 0)

    return types.void(parameter, rule, types.float32), emit


@intrinsic
def select_coefficients(_: Any, rule: Any, update: Any) -> Any:
    """Given a rule that holds an array per coefficient, return the rule of one update."""
    result_type = types.BaseTuple.from_types([types.float32] * len(rule), rule.instance_class)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = []
        for array_type, value in zip(
            rule, cgutils.unpack_tuple(builder, arguments[0]), strict=True
        ):
            array = context.make_array(array_type)(context, builder, value)
            values.append(builder.load(builder.gep(array.data, [arguments[1]])))
        return context.make_tuple(builder, result_type, values)

    return result_type(rule, types.intp), emit


def _emit_horizontal_sums(builder: Any, vectors: list[Any]) -> list[Any]:
    """Emit each vector's sum. Each step folds two vectors into one, so that no lane is unused."""
    count, half = len(vectors), LANE_COUNT // 2
    while half:
        lower = [lane for lane in range(2 * LANE_COUNT) if not lane & half]
        masks = SHUFFLE_MASK(lower), SHUFFLE_MASK([lane + half for lane in lower])
        vectors = [
            builder.fadd(*(builder.shuffle_vector(left, right, mask) for mask in masks))
            for left, right in zip_longest(vectors[::2], vectors[1::2], fillvalue=ZERO_VECTOR)
        ]
        half //= 2
    return [
        builder.extract_element(vectors[k // LANE_COUNT], INT32(k % LANE_COUNT))
        for k in range(count)
    ]


@intrinsic
def compute_dot_tile(_: Any, c: Any, a: Any, weights: Any, block_count: Any) -> Any:
    """Set c[:TILE_ROW_COUNT, :DOT_ROW_COUNT] to a @ weights.T, along the blocks of one panel."""
    width, block_size = BLOCK_COLUMN_COUNT, BLOCK_ROW_COUNT * BLOCK_COLUMN_COUNT

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        c, a, weights, block_count = unpack_operands(context, builder, signature, arguments)
        accumulators = _allocate_accumulators(builder, DOT_ROW_COUNT)
        with cgutils.for_range(builder, block_count) as loop:

            def emit_block_offset(offset: int) -> Any:
                return _emit_offset(builder, loop.index, block_size, offset)

            for offset in range(0, DOT_ROW_COUNT * width, CACHE_LINE_LENGTH):
                weights.prefetch(0, emit_block_offset(4 * block_size + offset), L1_CACHE)
            for offset in range(0, width, LANE_COUNT):
                vectors = [
                    weights.load(0, emit_block_offset(j * width + offset))
                    for j in range(DOT_ROW_COUNT)
                ]
                for i in range(TILE_ROW_COUNT):
                    factor = a.load(i, _emit_offset(builder, loop.index, width, offset))
                    for j, vector in enumerate(vectors):
                        _emit_multiply_add(builder, accumulators[i, j], factor, vector)
        vectors = [builder.load(accumulator) for accumulator in accumulators.values()]
        for (i, j), total in zip(
            accumulators, _emit_horizontal_sums(builder, vectors), strict=True
        ):
            c.store(total, i, j)

    return types.void(c, a, weights, types.intp), emit

"""The three matrix products of an update, each a loop over register tiles.

A panel is BLOCK_ROW_COUNT consecutive rows of a weight matrix: the weights of that many inputs.
"""

from glorot.engines.fused.elementwise import add_vector, copy_vector
from glorot.engines.fused.layout import LayerBuffers, Matrix, allocate_padded, count_panel_blocks
from glorot.engines.fused.scheduler import (
    PARTITION_COUNT,
    WorkerContext,
    claim_partitions,
    get_partition_bounds,
)
from glorot.engines.fused.tiles import (
    BLOCK_COLUMN_COUNT,
    BLOCK_ROW_COUNT,
    DOT_ROW_COUNT,
    TILE_ROW_COUNT,
    compute_dot_tile,
    compute_forward_tile,
    update_tile,
)
from glorot.engines.fused.update_rules import UpdateRule
from glorot.utils.jit import compile_kernel

# Examples that pass through the weights together, so that their own rows stay in the cache.
FORWARD_GROUP_SIZE, UPDATE_GROUP_SIZE = 20, 200
LARGE_BATCH_SIZE = 120  # from this size on, the examples need the cache more than the weights do
HALF_PARTITION_COUNT = PARTITION_COUNT // 2


def allocate_scratch_buffer(unit_count: int, example_count: int) -> Matrix:
    """Allocate `multiply_by_weights`'s two half sums and its partial product per partition."""
    sum_row_count = (2 + PARTITION_COUNT) * min(example_count + TILE_ROW_COUNT, LARGE_BATCH_SIZE)
    return allocate_padded(max(example_count, sum_row_count), unit_count)


def allocate_transpose_buffer(batch_size: int) -> Matrix:
    """Allocate BLOCK_ROW_COUNT rows per partition, for `update_panel`."""
    return allocate_padded(PARTITION_COUNT * BLOCK_ROW_COUNT, batch_size)


@compile_kernel
def _get_sum_row(sum_index: int, example_count: int) -> int:
    """Return the scratch row at which a half sum (0, 1) or a partial product (2, ...) starts."""
    return sum_index * ((example_count + TILE_ROW_COUNT - 1) // TILE_ROW_COUNT * TILE_ROW_COUNT)


@compile_kernel
def get_partition_ranges(
    unit_count: int, alignment: int, example_count: int, partition: int
) -> tuple[range, range]:
    """Return a partition's units and examples: all of one kind, and a part of the other."""
    if example_count >= LARGE_BATCH_SIZE:
        start, stop = get_partition_bounds(example_count, TILE_ROW_COUNT, partition)
        return range(unit_count), range(start, stop)
    start, stop = get_partition_bounds(unit_count, alignment, partition)
    return range(start, stop), range(example_count if start < stop else 0)


@compile_kernel
def multiply_by_weights(
    context: WorkerContext,
    x: Matrix,
    input_count: int,
    layer: LayerBuffers,
    scratch: Matrix,
    example_count: int,
) -> None:
    """Compute x @ weights into `scratch`, for `read_product`."""
    is_large_batch = example_count >= LARGE_BATCH_SIZE
    for partition in claim_partitions(context):
        inputs, examples = get_partition_ranges(
            input_count, BLOCK_ROW_COUNT, example_count, partition
        )
        first_row = 0 if is_large_batch else _get_sum_row(2 + partition, example_count)
        for group in range(examples.start, examples.stop, FORWARD_GROUP_SIZE):
            group_stop = min(group + FORWARD_GROUP_SIZE, examples.stop)
            for panel in range(inputs.start, inputs.stop, BLOCK_ROW_COUNT):
                depth, accumulate = min(BLOCK_ROW_COUNT, inputs.stop - panel), panel > inputs.start
                block = panel * count_panel_blocks(layer)
                for unit in range(0, layer.unit_count, BLOCK_COLUMN_COUNT):
                    weights = layer.weights, block, 0
                    block += BLOCK_ROW_COUNT
                    # The first two tiles each prefetch half of the next block.
                    upcoming = layer.weights, block, 0
                    for example in range(group, group_stop, TILE_ROW_COUNT):
                        out, a = (scratch, first_row + example, unit), (x, example, panel)
                        compute_forward_tile(out, accumulate, a, weights, depth, upcoming)
                        upcoming = layer.weights, block + BLOCK_ROW_COUNT // 2, 0
    if not is_large_batch:
        _reduce_partial_products(context, input_count, layer.unit_count, scratch, example_count)


@compile_kernel
def _reduce_partial_products(
    context: WorkerContext, input_count: int, unit_count: int, scratch: Matrix, example_count: int
) -> None:
    # The reduction has two stages in a fixed order; `read_product` is the second. This one stays
    # within half of the cores, which may not share a cache with the other half.
    for partition in claim_partitions(context):
        half = partition // HALF_PARTITION_COUNT
        for example in range(partition % HALF_PARTITION_COUNT, example_count, HALF_PARTITION_COUNT):
            total = scratch[_get_sum_row(half, example_count) + example, :unit_count]
            for j in range(len(total)):
                total[j] = 0
            for source in range(half * HALF_PARTITION_COUNT, (half + 1) * HALF_PARTITION_COUNT):
                start, stop = get_partition_bounds(input_count, BLOCK_ROW_COUNT, source)
                if start < stop:
                    row = _get_sum_row(2 + source, example_count) + example
                    add_vector(total, scratch[row, :unit_count])


@compile_kernel
def read_product(
    out: Matrix, scratch: Matrix, example_count: int, example: int, first_unit: int
) -> None:
    """Copy part of one example's row of the last product to the vector `out`."""
    copy_vector(out, scratch[example, first_unit:])
    if example_count < LARGE_BATCH_SIZE:
        add_vector(out, scratch[_get_sum_row(1, example_count) + example, first_unit:])


@compile_kernel
def multiply_by_transposed_panel(
    out: Matrix, x: Matrix, layer: LayerBuffers, panel: range, example_count: int
) -> None:
    """out[:, panel] = x @ weights[panel].T"""
    block_count = count_panel_blocks(layer)
    for example in range(0, example_count, TILE_ROW_COUNT):
        for row in range(0, len(panel), DOT_ROW_COUNT):
            weights = layer.weights, panel.start * block_count + row, 0
            compute_dot_tile(
                (out, example, panel.start + row), (x, example, 0), weights, block_count
            )


@compile_kernel
def update_panel(
    layer: LayerBuffers,
    rule: UpdateRule,
    x: Matrix,
    gradient: Matrix,
    panel: range,
    example_count: int,
    prefetch_next_panel: bool,
    transpose_buffer: Matrix,
) -> None:
    """Apply `rule` to weights[panel], whose gradient is x[:, panel].T @ gradient."""
    if example_count < LARGE_BATCH_SIZE:
        _update_tiles(
            layer, rule, x.T, panel.start, gradient, panel, example_count, prefetch_next_panel
        )
        return
    # Plain SGD, the rule without coefficients, is linear: it can take the examples in groups.
    group_size = example_count if len(rule) else UPDATE_GROUP_SIZE
    for group in range(0, example_count, group_size):
        depth = min(group_size, example_count - group)
        # Read in place, each example would occupy a cache line of its own, so transpose them.
        for example in range(depth):
            for row, value in enumerate(
                x[group + example, panel.start : panel.start + BLOCK_ROW_COUNT]
            ):
                transpose_buffer[row, example] = value
        _update_tiles(
            layer, rule, transpose_buffer, 0, gradient[group:], panel, depth, prefetch_next_panel
        )


@compile_kernel
def _update_tiles(
    layer: LayerBuffers,
    rule: UpdateRule,
    x_transposed: Matrix,
    first_row: int,
    gradient: Matrix,
    panel: range,
    example_count: int,
    prefetch_next_panel: bool,
) -> None:
    """`update_panel`, with the panel's inputs in the rows of `x_transposed` from `first_row`."""
    block = panel.start * count_panel_blocks(layer)
    distance = BLOCK_ROW_COUNT * (count_panel_blocks(layer) if prefetch_next_panel else 1)
    for unit in range(0, layer.unit_count, BLOCK_COLUMN_COUNT):
        for row in range(0, len(panel), TILE_ROW_COUNT):
            weights = layer.weights, block + row, 0
            upcoming = layer.weights, block + row + distance, 0
            a, b = (x_transposed, first_row + row, 0), (gradient, 0, unit)
            update_tile(weights, layer.slot_stride, rule, a, b, example_count, upcoming)
        block += BLOCK_ROW_COUNT

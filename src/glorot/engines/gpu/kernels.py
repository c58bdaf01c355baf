"""Triton kernels for one SGD update: one per layer in each pass, and one for the cost.

Each program owns UNIT_COUNT units, and keeps BLOCK_SIZE of their weights in registers while it
loops over the examples. No two programs write the same address, so runs are bitwise repeatable.
`delta` is ∂cost/∂s multiplied by −learning rate. Names in capitals are compile-time constants.
"""

import triton
import triton.language as tl

from glorot.engines.kernel_codes import ActivationCode, CostCode

TANH, SIGMOID, SOFTSIGN, LEAKY_RELU, PRELU, ABS = (
    tl.constexpr(ActivationCode[name].value)
    for name in ("TANH", "SIGMOID", "SOFTSIGN", "LEAKY_RELU", "PRELU", "ABS")
)
NLL, QUADRATIC = tl.constexpr(CostCode.NLL.value), tl.constexpr(CostCode.QUADRATIC.value)


@triton.jit
def _apply_activation(
    s: tl.tensor, negative_slope: tl.tensor, ACTIVATION: tl.constexpr
) -> tl.tensor:
    if ACTIVATION == TANH:
        # Near zero the exponentials cancel, so the Taylor series is used there.
        square, decay = s * s, tl.exp(-2 * tl.abs(s))
        series = -1 / 3 + square * (2 / 15 + square * (-17 / 315 + square * (62 / 2835)))
        magnitude = (1 - decay) / (1 + decay)
        z = tl.where(square < 0.09, s + s * square * series, tl.where(s < 0, -magnitude, magnitude))
    elif ACTIVATION == SIGMOID:
        z = tl.sigmoid(s)
    elif ACTIVATION == SOFTSIGN:
        z = s / (1 + tl.abs(s))
    else:
        tl.static_assert((ACTIVATION == LEAKY_RELU) | (ACTIVATION == PRELU) | (ACTIVATION == ABS))
        z = tl.where(s > 0, s, negative_slope * s)
    return z


@triton.jit
def _compute_derivative(
    s: tl.tensor, z: tl.tensor, negative_slope: tl.tensor, ACTIVATION: tl.constexpr
) -> tl.tensor:
    if ACTIVATION == TANH:
        derivative = 1 - z * z
    elif ACTIVATION == SIGMOID:
        derivative = z * (1 - z)
    elif ACTIVATION == SOFTSIGN:
        derivative = 1 / ((1 + tl.abs(s)) * (1 + tl.abs(s)))
    elif ACTIVATION == ABS:
        derivative = tl.where(s > 0, 1.0, tl.where(s < 0, -1.0, 0.0))
    else:
        derivative = tl.where(s > 0, 1.0, negative_slope)
    return derivative


@triton.jit(do_not_specialize=["first_example"])
def propagate_forward(
    input_z: tl.tensor, first_example: tl.tensor, weight: tl.tensor, bias: tl.tensor,
    negative_slope: tl.tensor, s: tl.tensor, z: tl.tensor, ACTIVATION: tl.constexpr,
    INPUT_COUNT: tl.constexpr, OUTPUT_COUNT: tl.constexpr, BATCH_SIZE: tl.constexpr,
    ROW_COUNT: tl.constexpr, BLOCK_SIZE: tl.constexpr, UNIT_COUNT: tl.constexpr,
) -> None:  # fmt: skip
    """Store s = input_z·Wᵀ + b and z = f(s) for UNIT_COUNT output units."""
    rows = tl.arange(0, ROW_COUNT)[:, None]
    units = tl.program_id(0) * UNIT_COUNT + tl.arange(0, UNIT_COUNT)
    unit_mask = units < OUTPUT_COUNT
    sums = tl.zeros((ROW_COUNT, UNIT_COUNT), tl.float32) + tl.load(bias + units, unit_mask)[None, :]
    slopes = tl.load(negative_slope + units, unit_mask)[None, :]
    for start in range(0, INPUT_COUNT, BLOCK_SIZE):
        inputs = start + tl.arange(0, BLOCK_SIZE)
        input_mask = inputs < INPUT_COUNT
        weight_mask = unit_mask[:, None] & input_mask[None, :]
        w = tl.load(weight + units[:, None] * INPUT_COUNT + inputs[None, :], weight_mask, 0.0)
        for example in tl.static_range(BATCH_SIZE):
            x = tl.load(input_z + (first_example + example) * INPUT_COUNT + inputs, input_mask, 0.0)
            sums = tl.where(rows == example, sums + tl.sum(w * x[None, :], 1)[None, :], sums)
    offsets, mask = rows * OUTPUT_COUNT + units[None, :], (rows < BATCH_SIZE) & unit_mask[None, :]
    tl.store(s + offsets, sums, mask)
    tl.store(z + offsets, _apply_activation(sums, slopes, ACTIVATION), mask)


@triton.jit(do_not_specialize=["first_example"])
def compute_softmax_cost(
    s: tl.tensor, delta: tl.tensor, labels: tl.tensor, costs: tl.tensor, first_example: tl.tensor,
    scale: tl.tensor, COST: tl.constexpr, CLASS_COUNT: tl.constexpr, BLOCK_SIZE: tl.constexpr,
) -> None:  # fmt: skip
    """Store one example's cost in `costs`, and `scale` · ∂cost/∂logits in `delta`."""
    example, classes = tl.program_id(0), tl.arange(0, BLOCK_SIZE)
    logits = tl.load(s + example * CLASS_COUNT + classes, classes < CLASS_COUNT, -float("inf"))
    is_label = classes == tl.load(labels + first_example + example)
    logits -= tl.max(logits)
    total = tl.sum(tl.exp(logits))
    p = tl.exp(logits) / total
    residual = p - is_label.to(tl.float32)
    if COST == NLL:
        cost, gradient = tl.log(total) - tl.sum(tl.where(is_label, logits, 0.0)), residual
    else:
        tl.static_assert(COST == QUADRATIC)
        cost, gradient = tl.sum(residual * residual) / 2, p * (residual - tl.sum(p * residual))
    tl.store(costs + first_example + example, cost)
    tl.store(delta + example * CLASS_COUNT + classes, scale * gradient, classes < CLASS_COUNT)


@triton.jit(do_not_specialize=["first_example"])
def propagate_backward(
    input_z: tl.tensor, first_example: tl.tensor, weight: tl.tensor, bias: tl.tensor,
    delta: tl.tensor, input_slope: tl.tensor, input_s: tl.tensor, input_delta: tl.tensor,
    INPUT_ACTIVATION: tl.constexpr,
    INPUT_COUNT: tl.constexpr, OUTPUT_COUNT: tl.constexpr, BATCH_SIZE: tl.constexpr,
    ROW_COUNT: tl.constexpr, BLOCK_SIZE: tl.constexpr, UNIT_COUNT: tl.constexpr,
) -> None:  # fmt: skip
    """Back-propagate `delta` to UNIT_COUNT input units, and update those units' weights."""
    rows = tl.arange(0, ROW_COUNT)[:, None]
    units = tl.program_id(0) * UNIT_COUNT + tl.arange(0, UNIT_COUNT)
    unit_mask = units < INPUT_COUNT
    z_delta = tl.zeros((ROW_COUNT, UNIT_COUNT), tl.float32)
    for start in range(0, OUTPUT_COUNT, BLOCK_SIZE):
        outputs = start + tl.arange(0, BLOCK_SIZE)
        output_mask = outputs < OUTPUT_COUNT
        pointers = weight + outputs[:, None] * INPUT_COUNT + units[None, :]
        weight_mask = output_mask[:, None] & unit_mask[None, :]
        w = tl.load(pointers, weight_mask, 0.0)
        w_step, bias_step = tl.zeros_like(w), tl.zeros((BLOCK_SIZE,), tl.float32)
        for example in tl.static_range(BATCH_SIZE):
            s_delta = tl.load(delta + example * OUTPUT_COUNT + outputs, output_mask, 0.0)
            x = tl.load(input_z + (first_example + example) * INPUT_COUNT + units, unit_mask, 0.0)
            row_total = z_delta + tl.sum(w * s_delta[:, None], 0)[None, :]
            z_delta = tl.where(rows == example, row_total, z_delta)
            w_step += s_delta[:, None] * x[None, :]
            bias_step += s_delta
        tl.store(pointers, w + w_step, weight_mask)
        if tl.program_id(0) == 0:
            tl.store(bias + outputs, tl.load(bias + outputs, output_mask) + bias_step, output_mask)

    if INPUT_ACTIVATION is not None:  # None for the network's inputs
        offsets = rows * INPUT_COUNT + units[None, :]
        mask = (rows < BATCH_SIZE) & unit_mask[None, :]
        s, z = tl.load(input_s + offsets, mask, 0.0), tl.load(input_z + offsets, mask, 0.0)
        slopes = tl.load(input_slope + units, unit_mask)
        derivative = _compute_derivative(s, z, slopes[None, :], INPUT_ACTIVATION)
        tl.store(input_delta + offsets, z_delta * derivative, mask)
        if INPUT_ACTIVATION == PRELU:
            slope_step = tl.sum(z_delta * tl.minimum(s, 0.0), 0)
            tl.store(input_slope + units, slopes + slope_step, unit_mask)

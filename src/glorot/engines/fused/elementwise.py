"""The built-in activations and costs with their derivatives, as loops that vectorize.

`glorot.network` and torch define them; the tests compare these kernels with float64 autograd.
A code that has no branch here produces NaN.
"""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray

from glorot.engines.fused.intrinsics import prevent_inlining
from glorot.engines.fused.layout import GRADIENT_ROW, LayerBuffers, Matrix
from glorot.engines.fused.tiles import update_element
from glorot.engines.fused.update_rules import UpdateRule
from glorot.engines.kernel_codes import SELU_SCALE, ActivationCode, CostCode
from glorot.utils.jit import compile_kernel

f32 = np.float32
ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)
LN2_HIGH = f32(round(math.log(2) * 512) / 512)  # has so few bits that n · LN2_HIGH is exact
LN2_LOW = f32(math.log(2) - float(LN2_HIGH))
EXP_COEFFICIENTS = tuple(f32(1 / math.factorial(k)) for k in range(7, 0, -1))
NORMAL_DENSITY_AT_ZERO = f32(1 / math.sqrt(2 * math.pi))
TAIL_SCALE = f32(0.25)


def _fit_normal_tail() -> tuple[f32, ...]:
    """Fit P in Φ(−x) = exp(−x²/2) · t · P(t), where t = 1 / (1 + TAIL_SCALE · x) and x ≤ 16."""

    def compute_target(points: NDArray[np.float64]) -> NDArray[np.float64]:
        pairs = zip(points, (1 / points - 1) / float(TAIL_SCALE), strict=True)
        return np.array(
            [math.erfc(x / math.sqrt(2)) * math.exp(x * x / 2) / (2 * t) for t, x in pairs]
        )

    fit = Chebyshev.interpolate(compute_target, 8, domain=[0.2, 1])
    return tuple(map(f32, fit.convert(kind=Polynomial).coef[::-1]))


TAIL_COEFFICIENTS = _fit_normal_tail()


@compile_kernel
def _split_exp(x: f32) -> tuple[f32, f32]:
    """Return (p, q) with eˣ = p · (1 + q), to float32 accuracy. libm's exp does not vectorize."""
    x = f32(-87) if x < f32(-87) else x  # unlike max(), this propagates NaN
    x = f32(87) if x > f32(87) else x
    n = np.floor(x * f32(1 / math.log(2)) + HALF)
    remainder = x - n * LN2_HIGH - n * LN2_LOW
    q = ZERO
    for coefficient in EXP_COEFFICIENTS:
        q = (q + coefficient) * remainder
    # Adding 2²³ leaves n + 127 in the low bits; shifted, they are the exponent of 2ⁿ.
    return np.int32(f32(n + f32(2**23 + 127)).view(np.int32) << 23).view(np.float32), q


@compile_kernel
def _compute_exp(x: f32) -> f32:
    p, q = _split_exp(x)
    return p * q + p


@compile_kernel
def _compute_expm1(x: f32) -> f32:
    p, q = _split_exp(x)
    return p * q + (p - ONE)


@compile_kernel
def _compute_normal_distribution(x: f32) -> tuple[f32, f32]:
    """Return the standard normal distribution function and density at x."""
    t, exponential = ONE / (ONE + TAIL_SCALE * abs(x)), _compute_exp(-HALF * x * x)
    tail = ZERO
    for coefficient in TAIL_COEFFICIENTS:
        tail = (tail + coefficient) * t
    tail *= exponential
    return (ONE - tail if x > ZERO else tail), NORMAL_DENSITY_AT_ZERO * exponential


@compile_kernel
def apply_activation(code: int, s: Matrix, z: Matrix, negative_slope: Matrix) -> None:
    """Set the vector z to f(s)."""
    prevent_inlining()
    if code == ActivationCode.TANH:
        for j in range(len(s)):
            expm1 = _compute_expm1(TWO * s[j])
            z[j] = expm1 / (expm1 + TWO)
    elif code == ActivationCode.SIGMOID:
        for j in range(len(s)):
            z[j] = ONE / (ONE + _compute_exp(-s[j]))
    elif code == ActivationCode.SOFTSIGN:
        for j in range(len(s)):
            z[j] = s[j] / (ONE + abs(s[j]))
    elif ActivationCode.LEAKY_RELU <= code <= ActivationCode.ABS:
        for j in range(len(s)):
            z[j] = s[j] * (ONE if s[j] > ZERO else negative_slope[j])
    elif code == ActivationCode.GELU:
        for j in range(len(s)):
            z[j] = s[j] * _compute_normal_distribution(s[j])[0]
    elif code == ActivationCode.SILU:
        for j in range(len(s)):
            z[j] = s[j] / (ONE + _compute_exp(-s[j]))
    elif ActivationCode.ELU <= code <= ActivationCode.SELU:
        scale = f32(SELU_SCALE) if code == ActivationCode.SELU else ONE
        for j in range(len(s)):
            negative_branch = negative_slope[j] * _compute_expm1(s[j])
            z[j] = scale * s[j] if s[j] > ZERO else negative_branch
    else:
        for j in range(len(s)):
            z[j] = np.nan


@compile_kernel
def multiply_by_derivative(
    code: int, s: Matrix, z: Matrix, negative_slope: Matrix, gradient: Matrix
) -> None:
    """Multiply the vector `gradient` by the derivative of f at s."""
    prevent_inlining()
    if code == ActivationCode.TANH:
        for j in range(len(s)):
            gradient[j] *= ONE - z[j] * z[j]
    elif code == ActivationCode.SIGMOID:
        for j in range(len(s)):
            gradient[j] *= z[j] * (ONE - z[j])
    elif code == ActivationCode.SOFTSIGN:
        for j in range(len(s)):
            gradient[j] /= (ONE + abs(s[j])) * (ONE + abs(s[j]))
    elif ActivationCode.LEAKY_RELU <= code <= ActivationCode.PRELU:
        for j in range(len(s)):
            gradient[j] *= ONE if s[j] > ZERO else negative_slope[j]
    elif code == ActivationCode.ABS:
        for j in range(len(s)):
            gradient[j] *= f32(s[j] > ZERO) - f32(s[j] < ZERO)
    elif code == ActivationCode.GELU:
        for j in range(len(s)):
            probability, density = _compute_normal_distribution(s[j])
            gradient[j] *= probability + s[j] * density
    elif code == ActivationCode.SILU:
        for j in range(len(s)):
            sigmoid = ONE / (ONE + _compute_exp(-s[j]))
            gradient[j] *= sigmoid + z[j] * (ONE - sigmoid)
    elif ActivationCode.ELU <= code <= ActivationCode.SELU:
        scale = f32(SELU_SCALE) if code == ActivationCode.SELU else ONE
        for j in range(len(s)):
            negative_branch = z[j] + negative_slope[j]
            gradient[j] *= scale if s[j] > ZERO else negative_branch
    else:
        for j in range(len(s)):
            gradient[j] = np.nan


@compile_kernel
def backpropagate_activation(
    layer: LayerBuffers, example_count: int, start: int, stop: int
) -> None:
    """Turn the gradient of z into that of s, and accumulate that of learned negative slopes."""
    slope = layer.negative_slope[0, start:stop]
    slope_gradient = layer.negative_slope[GRADIENT_ROW, start:stop]
    for example in range(example_count):
        s, z = layer.s[example, start:stop], layer.z[example, start:stop]
        gradient = layer.gradient[example, start:stop]
        if layer.activation_code == ActivationCode.PRELU:
            for j in range(len(s)):
                slope_gradient[j] += gradient[j] * min(s[j], ZERO)
        multiply_by_derivative(layer.activation_code, s, z, slope, gradient)


@compile_kernel
def update_vectors(
    layer: LayerBuffers, rule: UpdateRule, example_count: int, start: int, stop: int
) -> None:
    """Update the biases and learned negative slopes of units `start` to `stop`."""
    for example in range(example_count):
        add_vector(layer.bias[GRADIENT_ROW, start:stop], layer.gradient[example, start:stop])
    update_vector(layer.bias, rule, start, stop)
    if layer.activation_code == ActivationCode.PRELU:
        update_vector(layer.negative_slope, rule, start, stop)


@compile_kernel
def update_vector(vector: Matrix, rule: UpdateRule, start: int, stop: int) -> None:
    """Apply `rule` to part of a parameter vector, and reset its accumulated gradient."""
    prevent_inlining()
    gradient = vector[GRADIENT_ROW, start:stop]
    for j in range(len(gradient)):
        update_element((vector, 0, start + j), rule, gradient[j])
        gradient[j] = ZERO


@compile_kernel
def copy_vector(destination: Matrix, source: Matrix) -> None:
    prevent_inlining()
    for j in range(len(destination)):
        destination[j] = source[j]


@compile_kernel
def add_vector(total: Matrix, addend: Matrix) -> None:
    prevent_inlining()
    for j in range(len(total)):
        total[j] += addend[j]


@compile_kernel
def compute_softmax_cost(
    code: int, logits: Matrix, gradient: Matrix, label: int, scale: float
) -> float:
    """Return one example's cost, and set `gradient` to scale · ∂cost/∂logits."""
    max_logit, total, square_sum = logits[0], 0.0, 0.0
    for logit in logits:
        max_logit = max(max_logit, logit)
    for j in range(len(logits)):
        gradient[j] = math.exp(logits[j] - max_logit)
        total += gradient[j]
        square_sum += float(gradient[j]) * gradient[j]
    square_sum, p_label = square_sum / (total * total), gradient[label] / total
    for j in range(len(logits)):
        p = gradient[j] / total
        residual = p - (j == label)
        is_nll = code == CostCode.NLL
        gradient[j] = scale * (residual if is_nll else p * (residual - (square_sum - p_label)))
    if code == CostCode.NLL:
        return float(math.log(total) - (logits[label] - max_logit))
    if code == CostCode.QUADRATIC:
        return float(0.5 * (square_sum + 1) - p_label)
    return math.nan

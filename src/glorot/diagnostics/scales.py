"""Measure one operation for the diagnosis, on a sample of rows so that the cost is small."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from glorot.diagnostics.dataflow import Signal
from glorot.diagnostics.distributions import compute_saturated_fraction
from glorot.diagnostics.tracing import Call
from glorot.network.isolation import list_tensors
from glorot.network.weight_tracking import Operation, Role

SAMPLE_VALUE_COUNT = 16_384
MIN_SAMPLE_ROW_COUNT = 16
DEAD_SLOPE = 0.005  # half of LeakyReLU's default negative slope
DISTANT_RMS_MULTIPLE = 3  # how far below 0 a distant unit stays, in RMS of the live units
IDENTICAL_TOLERANCE = 1e-5


def sample_rows(tensor: Tensor, unit_dim: int = -1) -> NDArray[np.float64]:
    """Return a fixed random sample of the examples and positions, as [rows, units]."""
    rows = torch.atleast_2d(tensor.detach().to_dense().movedim(unit_dim, -1))
    row_count = math.prod(rows.shape[:-1])
    sample_size = max(MIN_SAMPLE_ROW_COUNT, SAMPLE_VALUE_COUNT // max(1, rows.shape[-1]))
    if row_count > sample_size:
        indices = np.random.default_rng(0).choice(row_count, sample_size, replace=False)
        rows = rows[tuple(map(torch.from_numpy, np.unravel_index(indices, rows.shape[:-1])))]
    return np.asarray(rows.flatten(end_dim=-2).cpu().double())


def sample_rms(tensor: Tensor) -> float:
    """Estimate the root mean square of `tensor`."""
    return _compute_rms(sample_rows(tensor))


def compute_spread(rows: NDArray[np.float64]) -> float:
    """Return the standard deviation across units, or the RMS if there is one unit."""
    return _compute_rms(rows - rows.mean(axis=1, keepdims=True) if rows.shape[1] > 1 else rows)


def measure_output(signal: Signal, operation: Operation, output: Tensor) -> None:
    """Fill in `signal` for a weighted operation or a normalization."""
    if not output.numel():  # such as an expert that received no token
        return
    unit_dim = _find_unit_dim(operation, output)
    rows = _measure_values(signal, output, unit_dim)
    signal.input_rms = 1.0 if signal.role is Role.EMBEDDING else sample_rms(operation.signals[0])
    signal.spread = compute_spread(rows)
    if (bias := _find_bias(operation, signal.unit_count)) is not None:
        rows = rows - sample_rows(bias)
    signal.output_rms = _compute_rms(rows)
    if signal.role is Role.RECURRENT:
        # The gates are internal to the function, so estimate their inputs from the weights.
        input_gain, *state_gains = (
            sample_rms(operand) * math.sqrt(operand.shape[1])
            for operand in _list_state_operands(operation)
            if operand.ndim == 2
        )
        signal.output_rms = input_gain * signal.input_rms
        signal.magnitude = max([signal.output_rms, *state_gains])
    elif signal.role in (Role.MATRIX, Role.ATTENTION) and _has_known_layout(operation):
        fingerprints = np.sort(np.random.default_rng(0).normal(size=len(rows)) @ rows)
        tolerance = IDENTICAL_TOLERANCE * np.median(np.abs(fingerprints))
        signal.distinct_unit_count = 1 + int((np.diff(fingerprints) > tolerance).sum())


def measure_activation(signal: Signal, call: Call) -> None:
    """Fill in `signal` for an activation."""
    if not call.s.numel():
        return
    s_rows, z_rows = (
        _measure_values(signal, call.s, call.unit_dim),
        sample_rows(call.z, call.unit_dim),
    )
    signal.is_finite &= bool(np.isfinite(z_rows).all())
    signal.input_rms, signal.output_rms = _compute_rms(s_rows), _compute_rms(z_rows)
    signal.saturated_fraction = compute_saturated_fraction(call, z_rows)

    # A unit that is active in any row is not dead, so this reads all rows.
    s, z = (x.detach().unsqueeze(0) for x in (call.s, call.z))
    row_dims = [dim for dim in range(s.ndim) if dim != 1 + call.unit_dim % call.s.ndim]
    s_max = s.amax(row_dims)
    s_range, z_range = s_max - s.amin(row_dims), z.amax(row_dims) - z.amin(row_dims)
    is_dead = ((s_max < 0) & (z_range <= DEAD_SLOPE * s_range)).cpu().numpy()
    live_rms = 0.0 if is_dead.all() else _compute_rms(s_rows[:, ~is_dead])
    is_distant = (s_max < -DISTANT_RMS_MULTIPLE * live_rms).cpu().numpy()
    signal.dead_fraction = float(is_dead.mean())
    signal.distant_fraction = float((is_dead & is_distant).mean())


def _measure_values(signal: Signal, tensor: Tensor, unit_dim: int) -> NDArray[np.float64]:
    rows = sample_rows(tensor, unit_dim)
    signal.unit_count, signal.row_count = rows.shape[1], tensor.numel() // rows.shape[1]
    signal.is_finite = math.isfinite(tensor.detach().sum(dtype=torch.float32).item())
    signal.magnitude = float(np.median(np.abs(rows)))
    return rows


def _compute_rms(values: NDArray[np.float64]) -> float:
    return math.sqrt(np.square(values).mean())


def _find_unit_dim(operation: Operation, output: Tensor) -> int:
    if operation.name.startswith("conv") and operation.weight is not None:
        return output.ndim - operation.weight.ndim + 1
    return 1 if operation.name in ("batch_norm", "instance_norm", "group_norm") else -1


def _has_known_layout(operation: Operation) -> bool:
    """Test whether `_find_unit_dim` is certain: in W @ x, the last dimension is not the units."""
    is_general_product = operation.name in ("einsum", "tensordot", "rmatmul")
    return not is_general_product and operation.args[0] is not operation.weight


def _list_state_operands(operation: Operation) -> list[Tensor]:
    operands = list_tensors((operation.args, operation.kwargs))
    return [x for x in operands if not any(x is signal for signal in operation.signals)]


def _find_bias(operation: Operation, unit_count: int) -> Tensor | None:
    if operation.role is None:
        candidates = list_tensors(operation.kwargs.get("bias"))
    elif operation.role in (Role.MATRIX, Role.ATTENTION):
        candidates = _list_state_operands(operation)
    else:
        return None
    return next((x for x in reversed(candidates) if x.shape == (unit_count,)), None)

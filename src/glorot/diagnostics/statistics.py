"""Layer statistics and histograms: the one implementation behind runs and `inspect`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from glorot.diagnostics.columns import BIN_COUNT, QUANTITIES, Histograms
from glorot.diagnostics.distributions import (
    compute_histogram,
    compute_saturated_fraction,
    summarize_tensor,
)
from glorot.diagnostics.jacobian import estimate_mean_singular_value
from glorot.diagnostics.losses import Loss, Objective
from glorot.diagnostics.tracing import ActivationTracer, Call, LayerFilter
from glorot.errors import UserError
from glorot.network.isolation import (
    Inputs,
    call_module,
    copy_inputs,
    count_examples,
    isolate_module,
    list_tensors,
    map_tensors,
)

JACOBIAN_VALUE_COUNT = 16_000  # singular values to average over, for an error near 1%
# Jacobians cost about 40 passes, so they are automatic only where a pass is fast.
AUTOMATIC_JACOBIAN_MAX_VALUE_COUNT = 1_000_000  # parameters and activations


@dataclass(frozen=True)
class LayerMeasurements:
    """A name, a row of statistics and three histograms for each activation call."""

    names: list[str]
    rows: list[dict[str, float]]
    histograms: Histograms


def measure_layers(
    module: nn.Module,
    inputs: Inputs,
    targets: Any,
    loss: Loss,
    layers: LayerFilter | None,
    jacobians: bool | None,
    max_sample_size: int | None = None,
) -> LayerMeasurements:
    """Measure `module` in its current mode, leaving it and the random state unchanged.

    Args:
        module: The model.
        inputs: Its arguments.
        targets: The second argument of `loss`.
        loss: Returns the mean cost over the examples, given the outputs and `targets`.
        layers: The modules to measure. By default, every activation.
        jacobians: Whether to estimate `jacobian_sv`. None does so for small models.
        max_sample_size: The most values of a tensor that percentiles, saturation and histograms
            read. By default, all of them.

    Raises:
        UserError: `layers` matches no module, or autograd can't differentiate the model.
    """
    rows: list[dict[str, float]] = []
    histograms: list[tuple[Any, Any]] = []
    with _trace_module(module, inputs, layers) as (_, outputs, calls), np.errstate(all="ignore"):
        cost = Objective(loss, targets).compute_cost(outputs)
        gradients = _compute_gradients(cost, [x for call in calls for x in (call.s, call.weight)])
        for call, s_gradient, weight_gradient in zip(
            calls, gradients[::2], gradients[1::2], strict=True
        ):
            z = summarize_tensor(call.z, max_sample_size)
            # The cost is a mean, so this is the gradient of each example's own cost.
            backprop = summarize_tensor(s_gradient, max_sample_size, factor=count_examples(inputs))
            weight_grads = summarize_tensor(weight_gradient, max_sample_size)
            rows.append(
                {
                    "act_mean": z.mean,
                    "act_std": z.std,
                    "act_p98": float(np.percentile(np.abs(z.values), 98)),
                    "saturated": compute_saturated_fraction(call, z.values),
                    "dead": _compute_dead_fraction(call),
                    "backprop_std": backprop.std,
                    "weight_grad_std": weight_grads.std,
                    "active": _compute_true_fraction(call.s > 0),
                    "jacobian_sv": math.nan,
                }
            )
            histograms += map(compute_histogram, (z, backprop, weight_grads))

    sizes = [call.z.numel() for call in calls]
    if jacobians is None:
        value_count = sum(sizes) + sum(parameter.numel() for parameter in module.parameters())
        jacobians = value_count <= AUTOMATIC_JACOBIAN_MAX_VALUE_COUNT
    if jacobians and calls:
        estimates = _estimate_jacobians(module, inputs, layers, max(1, min(sizes)))
        for row, estimate in zip(rows, estimates, strict=False):
            row["jacobian_sv"] = estimate

    limits = _stack_by_quantity([limits for limits, _ in histograms], 2)
    densities = _stack_by_quantity([densities for _, densities in histograms], BIN_COUNT)
    return LayerMeasurements([call.name for call in calls], rows, Histograms(limits, densities))


@contextmanager
def _trace_module(
    module: nn.Module, inputs: Inputs, layers: LayerFilter | None
) -> Iterator[tuple[Tensor, Any, list[Call]]]:
    """Yield the first input tensor as the graph has it, the outputs and the activation calls."""
    with isolate_module(module, requires_grad=True):
        leaves = map_tensors(lambda x: x.requires_grad_(x.is_floating_point()), copy_inputs(inputs))
        with ActivationTracer(module, layers) as tracer:
            outputs = call_module(module, map_tensors(Tensor.clone, leaves))
        tracer.is_recording = False
        yield list_tensors(leaves)[0], outputs, tracer.calls


def _compute_gradients(cost: Tensor, tensors: list[Tensor | None]) -> list[Tensor]:
    """Return ∂cost/∂tensor: zeros where the cost doesn't depend on it, NaN where undefined."""
    _reject_reentrant_checkpointing(cost)
    sources = [x for x in tensors if x is not None and x.requires_grad]
    gradients = [torch.zeros(1)] * len(sources)
    if sources and cost.requires_grad:
        gradients = [*torch.autograd.grad(cost, sources, retain_graph=True, materialize_grads=True)]
    by_source = dict(zip(sources, gradients, strict=True))
    return [by_source.get(x, torch.tensor([math.nan])) for x in tensors]  # type: ignore[arg-type]


def _reject_reentrant_checkpointing(cost: Tensor) -> None:
    pending, visited = [cost.grad_fn], set()
    while pending:
        if (node := pending.pop()) is not None and node not in visited:
            if node.name() == "CheckpointFunctionBackward":
                raise UserError(
                    "Reentrant checkpointing hides the gradients of its layers. Call checkpoint "
                    "with use_reentrant=False, or disable it while you inspect the model."
                )
            visited.add(node)
            pending += [parent for parent, _ in node.next_functions]


def _compute_dead_fraction(call: Call) -> float:
    """Return the fraction of units whose derivative is 0 on every example."""
    (slope,) = torch.autograd.grad(call.z.sum(), call.s, retain_graph=True, materialize_grads=True)
    by_unit = slope.movedim(call.unit_dim, 0).unsqueeze(-1) if slope.ndim > 1 else slope[None]
    if not by_unit.numel():
        return math.nan
    return _compute_true_fraction(by_unit.abs().amax(list(range(1, by_unit.ndim))) == 0)


def _compute_true_fraction(mask: Tensor) -> float:
    return int(mask.count_nonzero()) / mask.numel() if mask.numel() else math.nan


def _estimate_jacobians(
    module: nn.Module, inputs: Inputs, layers: LayerFilter | None, min_layer_size: int
) -> list[float]:
    # Batch normalization's Jacobian depends on the batch, and other arguments on its length.
    uses_batch = any(isinstance(child, _BatchNorm) and child.training for child in module.modules())
    if isinstance(inputs, Tensor) and not uses_batch:
        inputs = inputs[: max(2, math.ceil(len(inputs) * JACOBIAN_VALUE_COUNT / min_layer_size))]
    with _trace_module(module, inputs, layers) as (first_input, _, calls):
        pairs = pairwise([first_input, *(call.z for call in calls)])
        return [estimate_mean_singular_value(output, source) for source, output in pairs]


def _stack_by_quantity(arrays: list[Any], length: int) -> NDArray[np.float32]:
    by_layer = np.array(arrays, np.float32).reshape(-1, len(QUANTITIES), length)
    return np.ascontiguousarray(by_layer.swapaxes(0, 1))

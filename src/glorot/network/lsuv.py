"""Layer-sequential unit-variance (LSUV) rescaling (Mishkin and Matas, 2016) for any module."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from glorot.errors import UserError
from glorot.network.isolation import (
    Inputs,
    ReferenceMode,
    call_module,
    copy_inputs,
    isolate_module,
    list_tensors,
    validate_call,
)
from glorot.network.weight_tracking import Operation, Origin, Role, WeightTracker

MAX_BIAS_VARIANCE = 0.75  # above it, a total variance of 1 would leave little for the inputs


def rescale_weights(model: nn.Module, inputs: Inputs) -> None:
    """Scale each layer's weights in place, so that its output has variance 1 on `inputs`.

    Linear, convolutional and attention layers are scaled in the order in which they run, with
    dropout off and batch normalization on the batch's statistics. Biases, buffers, embeddings,
    recurrent layers, and frozen or all-zero weights keep their values.

    Args:
        model: Any module.
        inputs: A batch of training inputs: a tensor, a tuple of positional arguments or a
            mapping of keyword arguments.

    Raises:
        UserError: `model` can't be traced, or a layer's output is NaN or infinite. No weight
            has changed.
    """
    model = validate_call(model, inputs)
    for name, factor in compute_weight_factors(model, inputs).items():
        model.get_parameter(name).data.mul_(factor)


def compute_weight_factors(model: nn.Module, inputs: Inputs) -> dict[str, float]:
    """Return the multiplier that `rescale_weights` applies to each parameter, by name."""
    frozen_names = [name for name, p in model.named_parameters() if not p.requires_grad]
    with isolate_module(model, requires_grad=False), torch.no_grad():
        inputs, rescaler = copy_inputs(inputs), _Rescaler(model, frozen_names)
        with ReferenceMode(model), rescaler:
            call_module(model, inputs)
    return {name: factor for name, factor in rescaler.factors.items() if factor != 1}


class _Rescaler(WeightTracker):
    """Chooses each weight's factor at its first use, so one forward pass serves all layers."""

    def __init__(self, model: nn.Module, frozen_names: list[str]) -> None:
        super().__init__(model)
        self.factors = dict.fromkeys(frozen_names, 1.0)

    def run_operation(self, operation: Operation) -> Any:
        if operation.role is Role.ATTENTION:
            for weight in list_tensors((operation.args, operation.kwargs)):
                is_matrix = weight.ndim == 2 and weight is not operation.weight
                if is_matrix and self.origins.get(weight, Origin(())).parameter_names:
                    source = next(x for x in operation.args[:3] if x.shape[-1] == weight.shape[1])
                    projection = Operation(
                        "linear", nn.functional.linear, (source, weight), {}, [source], Role.MATRIX
                    )
                    operation = operation.replace_operand(
                        weight, self._scale_weight(projection, weight)
                    )
        if operation.weight is not None:
            scaled_weight = self._scale_weight(operation, operation.weight)
            operation = operation.replace_operand(operation.weight, scaled_weight)
        return operation.run()

    def _scale_weight(self, operation: Operation, weight: Tensor) -> Tensor:
        names, is_scalable = self.origins[weight]
        factor = next((self.factors[name] for name in names if name in self.factors), None)
        if factor is None:
            is_linear = is_scalable and operation.role in (Role.MATRIX, Role.ATTENTION)
            factor = _solve_factor(operation, weight, names[0]) if is_linear else 1.0
            self.factors |= dict.fromkeys(names, factor)
        return weight if factor == 1 else weight * factor


def _solve_factor(operation: Operation, weight: Tensor, name: str) -> float:
    """Solve Var(factor · Wx + b) = 1, which is quadratic in the factor."""

    def compute_output(trial_weight: Tensor) -> Tensor:
        output = list_tensors(operation.replace_operand(weight, trial_weight).run())[0]
        centered = output.cpu().double()
        return centered - centered.mean()

    # At unit scale, the product neither overflows nor disappears in the rounding of the bias.
    max_weight = float(weight.abs().max())
    if max_weight == 0:
        return 1.0
    bias = compute_output(torch.zeros_like(weight))
    product = compute_output(weight / max_weight) - bias
    variance, covariance, bias_variance = (
        float((a * b).mean()) for a, b in ((product, product), (product, bias), (bias, bias))
    )
    if not math.isfinite(variance):
        raise UserError(f"Can't rescale {name}: the layer's output contains NaN or infinity.")
    if variance == 0:
        return 1.0
    if bias_variance > MAX_BIAS_VARIANCE:
        covariance = bias_variance = 0.0
    root = math.sqrt(covariance**2 + variance * (1 - bias_variance))
    return (root - covariance) / variance / max_weight

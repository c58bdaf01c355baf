"""The cost that `inspect` differentiates: the user's loss, cross-entropy or a random gradient."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn

from glorot.errors import UserError
from glorot.network.costs import nll
from glorot.network.isolation import Inputs, count_examples, list_tensors, map_tensors

Loss = Callable[[Any, Any], Tensor]
IGNORED_LABEL = -100  # the default `ignore_index` of torch's cross-entropy


@dataclass(frozen=True)
class Objective:
    """A loss function and its targets."""

    loss: Loss
    targets: Any
    has_targets: bool = True  # False if the loss only injects a random gradient

    def compute_cost(self, outputs: Any) -> Tensor:
        """Return the scalar cost of a module's `outputs`."""
        # The copy can be saved for the backward pass even if `inference_mode` made the targets.
        cost = self.loss(outputs, map_tensors(Tensor.clone, self.targets))
        if not isinstance(cost, Tensor):
            raise UserError(f"loss must return a tensor, not a {type(cost).__name__}.")
        return cost.mean()


def create_objective(
    module: nn.Module, inputs: Inputs, targets: Any, loss: Loss | None
) -> tuple[Inputs, Objective]:
    """Choose the cost for `glorot.inspect`'s arguments.

    Returns:
        The module's arguments and the objective. A module with an optional `labels` argument,
        as Hugging Face models have, receives the targets there and computes its own loss.

    Raises:
        UserError: `loss` is None, and `targets` is neither None nor a tensor.
    """
    if loss is not None:
        return inputs, Objective(loss, targets)
    if targets is None and isinstance(inputs, Mapping) and inputs.get("labels") is not None:
        return inputs, Objective(_compute_default_loss, inputs["labels"])
    if targets is None:
        return inputs, Objective(_project_randomly, count_examples(inputs), has_targets=False)
    if not isinstance(targets, Tensor):
        raise UserError(f"targets must be a tensor, not a {type(targets).__name__}.")
    parameters = signature(module.forward).parameters
    if "labels" in parameters and parameters["labels"].default is None:
        arguments = inputs if isinstance(inputs, tuple | list) else [inputs]
        by_name = (
            inputs
            if isinstance(inputs, Mapping)
            else dict(zip(parameters, arguments, strict=False))
        )
        inputs = {**by_name, "labels": targets}
    return inputs, Objective(_compute_default_loss, targets)


def _get_field(outputs: Any, name: str) -> Tensor | None:
    value = outputs.get(name) if isinstance(outputs, Mapping) else getattr(outputs, name, None)
    return value if isinstance(value, Tensor) else None


def _find_main_output(outputs: Any) -> Tensor:
    """Return the field named `logits`, or else the first floating-point tensor."""
    fields = vars(outputs) if is_dataclass(outputs) else outputs
    tensors = [
        x for x in list_tensors((_get_field(outputs, "logits"), fields)) if x.is_floating_point()
    ]
    if not tensors:
        raise UserError(
            f"The module's output, a {type(outputs).__name__}, has no floating-point tensor. "
            "Pass loss=, a function of (outputs, targets)."
        )
    return next((x for x in tensors if x.ndim), tensors[0])


def _project_randomly(outputs: Any, example_count: int) -> Tensor:
    """Return a cost whose gradient on each example's output is random, with a norm near 1."""
    output = _find_main_output(outputs)
    direction = torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
    return (output * direction.to(output)).sum() / math.sqrt(output.numel() * example_count)


def _compute_default_loss(outputs: Any, targets: Tensor) -> Tensor:
    if (own_loss := _get_field(outputs, "loss")) is not None:
        return own_loss
    logits = _find_main_output(outputs)
    targets = targets.to(logits.device)
    for scores in (logits, logits.movedim(-1, 1)) if logits.ndim > 1 else ():
        class_count, label_shape = scores.shape[1], scores.shape[:1] + scores.shape[2:]
        if class_count < 2:
            continue
        if not targets.is_floating_point() and targets.squeeze().shape == _squeeze(label_shape):
            labels = targets.long().reshape(label_shape)
            if (((labels < 0) & (labels != IGNORED_LABEL)) | (labels >= class_count)).any():
                raise UserError(f"targets must be in 0..{class_count - 1}, one for each logit.")
            return nll(scores, labels)
    if (
        targets.shape == logits.shape
        and logits.ndim > 1
        and logits.shape[1] > 1
        and (targets.sum(dim=1) - 1).abs().max() < 1e-3
    ):
        return nll(logits, targets.to(logits))
    raise UserError(
        "The default loss is cross-entropy, which takes logits for two or more classes, and "
        f"integer labels or probabilities. The output has shape {tuple(logits.shape)} and the "
        f"targets {tuple(targets.shape)}. Pass your own, such as loss=nn.MSELoss(), or no targets."
    )


def _squeeze(shape: torch.Size) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)

"""A run's optimizer, as a description that every engine can read."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

# For each parameter name, what `torch.optim` keeps for that parameter, with tensors on the CPU.
OptimizerState = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class OptimizerSpec:
    """A `torch.optim.Optimizer` class and its arguments, apart from the learning rate.

    The default is the paper's plain SGD.
    """

    optimizer_class: type[Optimizer] = torch.optim.SGD
    options: dict[str, Any] = field(default_factory=dict)
    weight_decay: float = 0.0

    @property
    def is_plain_sgd(self) -> bool:
        """Whether an update is θ ← θ − learning rate · gradient."""
        is_sgd = self.optimizer_class is torch.optim.SGD
        return is_sgd and not self.weight_decay and not any(self.options.values())

    def __str__(self) -> str:
        options = self.options | ({"weight_decay": self.weight_decay} if self.weight_decay else {})
        arguments = ", ".join(f"{key}={value}" for key, value in options.items())
        return f"{self.optimizer_class.__name__}({arguments})"

    def create(self, parameters: Iterable[Tensor]) -> Optimizer:
        """Instantiate the optimizer. The caller sets the learning rate before each step.

        Args:
            parameters: The tensors to optimize.

        Raises:
            TypeError: If the class does not take one of the options, or a nonzero weight decay.
            ValueError: If the class rejects the value of an option.
        """
        options, signature = dict(self.options), inspect.signature(self.optimizer_class)
        # An explicit 0 overrides a class's nonzero default, such as AdamW's.
        if self.weight_decay or "weight_decay" in signature.parameters:
            options["weight_decay"] = self.weight_decay
        if "lr" in signature.parameters:
            options["lr"] = 1e-3  # a placeholder, for classes that have no default
        return self.optimizer_class(parameters, **options)

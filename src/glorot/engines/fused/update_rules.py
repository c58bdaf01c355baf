"""The built-in optimizers, as elementwise rules that the update tile applies in registers.

A rule is a named tuple of coefficients. In Python each is an array with one value per update;
in a kernel it is that update's value. numba specializes the kernels on the rule's class, so a run
compiles only its own optimizer.

`apply` takes a parameter, its gradient and its state, under the names that `torch.optim` uses.
It returns the new parameter, followed by the state that changes.
"""

import inspect
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from glorot.network.optimizers import OptimizerSpec
from glorot.network.second_order import DiagonalHessian, GradientVariance


class Sgd(NamedTuple):
    """The cost's gradient is already scaled by −learning rate, so this needs no coefficient."""

    def apply(self, parameter: Any, scaled_gradient: Any) -> tuple[Any, ...]:
        return (parameter + scaled_gradient,)


class DecayedSgd(NamedTuple):
    learning_rate: Any
    weight_decay: Any

    def apply(self, parameter: Any, gradient: Any) -> tuple[Any, ...]:
        return (parameter - self.learning_rate * (gradient + self.weight_decay * parameter),)


class ScaledSgd(NamedTuple):
    learning_rate: Any
    weight_decay: Any

    def apply(self, parameter: Any, gradient: Any, rate_scale: Any) -> tuple[Any, ...]:
        gradient = gradient + self.weight_decay * parameter
        return (parameter - self.learning_rate * rate_scale * gradient,)


class Momentum(NamedTuple):
    learning_rate: Any
    weight_decay: Any
    momentum: Any

    def apply(self, parameter: Any, gradient: Any, momentum_buffer: Any) -> tuple[Any, ...]:
        momentum_buffer = self.momentum * momentum_buffer + (
            gradient + self.weight_decay * parameter
        )
        return parameter - self.learning_rate * momentum_buffer, momentum_buffer


class Adam(NamedTuple):
    """The bias corrections are folded into `step_size` and `epsilon`."""

    step_size: Any
    weight_decay: Any
    mean_weight: Any  # 1 − β₁
    square_weight: Any  # 1 − β₂
    epsilon: Any

    def apply(
        self, parameter: Any, gradient: Any, exp_avg: Any, exp_avg_sq: Any
    ) -> tuple[Any, ...]:
        gradient = gradient + self.weight_decay * parameter
        exp_avg = exp_avg + self.mean_weight * (gradient - exp_avg)
        exp_avg_sq = exp_avg_sq + self.square_weight * (gradient * gradient - exp_avg_sq)
        return (
            parameter - self.step_size * (exp_avg / (exp_avg_sq.sqrt() + self.epsilon)),
            exp_avg,
            exp_avg_sq,
        )


UpdateRule = Sgd | DecayedSgd | ScaledSgd | Momentum | Adam
MAX_STATE_COUNT = 2
ADAM_DEFAULTS: dict[str, Any] = {"betas": (0.9, 0.999), "eps": 1e-8}


def list_state_keys(rule_class: Any) -> list[str]:
    """Return the names of a rule's state: the arguments of `apply` after the gradient."""
    return list(inspect.signature(rule_class.apply).parameters)[3:]


def find_rule_class(optimizer: OptimizerSpec) -> type[UpdateRule] | None:
    """Return the rule that implements the optimizer with its options, or None if none does."""
    optimizer_class = optimizer.optimizer_class
    enabled_options = {name for name, value in optimizer.options.items() if value}
    if optimizer.is_plain_sgd:
        return Sgd
    if optimizer_class in (GradientVariance, DiagonalHessian):
        return ScaledSgd
    if optimizer_class is torch.optim.SGD and enabled_options <= {"momentum"}:
        return Momentum if enabled_options else DecayedSgd
    if optimizer_class is torch.optim.Adam and enabled_options <= ADAM_DEFAULTS.keys():
        # With a vanishing eps, the zero padding of the weights would become 0 / 0.
        return Adam if (ADAM_DEFAULTS | optimizer.options)["eps"] > 1e-30 else None
    return None


def build_rule(
    optimizer: OptimizerSpec, learning_rates: NDArray[np.float64], previous_count: int
) -> UpdateRule:
    """Compute the coefficients of consecutive updates.

    Args:
        optimizer: One for which `find_rule_class` finds a rule.
        learning_rates: One per update.
        previous_count: The number of updates that the optimizer has applied before.
    """
    rule_class: Any = find_rule_class(optimizer)
    values: dict[str, Any] = optimizer.options | {
        "learning_rate": learning_rates,
        "weight_decay": optimizer.weight_decay,
    }
    if rule_class is Adam:
        values = ADAM_DEFAULTS | values
        beta1, beta2 = values["betas"]
        counts = previous_count + 1 + np.arange(len(learning_rates))
        correction = np.sqrt(1 - beta2**counts)
        values["step_size"] = learning_rates * correction / (1 - beta1**counts)
        values["mean_weight"], values["square_weight"] = 1 - beta1, 1 - beta2
        values["epsilon"] = values["eps"] * correction
    shape = learning_rates.shape
    rule: UpdateRule = rule_class(
        *(np.full(shape, values[name], np.float32) for name in rule_class._fields)
    )
    return rule

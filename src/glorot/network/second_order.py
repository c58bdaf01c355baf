"""The paper's two optimizers with a learning rate per parameter (LeCun et al., 1998).

Both are SGD in which parameter k takes the rate lr / (damping + c_k), where c_k measures the
curvature or the gradient noise. The factor 1 / (damping + c_k) is the optimizer's only state,
`rate_scale`. The training loop replaces it at a fixed interval with a new estimate.
"""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from glorot.network.costs import Cost
from glorot.network.mlp import list_layers, list_trainable_parameters
from glorot.network.optimizers import OptimizerSpec, OptimizerState
from glorot.utils.rng import fork_generators


class ScaledSGD(torch.optim.Optimizer):
    """θ ← θ − lr · rate_scale · gradient. Subclasses define how `rate_scale` is estimated.

    Args:
        parameters: The tensors to optimize.
        damping: μ, which bounds each parameter's rate by lr / μ.
        interval: The number of updates between estimates.
        example_count: The number of training examples per estimate.
        lr: ε, the numerator of every rate.
        weight_decay: The multiple of θ that is added to the gradient.

    Raises:
        ValueError: If `damping`, `interval` or `example_count` is out of range.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        damping: float,
        interval: int,
        example_count: int,
        lr: float = 0.0,
        weight_decay: float = 0.0,
    ) -> None:
        if not (isinstance(damping, int | float) and 0 < damping < float("inf")):
            raise ValueError(f"damping must be a number above 0, not {damping!r}.")
        for name, value, minimum in ("interval", interval, 1), ("example_count", example_count, 2):
            if not isinstance(value, int) or value < minimum:
                raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        self.damping, self.interval, self.example_count = damping, interval, example_count

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Apply one update from the parameters' `grad`. A missing `rate_scale` counts as 1."""
        loss = None if closure is None else torch.enable_grad()(closure)()
        for group in self.param_groups:
            for parameter in group["params"]:
                gradient = parameter.grad
                if group["weight_decay"]:
                    gradient = gradient.add(parameter, alpha=group["weight_decay"])
                scale = self.state[parameter].get("rate_scale", parameter.new_ones(()))
                parameter.addcmul_(scale, gradient, value=-group["lr"])
        return loss

    def estimate(
        self, model: nn.Sequential, cost: Cost, inputs: NDArray[Any], labels: NDArray[np.int64]
    ) -> OptimizerState:
        """Estimate `rate_scale` for every trainable parameter.

        Args:
            model: The network. Neither it nor the global random state is changed.
            cost: The training cost.
            inputs: [example, input] encoded training examples.
            labels: Their class indices.

        Returns:
            A state for `Engine.set_optimizer_state`.
        """
        model = copy.deepcopy(model).train()  # batch normalization updates its statistics
        names: dict[Tensor, str] = {parameter: name for name, parameter in model.named_parameters()}
        first = next(iter(names))
        with fork_generators(first.device), torch.enable_grad():
            batch = torch.from_numpy(inputs).to(first), torch.from_numpy(labels).to(first.device)
            return {
                names[parameter]: {"rate_scale": value.add_(self.damping).reciprocal_().cpu()}
                for parameter, value in self.compute_statistics(model, cost, *batch)
            }

    def compute_statistics(
        self, model: nn.Sequential, cost: Cost, inputs: Tensor, labels: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each trainable parameter with its c, by back-propagating a per-example signal."""
        trace, z = [], inputs
        for layer in list_layers(model):
            x = z.detach()
            s = layer.linear(x).detach().requires_grad_()
            normalized = s if layer.norm is None else layer.norm(s)
            activation = nn.Identity() if layer.activation is None else layer.activation
            activated = activation(normalized.clone())  # it may work in place
            z = x + activated if layer.is_residual else activated
            trace.append((layer, x, s, normalized, activated))

        signal, ones = self.compute_output_signal(z, labels, cost), z.new_ones(len(z), 1)
        for index, (layer, x, s, normalized, activated) in reversed(list(enumerate(trace))):
            s_signal, norm_signal = torch.autograd.grad(activated, [s, normalized], signal)
            yield layer.linear.weight, self.reduce_signals(s_signal, x)
            for parameter, signals in [
                (layer.linear.bias, s_signal),
                *_compute_norm_signals(layer.norm, s.detach(), norm_signal),
                *_compute_activation_signals(layer.activation, normalized.detach(), signal),
            ]:
                yield parameter, self.reduce_signals(signals, ones).view_as(parameter)
            if index:
                skip_signal = signal if layer.is_residual else x.new_zeros(())
                signal = self.propagate_signal(s_signal, layer.linear.weight.detach(), skip_signal)

    def compute_output_signal(self, logits: Tensor, labels: Tensor, cost: Cost) -> Tensor:
        """Return the [example, class] signal at the logits."""
        raise NotImplementedError

    def propagate_signal(self, signal: Tensor, weight: Tensor, skip_signal: Tensor) -> Tensor:
        """Return the signal at a layer's inputs, given those at s and at its skip connection."""
        raise NotImplementedError

    def reduce_signals(self, signal: Tensor, x: Tensor) -> Tensor:
        """Return c[j, i] for the weight whose per-example signal is signal[:, j] · x[:, i]."""
        raise NotImplementedError


class GradientVariance(ScaledSGD):
    """c is the standard deviation over examples of the parameter's gradient."""

    def compute_output_signal(self, logits: Tensor, labels: Tensor, cost: Cost) -> Tensor:
        return torch.autograd.grad(len(labels) * cost(logits, labels), logits)[0]

    def propagate_signal(self, signal: Tensor, weight: Tensor, skip_signal: Tensor) -> Tensor:
        return signal @ weight + skip_signal

    def reduce_signals(self, signal: Tensor, x: Tensor) -> Tensor:
        mean = (signal.T / len(x)) @ x
        variance = _compute_mean_square(signal, x).addcmul_(mean, mean, value=-1)
        return variance.clamp_(min=0).sqrt_()


class DiagonalHessian(ScaledSGD):
    """c is the Gauss-Newton diagonal h, back-propagated without its off-diagonal terms.

    The signal is ±√h with random signs, so that squaring it after autograd has applied a module's
    Jacobian J gives Σ_k J_kj² h_k: exactly for an elementwise module, and in expectation for one
    that mixes units, such as a normalization.
    """

    def compute_output_signal(self, logits: Tensor, labels: Tensor, cost: Cost) -> Tensor:
        probabilities = logits.detach().softmax(dim=1)
        return (probabilities * (1 - probabilities)).sqrt()

    def propagate_signal(self, signal: Tensor, weight: Tensor, skip_signal: Tensor) -> Tensor:
        magnitude = (signal.square() @ weight.square() + skip_signal.square()).sqrt()
        signs = torch.randint(2, magnitude.shape, generator=torch.Generator().manual_seed(0))
        return magnitude * (2 * signs - 1).to(magnitude)

    def reduce_signals(self, signal: Tensor, x: Tensor) -> Tensor:
        return _compute_mean_square(signal, x)


def create_rate_estimator(optimizer: OptimizerSpec) -> ScaledSGD | None:
    """Return an object with `interval`, `example_count` and `estimate`, or None if unneeded."""
    if not issubclass(optimizer.optimizer_class, ScaledSGD):
        return None
    return optimizer.optimizer_class([torch.zeros(())], **optimizer.options)


def _compute_mean_square(signal: Tensor, x: Tensor) -> Tensor:
    return (signal.square().T / len(x)) @ x.square()


def _compute_norm_signals(
    norm: nn.Module | None, s: Tensor, signal: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the norm's gain and bias, each with its [example, unit] signals."""
    if norm is not None:
        identity = {"weight": s.new_ones(s.shape[1]), "bias": s.new_zeros(s.shape[1])}
        yield norm.get_parameter("weight"), signal * torch.func.functional_call(norm, identity, s)
        yield norm.get_parameter("bias"), signal


def _compute_activation_signals(
    activation: nn.Module | None, inputs: Tensor, signal: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each trainable parameter of the activation with its [example, entry] signals."""
    if activation is not None and (parameters := [*list_trainable_parameters(activation).values()]):
        activation.eval()  # in training mode, a module may reject a batch of one
        gradients = [
            torch.autograd.grad(activation(row.clone()), parameters, seed, materialize_grads=True)
            for row, seed in zip(inputs.split(1), signal.split(1), strict=True)
        ]
        for parameter, rows in zip(parameters, zip(*gradients, strict=True), strict=True):
            yield parameter, torch.stack(rows).view(len(inputs), -1)

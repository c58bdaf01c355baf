"""The same training in other frameworks. tests/benchmarks compares each with float64 autograd.

Each builder takes an `EngineSpec`, [update, example, ...] inputs and labels on the model's device,
and a learning rate. It returns a `Baseline` that trains a copy of the model, or None if it has no
implementation of `spec`.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import nn

from glorot.engines.kernel_codes import get_negative_slope
from glorot.network import costs
from glorot.network.activations import Abs, NoActivation
from glorot.network.mlp import list_layers
from glorot.network.second_order import ScaledSGD

aten = torch.ops.aten
RECTIFIERS = nn.ReLU, nn.LeakyReLU, nn.PReLU, Abs, NoActivation


class Baseline(NamedTuple):
    train: Callable[[], object]  # one update per batch
    get_state_dict: Callable[[], dict[str, torch.Tensor]]


class QuickGelu(nn.Module):
    """An example of a user's activation, for which the engines have no kernel."""

    def forward(self, s):
        return s * torch.sigmoid(1.702 * s)


def build_idiomatic_pytorch(spec, inputs, labels, learning_rate):
    """`loss.backward()` and `torch.optim`, with `fused=True` for momentum and Adam."""
    model, optimizer_class = copy.deepcopy(spec.model), spec.optimizer.optimizer_class
    if issubclass(optimizer_class, ScaledSGD):
        return None
    options = spec.optimizer.options | {"weight_decay": spec.optimizer.weight_decay}
    if optimizer_class in (torch.optim.SGD, torch.optim.Adam) and not spec.optimizer.is_plain_sgd:
        options["fused"] = True
    optimizer = optimizer_class(model.parameters(), lr=learning_rate, **options)

    def train():
        for x, y in zip(inputs, labels, strict=True):
            optimizer.zero_grad()
            spec.cost(model(x), y).backward()
            optimizer.step()

    return Baseline(train, model.state_dict)


# For each activation, the gradient of s given the module, the gradient of z, s and z.
MANUAL_DERIVATIVES = {
    nn.Tanh: lambda module, delta, s, z: aten.tanh_backward(delta, z),
    nn.Sigmoid: lambda module, delta, s, z: aten.sigmoid_backward(delta, z),
    nn.Softsign: lambda module, delta, s, z: delta.div_(s.abs().add_(1).square_()),
    nn.GELU: lambda module, delta, s, z: aten.gelu_backward(delta, s),
    nn.SiLU: lambda module, delta, s, z: aten.silu_backward(delta, s),
    nn.ELU: lambda module, delta, s, z: aten.elu_backward(delta, module.alpha, 1, 1, True, z),
    nn.SELU: lambda module, delta, s, z: aten.elu_backward(delta, 1.6732632, 1.050701, 1, True, z),
    QuickGelu: lambda module, delta, s, z: aten.silu_backward(delta, 1.702 * s),
    **dict.fromkeys(
        RECTIFIERS,
        lambda module, delta, s, z: aten.leaky_relu_backward(
            delta, s, get_negative_slope(module), False
        ),
    ),
    nn.PReLU: lambda module, delta, s, z: torch.where(s > 0, delta, delta * module.weight),
}


def build_manual_pytorch(spec, inputs, labels, learning_rate):
    """Plain SGD without autograd or stored gradients: `addmm_` updates the weights in place."""
    model = copy.deepcopy(spec.model).requires_grad_(False)
    layers, scale = list_layers(model), -learning_rate / spec.batch_size
    if not spec.optimizer.is_plain_sgd or any(layer.norm or layer.is_residual for layer in layers):
        return None

    def train():
        for x, y in zip(inputs, labels, strict=True):
            s, z = [None], [x]
            for layer in layers:
                s.append(torch.addmm(layer.linear.bias, z[-1], layer.linear.weight.T))
                z.append(s[-1].softmax(1) if layer.activation is None else layer.activation(s[-1]))
            probabilities = z[-1]
            delta = probabilities - nn.functional.one_hot(y, probabilities.shape[1])
            if spec.cost is costs.quadratic:
                delta = probabilities * (delta - (delta * probabilities).sum(1, keepdim=True))
            for index in reversed(range(len(layers))):
                linear = layers[index].linear
                z_delta = delta @ linear.weight if index else None
                linear.weight.addmm_(delta.T, z[index], alpha=scale)
                linear.bias.add_(delta.sum(0), alpha=scale)
                if index:
                    module = layers[index - 1].activation
                    delta = MANUAL_DERIVATIVES[type(module)](module, z_delta, s[index], z[index])
                    if isinstance(module, nn.PReLU):
                        module.weight.add_((z_delta * s[index].clamp(max=0)).sum(0), alpha=scale)

    return Baseline(train, model.state_dict)


def build_jax_scan(spec, inputs, labels, learning_rate, precision="highest"):
    """`jit` and `lax.scan`, with donated buffers. It keeps no running statistics for batch norm."""
    import jax
    import jax.numpy as jnp

    optimizer, layers = spec.optimizer, list_layers(spec.model)
    if optimizer.optimizer_class not in (torch.optim.SGD, torch.optim.Adam):
        return None
    names = {parameter: name for name, parameter in spec.model.named_parameters()}
    device = jax.devices(inputs.device.type)[0]

    def convert(tensor):
        return jnp.array(tensor.detach().cpu().numpy(), device=device)

    def activate(module, s, parameters):
        if isinstance(module, RECTIFIERS):
            is_learned = isinstance(module, nn.PReLU)
            slope = parameters[names[module.weight]] if is_learned else get_negative_slope(module)
            return jax.nn.leaky_relu(s, slope)
        return {
            nn.Tanh: jnp.tanh,
            nn.Sigmoid: jax.nn.sigmoid,
            nn.Softsign: jax.nn.soft_sign,
            nn.GELU: partial(jax.nn.gelu, approximate=False),
            nn.SiLU: jax.nn.silu,
            nn.ELU: lambda s: jax.nn.elu(s, module.alpha),
            nn.SELU: jax.nn.selu,
            QuickGelu: lambda s: s * jax.nn.sigmoid(1.702 * s),
        }[type(module)](s)

    def compute_cost(parameters, z, y):
        for layer in layers:
            s = z @ parameters[names[layer.linear.weight]] + parameters[names[layer.linear.bias]]
            if norm := layer.norm:
                s = jax.nn.standardize(s, int(isinstance(norm, nn.LayerNorm)), epsilon=norm.eps)
                s = s * parameters[names[norm.weight]] + parameters[names[norm.bias]]
            output = s if layer.activation is None else activate(layer.activation, s, parameters)
            z = z + output if layer.is_residual else output
        onehot = jax.nn.one_hot(y, z.shape[1])
        if spec.cost is costs.quadratic:
            return ((jax.nn.softmax(z) - onehot) ** 2).sum(1).mean() / 2
        return -(jax.nn.log_softmax(z) * onehot).sum(1).mean()

    def apply_update(carry, batch):
        parameters, moments, count = carry
        cost, gradients = jax.value_and_grad(compute_cost)(parameters, *batch)
        results = {
            name: _apply_jax_optimizer(optimizer, value, gradients[name], moments[name], count + 1)
            for name, value in parameters.items()
        }
        parameters = {name: parameters[name] - learning_rate * results[name][0] for name in results}
        return (parameters, {name: results[name][1] for name in results}, count + 1), cost

    scan = jax.jit(partial(jax.lax.scan, apply_update), donate_argnums=0)
    batches = convert(inputs), convert(labels.int())
    initial = {name: convert(parameter.t()) for parameter, name in names.items()}
    is_adam = optimizer.optimizer_class is torch.optim.Adam
    moment_count = 2 if is_adam else int(bool(optimizer.options.get("momentum")))
    zeros = {name: [jnp.zeros_like(initial[name]) for _ in range(moment_count)] for name in initial}
    carry = initial, zeros, convert(torch.zeros(()))

    def train():
        nonlocal carry
        with jax.default_matmul_precision(precision):
            carry, _ = jax.block_until_ready(scan(carry, batches))

    return Baseline(
        train, lambda: {name: torch.tensor(jax.device_get(carry[0][name])).t() for name in initial}
    )


def _apply_jax_optimizer(optimizer, parameter, gradient, moments, count):
    """Return the descent direction and the new moments of SGD, momentum or Adam."""
    if optimizer.weight_decay:
        gradient = gradient + optimizer.weight_decay * parameter
    if optimizer.optimizer_class is torch.optim.Adam:
        (beta1, beta2), epsilon = optimizer.options["betas"], optimizer.options["eps"]
        mean = beta1 * moments[0] + (1 - beta1) * gradient
        square = beta2 * moments[1] + (1 - beta2) * gradient**2
        denominator = (square / (1 - beta2**count)) ** 0.5 + epsilon
        return mean / (1 - beta1**count) / denominator, [mean, square]
    if moments:
        velocity = optimizer.options["momentum"] * moments[0] + gradient
        return velocity, [velocity]
    return gradient, []


BASELINES = {
    "JAX": build_jax_scan,
    "Manual": build_manual_pytorch,
    "Idiomatic": build_idiomatic_pytorch,
}

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from support import compose_config
from torch import nn

from glorot.config.component import ComponentConfig
from glorot.config.schema import ExperimentConfig
from glorot.errors import UserError
from glorot.network.builder import (
    build_activation,
    build_cost,
    build_initial_model,
    build_optimizer_spec,
)
from glorot.network.mlp import list_layers


def load_inputs(count, size=5):
    return np.random.default_rng(0).normal(1, 3, (count, size)).astype(np.float32)


def build_component(definition, **options):
    return ComponentConfig("custom", "custom", options, definition=definition)


def list_weights(config, input_size=5):
    model = build_initial_model(config, input_size, 2, load_inputs)
    return [layer.linear.weight.detach() for layer in list_layers(model)]


@pytest.mark.parametrize(
    ("init", "variance", "bound"),
    [
        ("standard", 1 / 3000, 0.0316),
        ("normalized", 2 / 1009, 0.0771),
        ("he", 2 / 1000, None),
        ("lecun", 1 / 1000, None),
        ("orthogonal", 1 / 1000, None),
        ("zeros", 0, 0),
    ],
)
def test_initialization_matches_its_closed_form(init, variance, bound):
    config = compose_config(init=init, depth=1, activation="relu", **{"init.gain": 2})
    hidden, _, output = build_initial_model(config, 5, 9, load_inputs)
    assert output.weight.var().item() == pytest.approx(4 * variance, rel=0.05)
    if bound is not None:
        assert output.weight.abs().max().item() == pytest.approx(2 * bound, rel=0.003)
    assert (hidden.bias == 0.1).all() and not output.bias.any()


def test_local_init_draws_zero_sum_filters_that_widen_with_depth():
    config = compose_config(init="local", width=1024, depth=3, **{"init.radius": 1.5})
    weights = list_weights(config, 32 * 32)[:-1]
    for weight, norm in zip(weights, (8, 1, 1), strict=True):
        assert weight.sum(dim=1).abs().max() < 1e-5
        assert weight.norm(dim=1).numpy() == pytest.approx(norm, rel=1e-5)
    # Squared weights follow the squared window, whose variance is σ²/2 along each axis.
    row, column = torch.arange(1024) // 32, torch.arange(1024) % 32
    squared_distance = (row - row[:, None]) ** 2 + (column - column[:, None]) ** 2
    is_central = (row >= 10) & (row < 22) & (column >= 10) & (column < 22)
    for number, weight in enumerate(weights, 1):
        variance = (weight**2 * squared_distance)[is_central].sum() / (weight**2)[is_central].sum()
        assert variance.item() == pytest.approx((1.5 * number) ** 2, rel=0.15)


def test_local_init_accepts_any_shape_but_needs_a_positive_radius():
    weights = list_weights(compose_config(init="local", width=(1, 7, 2000)))
    assert all(weight.isfinite().all() for weight in weights)
    with pytest.raises(UserError, match="radius must be above 0"):
        list_weights(compose_config(init="local", **{"init.radius": 0}))


@pytest.mark.parametrize("norm", ["none", "batch"])
def test_lsuv_gives_orthogonal_weights_and_unit_variance(norm):
    config = compose_config(
        init="lsuv", activation="relu", width=20, depth=3, residual=True, norm=norm
    )
    model, z = build_initial_model(config, 5, 2, load_inputs), torch.from_numpy(load_inputs(500))
    assert not any(buffer for name, buffer in model.named_buffers() if "num_batches" in name)
    for layer in list_layers(model):
        singular_values = torch.linalg.svdvals(layer.linear.weight.detach())
        assert singular_values.min() / singular_values.max() > 0.999
        assert layer.linear(z).var().item() == pytest.approx(1, abs=0.01)
        z = layer.module(z)


def test_init_function_receives_each_layers_number_and_inputs():
    received = []

    def fill_with_number(weight, layer, inputs):
        received.append(inputs)
        return np.full(weight.shape, 0.01 * layer)

    weights = list_weights(
        ExperimentConfig(init=build_component(fill_with_number), depth=1, width=4, gain=2)
    )
    assert [weight.unique().item() for weight in weights] == pytest.approx([0.02, 0.04])
    first_inputs = torch.from_numpy(load_inputs(500))
    torch.testing.assert_close(received, [first_inputs, (first_inputs @ weights[0].T).tanh()])


@pytest.mark.filterwarnings("ignore:Using a target size")
@pytest.mark.parametrize(
    "definition",
    [nn.MSELoss, nn.CrossEntropyLoss(reduction="none"), lambda logits, labels: 1.0, torch.relu],
)
def test_cost_with_another_signature_is_rejected(definition):
    with pytest.raises(UserError, match=r"f\(logits, labels\)"):
        build_cost(ExperimentConfig(cost=build_component(definition)), class_count=2)


@pytest.mark.parametrize("definition", [nn.CrossEntropyLoss, nn.functional.cross_entropy])
def test_cost_is_a_class_or_a_function(definition):
    cost = build_cost(ExperimentConfig(cost=build_component(definition, reduction="sum")), 2)
    assert cost(torch.zeros(3, 2), torch.tensor([0, 1, 1])).item() == pytest.approx(3 * math.log(2))


def test_init_that_needs_no_inputs_loads_none():
    build_initial_model(ExperimentConfig(depth=1, width=4), 5, 2, lambda _: pytest.fail("loaded"))


@pytest.mark.parametrize(
    "component",
    [
        build_component(nn.LeakyReLU, negative_slope=0.5),
        build_component(partial(nn.LeakyReLU, 0.5)),
        build_component(nn.LeakyReLU(0.5)),
        build_component(nn.PReLU, num_parameters="units", init=0.5),
        build_component(nn.functional.leaky_relu, negative_slope=0.5),
    ],
)
def test_activation_is_a_class_a_module_or_a_function(component):
    first, second = build_activation(component, 2), build_activation(component, 2)
    assert first is not second
    assert first(torch.tensor([[-2.0, 3.0]])).tolist() == [[-1, 3]]


@pytest.mark.parametrize(
    ("component", "message"),
    [
        (build_component(nn.GLU), "shape of its input"),
        (build_component(dict), "not a torch module"),
        (build_component(nn.Tanh, slope=1), "slope"),
        (build_component(math.sin), "activation=custom"),
    ],
)
def test_invalid_activation_is_rejected(component, message):
    with pytest.raises(UserError, match=message):
        build_activation(component, 4)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"optimizer": "momentum", "optimizer.momentum": -1}, "optimizer=momentum: .*momentum"),
        ({"optimizer": "adam", "optimizer.betas": (0.9, 1.0)}, "optimizer=adam: .*beta"),
        ({"optimizer": "diagonal_hessian", "optimizer.damping": 0}, "damping must be"),
        ({"optimizer": "gradient_variance", "optimizer.interval": 0}, "interval must be"),
    ],
)
def test_invalid_optimizer_option_is_rejected(overrides, message):
    with pytest.raises(UserError, match=message):
        build_optimizer_spec(compose_config(**overrides))


@pytest.mark.parametrize("definition", [nn.Tanh, torch.optim.SparseAdam, torch.optim.Rprop])
def test_optimizer_that_cannot_train_with_weight_decay_is_rejected(definition):
    config = replace(ExperimentConfig(), optimizer=build_component(definition), weight_decay=0.1)
    with pytest.raises(UserError, match="optimizer=custom"):
        build_optimizer_spec(config)

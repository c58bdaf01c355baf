"""What the protocol requires of both CPU engines."""

import copy
import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import (
    ACTIVATIONS,
    OPTIMIZERS,
    REFERENCE_COSTS,
    LearnedSwish,
    assert_same_weights,
    build_problem,
    check_against_float64,
    compute_smoothed_nll,
)
from torch import nn

from glorot.engines.fused import engine as fused
from glorot.engines.protocol import EngineSpec
from glorot.engines.selection import create_engine
from glorot.network import costs
from glorot.network.activations import FunctionActivation
from glorot.network.mlp import NORM_CLASSES, list_layers
from glorot.network.optimizers import OptimizerSpec
from glorot.network.second_order import create_rate_estimator

ENGINES = ["fused", "autograd"]
widths = st.sampled_from([1, 2, 7, 16, 17, 49, 50, 51, 65, 130, 451])
batch_sizes = st.sampled_from([1, 3, 10, 11, 41, 119, 120, 333])
activations = st.sampled_from([*ACTIVATIONS, LearnedSwish])
seeded = settings(max_examples=10, deadline=None, derandomize=True, database=None)


@st.composite
def draw_network(draw):
    """Draw arguments for `build_problem`. Widths repeat often, so skip connections apply."""
    norm = draw(st.sampled_from(["none", *NORM_CLASSES]))
    pool = draw(st.lists(widths.filter(lambda n: norm == "none" or n > 2), min_size=1, max_size=2))
    sizes = draw(st.lists(st.sampled_from(pool), min_size=2, max_size=4))
    return {
        "activation": draw(activations),
        "sizes": [*sizes, draw(st.sampled_from([2, 9, 67]))],
        "batch_size": draw(batch_sizes.filter(lambda size: norm != "batch" or size > 3)),
        "norm": norm,
        "residual": draw(st.booleans()),
    }


@pytest.fixture(autouse=True)
def use_threads_for_small_networks(monkeypatch):
    monkeypatch.setattr(fused, "MIN_WORK_PER_THREAD", 1)


def get_test_optimizer(name, weight_decay=0.0):
    """With Adam's default eps, a gradient that is zero but for rounding would take a full step."""
    overrides = {"adam": {"eps": 0.01}}.get(name, {})
    if "damping" in OPTIMIZERS[name].options:
        overrides = {"damping": 0.3}
    return replace(
        OPTIMIZERS[name], options=OPTIMIZERS[name].options | overrides, weight_decay=weight_decay
    )


@pytest.mark.parametrize("cost", REFERENCE_COSTS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@seeded
@given(
    sizes=st.lists(widths, min_size=1, max_size=4),
    class_count=st.sampled_from([2, 9, 67]),
    batch_size=batch_sizes,
)
def test_fused_sgd_matches_float64(activation, cost, sizes, class_count, batch_size):
    check_against_float64("fused", activation, cost, [*sizes, class_count], batch_size)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("engine", ENGINES)
@settings(seeded, max_examples=25)
@given(
    network=draw_network(),
    cost=st.sampled_from([*REFERENCE_COSTS, compute_smoothed_nll]),
    weight_decay=st.sampled_from([0, 0.1]),
)
def test_every_combination_matches_float64(engine, optimizer, network, cost, weight_decay):
    check_against_float64(
        engine,
        cost=cost,
        optimizer=get_test_optimizer(optimizer, weight_decay),
        learning_rates=np.array([0.004, 0.01, 0.0, 0.007]),
        **network,
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_default_adam_matches_float64_over_many_updates(engine):
    options = {"update_count": 40, "optimizer": OPTIMIZERS["adam"], "learning_rates": 0.001}
    check_against_float64(engine, "tanh", costs.nll, [9, 17, 4], 10, **options)


@pytest.mark.parametrize(
    "optimizer",
    [
        OptimizerSpec(torch.optim.AdamW, {"eps": 0.01}),
        OptimizerSpec(torch.optim.RMSprop, {"eps": 0.1}, 0.1),
        OptimizerSpec(torch.optim.SGD, {"momentum": 0.5, "nesterov": True}),
    ],
    ids=str,
)
def test_autograd_runs_other_torch_optimizers(optimizer):
    check_against_float64("autograd", "tanh", costs.nll, [9, 17, 4], 10, optimizer=optimizer)


def save_and_load(value):
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(("activation", "norm"), [("prelu", "batch"), (LearnedSwish, "layer")])
def test_state_resumes_bitwise_and_moves_between_engines(optimizer, activation, norm):
    model, x, y = build_problem(activation, [17, 17, 60, 3], 10, 6, norm=norm, residual=True)
    spec = EngineSpec(model, costs.nll, 10, get_test_optimizer(optimizer, 0.1))
    estimator = create_rate_estimator(spec.optimizer)
    initial_state = estimator.estimate(model, costs.nll, x, y) if estimator else {}

    def train_in_stages(*engine_names):
        weights, state = model.state_dict(), initial_state
        for name, inputs, labels in zip(
            engine_names, *(np.split(a, len(engine_names)) for a in (x, y)), strict=True
        ):
            stage_spec = replace(spec, model=copy.deepcopy(model))
            stage_spec.model.load_state_dict(weights)
            engine = create_engine(name, "cpu", stage_spec, 1)
            engine.set_optimizer_state(state)
            engine.train(inputs, labels, 0.01)
            engine.compute_logits(inputs)
            weights, state = save_and_load(
                (engine.get_model().state_dict(), engine.get_optimizer_state())
            )
        return weights, state

    for name in ENGINES:
        expected = train_in_stages(name)
        torch.testing.assert_close(train_in_stages(name, name, name), expected, rtol=0, atol=0)
    torch.testing.assert_close(train_in_stages("fused", "autograd", "fused"), expected)


@pytest.mark.parametrize("engine_name", ENGINES)
def test_result_is_independent_of_the_division_into_calls(engine_name):
    def train_in_chunks(*boundaries):
        model, x, y = build_problem("tanh", [13, 7, 3], 3, update_count=5)
        engine = create_engine(engine_name, "cpu", EngineSpec(model, costs.nll, 3), 1)
        for inputs, labels in zip(np.split(x, boundaries), np.split(y, boundaries), strict=True):
            engine.train(inputs.copy(), labels, 0.1)
        return engine.get_model().state_dict()

    torch.testing.assert_close(train_in_chunks(3, 9), train_in_chunks(), rtol=0, atol=0)


def test_lbfgs_resumes_bitwise():
    model, x, y = build_problem("tanh", [5, 6, 3], 10)
    spec = EngineSpec(model, costs.nll, 10, OptimizerSpec(torch.optim.LBFGS, {"max_iter": 3}))
    first = create_engine("autograd", "cpu", spec, 1)
    first.train(x, y, 0.1)
    second = create_engine("autograd", "cpu", replace(spec, model=copy.deepcopy(model)), 1)
    second.set_optimizer_state(save_and_load(first.get_optimizer_state()))
    assert first.train(x, y, 0.1).tobytes() == second.train(x, y, 0.1).tobytes()


@settings(seeded, max_examples=40)
@given(network=draw_network(), data=st.data())
def test_pretraining_matches_float64(network, data):
    model, x, _ = build_problem(**network)
    index = data.draw(st.integers(0, len(network["sizes"]) - 3))
    batch_size, input_count = network["batch_size"], network["sizes"][index]
    keep_mask = (torch.rand(len(x), input_count) > 0.25).float()
    reference, expected_costs = copy.deepcopy(model).double(), []
    bias = torch.zeros(input_count, dtype=torch.float64, requires_grad=True)
    layers = list_layers(reference)
    encoder = layers[index].branch
    trainable = [bias, *(value for value in encoder.parameters() if value.requires_grad)]
    batches = torch.from_numpy(x).double().split(batch_size), keep_mask.split(batch_size)
    for clean, mask in zip(*batches, strict=True):
        for layer in layers[:index]:
            clean = (layer.branch(clean) + (clean if layer.is_residual else 0)).detach()
        residual = encoder(clean * mask) @ layers[index].linear.weight + bias - clean
        cost = (residual**2).sum() / (2 * batch_size)
        for value, gradient in zip(trainable, torch.autograd.grad(cost, trainable), strict=True):
            value.data -= 0.002 * gradient
        expected_costs.append(cost.item())

    for name in ENGINES:
        # Pre-training is plain SGD under any optimizer.
        spec = EngineSpec(copy.deepcopy(model), costs.nll, batch_size, OPTIMIZERS["adam"])
        engine, actual_bias = create_engine(name, "cpu", spec, 2), np.zeros(input_count, np.float32)
        actual_costs = engine.pretrain_layer(index, x, keep_mask.numpy(), actual_bias, 0.002)
        np.testing.assert_allclose(actual_costs, expected_costs, rtol=1e-4, atol=1e-6)
        np.testing.assert_allclose(actual_bias, bias.detach(), atol=1e-6)
        assert_same_weights(engine.get_model(), reference, atol=1e-6)


@settings(seeded, max_examples=25)
@given(
    network=draw_network(),
    optimizer=st.sampled_from(list(OPTIMIZERS)),
    cost=st.sampled_from([costs.nll, compute_smoothed_nll]),
)
def test_fused_is_bitwise_identical_for_any_thread_count(network, optimizer, cost):
    input_count, *sizes = network["sizes"]
    network = network | {"sizes": [input_count, 451, 451, *sizes]}

    def train_with_threads(thread_count):
        model, x, y = build_problem(**network, update_count=2)
        spec = EngineSpec(model, cost, network["batch_size"], OPTIMIZERS[optimizer])
        engine = create_engine("fused", "cpu", spec, thread_count)
        results = [
            engine.pretrain_layer(0, x, np.ones_like(x), np.zeros(input_count, np.float32), 0.001),
            engine.train(x, y, 0.01),
            engine.compute_logits(x),
            *(value.numpy() for value in engine.get_model().state_dict().values()),
        ]
        return [result.tobytes() for result in results]

    assert (
        train_with_threads(1)
        == train_with_threads(2)
        == train_with_threads(3)
        == train_with_threads(11)
    )


def test_activation_without_a_gradient_trains_only_the_layers_after_it():
    model, x, y = build_problem(
        lambda _: FunctionActivation(lambda s: (s > 0).float()), [9, 8, 3], 10
    )
    engines = [
        create_engine(name, "cpu", EngineSpec(copy.deepcopy(model), costs.nll, 10), 1)
        for name in ENGINES
    ]
    for engine in engines:
        engine.train(x, y, 0.1)
        assert torch.equal(engine.get_model()[0].weight, model[0].weight)
    assert_same_weights(*(engine.get_model() for engine in engines))


def test_engines_draw_the_same_random_numbers_and_evaluate_without_them():
    model, x, y = build_problem(lambda _: nn.Sequential(nn.Tanh(), nn.Dropout()), [9, 60, 8, 3], 10)
    results = []
    for name in ENGINES:
        engine = create_engine(name, "cpu", EngineSpec(copy.deepcopy(model), costs.nll, 10), 2)
        torch.manual_seed(1)
        results.append([engine.train(x, y, 0.1), engine.compute_logits(x), torch.rand(1)])
    torch.testing.assert_close(*results)

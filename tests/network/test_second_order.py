import copy

import pytest
import torch
from torch import nn

from glorot.network import costs
from glorot.network.mlp import build_mlp, list_layers
from glorot.network.optimizers import OptimizerSpec
from glorot.network.second_order import DiagonalHessian, GradientVariance, create_rate_estimator

DAMPING = 0.01


def estimate_statistics(optimizer_class, model, cost, inputs, labels):
    """Return c for each parameter, recovered from its rate scale 1 / (damping + c)."""
    options = {"damping": DAMPING, "interval": 10, "example_count": len(inputs)}
    estimator = create_rate_estimator(OptimizerSpec(optimizer_class, options))
    state = estimator.estimate(model, cost, inputs.numpy(), labels.numpy())
    return {name: 1 / entry["rate_scale"] - DAMPING for name, entry in state.items()}


def build_problem(sizes, build_activation, example_count=12, **options):
    torch.manual_seed(0)
    model = build_mlp(sizes, build_activation, **options).double()
    inputs = torch.randn(example_count, sizes[0], dtype=torch.float64)
    return model, inputs, torch.randint(sizes[-1], (example_count,))


def compute_gauss_newton_diagonal(model, inputs):
    """Return the diagonal of mean(Jᵀ H J), where H is the cost's Hessian in the logits."""
    jacobians = torch.func.jacrev(lambda values: torch.func.functional_call(model, values, inputs))(
        dict(model.named_parameters())
    )
    p = model(inputs).softmax(1)
    hessians = torch.diag_embed(p) - p[:, :, None] * p[:, None, :]
    return {
        name: torch.einsum("ni...,nij,nj...->...", jacobian, hessians, jacobian).detach() / len(p)
        for name, jacobian in jacobians.items()
    }


@pytest.mark.parametrize("cost", [costs.nll, costs.quadratic])
@pytest.mark.parametrize("options", [{}, {"norm": "layer", "residual": True}])
@pytest.mark.parametrize("build_activation", [lambda _: nn.Tanh(), nn.PReLU, lambda _: nn.PReLU()])
def test_gradient_variance_matches_per_example_autograd(build_activation, options, cost):
    model, inputs, labels = build_problem([5, 5, 6, 6, 3], build_activation, **options)
    names, parameters = zip(*model.named_parameters(), strict=True)
    pairs = zip(inputs.split(1), labels.split(1), strict=True)
    gradients = [torch.autograd.grad(cost(model(x), y), parameters) for x, y in pairs]
    expected = {
        name: torch.stack(rows).std(0, correction=0)
        for name, rows in zip(names, zip(*gradients, strict=True), strict=True)
    }
    torch.testing.assert_close(
        estimate_statistics(GradientVariance, model, cost, inputs, labels), expected
    )


@pytest.mark.parametrize("build_activation", [lambda _: nn.Tanh(), nn.PReLU])
@pytest.mark.parametrize("residual", [False, True])
def test_diagonal_hessian_is_exact_if_each_unit_has_one_path_to_the_output(
    build_activation, residual
):
    model, inputs, labels = build_problem([4, 6, 6, 3], build_activation, residual=residual)
    for layer in list_layers(model)[1:]:
        weight = layer.linear.weight.data
        targets = torch.randint(len(weight), (weight.shape[1],))
        # In a residual layer, the skip connection is that one path.
        weight *= 0 if layer.is_residual else nn.functional.one_hot(targets, len(weight)).T
    actual = estimate_statistics(DiagonalHessian, model, costs.nll, inputs, labels)
    torch.testing.assert_close(actual, compute_gauss_newton_diagonal(model, inputs))


def test_diagonal_hessian_follows_the_recursion_in_a_dense_network():
    model, inputs, labels = build_problem([4, 6, 5, 3], lambda _: nn.Tanh())
    actual = estimate_statistics(DiagonalHessian, model, costs.nll, inputs, labels)
    p = model(inputs).softmax(1)
    h = p * (1 - p)
    for index in (4, 2, 0):
        z = model[:index](inputs)
        torch.testing.assert_close(actual[f"{index}.weight"], h.T @ z**2 / len(z))
        h = (1 - z**2) ** 2 * (h @ model[index].weight ** 2)


@pytest.mark.parametrize("optimizer_class", [DiagonalHessian, GradientVariance])
def test_estimate_changes_neither_the_model_nor_the_random_state(optimizer_class):
    model, inputs, labels = build_problem([4, 6, 3], lambda _: nn.RReLU(), norm="batch")
    weights, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    statistics = estimate_statistics(optimizer_class, model.eval(), costs.nll, inputs, labels)
    assert statistics.keys() == dict(model.named_parameters()).keys()
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state) and not model.training

"""Findings on models whose defect, or health, is known by construction."""

import math
from functools import partial

import pytest
import torch
from torch import nn

import glorot
from benchmarks.inspection_models import (
    Apply,
    Residual,
    apply_after,
    build_cnn,
    build_mlp,
    build_residual_mlp,
    build_resnet,
    build_transformer,
    fill_parameter,
    freeze_modules,
    scale_layers,
    xavier,
)
from glorot.network.lsuv import rescale_weights


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def find_problems(model, example_count=64, input_factor=1, **options):
    generator = torch.Generator().manual_seed(1)
    images = input_factor * torch.randn(example_count, 1, 8, 8, generator=generator)
    labels = torch.randint(10, (example_count,), generator=generator)
    return glorot.inspect(model, images, labels, jacobians=False, **options).findings


def build_relu_mlp():
    return build_mlp([64] * 6)


def build_linear_probe():
    """A frozen feature extractor under a trainable head."""
    return apply_after(freeze_modules(build_mlp([64] * 3), 9), 8, torch.Tensor.detach)


class DiscardedBranch(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.pooler = build_relu_mlp(), nn.Linear(10, 10)

    def forward(self, images):
        logits = self.body(images)
        self.pooler(logits).tanh()
        return logits


class LastState(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(8, 16, 2, batch_first=True), nn.Linear(16, 10)

    def forward(self, images):
        _, (hidden, _) = self.lstm(images[:, 0])
        return self.head(hidden[-1])


def scale_recurrent_weights(model, factor):
    model.lstm.weight_hh_l1.data *= factor
    return model


HEALTHY_MODELS = {
    "lstm": LastState,
    "he_relu": build_relu_mlp,
    "deep_he_relu": lambda: build_mlp([64] * 25),
    "widening": lambda: build_mlp([8, 64, 512, 2048]),
    "batch_norm": lambda: build_mlp([64] * 10, nn.ReLU, None, nn.BatchNorm1d, dropout=0.5),
    "average_pooling": lambda: build_cnn([8, 16, 32], pool=nn.AvgPool2d),
    "zero_head": lambda: scale_layers(build_relu_mlp(), {-1: 0}),
    "zero_gamma_resnet": lambda: build_resnet(4, branch_gain=0),
    "layer_scale": lambda: build_residual_mlp(6, branch_gain=1e-6),
    "pre_norm_transformer": lambda: build_transformer(4, norm_first=True, dropout=0.1),
    "post_norm_transformer": lambda: build_transformer(4, norm_first=False),
    "frozen_features": build_linear_probe,
    "frozen_deep_sigmoid": lambda: freeze_modules(build_mlp([64] * 5, nn.Sigmoid, xavier), 17),
    "discarded_branch": DiscardedBranch,
}


@pytest.mark.parametrize("example_count", [1, 16, 200])
@pytest.mark.parametrize("name", HEALTHY_MODELS)
def test_healthy_model_has_no_finding(name, example_count):
    assert find_problems(HEALTHY_MODELS[name]().eval(), example_count) == []


def round_trip_through_numpy(tensor):
    return torch.from_numpy(tensor.detach().numpy())


# The model, and the kind, layer and module name of its only finding.
# ruff: noqa: E501
# fmt: off
BROKEN_MODELS = [
    (lambda: scale_layers(build_relu_mlp(), {2: 1e-4, 4: 1e4}), "vanishing_activations", 3, "9"),
    (lambda: scale_layers(build_relu_mlp(), {2: 1e4, 4: 1e-4}), "exploding_activations", 3, "9"),
    (lambda: scale_layers(build_relu_mlp(), {0: 1e3}), "exploding_activations", 1, "1"),
    (lambda: scale_layers(build_relu_mlp(), {3: 5e-3}), "vanishing_gradients", 4, "13"),
    (lambda: scale_layers(build_relu_mlp(), {-1: 100}), "logit_scale", 7, "25"),
    (lambda: Apply(build_relu_mlp(), lambda logits: 1000 * logits), "logit_scale", 7, "module.25"),
    (lambda: build_mlp([64] * 20, nn.Identity, None), "vanishing_gradients", 1, "77"),
    (lambda: scale_recurrent_weights(LastState(), 1000), "exploding_activations", 1, "lstm"),
    (lambda: scale_layers(build_relu_mlp(), {1: math.nan}), "non_finite", 2, "5"),
    (lambda: scale_layers(build_mlp([64] * 4, nn.Tanh, xavier), {1: 30}), "saturated_units", 2, "5"),
    (lambda: build_mlp([64] * 8, nn.Sigmoid, xavier), "vanishing_gradients", 8, "29"),
    (lambda: scale_layers(build_mlp([64] * 8, nn.Sigmoid, xavier), {-1: 0}), "vanishing_gradients", 8, "29"),
    (lambda: build_mlp([64] * 50, norm=nn.BatchNorm1d), "exploding_gradients", 50, "198"),
    (lambda: fill_parameter(build_relu_mlp(), "9.bias", -100), "dead_units", 3, "9"),
    (lambda: fill_parameter(build_relu_mlp(), "9.weight", 0.01), "identical_units", 3, "9"),
    (lambda: apply_after(build_relu_mlp(), 12, torch.Tensor.detach), "cut_gradient", 3, "9"),
    (lambda: apply_after(build_relu_mlp(), 12, torch.round), "cut_gradient", 3, "9"),
    (lambda: apply_after(build_relu_mlp(), 12, round_trip_through_numpy), "cut_gradient", 3, "9"),
    (lambda: Apply(build_relu_mlp(), torch.Tensor.detach), "cut_gradient", 7, "module.25"),
    (lambda: scale_layers(build_resnet(3), {3: 1e-4}), "vanishing_activations", 4, "5.0"),
    (lambda: fill_parameter(build_resnet(3), "5.1.bias", -50), "dead_units", 4, "5.1"),
    (lambda: scale_layers(build_transformer(3, True), {5: 1e3}), "exploding_activations", 2, "4.linear1"),
    (lambda: scale_layers(build_transformer(3, True), {4: 1e4}), "exploding_activations", 2, "4.self_attn"),
]
# fmt: on


@pytest.mark.parametrize(("build_model", "kind", "layer", "name"), BROKEN_MODELS)
def test_finding_names_the_origin_and_its_hint_works(build_model, kind, layer, name):
    model = build_model()
    (finding,) = find_problems(model)
    assert (finding.kind, finding.layer, finding.name) == (kind, layer, name)
    assert f"layer {layer}" in finding.message and finding.message.endswith(finding.hint)
    if "rescale_weights" in finding.hint:
        rescale_weights(model, torch.randn(64, 1, 8, 8))
        assert find_problems(model) == []


def test_rescaling_is_suggested_only_where_it_works():
    (default_init,) = find_problems(build_mlp([64] * 10, initializer=None))
    (sigmoid,) = find_problems(build_mlp([64] * 20, nn.Sigmoid, xavier))
    (batch_norm,) = find_problems(build_mlp([64] * 50, norm=nn.BatchNorm1d))
    assert default_init.hint == "glorot.rescale_weights(model, inputs)"
    assert sigmoid.hint == "tanh or a rectifier instead of the sigmoid"
    assert batch_norm.hint == "skip connections or fewer layers"


@pytest.mark.parametrize("input_factor", [1e-5, 1000])
@pytest.mark.parametrize("build_model", [build_relu_mlp, partial(build_transformer, 2, True)])
def test_badly_scaled_inputs_are_the_only_finding(build_model, input_factor):
    (finding,) = find_problems(build_model(), input_factor=input_factor)
    assert (finding.kind, finding.layer) == ("input_scale", 1)


def test_nonfinite_inputs_are_named():
    (finding,) = find_problems(build_relu_mlp(), input_factor=math.nan)
    assert finding.kind == "non_finite" and "the inputs contain NaN" in finding.message


@pytest.mark.parametrize("norm", [nn.Identity, nn.BatchNorm1d])
def test_findings_do_not_depend_on_the_mode(norm):
    model = build_mlp([32] * 45, nn.Tanh if norm is nn.Identity else nn.ReLU, None, norm, 0.5)
    findings = find_problems(model.train())
    assert findings and findings == find_problems(model.eval())


def test_trained_running_statistics_are_the_reference_for_scale():
    model = scale_layers(build_cnn([16] * 3, norm=nn.BatchNorm2d), {1: 100})
    for _ in range(50):
        model(torch.randn(16, 1, 8, 8))
    model[5].num_batches_tracked.fill_(1000)
    assert find_problems(model) == []
    (finding,) = find_problems(scale_layers(model, {1: 0.01}))
    assert (finding.kind, finding.name) == ("vanishing_activations", "4")


def test_large_logits_are_healthy_if_they_fit_the_labels():
    model, images = scale_layers(build_relu_mlp(), {-1: 15}), torch.randn(64, 1, 8, 8)
    assert glorot.inspect(model, images, model(images).argmax(dim=1)).findings == []
    assert [finding.kind for finding in find_problems(model)] == ["logit_scale"]


def test_layer_numbers_follow_the_selected_rows():
    blocks = [
        Residual(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64), nn.Tanh()) for _ in range(3)
    ]
    model = scale_layers(nn.Sequential(nn.Flatten(), *blocks, nn.Linear(64, 10)), {4: 1e4})
    assert find_problems(model)[0].layer == 5
    assert find_problems(model, layers=Residual)[0].layer == 3

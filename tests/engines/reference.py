"""Training in float64 with autograd and torch.optim, which every engine is compared with."""

import copy
from functools import partial

import numpy as np
import torch
import yaml
from support import ROOT
from torch import nn

from glorot.config.component import ComponentConfig
from glorot.engines.protocol import EngineSpec
from glorot.engines.selection import create_engine
from glorot.network import costs
from glorot.network.builder import build_activation
from glorot.network.components import import_component
from glorot.network.mlp import build_mlp
from glorot.network.optimizers import OptimizerSpec
from glorot.network.second_order import create_rate_estimator

UPDATE_COUNT, LEARNING_RATE = 4, 0.05
PLAIN_SGD = OptimizerSpec()


def load_components(group):
    return {
        path.stem: ComponentConfig.from_mapping(
            {"name": path.stem} | yaml.safe_load(path.read_text())
        )
        for path in sorted((ROOT / "conf" / group).glob("*.yaml"))
    }


class LearnedSwish(nn.Module):
    """A user's activation: it has scalar, vector and frozen parameters, and works in place."""

    def __init__(self, unit_count):
        super().__init__()
        self.beta = nn.Parameter(torch.tensor(1.3))
        self.offset = nn.Parameter(torch.linspace(-0.1, 0.1, unit_count))
        self.scale = nn.Parameter(torch.tensor(0.9), requires_grad=False)

    def forward(self, s):
        self.offset.data = self.offset.data.clamp(max=0.11)  # replaces the parameter's memory
        s = s.add_(self.offset)
        return self.scale * s * torch.sigmoid(self.beta * s)


def compute_smoothed_nll(logits, labels):
    """A user's cost."""
    return nn.functional.cross_entropy(logits, labels, label_smoothing=0.2)


# Each takes a layer's width.
ACTIVATIONS = {
    name: partial(build_activation, component)
    for name, component in load_components("activation").items()
}
OPTIMIZERS = {
    name: OptimizerSpec(import_component("optimizer", component), component.options)
    for name, component in load_components("optimizer").items()
}
# The built-in costs, written without the product's code.
REFERENCE_COSTS = {
    costs.nll: lambda logits, y: -logits.log_softmax(1)[range(len(y)), y].mean(),
    costs.quadratic: lambda logits, y: (
        ((logits.softmax(1) - torch.eye(logits.shape[1])[y]) ** 2).sum() / (2 * len(y))
    ),
}


def build_problem(activation, sizes, batch_size, update_count=UPDATE_COUNT, **model_options):
    """Return a model, inputs and labels. `activation` is a name or a module builder."""
    torch.manual_seed(0)
    inputs = torch.rand(update_count * batch_size, sizes[0]) * 2 - 1
    model = build_mlp(sizes, ACTIVATIONS.get(activation, activation), **model_options)
    return model, inputs.numpy(), torch.randint(sizes[-1], (len(inputs),)).numpy()


def train_reference(spec, inputs, labels, learning_rates, state=None, dtype=torch.float64):
    """Return a trained copy of the model, and the cost of each batch."""
    model, losses = copy.deepcopy(spec.model).to(dtype).train(), []
    options = spec.optimizer.options | {"weight_decay": spec.optimizer.weight_decay}
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = spec.optimizer.optimizer_class(trainable, **options)
    scales = {
        model.get_parameter(name): entry["rate_scale"] for name, entry in (state or {}).items()
    }
    batches = (torch.from_numpy(array).split(spec.batch_size) for array in (inputs, labels))
    schedule = np.broadcast_to(learning_rates, len(labels) // spec.batch_size).tolist()
    for x, y, learning_rate in zip(*batches, schedule, strict=True):
        model.zero_grad()
        losses.append(REFERENCE_COSTS.get(spec.cost, spec.cost)(model(x.to(dtype)), y))
        losses[-1].backward()
        for parameter, scale in scales.items():  # the paper's optimizers, in closed form
            parameter.data -= (
                learning_rate * scale * (parameter.grad + options["weight_decay"] * parameter.data)
            )
        if not scales:
            optimizer.param_groups[0]["lr"] = learning_rate
            optimizer.step()
    return model.eval(), torch.stack(losses).detach()


def assert_same_weights(model, reference, atol=3e-7):
    """Compare the parameters and buffers."""
    actual = {name: value.cpu() for name, value in model.state_dict().items()}
    expected = reference.state_dict()
    torch.testing.assert_close(actual, expected, rtol=2e-6, atol=atol, check_dtype=False)


def check_against_float64(
    engine_name,
    activation,
    cost,
    sizes,
    batch_size,
    device="cpu",
    update_count=UPDATE_COUNT,
    optimizer=PLAIN_SGD,
    learning_rates=LEARNING_RATE,
    **model_options,
):
    """Compare an engine's costs, trained weights and logits with the reference's."""
    model, x, y = build_problem(activation, sizes, batch_size, update_count, **model_options)
    spec = EngineSpec(model, cost, batch_size, optimizer)
    estimator = create_rate_estimator(optimizer)
    state = estimator.estimate(model, cost, x, y) if estimator else {}
    reference, expected_costs = train_reference(spec, x, y, learning_rates, state)
    # Normalizing a few values, or dividing by a small gradient, amplifies float32's rounding.
    rounding = 0
    if model_options.get("norm", "none") != "none" or not optimizer.is_plain_sgd:
        single, _ = train_reference(spec, x, y, learning_rates, state, torch.float32)
        pairs = zip(single.state_dict().values(), reference.state_dict().values(), strict=True)
        rounding = 10 * max((first - second).abs().max().item() for first, second in pairs)
    assert rounding < 1e-3

    engine = create_engine(engine_name, device, spec, 2)
    engine.set_optimizer_state(state)
    actual_costs = engine.train(x, y, learning_rates)
    np.testing.assert_allclose(actual_costs, expected_costs, rtol=1e-5, atol=1e-6 + rounding)
    assert_same_weights(engine.get_model(), reference, 3e-7 + rounding)
    logits = reference(torch.from_numpy(x).double()).detach()
    np.testing.assert_allclose(
        engine.compute_logits(x), logits, rtol=1e-5, atol=1e-5 + 10 * rounding
    )


def check_derivative_at_zero(engine_name, device, activation):
    model, x, y = build_problem(activation, [3, 4, 2], 2, update_count=1)
    nn.init.zeros_(model[0].weight), nn.init.zeros_(model[0].bias)
    spec = EngineSpec(model, costs.nll, 2)
    reference, _ = train_reference(spec, x, y, LEARNING_RATE)
    engine = create_engine(engine_name, device, spec, 1)
    engine.train(x, y, LEARNING_RATE)
    assert_same_weights(engine.get_model(), reference)

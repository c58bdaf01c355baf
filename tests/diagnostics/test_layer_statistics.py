import copy
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT
from torch import nn
from torch.nn import functional

import glorot
from benchmarks.inspection_models import Residual as SkipConnection
from glorot.diagnostics.columns import STATISTICS
from glorot.diagnostics.distributions import summarize_tensor

COLUMNS = list(STATISTICS)


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def test_every_statistic_matches_its_definition():
    model = nn.Sequential(
        nn.Linear(40, 60), nn.Tanh(), nn.Linear(60, 50), nn.ReLU(), nn.Linear(50, 3)
    )
    model[2].bias.data[:10] = -100
    x, y = 3 * torch.randn(300, 40), torch.randint(3, (300,))
    inspection = glorot.inspect(model, x, y)

    with torch.no_grad():  # manual back-propagation
        s1, z1, s2, z2, logits = (model[:k](x) for k in range(1, 6))
        slopes = 1 - z1**2, (s2 > 0).float()
        d2 = (logits.softmax(1) - torch.eye(3)[y]) @ model[4].weight * slopes[1]
        d1 = d2 @ model[2].weight * slopes[0]
    layers = zip((x, z1), (s1, s2), (z1, z2), (d1, d2), slopes, model[::2], strict=False)
    for row, (layer_input, s, z, delta, slope, linear) in zip(
        inspection.table.itertuples(), layers, strict=True
    ):
        expected = [
            z.mean(),
            z.std(),
            z.abs().quantile(0.98),
            delta.std(),
            (delta.T @ layer_input / 300).std(),
        ]
        actual = [row.act_mean, row.act_std, row.act_p98, row.backprop_std, row.weight_grad_std]
        assert actual == pytest.approx([value.item() for value in expected], rel=1e-3)
        assert row.active == pytest.approx((s > 0).float().mean().item())
        exact = torch.linalg.svdvals(slope[:, :, None] * linear.weight.detach()).mean().item()
        assert row.jacobian_sv == pytest.approx(exact, rel=0.04)
    table = inspection.table
    assert table["saturated"].tolist() == pytest.approx(
        [(z1.abs() > 0.95).float().mean().item(), 0]
    )
    assert table["dead"].tolist() == [0, 0.2]
    x, density = inspection.histograms.get_curve("activations", 1)
    assert (density * (x[1] - x[0]) * x**2).sum() == pytest.approx(z1.square().mean().item(), 0.02)


class Swish(nn.Module):
    def forward(self, x):
        return x * torch.sigmoid(x)


class Residual(nn.Module):
    """Convolutions, a reused activation, functional ones, batch statistics and dropout."""

    def __init__(self, inplace):
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 4, 3, padding=1), nn.Conv2d(4, 4, 3, padding=1)
        self.norm, self.relu, self.swish = nn.BatchNorm2d(4), nn.ReLU(inplace), Swish()
        self.dropout, self.hidden, self.out = nn.Dropout(), nn.Linear(144, 8), nn.Linear(8, 3)
        self.first.bias.data[0] = -100

    def forward(self, x):
        x = self.relu(self.first(x))
        y = self.norm(self.second(x))
        y += x
        if self.relu.inplace:
            self.relu(y)
        else:
            y = self.relu(y)
        y = functional.elu(self.hidden(self.dropout(y.flatten(1))), inplace=self.relu.inplace)
        return self.out(self.swish(y))


def test_in_place_reused_and_functional_activations_each_get_a_row():
    x, y = torch.randn(20, 1, 6, 6), torch.randint(3, (20,))
    plain, in_place = Residual(False), Residual(True)
    in_place.load_state_dict(plain.state_dict())
    table, in_place_table = (glorot.inspect(model, x, y).table for model in (plain, in_place))
    assert table["name"].tolist() == ["relu", "relu", "elu", "swish"]
    assert table["dead"][0] == 0.25  # one of four channels
    assert np.isfinite(table[COLUMNS]).all(axis=None)
    np.testing.assert_allclose(table[COLUMNS], in_place_table[COLUMNS], rtol=1e-5)
    for layers in (["swish"], Swish, lambda name, _: name == "swish"):
        assert glorot.inspect(plain, x, y, layers=layers).table["name"].tolist() == ["swish"]
    with pytest.raises(glorot.UserError, match="Did you mean swish"):
        glorot.inspect(plain, x, y, layers=["swosh"])


def test_custom_loss_scales_the_gradients():
    model, x, y = nn.Sequential(nn.Linear(3, 4), nn.Tanh()), torch.randn(9, 3), torch.randn(9, 4)
    single, double = (
        glorot.inspect(model, x, y, lambda a, b, k=k: k * functional.mse_loss(a, b)).table
        for k in (1, 2)
    )
    assert double["backprop_std"][0] == pytest.approx(2 * single["backprop_std"][0])


def test_percentile_of_twenty_million_values():
    model, x = nn.Sequential(nn.Linear(1, 1000), nn.Tanh()), torch.ones(20_000, 1)
    table = glorot.inspect(model, x, None, lambda z, _: z.mean(), jacobians=False).table
    assert table["act_p98"][0] == pytest.approx(model(x[:1]).abs().quantile(0.98).item(), 0.01)


def test_documented_example_runs():
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/inspect.md").read_text(), re.S)[1]
    namespace = {}
    exec(example, namespace)
    assert len(namespace["history"]) > 1 and Path("layers.png").exists()


def test_selected_modules_get_a_row_and_keep_their_buffers():
    model, x, y = Residual(False), torch.randn(20, 1, 6, 6), torch.randint(3, (20,))
    before = copy.deepcopy(model.state_dict())
    table = glorot.inspect(model, x, y, layers={nn.BatchNorm2d, nn.Linear, model.first}).table
    assert table["name"].tolist() == ["first", "norm", "hidden", "out"]
    assert table["act_std"][0] == pytest.approx(model.first(x).std().item(), 1e-3)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_default_loss_accepts_labels_and_rejects_regression():
    model, x = nn.Sequential(nn.Linear(3, 9), nn.ReLU6(), nn.Linear(9, 2)), torch.randn(8, 3)
    labels = torch.arange(8) % 2
    table = glorot.inspect(model, x, labels).table
    assert table["saturated"][0] == 0  # its zeros are not saturation
    for targets in (labels.int()[:, None], torch.eye(2)[labels]):
        np.testing.assert_allclose(
            glorot.inspect(model, x, targets).table[COLUMNS], table[COLUMNS], 1e-5
        )
    with pytest.raises(glorot.UserError, match="loss="):
        glorot.inspect(model.append(nn.Linear(2, 1)), x, torch.ones(8, 1))


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_moments_of_a_sampled_tensor_are_exact(scale):
    values = scale * (1000 + torch.randn(200_000))
    sampled = summarize_tensor(values, max_sample_size=1000, factor=3)
    expected = 3 * values.double()
    assert len(sampled.values) == 1000
    assert sampled.mean == pytest.approx(expected.mean().item(), rel=1e-9, abs=0)
    assert sampled.std == pytest.approx(expected.std(correction=0).item(), rel=1e-9, abs=0)


def test_jacobian_of_a_residual_layer_with_normalization():
    first, second = nn.Linear(30, 30), nn.Sequential(nn.Linear(30, 30), nn.LayerNorm(30), nn.Tanh())
    x = torch.randn(300, 30)
    table = glorot.inspect(nn.Sequential(first, nn.Tanh(), SkipConnection(*second)), x).table
    jacobians = torch.vmap(torch.func.jacrev(second))(first(x).tanh())
    expected = torch.linalg.svdvals(jacobians).mean().item()
    assert table["jacobian_sv"][1] == pytest.approx(expected, rel=0.04)


def test_jacobians_are_automatic_for_small_models_only():
    model, x = nn.Sequential(nn.Linear(1100, 1000), nn.Tanh()), torch.randn(4, 1100)
    assert glorot.inspect(model, x).table["jacobian_sv"].isna().all()
    assert glorot.inspect(model, x, jacobians=True).table["jacobian_sv"].notna().all()


class RejectFloat64(torch.Tensor):
    """Mimics an MPS tensor: it has no float64, and `cpu` returns an ordinary tensor."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        with torch._C.DisableTorchFunctionSubclass():
            if func is torch.Tensor.cpu:
                return result.as_subclass(torch.Tensor)
            assert not (isinstance(result, cls) and result.dtype is torch.float64), func
        return result


def test_no_float64_is_created_on_the_device():
    model, x = Residual(False), torch.randn(20, 1, 6, 6).as_subclass(RejectFloat64)
    with pytest.raises(AssertionError):
        model(x).double()
    assert len(glorot.inspect(model, x, torch.randint(3, (20,))).table) == 4

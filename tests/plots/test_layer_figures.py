import math

import pytest
import torch
from torch import nn

import glorot
from benchmarks.inspection_models import build_mlp, scale_layers


def inspect_model(model):
    torch.manual_seed(0)
    return glorot.inspect(model, torch.randn(20, 64), torch.arange(20) % 10, jacobians=False)


def test_first_panels_plot_standard_deviations_on_a_log_axis():
    inspection = inspect_model(build_mlp([16] * 4))
    figure = inspection.plot()
    for axes, column in zip(figure.axes, ("act_std", "backprop_std"), strict=False):
        assert axes.get_yscale() == "log"
        assert axes.lines[0].get_ydata().tolist() == inspection.table[column].tolist()
    assert len(figure.axes[3].lines) == 4 and figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(("depth", "factor", "scale"), [(100, 1, "linear"), (4, 1e-5, "symlog")])
def test_many_or_very_different_layers_get_a_heat_map(depth, factor, scale):
    model = build_mlp([16] * depth, nn.Tanh, nn.init.orthogonal_)
    axes = inspect_model(scale_layers(model, {2: factor})).plot().axes[3]
    assert axes.get_xscale() == scale and axes.get_ylim() == (0.5, depth + 0.5)
    assert axes.collections[0].get_array()[::2].max(axis=1).tolist() == [1] * depth


@pytest.mark.parametrize(("value", "message"), [(0, "no gradient reaches"), (math.nan, "NaN")])
def test_degenerate_layers_can_be_plotted(value, message):
    model = build_mlp([4], nn.Tanh, lambda weight: nn.init.constant_(weight, value))
    inspection = inspect_model(model)
    inspection.plot().draw_without_rendering()
    glorot.plot_history([inspection]).draw_without_rendering()
    assert message in repr(inspection)

import pytest
import torch
from torch import nn

from glorot.network.mlp import NORM_CLASSES, build_mlp, list_layers


def test_plain_network_keeps_its_state_dict_keys():
    model = build_mlp([3, 4, 4, 2], lambda _: nn.Tanh())
    assert list(model.state_dict()) == [
        f"{i}.{name}" for i in (0, 2, 4) for name in ("weight", "bias")
    ]


@pytest.mark.parametrize("norm", NORM_CLASSES)
def test_norm_precedes_the_activation_and_skips_join_equal_widths(norm):
    model = build_mlp([3, 3, 4, 4, 4], lambda _: nn.Tanh(), norm, residual=True)
    layers = list_layers(model)
    assert [layer.is_residual for layer in layers] == [True, False, True, False]
    assert layers[-1].norm is None and layers[-1].activation is None
    inputs = z = torch.randn(6, 3)
    for layer in layers[:-1]:
        s = layer.linear(z)
        variance, mean = torch.var_mean(s, int(norm == "layer"), correction=0, keepdim=True)
        z = ((s - mean) / (variance + 1e-5).sqrt()).tanh() + (z if layer.is_residual else 0)
    torch.testing.assert_close(model(inputs), layers[-1].linear(z))


def test_list_layers_rejects_another_structure():
    with pytest.raises(ValueError, match="Expected a linear map"):
        list_layers(nn.Sequential(nn.Tanh(), nn.Linear(2, 2)))

import pytest
import torch
from reference import ACTIVATIONS, OPTIMIZERS, LearnedSwish, compute_smoothed_nll
from torch import nn

from glorot.engines import selection
from glorot.engines.protocol import EngineSpec
from glorot.engines.selection import select_engine
from glorot.errors import UserError
from glorot.network import costs
from glorot.network.mlp import build_mlp
from glorot.network.optimizers import OptimizerSpec


def build_spec(activation=ACTIVATIONS["tanh"], width=3, cost=costs.nll, batch_size=10, **options):
    return EngineSpec(build_mlp([width, width, width, 2], activation), cost, batch_size, **options)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_auto_selects_fused_for_any_module_and_built_in_optimizer(optimizer):
    spec = build_spec(LearnedSwish, cost=compute_smoothed_nll, optimizer=OPTIMIZERS[optimizer])
    assert select_engine("auto", "cpu", spec) == ("fused", "cpu")


def test_auto_leaves_large_batches_through_a_torch_activation_to_autograd():
    spec = build_spec(LearnedSwish, batch_size=1000)
    assert select_engine("auto", "cpu", spec) == ("autograd", "cpu")
    assert select_engine("fused", "cpu", spec) == ("fused", "cpu")
    assert select_engine("auto", "cpu", build_spec(batch_size=1000)) == ("fused", "cpu")


@pytest.mark.parametrize(
    ("spec", "feature"),
    [
        (build_spec(optimizer=OptimizerSpec(torch.optim.AdamW)), "AdamW"),
        (build_spec(optimizer=OptimizerSpec(torch.optim.Adam, {"amsgrad": True})), "amsgrad=True"),
        (build_spec(optimizer=OptimizerSpec(torch.optim.Adam, {"eps": 0})), "eps=0"),
        (build_spec(optimizer=OptimizerSpec(options={"momentum": 0.9, "nesterov": True})), "nest"),
        (build_spec(lambda _, shared=nn.PReLU(): shared), "shared between layers"),  # noqa: B008
    ],
)
def test_unsupported_feature_falls_back_or_is_named(spec, feature):
    assert select_engine("auto", "cpu", spec) == ("autograd", "cpu")
    with pytest.raises(UserError, match=f"engine=fused does not support .*{feature}"):
        select_engine("fused", "cpu", spec)


@pytest.mark.parametrize(
    ("engine", "device", "message"),
    [
        ("triton", "cpu", "engine=triton needs device=cuda"),
        ("fused", "cuda", "engine=fused needs device=cpu"),
        ("auto", "cuda:99", "device=cuda:99 is not available"),
    ],
)
def test_wrong_device_is_rejected(engine, device, message):
    with pytest.raises(UserError, match=message):
        select_engine(engine, device, build_spec())


def test_auto_device_is_the_gpu_unless_the_network_is_tiny(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(selection, "_check_device", lambda device: None)
    monkeypatch.setattr(selection, "_find_unsupported_feature", lambda *arguments: None)
    large, tiny = build_spec(width=1000), build_spec()
    assert select_engine("auto", "auto", large) == ("triton", "cuda")
    assert select_engine("autograd", "auto", large) == ("autograd", "cuda")
    assert select_engine("fused", "auto", large) == ("fused", "cpu")
    assert select_engine("auto", "auto", tiny) == ("fused", "cpu")
    assert select_engine("triton", "auto", tiny) == ("triton", "cuda")

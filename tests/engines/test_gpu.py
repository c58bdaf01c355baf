"""The GPU engines. Without a GPU, Triton's interpreter runs the kernels and replay is simulated."""

import copy
import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from reference import (
    ACTIVATIONS,
    OPTIMIZERS,
    PLAIN_SGD,
    REFERENCE_COSTS,
    assert_same_weights,
    build_problem,
    check_against_float64,
    check_derivative_at_zero,
    compute_smoothed_nll,
    train_reference,
)
from support import train
from torch import nn

import glorot
from glorot.engines.gpu import graphs, support
from glorot.engines.kernel_codes import find_activation_code
from glorot.engines.protocol import EngineSpec
from glorot.engines.selection import create_engine, select_engine
from glorot.errors import UserError
from glorot.network import costs
from glorot.network.mlp import build_mlp

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a CUDA GPU")
needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"

PAPER_SIZES = [1024, *[1000] * 5, 9]
KERNEL_ACTIVATIONS = [
    name
    for name, build in ACTIVATIONS.items()
    if find_activation_code(build(1), 1) in support.KERNEL_ACTIVATIONS
]
ENGINE_NAMES = ["cuda_graph", pytest.param("triton", marks=needs_triton)]


@pytest.fixture
def replay_log(monkeypatch):
    """A list that grows by one entry per replay of a graph of two updates."""
    entries = []

    def simulate_capture(steps, arguments):
        outputs = torch.zeros(graphs.MAX_UPDATES_PER_REPLAY)
        return outputs, lambda: outputs.copy_(steps(*arguments))

    capture_graph = simulate_capture if DEVICE == "cpu" else graphs.capture_graph

    def capture_with_logging(steps, arguments):
        outputs, replay = capture_graph(steps, arguments)
        return outputs, lambda: entries.append(replay())

    monkeypatch.setattr(graphs, "MAX_UPDATES_PER_REPLAY", 2)
    monkeypatch.setattr(graphs, "capture_graph", capture_with_logging)
    return entries


@needs_triton
@pytest.mark.parametrize("activation", KERNEL_ACTIVATIONS)
def test_kernel_matches_float64(activation):
    check_against_float64("triton", activation, costs.nll, [5, 9, 7, 3], 3, DEVICE, update_count=2)


@needs_triton
@pytest.mark.parametrize(
    ("sizes", "batch_size"), [([1, 2], 1), ([1100, 3, 67], 1), ([2, 1100, 2], 1), ([3, 1, 9], 32)]
)
def test_kernel_handles_partial_and_multiple_blocks(sizes, batch_size):
    check_against_float64("triton", "tanh", costs.nll, sizes, batch_size, DEVICE, update_count=1)


@needs_triton
@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "prelu", "abs"])
def test_kernel_uses_torch_derivative_at_zero(activation):
    check_derivative_at_zero("triton", DEVICE, activation)


@needs_triton
def test_kernel_tanh_has_small_relative_error():
    """With a zero output layer, one update stores z / 2 in that layer's weights."""
    magnitudes = torch.cat([torch.logspace(-30, 2, 64), torch.linspace(0.2, 1, 64)])
    model = build_mlp([1, 256, 2], ACTIVATIONS["tanh"])
    for parameter in model.parameters():
        nn.init.zeros_(parameter)
    model[0].bias.data[:] = torch.cat([magnitudes, -magnitudes])
    expected = model[0].bias.detach().double().tanh()
    engine = create_engine("triton", DEVICE, EngineSpec(model, costs.nll, 1), 1)
    engine.train(np.ones((1, 1), np.float32), np.zeros(1, np.int64), 1.0)
    np.testing.assert_allclose(2 * model[2].weight[0].detach().cpu(), expected, rtol=1e-6)


@needs_triton
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_kernel_reports_divergence_as_non_finite_cost():
    model, x, y = build_problem("linear", [3, 4, 2], 2, update_count=3)
    engine = create_engine("triton", DEVICE, EngineSpec(model, costs.nll, 2), 1)
    assert np.isfinite(engine.train(x, y, 1e30)).tolist() == [True, False, False]


@needs_triton
def test_kernel_compiles_for_sm_90(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    script = Path(__file__).with_name("compile_gpu_kernels.py")
    ptx = subprocess.check_output([sys.executable, script], env=environment, text=True)
    assert ".target sm_90" in ptx
    for name in "propagate_forward", "compute_softmax_cost", "propagate_backward":
        assert f".entry {name}(" in ptx


@pytest.mark.parametrize("name", ENGINE_NAMES)
def test_result_is_independent_of_chunk_boundaries(name, replay_log):
    def train_in_chunks(boundaries):
        model, x, y = build_problem("prelu", [13, 7, 3], 3, update_count=5)
        engine = create_engine(name, DEVICE, EngineSpec(model, costs.nll, 3), 1)
        schedule = np.split(np.array([0.05, 0.1, 0.1, 0.1, 0.1]), [row // 3 for row in boundaries])
        chunks = zip(np.split(x, boundaries), np.split(y, boundaries), schedule, strict=True)
        losses = np.concatenate([engine.train(*chunk) for chunk in chunks])
        return [losses.tolist(), *(parameter.tolist() for parameter in model.parameters())]

    assert train_in_chunks([]) == train_in_chunks([3])
    assert len(replay_log) == 1


@pytest.mark.parametrize("cost", REFERENCE_COSTS)
@pytest.mark.parametrize("name", ENGINE_NAMES)
def test_replay_matches_float64(name, cost, replay_log):
    check_against_float64(name, "prelu", cost, [8, 7, 3], 2, DEVICE, update_count=7)
    assert len(replay_log) == 2


@pytest.mark.parametrize("norm", ["layer", "batch"])
def test_replay_supports_normalization_and_skip_connections(norm, replay_log):
    arguments = "gelu", costs.nll, [8, 8, 3], 4, DEVICE, 7
    check_against_float64("cuda_graph", *arguments, norm=norm, residual=True)
    assert len(replay_log) == 2


@pytest.mark.parametrize("name", ENGINE_NAMES)
def test_each_update_uses_its_own_rate(name, replay_log):
    schedule = np.linspace(0.1, 0.01, 5)
    check_against_float64(name, "tanh", costs.nll, [4, 3, 2], 2, DEVICE, 5, learning_rates=schedule)


def test_graph_is_recaptured_for_each_layer_and_rate(replay_log):
    model, x, y = build_problem("tanh", [6, 6, 6, 3], 2, update_count=5)
    mask, results = (torch.rand(x.shape) > 0.25).float().numpy(), []
    for name, device in (("cuda_graph", DEVICE), ("autograd", "cpu")):
        engine = create_engine(name, device, EngineSpec(copy.deepcopy(model), costs.nll, 2), 1)
        biases = np.zeros((2, 6), np.float32)
        losses = [engine.pretrain_layer(index, x, mask, biases[index], 0.01) for index in (0, 0, 1)]
        losses += [engine.train(x, y, learning_rate) for learning_rate in (0.01, 0.05)]
        results.append((np.concatenate([*losses, *biases]), engine.get_model()))
    (actual, actual_model), (expected, expected_model) = results
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-7)
    assert_same_weights(actual_model, expected_model)
    assert len(replay_log) == 6


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "triton"),
        ({"model": build_mlp([2, 3, 2], ACTIVATIONS["gelu"])}, "cuda_graph"),
        ({"optimizer": replace(PLAIN_SGD, weight_decay=0.1)}, "autograd"),
        ({"batch_size": 128}, "cuda_graph"),
        ({"optimizer": OPTIMIZERS["momentum"]}, "autograd"),
        ({"optimizer": OPTIMIZERS["adam"]}, "autograd"),
        ({"model": build_mlp([2, 3, 2], ACTIVATIONS["tanh"], norm="layer")}, "cuda_graph"),
        ({"model": build_mlp([2, 2, 2], ACTIVATIONS["tanh"], residual=True)}, "cuda_graph"),
        ({"model": build_mlp([2, 3, 4, 2], lambda width: nn.LeakyReLU(1 / width))}, "triton"),
        ({"model": build_mlp([2, 3, 2], lambda width: nn.GELU("tanh"))}, "cuda_graph"),
        ({"model": build_mlp([2, 3, 2], lambda width: nn.Mish())}, "autograd"),
        ({"cost": compute_smoothed_nll}, "autograd"),
        ({"optimizer": OPTIMIZERS["diagonal_hessian"]}, "autograd"),
    ],
)
def test_auto_selects_the_fastest_supported_engine(changes, expected, monkeypatch):
    monkeypatch.setattr("glorot.engines.selection._check_device", lambda device: None)
    monkeypatch.setattr(support, "find_unsupported_platform", lambda device: None)
    spec = replace(EngineSpec(build_mlp([2, 3, 2], ACTIVATIONS["tanh"]), costs.nll, 10), **changes)
    assert select_engine("auto", "cuda", spec) == (expected, "cuda")
    if expected != "triton":
        with pytest.raises(UserError, match="engine=triton does not support"):
            select_engine("triton", "cuda", spec)
    monkeypatch.setattr(support, "find_unsupported_platform", lambda device: "this GPU")
    assert select_engine("auto", "cuda", spec)[0] == expected.replace("triton", "cuda_graph")


@needs_gpu
@pytest.mark.parametrize("name", ["cuda_graph", "triton"])
@pytest.mark.parametrize("activation", ["tanh", "softsign"])
def test_paper_network_error_is_close_to_torch_float32(name, activation):
    model, x, y = build_problem(activation, PAPER_SIZES, 10, update_count=107)
    for module in model[::2]:
        nn.init.xavier_uniform_(module.weight)
    spec = EngineSpec(model, costs.nll, 10)
    expected, _ = train_reference(spec, x, y, 0.01)

    def measure_errors(engine_name):
        engine = create_engine(engine_name, "cuda", copy.deepcopy(spec), 1)
        engine.train(x, y, 0.01)
        pairs = zip(engine.get_model().parameters(), expected.parameters(), strict=True)
        return np.array([torch.dist(actual.cpu(), exact).item() for actual, exact in pairs])

    ratios = measure_errors(name) / measure_errors("autograd")
    assert ratios.max() < 4


@needs_gpu
@pytest.mark.parametrize(
    "overrides",
    [
        {"engine": "triton", "activation": "prelu", "width": 333},
        {"engine": "cuda_graph", "init": "pretrained", "init.pretraining.updates": 170},
        {"engine": "autograd", "optimizer": "adam", "lr": 0.001, "norm": "batch"},
        {"engine": "cuda_graph", "activation": nn.Dropout},
        {"engine": "autograd", "activation": nn.RReLU},
    ],
)
def test_resumed_run_is_bitwise_identical(overrides, disable_plots):
    overrides = {"device": "cuda", "batch_size": 3, "dataset.size": 13} | overrides
    train(updates=277, **overrides)
    resumed, uninterrupted = (train(updates=1000, out=out, **overrides) for out in ("out", "other"))
    assert resumed.metrics.iloc[-1].equals(uninterrupted.metrics.iloc[-1])
    torch.testing.assert_close(
        resumed.model.state_dict(), uninterrupted.model.state_dict(), atol=0, rtol=0
    )


@needs_gpu
def test_run_moves_between_gpu_and_cpu(disable_plots):
    for update_count, device in (200, "cuda"), (500, "cpu"), (1000, "cuda"):
        moved = train(updates=update_count, device=device)
    assert [stage["engine"] for stage in moved.summary["stages"]] == ["triton", "fused", "triton"]
    expected = train(updates=1000, out="cpu", device="cpu").model.state_dict()
    actual = glorot.load(moved.path).model.state_dict()
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)

"""What is specific to the fused engine's kernels."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from reference import ACTIVATIONS, build_problem, check_derivative_at_zero
from torch import nn

from glorot.engines.fused import engine as fused
from glorot.engines.fused import layout
from glorot.engines.fused.vector_ir import LANE_COUNT
from glorot.engines.kernel_codes import ActivationCode
from glorot.engines.protocol import EngineSpec
from glorot.network import costs
from glorot.network.activations import FunctionActivation
from glorot.network.mlp import build_mlp, list_layers

OTHER_LANES_SCRIPT = """
from reference import *
from glorot.engines.fused.vector_ir import LANE_COUNT
adam = OptimizerSpec(torch.optim.Adam, {"eps": 0.01})
for activation, batch_size in zip(ACTIVATIONS, [1, 3, 10, 11, 41, 119, 120, 333] * 2):
    problem = activation, costs.nll, [131, 65, 451, 17, 9], batch_size
    check_against_float64("fused", *problem, optimizer=adam, learning_rates=0.005)
print(LANE_COUNT)
"""


@pytest.mark.parametrize("lane_count", sorted({4, 8, 16} - {LANE_COUNT}))
def test_other_vector_lengths_match_float64(lane_count):
    directory = Path(__file__).parent
    search_path = os.pathsep.join([str(directory), str(directory.parent), *sys.path])
    environment = os.environ | {"GLOROT_LANES": str(lane_count), "PYTHONPATH": search_path}
    command = [sys.executable, "-c", OTHER_LANES_SCRIPT]
    assert subprocess.check_output(command, env=environment, text=True).split() == [str(lane_count)]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_built_in_activation_has_a_kernel(activation):
    model = build_mlp([2, 3, 2], ACTIVATIONS[activation])
    assert not fused.FusedEngine(EngineSpec(model, costs.nll, 1), 1).modules


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activation_is_accurate_from_tiny_to_saturated(activation):
    model = build_mlp([1, 1, 1], ACTIVATIONS[activation])
    for layer in list_layers(model):
        nn.init.ones_(layer.linear.weight), nn.init.zeros_(layer.linear.bias)
    s = np.geomspace(1e-30, 80, 4000)
    s = np.concatenate([s, -s, [1e30, np.nan]]).astype(np.float32)[:, None]
    actual = fused.FusedEngine(EngineSpec(model, costs.nll, 1), 1).compute_logits(s)
    expected = model[1].double()(torch.from_numpy(s).double()).detach()
    # GELU's negative tail is exp(−s²/2), which amplifies the rounding of s².
    atol = np.where(s < -1, 3e-8, 0) if activation == "gelu" else 0
    assert np.isclose(actual, expected, rtol=4e-7, atol=atol, equal_nan=True).all()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_derivative_at_zero_matches_torch(activation):
    check_derivative_at_zero("fused", "cpu", activation)


def test_unknown_codes_never_compute_another_function(monkeypatch):
    with pytest.raises(ValueError, match="not a valid ActivationCode"):
        layout.allocate_layer(1, 2, 2, 1, activation_code=len(ActivationCode))
    model, x, y = build_problem("tanh", [3, 4, 2], 2)
    engine = fused.FusedEngine(EngineSpec(model, costs.nll, 2), 1)
    engine.table[1, 0, 2] = len(ActivationCode)
    assert np.isnan(engine.compute_logits(x)).all()
    monkeypatch.setitem(fused.COST_CODES, costs.nll, 99)
    assert np.isnan(fused.FusedEngine(engine.spec, 1).train(x, y, 0.1)).all()


def raise_error():
    raise ZeroDivisionError("in the activation")


def interrupt_main_thread():
    os.kill(os.getpid(), signal.SIGINT)


@pytest.mark.parametrize(
    ("action", "expected"),
    [(raise_error, ZeroDivisionError), (interrupt_main_thread, KeyboardInterrupt)],
)
def test_exception_during_a_callback_reaches_the_caller(action, expected, monkeypatch):
    monkeypatch.setattr(fused, "MIN_WORK_PER_THREAD", 1)
    calls = []

    def fail_on_third_call(s):
        calls.append(s)
        if len(calls) == 3:
            action()
        return s.tanh()

    model, x, y = build_problem(lambda _: FunctionActivation(fail_on_third_call), [3, 4, 2], 2, 200)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(expected):
            fused.FusedEngine(EngineSpec(model, costs.nll, 2), 2).train(x, y, 0.1)
    finally:
        signal.signal(signal.SIGINT, previous_handler)

"""The speed claims hold only if every baseline computes the update that the engines do."""

from dataclasses import replace
from importlib.util import find_spec

import pytest
import torch
from engines.reference import ACTIVATIONS, OPTIMIZERS, build_problem, train_reference

from benchmarks.baselines import BASELINES, QuickGelu
from glorot.engines.protocol import EngineSpec
from glorot.network import costs

CASES = {
    **{name: {"activation": name} for name in ACTIVATIONS},
    "quick_gelu": {"activation": lambda _: QuickGelu()},
    "quadratic": {"cost": costs.quadratic},
}
EXTENDED_CASES = {
    "layer": {"norm": "layer", "residual": True},
    "batch": {"norm": "batch"},
    **{
        name: {"optimizer": replace(OPTIMIZERS[name], weight_decay=0.1)}
        for name in ("sgd", "momentum", "adam")
    },
}


@pytest.mark.parametrize(
    ("name", "case"),
    [(name, case) for name in BASELINES for case in CASES]
    + [(name, case) for name in BASELINES if name != "Manual" for case in EXTENDED_CASES],
)
def test_baseline_matches_float64_autograd(name, case):
    if name == "JAX" and not find_spec("jax"):
        pytest.skip("needs the benchmark extra")
    options = {"activation": "tanh"} | (CASES | EXTENDED_CASES)[case]
    cost, optimizer = options.pop("cost", costs.nll), options.pop("optimizer", OPTIMIZERS["sgd"])
    model, x, y = build_problem(sizes=[7, 6, 6, 3], batch_size=5, **options)
    spec = EngineSpec(model, cost, 5, optimizer)
    reference, _ = train_reference(spec, x, y, 0.05)
    batches = (torch.from_numpy(array).unflatten(0, (-1, 5)) for array in (x, y))
    baseline = BASELINES[name](spec, *batches, 0.05)
    baseline.train()
    actual = baseline.get_state_dict()
    for key, expected in reference.named_parameters():
        torch.testing.assert_close(actual[key].double(), expected.detach(), rtol=0, atol=3e-6)

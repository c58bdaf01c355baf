import re
from pathlib import Path

import numpy as np
import pytest
import torch
from support import TINY_OVERRIDES, train

import glorot
from glorot.diagnostics.columns import STATISTICS


@pytest.fixture
def disable_saving(monkeypatch):
    monkeypatch.setattr("glorot.plots.style.save_figure", lambda *_: None)


def test_command_shows_the_papers_effect(run_command):
    overrides = ["depth=5", "width=300", "dataset.size=17", "init=standard,normalized"]
    code, output = run_command("inspect", *TINY_OVERRIDES, *overrides)
    standard, normalized = output.split("tanh normalized")
    match = re.search(r"shrink ([\d.]+)× from layer 5 to layer 1; try init=normalized", standard)
    assert code == 0 and float(match[1]) == pytest.approx(3**2, rel=0.25)  # √3 in each of 4 steps
    assert "no findings" in normalized
    names = {path.name for path in Path().rglob("inspect/*.png")}
    assert names == {"scales.png", "figure06.png", "figure07.png", "figure08.png"}


@pytest.mark.usefixtures("disable_saving")
def test_hint_for_an_unnormalized_residual_network_clears_the_finding(run_command):
    overrides = ["depth=30", "width=32", "activation=relu", "init=he", "residual=true"]
    code, output = run_command("inspect", *TINY_OVERRIDES, *overrides, "norm=none,layer")
    unnormalized, *_, normalized = re.findall(r"Diagnosis: (.*)", output)
    assert code == 0 and unnormalized.endswith("try norm=layer.") and "no findings" in normalized


@pytest.mark.usefixtures("disable_plots", "disable_saving")
def test_run_has_the_same_statistics_and_diagnosis_without_its_checkpoint(run_command):
    run = train(updates=20, activation="sigmoid", depth=7, engine="autograd")
    images, labels = glorot.shapeset(100, split="test", size=12)
    table = glorot.inspect(run.model, run.inputs(images), torch.from_numpy(labels)).table
    columns = list(STATISTICS[:-1])
    np.testing.assert_allclose(run.layers[columns].tail(7), table[columns], rtol=1e-3)
    (diagnosis,) = re.findall(
        "Diagnosis: gradients shrink.*", run_command("inspect", str(run.path))[1]
    )
    (run.path / "checkpoint.pt").unlink()
    code, output = run_command("inspect", str(run.path))
    assert code == 0 and "after 20 updates" in output and f"{table['act_std'][1]:.3g}" in output
    assert diagnosis in output

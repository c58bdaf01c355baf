"""`glorot.sweep`, and Python objects as the settings of a sweep."""

import subprocess
import sys
import types

import numpy as np
import pandas as pd
import pytest
import torch
from support import TINY, assert_same_run, train

import glorot

pytestmark = pytest.mark.usefixtures("disable_plots")
SETTINGS = TINY | {"out": "out", "lr": 0.05, "updates": 3, "hydra/launcher": "basic"}


def test_lists_ranges_and_arrays_are_swept_and_tuples_are_not(capsys):
    settings = SETTINGS | {"width": [7, (5, 4)], "seed": range(2), "lr": np.array([0.5])}
    runs = glorot.sweep("init=glob(he)", **settings, verbose=False)
    assert [(run.config.widths, run.config.seed) for run in runs] == [
        (widths, seed) for widths in ((7, 7), (5, 4)) for seed in (0, 1)
    ]
    assert capsys.readouterr().out == ""
    assert_same_run(
        runs[3], train(width=[5, 4], seed=1, lr=0.5, init="he", updates=3, out="single")
    )


def test_sweep_over_updates_finishes_one_run_at_each():
    runs = glorot.sweep(**SETTINGS | {"updates": [7, 3]})
    assert [run.updates for run in runs] == [7, 3] and runs[0].path == runs[1].path


def test_repeated_sweep_imports_no_torch():
    glorot.sweep(**SETTINGS, seed=[0, 1])
    script = f"import glorot, sys; glorot.sweep(**{SETTINGS}, seed=[1, 0])\n"
    script += "print('torch' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output == "2 runs: 0 new, 0 partial, 2 finished.\nFalse\n"


def test_notebook_objects_and_examples_reach_the_workers():
    # As in a notebook, no worker can import this module.
    module = types.ModuleType("__main__")
    exec("def fill(weight): weight.fill_(0.25)", vars(module))
    inputs = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    runs = glorot.sweep(
        activation=["relu", torch.nn.Tanh],
        init=module.fill,
        dataset=(inputs, (inputs.a > 0).rename("sign")),
        **{"init.gain": 2, "hydra.launcher.n_jobs": 2},
        **{"depth": 1, "width": 4, "updates": 0, "engine": "autograd", "out": "out"},
    )
    assert [run.config.activation.name for run in runs] == ["relu", "tanh"]
    assert all((run.model[0].weight == 0.5).all() for run in runs)


def test_failed_job_raises_after_the_others_finish():
    class Failing(torch.nn.Module):
        def forward(self, s):
            return s * (1 / (not self.training))

    with pytest.raises(glorot.UserError, match=r"(?s)incomplete.*Failing.*ZeroDivisionError"):
        glorot.sweep(**SETTINGS, activation=[Failing, "tanh"], engine="autograd")
    assert sorted(run.status for run in glorot.load_runs("out")) == ["failed", "finished"]


@pytest.mark.parametrize(
    ("function", "settings", "expected"),
    [
        (glorot.sweep, {"seed": []}, "empty sweep"),
        (glorot.sweep, {"seed": range(10**9)}, "limit of 10,000"),
        (glorot.sweep, {"learning rate": [1]}, "not a valid setting name"),
        (glorot.train, {"experiment": "demo"}, "Use glorot.sweep"),
        (glorot.train, {"hydra/launcher": "basic"}, "Use glorot.sweep"),
        (glorot.train, {"activation": ["tanh", "relu"]}, "activation="),
        (glorot.train, {"seed": object()}, "seed"),
    ],
)
def test_invalid_arguments_are_rejected(function, settings, expected):
    with pytest.raises(glorot.UserError, match=expected):
        function(**settings)

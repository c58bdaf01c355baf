"""Hydra's Optuna sweeper."""

from pathlib import Path

import pytest
import yaml
from support import TINY_OVERRIDES

import glorot

pytestmark = pytest.mark.usefixtures("disable_plots")
OVERRIDES = [*TINY_OVERRIDES, "out=out", "updates=200", "hydra/sweeper=optuna"]
OVERRIDES += ["hydra.sweeper.n_trials=4", "hydra/launcher=basic"]


def load_runs():
    return [glorot.load(path) for path in Path("out/runs").iterdir()]


def load_study():
    return yaml.safe_load(Path("out/optimization_results.yaml").read_text())


def test_study_minimizes_validation_error_and_a_repeat_trains_nothing(run_command):
    search_space = ["lr=tag(log,interval(0.001,1))", "activation=glob(*relu)"]
    exit_code, output = run_command("run", *OVERRIDES, *search_space)
    runs = load_runs()
    best_run = min(runs, key=lambda run: run.metrics.valid_error.iloc[-1])
    assert exit_code == 0 and len(runs) == 4 and Path("out/report.html").exists()
    assert load_study()["best_value"] == best_run.metrics.valid_error.iloc[-1]
    assert load_study()["best_params"] == {
        "lr": best_run.config.learning_rate,
        "activation": best_run.config.activation.name,
    }
    exit_code, output = run_command("run", *OVERRIDES, *search_space)
    assert exit_code == 0 and output.count("0 new, 0 partial, 2 finished") == 2


def test_preset_defines_a_study_and_a_diverged_trial_is_worst(run_command):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/study.yaml").write_text(
        "# @package _global_\n"
        "defaults: [{override /hydra/sweeper: optuna}, {override /hydra/sweeper/sampler: grid}]\n"
        "hydra: {sweeper: {storage: 'sqlite:///study.db', params: {lr: '1e38,0.1'}}}"
    )
    overrides = [each for each in OVERRIDES if each != "hydra/sweeper=optuna"]
    overrides += ["experiment=study", "activation=relu", "hydra.sweeper.n_jobs=1"]
    assert run_command("run", "-cd", "mine", *overrides)[0] == 0
    assert sorted(run.status for run in load_runs()) == ["diverged", "finished"]
    assert load_study()["best_params"] == {"lr": 0.1}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", "needs a search space"),
        ("lr=interval(-1,1)", "lr=-1"),
        ("lr=0.1,0.2 engine=fused,autograd", "don't make separate runs"),
        ("lr=0.1,0.2 hydra.sweeper.direction=maximize", "must be minimize"),
    ],
)
def test_invalid_study_is_rejected(run_command, line, expected):
    exit_code, output = run_command("run", *OVERRIDES, *line.split())
    assert exit_code == 2 and expected in output and not Path("out/runs").exists()

"""`glorot list`."""

import numpy as np
import pytest
from support import train

import glorot

pytestmark = pytest.mark.usefixtures("disable_plots")


def test_list_shows_the_settings_that_differ_and_skips_a_corrupt_run(run_command):
    runs = [train(updates=5, seed=seed) for seed in (2, 10)]
    runs.append(train(updates=5, seed=2, activation="leaky_relu", lr=1e38, out="other"))
    corrupt_path = train(updates=5, seed=3).path / "summary.json"
    corrupt_path.write_text("{")
    exit_code, output = run_command("list", "out", "other")
    warning, header, diverged, *rows = output.splitlines()
    assert exit_code == 0 and corrupt_path.parent.name in warning
    assert header.split()[:6] == ["activation", "init", "bias", "lr", "seed", "status"]
    assert diverged.split()[5] == "diverged" and diverged.split()[7:9] == ["-", "-"]
    for row, run in zip(rows, runs[:2], strict=True):
        errors = [f"{error:.2f}" for error in run.metrics.iloc[-1][["valid_error", "test_error"]]]
        expected = [str(run.config.seed), "finished", "5", *errors, f"out/runs/{run.path.name}"]
        assert row.split()[4:] == expected


def test_list_shows_the_best_validation_point_of_finite_data(run_command):
    random = np.random.default_rng(0)
    dataset = random.normal(size=(2000, 5)), random.integers(3, size=2000)
    run = glorot.train(dataset=dataset, depth=1, width=8, lr=0.5, updates=200, out="out")
    best = run.metrics.loc[run.metrics.valid_error.idxmin()]
    assert best.test_error != run.metrics.test_error.iloc[-1]
    row = run_command("list", "out")[1].splitlines()[-1]
    assert row.split()[-3:-1] == [f"{best.valid_error:.2f}", f"{best.test_error:.2f}"]


def test_list_names_a_missing_or_empty_directory(run_command):
    assert run_command("list") == (2, "Error: The directory results/local does not exist.\n")
    assert run_command("list", ".") == (0, "No runs in .\n")

"""Synthetic runs, to test the analysis and the report on results that would take days to train."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from support import compose_config

from glorot.config import grid
from glorot.diagnostics.columns import BIN_COUNT, STATISTICS, Histograms
from glorot.storage.run import Run

FULL_UPDATE_COUNT, TEST_EXAMPLE_COUNT = 2_500_000, 10_000


class SyntheticRun(Run):
    """A run without a directory. It misclassifies the first test examples."""

    @property
    def histograms(self):
        x = np.linspace(-1, 1, BIN_COUNT)
        density = sum(np.exp(-(((abs(x) - peak) / 0.1) ** 2)) for peak in self.summary["peaks"])
        shape = (3, self.config.depth, 1)
        histograms = Histograms(np.tile([-1.0, 1.0], shape), np.tile(density, shape))
        return {0: histograms, self.updates: histograms}

    def get_correct_mask(self, update):
        if update not in self.summary["budgets"]:
            return None
        error_count = round(self.get_result(update).test_error * TEST_EXAMPLE_COUNT / 100)
        return np.arange(TEST_EXAMPLE_COUNT) >= error_count


@cache
def _compose_config(overrides):
    return compose_config(**{"lr": 0.01, "updates": 0} | dict(overrides))


def create_run(
    error,
    updates=FULL_UPDATE_COUNT,
    valid=None,
    status="finished",
    peaks=(0,),
    layers=None,
    finished_at=(),
    config=None,
    **overrides,
):
    """Return a run with the given measurements.

    Args:
        error: The test error, as a number or a function of the array of updates.
        updates: The last update.
        valid: The validation error, like `error`. The default is the test error.
        status: As in summary.json.
        peaks: The values of |z| at which the activation histograms peak.
        layers: Maps a column of layers.csv to a function of (update, layer).
        finished_at: Earlier updates at which the run finished before it was extended.
        config: A RunConfig, in place of `overrides`.
        **overrides: Settings, by command-line key.
    """
    if config is None:  # composing is slow, so runs that differ in these two share the result
        seed, learning_rate = overrides.pop("seed", 0), overrides.pop("lr", 0.01)
        config = _compose_config(tuple(overrides.items()))
        config = replace(config, seed=seed, learning_rate=float(learning_rate))
    points = np.array(sorted({*grid.list_grid_points(updates), *finished_at, updates}))
    metrics = pd.DataFrame({"update": points, "examples": 10 * points, "train_loss": 2.0})
    for column, value in (("test_error", error), ("valid_error", valid or error)):
        metrics[column] = value(points) if callable(value) else float(value)
    update, layer = (
        np.repeat(points, config.depth),
        np.tile(range(1, config.depth + 1), len(points)),
    )
    table = pd.DataFrame({"update": update, "layer": layer} | dict.fromkeys(STATISTICS, 0.1))
    for column, function in (layers or {}).items():
        table[column] = function(update, layer)
    summary = {
        "status": status,
        "updates": updates,
        "target": FULL_UPDATE_COUNT if status == "diverged" else updates,
        "budgets": [*finished_at, *([updates] if status == "finished" else [])],
        "chance_error": 83.33,
        "test_examples": TEST_EXAMPLE_COUNT,
        "input_mean_square": 0.37,
        "stages": [],
        "version": "0",
        "commit": None,
        "encoding": {"shape": [32, 32], "classes": [], "low": 0, "high": 255, "centered": True},
        "peaks": peaks,
    }
    return SyntheticRun(Path(), config, summary, metrics, table, updates)


def create_constant(value):
    return lambda update, layer: value


def create_oscillation(mean, amplitude):
    """Return an error that alternates around `mean` from one measurement to the next."""
    return lambda updates: mean + amplitude * (-1.0) ** np.arange(len(updates))[::-1]


def get_paper_run_arguments():
    """Return the arguments of `create_run` for a set of runs on which every claim holds."""
    standard = {
        "act_std": lambda update, layer: 0.3 * 3 ** ((1 - layer) / 2),
        "backprop_std": lambda update, layer: 0.001 * 3 ** (layer / 2),
        "weight_grad_std": lambda update, layer: 0.01 * np.where(update, layer**2, 1),
        "act_p98": lambda update, layer: np.where(update > layer * 300_000, 0.99, 0.5),
        "saturated": create_constant(0.4),
        "jacobian_sv": create_constant(0.5),
    }
    normalized = {
        "weight_grad_std": lambda update, layer: 0.01 * np.where(update, layer, 1),
        "jacobian_sv": create_constant(0.8),
    }
    sigmoid = {"act_mean": lambda update, layer: np.where(layer == 4, 0.01, 0.6)}
    relu = {"active": create_constant(0.6), "dead": lambda update, layer: np.where(update, 0.2, 0)}
    widening, narrowing = (500, 600, 700, 800, 900), (900, 800, 700, 600, 500)
    arguments = {
        "tanh": {"error": 27, "init": "standard", "layers": standard, "peaks": (0, 1)},
        "tanh_n": {"error": 17, "layers": normalized},
        "softsign": {"error": 15.5, "condition": "softsign", "peaks": (0.7,)},
        "softsign_n": {"error": 15, "activation": "softsign"},
        "sigmoid": {"error": 83, "condition": "sigmoid"},
        "sigmoid_depth4": {"error": 35, "condition": "sigmoid_depth4", "layers": sigmoid},
        "pretrained": {"error": 11, "init": "pretrained"},
        "quadratic": {"error": 50, "cost": "quadratic", "updates": 200_000},
        "linear": {"error": 83, "activation": "linear", "init": "standard", "layers": standard},
        "relu": {"error": 12, "activation": "relu", "init": "he", "layers": relu},
        "widening": {"error": 60, "width": widening, "init": "standard"},
        "widening_n": {"error": 40, "width": widening},
        "narrowing": {"error": 60, "width": narrowing, "init": "standard"},
        "narrowing_n": {"error": 40, "width": narrowing},
    }
    for name in ("leaky_relu", "prelu", "abs"):
        layers = {"dead": create_constant(0)}
        arguments[name] = {"error": 20, "activation": name, "init": "he", "layers": layers}
    for optimizer in ("gradient_variance", "diagonal_hessian"):
        arguments[optimizer] = {"error": 22, "optimizer": optimizer, "init": "standard"}
        arguments[f"{optimizer}_n"] = {"error": 13, "optimizer": optimizer}
    arguments["fixed"] = {"error": 45, "dataset": "shapeset_100k", "updates": 200_000}
    for dataset, error in (("mnist", 2), ("cifar10", 52)):
        for name in ("tanh", "tanh_n", "softsign", "softsign_n"):
            overrides = {"dataset": dataset, "condition": name, "updates": 200_000}
            arguments[f"{dataset}_{name}"] = {"error": error, **overrides}
    return arguments

"""The adaptive learning-rate search, and scripts/reproduce, which runs it."""

import runpy
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import ROOT, compose_config, compose_configs
from synthetic_runs import create_run

from glorot.analysis.ranking import LearningRateSearch, group_searches
from glorot.analysis.svm import load_svm_result
from glorot.launch.rate_search import SearchStep, plan_next_step
from glorot.report.claims import CLAIMS
from glorot.report.claims.verdicts import evaluate_claim
from glorot.report.run_index import RunIndex
from glorot.storage.reader import find_runs

LEARNING_RATES = [0.003, 0.01, 0.03]


def compute_falling_error(updates):
    """An error of 41% at 300,000 updates, which falls below 40% soon after."""
    return 41 + 5 * np.log(300_000 / np.maximum(updates, 1000))


def plan_step(runs):
    return plan_next_step(group_searches(runs)[0], 0.01)


def test_search_starts_with_three_rates():
    assert plan_next_step(LearningRateSearch([]), 0.01) == SearchStep(LEARNING_RATES, 300_000)


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ((45, 40, 50), None),
        ((40, 45, 50), SearchStep([0.001], 300_000)),
        ((50, 45, 40), SearchStep([0.1], 300_000)),
        ((compute_falling_error, 40, 50), SearchStep([0.003, 0.01], 500_000)),
        ((50, 40, compute_falling_error), SearchStep([0.01, 0.03], 500_000)),
        ((40, compute_falling_error, 50), SearchStep([0.003, 0.01], 500_000)),
        ((83, 83.1, 83.2), SearchStep(LEARNING_RATES, 500_000)),
    ],
)
def test_search_widens_or_lengthens_until_complete(errors, expected):
    runs = [
        create_run(1, 300_000, valid=e, lr=lr) for lr, e in zip(LEARNING_RATES, errors, strict=True)
    ]
    assert plan_step(runs) == expected


@pytest.mark.parametrize(
    ("recent_gain", "update_counts", "expected"),
    [
        (0.6, (100_000, 200_000), SearchStep([0.003, 0.01], 200_000)),
        (0.4, (100_000, 200_000), None),  # the standard error is 0.5
        (0.6, (100_000,), None),
    ],
)
def test_search_on_finite_data_is_lengthened_while_a_neighbor_improves(
    recent_gain, update_counts, expected
):
    errors = (lambda updates: 45 - recent_gain * updates / 20_000), 40, 50
    runs = [
        create_run(1, 100_000, valid=error, lr=lr, dataset="mnist")
        for lr, error in zip(LEARNING_RATES, errors, strict=True)
    ]
    assert plan_next_step(group_searches(runs)[0], 0.01, update_counts) == expected


def test_grid_is_widened_below_a_rate_that_overtakes():
    runs = [
        create_run(1, 500_000, valid=compute_falling_error, lr=0.003, finished_at=[300_000]),
        create_run(1, 500_000, valid=40, lr=0.01, finished_at=[300_000]),
        create_run(1, 300_000, valid=50, lr=0.03),
    ]
    assert plan_step(runs) == SearchStep([0.001], 300_000)
    worse = create_run(1, 300_000, valid=lambda u: compute_falling_error(u) + 9, lr=0.001)
    assert plan_step([*runs, worse]) is None
    faster = create_run(1, 300_000, valid=lambda u: 2 * compute_falling_error(u) - 35, lr=0.001)
    assert plan_step([*runs, faster]) == SearchStep([0.001, 0.003], 500_000)


@pytest.fixture
def script():
    """The global variables of scripts/reproduce, which writes its rate table to rates.yaml."""
    variables = runpy.run_path(str(ROOT / "scripts/reproduce"))["run_sweep"].__globals__
    variables["RATE_TABLE_PATH"] = Path("rates.yaml")
    return variables


def test_rate_table_follows_from_the_published_runs(script):
    script["OUTPUT_DIRECTORY"] = ROOT / "results/paper"
    script["write_rate_table"]()
    assert Path("rates.yaml").read_text() == (ROOT / "conf/rates.yaml").read_text()


def test_second_order_stage_extends_the_best_rate_and_close_lower_ones(script):
    runs = [
        create_run(error, update_count, lr=learning_rate, finished_at=[200_000])
        for learning_rate, error, update_count in [
            (0.001, 42, 200_000),
            (0.003, 40.5, 200_000),
            (0.01, 40, 1_000_000),
            (0.03, 40.1, 200_000),
        ]
    ]
    script["load_runs"] = lambda _: runs
    assert script["list_rates_to_extend"]("condition=tanh_n") == [0.01, 0.003]


@pytest.fixture(scope="module")
def published_searches():
    return group_searches(find_runs(ROOT / "results/paper"))


def test_default_hessian_damping_has_the_lowest_published_validation_error(published_searches):
    candidates = [
        search.best_candidate
        for search in published_searches
        if search.candidates[0].config.optimizer.name == "diagonal_hessian"
        and search.candidates[0].config.init.name == "standard"
    ]
    assert len(candidates) == 3
    best = min(candidates, key=lambda candidate: candidate.get_mean_error("valid", 200_000))
    assert best.config.optimizer == compose_config(optimizer="diagonal_hessian").optimizer


def test_default_second_order_rates_are_near_the_best_published_ones(published_searches):
    errors_by_hash = {
        candidate.config.compute_hash(): (error, min(ranking.validation_errors.values()))
        for search in published_searches
        for ranking in search.rounds[-1:]
        for candidate, error in ranking.validation_errors.items()
    }
    for config in compose_configs(
        "optimizer=gradient_variance,diagonal_hessian init=standard,normalized"
    ):
        error, best_error = errors_by_hash[config.compute_hash()]
        assert error - best_error < 0.3


def test_stages_find_the_best_rates_and_train_the_runs_of_every_claim(script):
    published = ROOT / "results/paper"
    runs_by_directory = defaultdict(dict)
    best_rates = {"sgd": 0.03, "momentum": 1e-3, "adam": 1e-4}
    best_rates |= {"diagonal_hessian": 1e-6, "gradient_variance": 1e-4}

    def load_runs(output_directory):
        return runs_by_directory[output_directory].values()

    def compute_error(config):
        if (config.activation.name, config.depth) == ("sigmoid", 5):
            return 83.3 - config.learning_rate / 100  # at chance, with the highest rate ahead
        return 30 + 5 * abs(np.log(config.learning_rate / best_rates[config.optimizer.name]))

    def simulate_sweep(overrides, output_directory=published):
        runs = runs_by_directory[output_directory]
        for config in compose_configs(overrides):
            previous = runs.get(config.compute_hash())
            if previous is None or previous.updates < config.update_count:
                runs[config.compute_hash()] = create_run(
                    compute_error(config),
                    config.update_count,
                    config=config,
                    finished_at=previous.summary["budgets"] if previous else (),
                )

    script.update(run_sweep=simulate_sweep, load_runs=load_runs, OUTPUT_DIRECTORY=published)
    for stage in script["STAGES"].values():
        stage()

    assert [row["lr"] for row in yaml.safe_load(Path("rates.yaml").read_text())] == [0.03] * 24
    index = RunIndex(group_searches(load_runs(published)), "out", load_svm_result([published]))
    for claim in CLAIMS:
        assert not evaluate_claim(claim, index).missing_command
    for name in ("Tanh", "Tanh N", "Softsign", "Softsign N"):
        assert len(index.find_paper_condition(name).list_runs_at(2_500_000)) == 3

    ablation_searches = group_searches(load_runs(script["ABLATION_DIRECTORY"]))
    assert {
        (best.compute_hash("lr"), best.learning_rate, search.decision_update)
        for search in ablation_searches
        for best in [search.best_candidate.config]
    } == {
        (config.compute_hash("lr"), best_rates[config.optimizer.name], config.update_count)
        for config in compose_configs("experiment=remedies")
    }

import numpy as np
import pytest
from synthetic_runs import FULL_UPDATE_COUNT, create_run

from glorot.analysis.ranking import SearchWarning, find_decided_searches, group_searches


def build_search(*runs):
    (search,) = group_searches(runs)
    return search


def get_best_learning_rate(*runs):
    return build_search(*runs).best_candidate.config.learning_rate


def create_search_runs(updates=5000):
    return [create_run(e, updates, lr=lr) for lr, e in ((0.001, 40), (0.01, 30), (0.1, 35))]


def test_ranking_uses_validation_error_at_a_common_update():
    search = build_search(
        create_run(30, 200_000, valid=45, lr=0.003),  # the lowest test error
        create_run(50, 200_000, valid=40, lr=0.01),
        create_run(50, 500_000, valid=lambda u: np.where(u > 200_000, 10, 41), lr=0.03),
        create_run(1, 100, status="diverged", lr=0.1),
        create_run(1, 100, status="running", lr=0.001),
    )
    assert (search.best_candidate.config.learning_rate, search.warning) == (0.01, None)


@pytest.mark.parametrize("updates", [0, 10, 1000, 4000])
@pytest.mark.parametrize("learning_rates", [[0.5], [0.5, 1.0]])
def test_shorter_runs_never_displace_the_best_of_a_search(updates, learning_rates):
    short_runs = [create_run(1, updates, lr=lr) for lr in learning_rates]
    search = build_search(*create_search_runs(), *short_runs)
    assert (search.best_candidate.config.learning_rate, search.decision_update) == (0.01, 5000)
    assert (search.warning is SearchWarning.SHORTER_RUN_AHEAD) == (updates >= 1000)


@pytest.mark.parametrize(("updates", "count"), [(0, 1), (10, 1), (10, 2), (2000, 1)])
def test_shorter_runs_do_not_displace_a_single_long_run(updates, count):
    short_runs = [create_run(1, updates, lr=lr) for lr in (0.5, 1.0)[:count]]
    assert get_best_learning_rate(create_run(30, 5000), *short_runs) == 0.01


def test_short_runs_of_another_seed_do_not_change_the_ranking():
    short_runs = [create_run(e, 10, lr=lr, seed=1) for lr, e in ((0.001, 1), (0.01, 99), (0.1, 1))]
    assert get_best_learning_rate(*create_search_runs(), *short_runs) == 0.01


def test_more_seeds_of_one_candidate_do_not_change_the_ranking():
    more_seeds = [create_run(50, 10_000, seed=seed) for seed in (1, 2)]
    assert get_best_learning_rate(*create_search_runs(), *more_seeds) == 0.01


def test_extending_one_candidate_does_not_change_the_ranking():
    extended = create_run(lambda u: np.where(u > 5000, 1, 35), 20_000, lr=0.1, finished_at=[5000])
    assert get_best_learning_rate(create_run(30, 5000), extended) == 0.01
    extended_best = create_run(30, FULL_UPDATE_COUNT, finished_at=[5000])
    search = build_search(extended_best, create_run(35, 5000, lr=0.1))
    assert (search.best_candidate.runs, search.decision_update) == ([extended_best], 5000)


def test_extended_candidates_are_ranked_again():
    search = build_search(
        create_run(60, 300_000, lr=0.001),
        create_run(99, valid=lambda u: np.where(u > 300_000, 20, 45), lr=0.003),
        create_run(40, 500_000, lr=0.01),
        create_run(50, 300_000, lr=0.03),
    )
    assert search.describe_outcome() == (
        "of 0.001, 0.003, 0.01, 0.03, lr=0.003 is best on validation error at 500,000 updates "
        "(0.001, 0.03 stopped at 300,000)."
    )


def test_search_at_chance_is_represented_by_its_longest_run():
    at_chance = [create_run(83, 1_000_000, lr=0.03), create_run(84, lr=0.1)]
    assert get_best_learning_rate(*at_chance) == 0.1
    assert build_search(*at_chance).warning is SearchWarning.AT_CHANCE
    assert get_best_learning_rate(*at_chance, create_run(70, 1_000_000, lr=0.3)) == 0.3


def test_search_warns_at_a_grid_edge_and_if_all_candidates_diverged():
    low, middle, high = create_search_runs()
    assert build_search(middle, high).warning is SearchWarning.LOWER_EDGE
    assert build_search(low, middle).warning is SearchWarning.UPPER_EDGE
    diverged = [create_run(1, 10, status="diverged", lr=lr) for lr in (1, 2)]
    assert build_search(*diverged).warning is SearchWarning.ALL_DIVERGED
    assert not find_decided_searches(diverged)


def test_decaying_schedule_is_ranked_only_at_its_end():
    schedule = {"schedule": "cosine", "schedule.updates": 5000}
    incomplete = [create_run(1, 2000, lr=lr, **schedule) for lr in (0.1, 0.3)]
    assert not find_decided_searches(incomplete)
    assert not find_decided_searches(incomplete[:1])
    assert get_best_learning_rate(*incomplete, create_run(30, 5000, **schedule)) == 0.01

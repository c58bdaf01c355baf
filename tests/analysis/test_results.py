import numpy as np
import pytest
from scipy import stats
from support import compose_config
from synthetic_runs import FULL_UPDATE_COUNT, create_oscillation, create_run

from glorot.analysis import paper
from glorot.analysis.ranking import group_searches
from glorot.analysis.results import build_comparisons
from glorot.analysis.statistics import estimate_fluctuation
from glorot.config.component import ComponentConfig
from glorot.config.grid import list_grid_points
from glorot.config.schema import ExperimentConfig
from glorot.report.tables import build_frame


def tabulate_runs(*runs):
    return build_frame(build_comparisons(group_searches(runs)))


def compare_conditions(first_errors, second_errors):
    """Return the row of the second condition, with one seed per error."""
    runs = [
        create_run(error, activation=activation, seed=seed)
        for activation, errors in (("relu", first_errors), ("abs", second_errors))
        for seed, error in enumerate(errors)
    ]
    return tabulate_runs(*runs).set_index("activation").loc["abs"]


def test_interval_over_seeds_is_the_t_interval():
    row = compare_conditions([1], [20, 21, 25])
    expected = stats.t.interval(0.95, 2, 22, stats.sem([20, 21, 25]))
    assert (row.interval_low, row.interval_high) == pytest.approx(expected)


def test_interval_of_a_constant_run_is_the_wilson_interval():
    row = compare_conditions([1], [10])
    assert (row.interval_low, row.interval_high) == pytest.approx((9.4273, 10.6034), abs=1e-3)


@pytest.mark.parametrize("updates", [2000, 100_000, FULL_UPDATE_COUNT])
def test_interval_of_one_seed_covers_its_fluctuation(updates):
    row = tabulate_runs(create_run(create_oscillation(16, 1), updates)).iloc[0]
    assert row.interval_low < 15 < 17 < row.interval_high < 22


def test_a_steep_smooth_curve_has_no_fluctuation():
    updates = np.array(list_grid_points(5000))
    assert estimate_fluctuation(updates, 5 + 80 / (1 + updates / 700.0)).value == 0


@pytest.mark.parametrize("length", [200_000, FULL_UPDATE_COUNT])
def test_fluctuation_margin_has_95_percent_coverage(length):
    updates, random = np.array(list_grid_points(length)[1:]), np.random.default_rng(0)
    noise = random.normal(size=(300, len(updates)))
    margins = [estimate_fluctuation(updates, 90 - 5 * np.log(updates) + n).margin for n in noise]
    assert 0.92 < np.mean(abs(random.normal(size=300)) < margins) < 0.98


@pytest.mark.parametrize(("count", "is_significant"), [(8, False), (9, True)])
def test_paired_test_is_exact(count, is_significant):
    row = compare_conditions([10], [10 + count / 100])
    assert (row.p_value, row.significant) == (pytest.approx(2 * 0.5**count), is_significant)


def test_several_seeds_are_tested_over_seeds():
    first, second = [10, 12, 14], [12, 14.5, 16]
    row = compare_conditions(first, second)
    assert row.p_value == pytest.approx(stats.ttest_ind(first, second, equal_var=False).pvalue)
    assert not row.significant
    assert compare_conditions([10, 10.2, 10.4], [14, 14.1, 14.5]).significant


def test_equal_seeds_do_not_make_one_example_significant():
    assert compare_conditions([10, 10, 10], [10.01, 10.01, 10.01]).p_value == 1


def test_single_run_within_the_other_conditions_seed_spread_is_not_significant():
    assert not compare_conditions([12], np.linspace(11, 19, 20)).significant
    assert compare_conditions([2], np.linspace(11, 19, 20)).significant


def test_gap_within_the_fluctuation_is_not_significant():
    row = compare_conditions([create_oscillation(15, -1)], [create_oscillation(15, 1)])
    assert row.p_value < 1e-9 and not row.significant


def test_results_without_stored_predictions_get_an_unpaired_test():
    frame = tabulate_runs(create_run(10, 40_000), create_run(11, 20_000, init="standard"))
    expected = stats.chi2_contingency([[1000, 9000], [1100, 8900]]).pvalue
    assert frame["p_value"].dropna().tolist() == [pytest.approx(expected, rel=0.01)]


def test_runs_are_compared_at_equal_updates_and_with_the_papers_value_there():
    frame = tabulate_runs(
        create_run(50, 20_000, init="standard"), create_run(40, 100_000), create_run(9, width=9)
    )
    assert frame.set_index(["width", "init", "updates"])["paper_error"].fillna(0).to_dict() == {
        ("9", "normalized", FULL_UPDATE_COUNT): 0,
        ("9", "normalized", 100_000): 0,
        ("9", "normalized", 20_000): 0,
        ("1000", "normalized", 100_000): 55,
        ("1000", "normalized", 20_000): 0,
        ("1000", "standard", 20_000): 0,
    }
    row = tabulate_runs(create_run(17)).iloc[0]
    assert (row.paper_error, row.difference) == pytest.approx((15.6, 1.4))


@pytest.mark.parametrize("status", ["finished", "running"])
def test_decaying_schedule_is_tabulated_only_at_its_end(status):
    schedule = {"schedule": "linear", "schedule.updates": 40_000}
    frame = tabulate_runs(
        create_run(50, 20_000),
        create_run(30, 40_000, finished_at=[20_000], **schedule),
        create_run(30, 20_000, status=status, activation="relu", **schedule),
    )
    assert frame[["activation", "schedule", "updates"]].to_numpy().tolist() == [
        ["tanh", "linear", 40_000],
        ["tanh", "constant", 20_000],
    ]


def test_diverged_run_is_counted_once_and_not_averaged():
    row = tabulate_runs(create_run(10, 1000), create_run(90, 1000, status="diverged", seed=1)).iloc[
        -1
    ]
    assert (row.updates, row.seeds, row.diverged, row.test_error) == (1000, 2, 1, 10)


def test_finite_data_reports_the_best_validation_point():
    run = create_run(
        lambda u: np.where(u == 20_000, 1, 5) + u / 1e5,
        100_000,
        valid=lambda u: np.where(u == 60_000, 1.0, 5.0),
        dataset="mnist",
    )
    row = tabulate_runs(run).iloc[0]
    assert (row.test_error, row.measured_at) == (5.6, "best validation point")


def test_every_overridden_setting_has_its_own_row_and_column():
    frame = tabulate_runs(
        create_run(1, activation="leaky_relu"),
        create_run(2, activation="leaky_relu", **{"activation.negative_slope": 0.9}),
        create_run(3, activation="leaky_relu", norm="layer"),
    ).sort_values("test_error")
    assert frame["seeds"].tolist() == [1, 1, 1]
    assert frame["activation.negative_slope"].tolist() == [0.01, 0.9, 0.01]
    assert frame["norm"].tolist() == ["none", "none", "layer"]


@pytest.mark.parametrize(
    "overrides",
    [
        {"init": "pretrained", "init.pretraining.updates": 1},
        {"init.gain": 2},
        {"bias": 0.1},
        {"norm": "layer"},
        {"residual": True},
        {"weight_decay": 1e-4},
        {"schedule": "cosine"},
        {"schedule.warmup": 10},
        {"batch_size": 20},
        {"dataset.size": 16},
        {"depth": 4},
    ],
)
def test_any_departure_from_the_protocol_is_not_the_papers_condition(overrides):
    assert paper.get_condition_name(compose_config(**overrides)) is None


def test_redefined_activation_is_not_the_papers():
    activation = ComponentConfig("tanh", "torch.nn.Hardtanh")
    assert paper.get_condition_name(ExperimentConfig()) == "Tanh N"
    assert paper.get_condition_name(ExperimentConfig(activation=activation)) is None


def test_the_papers_conditions_are_recognized_at_any_rate_and_seed():
    for name, (activation, init, depth) in paper.CONDITIONS.items():
        config = compose_config(activation=activation, init=init, depth=depth, lr=0.3, seed=7)
        assert paper.get_condition_name(config) == name

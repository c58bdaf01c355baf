import sys

import matplotlib as mpl
import numpy as np
import pytest
from synthetic_runs import create_run

from glorot.errors import UserError
from glorot.plots.curves import MAX_CURVE_COUNT, plot_learning_curves


def list_curves(axes):
    return [
        line for line in axes.lines if line.get_label()[0] != "_" and line.get_label() != "Chance"
    ]


def test_conditions_have_distinct_colors_and_seeds_have_a_band():
    runs = [
        create_run(20 + d + seed, 1000, depth=d, seed=seed) for d in (1, 2, 3) for seed in (0, 2)
    ]
    (axes,) = plot_learning_curves(runs).axes
    lines = list_curves(axes)
    assert [line.get_label() for line in lines] == ["Depth 1", "Depth 2", "Depth 3"]
    assert len({line.get_color() for line in lines}) == 3
    assert [line.get_ydata()[-1] for line in lines] == [22, 23, 24]
    assert set(axes.collections[0].get_paths()[0].vertices[:, 1]) == {21, 23}
    low, high = axes.get_ylim()
    assert 20 < low < 21 < 25 < high < 26


def test_a_large_sweep_is_split_into_panels_with_consistent_colors():
    activations = ("relu", "abs", "tanh", "softsign")
    runs = [create_run(20 + d, 1000, activation=a, depth=d) for a in activations for d in (1, 2, 3)]
    figure = plot_learning_curves(runs)
    assert [axes.get_title("left") for axes in figure.axes] == ["Abs", "ReLU", "Softsign", "Tanh"]
    lines = [line for axes in figure.axes for line in list_curves(axes)]
    assert len(lines) == 12 and len({(line.get_label(), line.get_color()) for line in lines}) == 3


def test_many_values_of_one_setting_are_all_drawn():
    figure = plot_learning_curves([create_run(20, 1000, lr=lr / 100) for lr in range(1, 17)])
    colors = [{line.get_color() for line in list_curves(axes)} for axes in figure.axes]
    assert sum(map(len, colors)) == 16 and max(map(len, colors)) <= MAX_CURVE_COUNT


def test_a_point_that_only_one_seed_has_does_not_move_the_mean():
    runs = [create_run(10, 5000, finished_at=[4000]), create_run(30, 5000, seed=1)]
    (line,) = list_curves(plot_learning_curves(runs).axes[0])
    assert set(line.get_ydata()) == {20}


def test_figure_renders_inline_whatever_the_users_matplotlibrc(monkeypatch):
    monkeypatch.delitem(sys.modules, "matplotlib.pyplot", raising=False)
    runs = [create_run(lambda u: 80 / np.log(u + 3), 1000)]
    expected = plot_learning_curves(runs)._repr_png_()
    with mpl.rc_context({"text.usetex": True, "font.size": 40, "savefig.bbox": "tight"}):
        assert plot_learning_curves(runs)._repr_png_() == expected
        assert mpl.rcParams["text.usetex"]
    assert expected.startswith(b"\x89PNG") and "matplotlib.pyplot" not in sys.modules


def test_unknown_metric_and_no_runs_are_rejected():
    with pytest.raises(UserError, match="metric=accuracy"):
        plot_learning_curves([create_run(1, 10)], "accuracy")
    with pytest.raises(UserError, match="no run"):
        plot_learning_curves([])

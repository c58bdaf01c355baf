from dataclasses import replace

import numpy as np
import pytest
import torch
from support import train
from synthetic_runs import create_run

from glorot.analysis.ranking import group_searches
from glorot.config.component import ComponentConfig
from glorot.network import costs
from glorot.report import surfaces
from glorot.report.figures import curves, grid, illustrations, layers, searches
from glorot.report.run_index import RunIndex

pytestmark = pytest.mark.usefixtures("disable_plots")


def build_index(runs):
    return RunIndex(group_searches(runs), "out")


def test_figure_5_shows_the_costs_that_are_trained():
    x, y = map(torch.from_numpy, surfaces.generate_examples())
    logit = surfaces.WEIGHTS[30] * torch.tanh(surfaces.WEIGHTS[7] * x)
    logits = torch.stack([0 * logit, logit], dim=1)
    for name, surface in surfaces.compute_cost_surfaces().items():
        assert surface[7, 30] == pytest.approx(getattr(costs, name)(logits, y).item())


def test_activation_figure_shows_the_functions_that_are_trained():
    s = torch.linspace(-4, 4, 12)[None]
    for name, function in (
        illustrations.BOUNDED_FUNCTIONS | illustrations.RECTIFIER_FUNCTIONS
    ).items():
        module = train(activation=name, updates=0, depth=1, engine="autograd").model[1]
        np.testing.assert_allclose(function(s.numpy()), module(s).detach(), atol=1e-6)


@pytest.mark.parametrize("init", ["standard", "normalized"])
def test_variance_equations_are_exact_for_a_linear_network(init):
    run = train(updates=0, activation="linear", init=init, depth=3, width=[300, 900, 600])
    forward, backward = layers.predict_variances(run)
    gradients = run.layers["backprop_std"] ** 2
    np.testing.assert_allclose(run.layers["act_std"] ** 2, forward, rtol=0.2)
    np.testing.assert_allclose(gradients / gradients.iloc[-1], backward, rtol=0.2)


def test_each_search_has_a_panel_with_its_validation_errors_and_best_rate():
    runs = [
        create_run(10, 1000, valid=40, lr=0.003),
        create_run(20, 1000, valid=30, lr=0.01),
        create_run(90, 1000, status="diverged", lr=0.03),
        create_run(50, 1000, activation="relu"),  # a single candidate has no panel
        *(create_run(5, 1000, lr=lr, depth=2) for lr in (0.01, 0.1)),
    ]
    panels = {a.get_title("left"): a for a in searches.plot_searches(build_index(runs)).axes}
    assert set(panels) == {"Depth 5", "Depth 2"}
    errors, diverged, best = panels["Depth 5"].lines[-3:]
    assert errors.get_xydata().tolist() == [[0.003, 40], [0.01, 30]]
    assert (diverged.get_label(), diverged.get_xdata()[0]) == ("Diverged", 0.03)
    assert (best.get_label(), best.get_xydata().tolist()) == ("Best", [[0.01, 30]])


@pytest.mark.parametrize(("sigmoid_error", "is_magnified"), [(2.2, True), (83, False)])
def test_figure_12_fits_its_axis_to_the_final_errors(sigmoid_error, is_magnified):
    runs = [
        create_run(1.6, dataset="mnist"),
        create_run(sigmoid_error, dataset="mnist", condition="sigmoid"),
    ]
    (axes,) = curves.plot_finite_errors(build_index(runs)).axes
    low, high = axes.get_ylim()
    assert low < 1.6 < sigmoid_error < high and (high < 4) == is_magnified


def test_grid_crosses_whichever_settings_were_swept():
    runs = [
        create_run(10 * depth + offset, 1000, depth=depth, norm=norm)
        for depth in (1, 2)
        for offset, norm in enumerate(("layer", "none"))
    ]
    (axes,) = grid.plot_error_grid(build_index(runs)).axes
    assert (axes.get_ylabel(), axes.get_xlabel()) == ("Depth", "Normalization")
    cells = {text.get_position(): text.get_text() for text in axes.texts}
    assert cells == {(0, 0): "10.0", (1, 0): "11.0", (0, 1): "20.0", (1, 1): "21.0"}


def test_custom_and_modified_rectifiers_are_drawn_under_their_own_names():
    runs = [create_run(20, 1000, activation="relu", init=init) for init in ("he", "standard")]
    custom = ComponentConfig("my_relu", "mine.Rectifier", code_digest="abc")
    runs += [create_run(30, 1000, config=replace(run.config, activation=custom)) for run in runs]
    slope = {"activation.negative_slope": 0.9}
    runs.append(create_run(40, 1000, activation="leaky_relu", init="he", **slope))
    (axes,) = grid.plot_error_grid(build_index(runs)).axes
    row_labels = [label.get_text().replace("\n", " ") for label in axes.get_yticklabels()]
    assert row_labels == ["leaky ReLU, negative slope 0.9", "my_relu", "ReLU"]
    figure = curves.plot_rectifiers(build_index(runs))
    assert [axes.get_title("left") for axes in figure.axes[:3]] == ["Leaky ReLU", "my_relu", "ReLU"]
    assert figure.axes[0].lines[0].get_label() == "Negative slope 0.9, He init"

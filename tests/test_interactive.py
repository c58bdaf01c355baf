"""`Run` and `RunCollection` as Python users see them."""

import numpy as np
import pytest
from support import train

import glorot

pytestmark = pytest.mark.usefixtures("disable_plots")


def test_collection_tables_have_each_run_with_its_settings():
    tanh = train(updates=10, out="first")
    narrow = train(updates=5, out="second", activation="relu", width=(5, 7))
    diverged = train(updates=50, out="second", activation="abs", lr=1e38, depth=3)
    runs = glorot.load_runs("first", "second")
    assert {run.path for run in runs} == {tanh.path, narrow.path, diverged.path}
    table = runs.table.set_index("activation")
    assert table.loc["tanh", "test_error"] == tanh.summary["test_error"]
    assert table.loc["relu", ["width", "updates"]].tolist() == ["[5,7]", 5]
    assert table.loc["abs", "status"] == "diverged" and np.isnan(table.loc["abs", "test_error"])
    for name in ("metrics", "layers"):
        expected = getattr(narrow, name)
        actual = getattr(runs, name).query("activation == 'relu'")[expected.columns]
        np.testing.assert_array_equal(actual, expected)
    assert len(runs[:2]) == 2 and "dataset.size" not in repr(runs) and "width" in repr(runs)
    assert runs.plot()._repr_png_().startswith(b"\x89PNG")


def test_predictions_are_the_users_labels_and_match_the_reported_error():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(300, 2)) * [1, 1000] + [0, 5000]
    y = np.where(x[:, 0] + generator.normal(size=300) / 3 > 0, "<b>high</b>", "low")
    np.savez("data.npz", x_train=x[:200], y_train=y[:200], x_test=x[200:], y_test=y[200:])
    overrides = {"dataset": "files", "dataset.path": "data.npz", "depth": 1, "width": 8}
    run = glorot.load(glorot.train(**overrides, updates=500, out="out", verbose=False).path)
    assert (run.predict(x[200:]) != y[200:]).sum() == run.get_result(500).test_error < 20
    assert len(run.plot().axes) == 4


def test_html_escapes_user_text():
    run = train(updates=0, activation=type("<i>Unit", (glorot.network.activations.Abs,), {}))
    for html in (run._repr_html_(), glorot.load_runs("out")._repr_html_()):
        assert "i&gt;Unit" in html and "i>Unit" not in html


def test_load_runs_names_a_missing_or_empty_directory():
    with pytest.raises(glorot.UserError, match="nowhere is not a directory"):
        glorot.load_runs("nowhere")
    with pytest.raises(glorot.UserError, match="no runs in"):
        glorot.load_runs(".")

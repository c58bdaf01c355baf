"""Raw tables train as well as a standardized scikit-learn network does."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import glorot

pytestmark = pytest.mark.usefixtures("disable_plots")


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize("load_data", [load_wine, load_breast_cancer, load_digits])
def test_cross_validation_error_is_within_2_points_of_scikit_learn(load_data):
    x, y = load_data(return_X_y=True)
    folds = list(StratifiedKFold(5, shuffle=True, random_state=1).split(x, y))
    errors = []
    for train, test in folds:
        np.savez("fold.npz", x_train=x[train], y_train=y[train], x_test=x[test], y_test=y[test])
        overrides = {"dataset": "files", "dataset.path": "fold.npz", "depth": 2, "width": 32}
        run = glorot.train(**overrides, lr=0.03, updates=5000, threads=1, verbose=False)
        errors.append(np.mean(run.predict(x[test]) != y[test]))
    baseline = make_pipeline(StandardScaler(), MLPClassifier((32, 32), random_state=0))
    assert np.mean(errors) < 1 - cross_val_score(baseline, x, y, cv=folds).mean() + 0.02


def test_data_frame_trains_and_predicts_its_own_labels():
    features, target = load_wine(return_X_y=True, as_frame=True)
    frame = features.assign(cultivar=np.array(["Barolo", "Grignolino", "Barbera"])[target])
    overrides = {"dataset.label": "cultivar", "depth": 1, "width": 16, "updates": 1000}
    run = glorot.train(dataset=frame, **overrides, verbose=False)
    assert (glorot.load(run.path).predict(features) == frame.cultivar).mean() > 0.95

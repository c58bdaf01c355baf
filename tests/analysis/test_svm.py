"""The SVM baseline's pairwise training against scikit-learn's own multi-class SVM."""

from sklearn.svm import SVC
from support import compose_config

import glorot
from glorot.analysis.svm import SVM_DATASET
from scripts.train_svm import predict_classes


def test_pairwise_votes_match_scikit_learn(monkeypatch):
    monkeypatch.setattr("scripts.train_svm.BLOCK_ROW_COUNT", 64)
    images, labels = glorot.shapeset(900, size=12)
    inputs = images.reshape(900, -1).astype("float32") / 127.5 - 1
    expected = SVC(C=10, gamma=0.05).fit(inputs[:600], labels[:600]).predict(inputs[600:])
    actual = predict_classes(inputs[:600], labels[:600], inputs[600:], gamma=0.05, penalty=10)
    assert len(set(expected)) > 5 and (actual == expected).all()


def test_svm_trains_on_the_networks_data_set():
    assert compose_config(dataset="shapeset_100k").dataset == SVM_DATASET

"""Arrays in .npz files, splits, and the identity of a run on users' files."""

import io
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from data_helpers import IMAGES as X
from data_helpers import LABELS as Y
from data_helpers import assert_same_inputs, compose_dataset_config, load_arrays, load_path

import glorot
from glorot.data.sources import load_dataset


def test_held_out_splits_are_stratified_disjoint_and_8_bit():
    dataset = load_arrays(x=X, y=Y)
    splits = dataset.stream(0, "train", 0, 160), dataset.valid, dataset.test
    counts = [np.bincount(split.labels).tolist() for split in splits]
    assert counts == [[80, 48, 32], [10, 6, 4], [10, 6, 4]]
    assert len({image.tobytes() for split in splits for image in split.images}) == 200
    assert splits[0].images.dtype == np.uint8
    assert "0..255 scaled" in dataset.description and "10% of each class" in dataset.description


def test_epochs_are_reshuffled_and_support_random_access():
    stream = load_arrays(x=X, y=Y).stream
    first, second = np.split(stream(1, "train", 0, 320).images, 2)
    assert sorted(map(bytes, first)) == sorted(map(bytes, second)) and (first != second).any()
    assert (stream(1, "train", 150, 20).images == np.concatenate([first[150:], second[:10]])).all()
    assert (stream(2, "train", 0, 160).images != first).any()


@pytest.mark.parametrize(
    "arrays",
    [
        {"Images": X, "LABELS": Y},
        {"X_train": X, "y_train": Y + 1},
        {"train_images": X.reshape(200, 16), "train_labels": Y[:, None].astype(float)},
        {"x": X.astype(np.float32), "y": np.array(["ant", "bee", "cat"])[Y], "ids": Y},
        {"x": X / 255, "y": np.array([b"a", b"b", b"c"])[Y]},
        {"x": np.asfortranarray(X.astype(">i4")), "y": np.eye(3)[Y]},
    ],
)
def test_equivalent_arrays_give_the_same_inputs(arrays):
    assert_same_inputs(load_arrays(**arrays), load_arrays(x=X, y=Y), tolerance=1e-7)


def test_classes_come_from_all_splits():
    dataset = load_arrays(x_train=X[:160], y_train=Y[:160], x_test=X[::5], y_test=Y[::5])
    assert dataset.encoding.classes == ("0", "1", "2")
    assert "no training example has the class 2" in dataset.description


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"x": np.where(Y[:, None] == 2, np.nan, 1), "y": Y}, "NaN .* first in example 160"),
        ({"x": X, "y": Y[1:]}, "lengths differ"),
        ({"x": X, "y": Y.astype(object)}, "pickled"),
        ({"x": X, "y": Y / 7}, "integers or text"),
        ({"x": X, "y": Y * 0}, "one class only"),
        ({"x": X * 0, "y": Y}, "Every training input .* is 0"),
        ({"x": X[:0], "y": Y[:0]}, "must hold real numbers"),
        ({"x": X[99:101], "y": Y[99:101]}, "too small to split"),
        ({"data": X, "target": Y}, "holds data, target. Expected x and y"),
        ({"x": X, "y": Y, "x_test": X}, "Expected x and y"),
        ({"x": X, "y": Y, "x_test": X[:, :2], "y_test": Y}, "have shape"),
        ({"x": X, "y": Y, "x_test": X, "y_test": Y * 0 - 1}, "test split .* has the labels -1,"),
        ({"x": X, "y": Y, "x_val": X, "y_val": Y + 1}, "valid split .* has the labels 1, 2, 3"),
        ({"x": X, "y": Y, "x_test": X, "y_test": Y.astype(str)}, "text labels in all splits"),
    ],
)
def test_invalid_arrays_are_rejected_by_name(arrays, expected):
    with pytest.raises(glorot.UserError, match=expected):
        load_arrays(**arrays)


def test_oversized_or_corrupt_file_is_rejected_from_its_headers():
    header = io.BytesIO()
    fields = {"shape": (10**9, 1000), "fortran_order": False, "descr": "|u1"}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
        archive.writestr("y.npy", header.getvalue())
    with pytest.raises(glorot.UserError, match=r"huge\.npz would need .* GB"):
        load_path("huge.npz")
    for name, expected in [("a.npz", r"not a readable \.npz"), ("a.mat", "unknown suffix")]:
        Path(name).write_text("a,b\n")
        with pytest.raises(glorot.UserError, match=expected):
            load_path(name)


def test_probe_of_sorted_test_split_has_every_class():
    indices = np.sort(np.arange(1800) % 200)
    dataset = load_arrays(x=X, y=Y, x_test=X[indices], y_test=Y[indices])
    assert np.bincount(dataset.test.labels[:300]).min() > 40


def test_hash_depends_on_contents_and_not_on_path():
    np.savez("a.npz", x=X, y=Y)
    np.savez("b.npz", x=X[1:], y=Y[1:])
    shutil.copy("a.npz", "moved.npz")
    first, moved, other = map(compose_dataset_config, ("a.npz", "moved.npz", "b.npz"))
    assert first.compute_hash() == moved.compute_hash() != other.compute_hash()
    shutil.copy("b.npz", "a.npz")
    with pytest.raises(glorot.UserError, match="has changed"):
        load_dataset(first.dataset)


def test_version_changes_only_with_the_scaling():
    np.savez("pixels.npz", x=X, y=Y)
    np.savez("table.npz", x=X[:, 0] * [0, 10, 100, 1000], y=Y)
    pixels, table = (compose_dataset_config(name).dataset for name in ("pixels.npz", "table.npz"))
    assert (pixels.version, table.version) == (1, 2)
    scaling = load_dataset(replace(table, version=1)).encoding.scaling
    assert (scaling.low, scaling.high) == (0, 1000 * int(X[:, 0, 3].max()))


@pytest.mark.usefixtures("disable_plots")
def test_extended_run_learns_and_equals_uninterrupted_run():
    np.savez("a.npz", x=X, y=Y)
    overrides = {"dataset": "files", "dataset.path": "a.npz", "depth": 1, "width": 8, "lr": 0.3}
    glorot.train(updates=50, **overrides)
    run = glorot.train(updates=1000, **overrides)
    assert (run.model(run.inputs(X)).argmax(dim=1).numpy() == Y).mean() > 0.97
    assert run.metrics.equals(glorot.train(updates=1000, out="other", **overrides).metrics)

"""`dataset.scaling`, the check of other splits' scale, and the stored encoding."""

import json

import numpy as np
import pytest
import torch
from data_helpers import IMAGES, LABELS, get_training_examples, get_training_inputs, load_arrays
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.preprocessing import StandardScaler

import glorot
from glorot.data.encoding import Encoding

WINE, CANCER, DIGITS = (f(return_X_y=True) for f in (load_wine, load_breast_cancer, load_digits))


def add_outliers(inputs, value, count):
    inputs, random = inputs.astype(float), np.random.default_rng(0)
    inputs.flat[random.choice(inputs.size, count, replace=False)] = value
    return inputs


@pytest.mark.parametrize("scaling", ["auto", "standardize"])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_table_is_standardized_on_training_split_alone(scaling, offset):
    dataset = load_arrays({"scaling": scaling}, x=WINE[0] + offset, y=WINE[1])
    expected = StandardScaler().fit(get_training_examples(dataset).images)
    np.testing.assert_allclose(
        dataset.encoding.encode_inputs(dataset.test.images),
        expected.transform(dataset.test.images),
        atol=1e-4,
    )


@pytest.mark.parametrize(
    "inputs",
    [
        CANCER[0],
        np.random.default_rng(0).normal(100, 15, (569, 40)),
        np.random.default_rng(0).uniform(0, [100] * 39 + [1], (569, 40)),
        np.random.default_rng(0).uniform(0, [1] * 199 + [100], (569, 200)),
        np.random.default_rng(0).uniform(0, [1, 50, 1000], (569, 20, 3)),
    ],
    ids=["cancer", "normal", "one_small_column", "one_large_column", "time_series"],
)
def test_columns_without_common_range_are_standardized(inputs):
    scaled = get_training_inputs(load_arrays(x=inputs, y=CANCER[1]))
    assert abs(scaled.mean(axis=0)).max() < 0.05 and abs(scaled.std(axis=0) - 1).max() < 0.15


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1 / 16, 0), (1 / 8, -1), (1e-3, 1.7e9)])
@pytest.mark.parametrize("row_count", [100, 1797])
def test_pixels_keep_one_range(factor, offset, row_count):
    pixels = DIGITS[0][:row_count]
    encoding = load_arrays(x=pixels * factor + offset, y=DIGITS[1][:row_count]).encoding
    np.testing.assert_allclose(
        encoding.encode_inputs(pixels * factor + offset), pixels / 16, atol=1e-4
    )


def test_standardized_inputs_are_unchanged():
    inputs = StandardScaler().fit_transform(DIGITS[0]).clip(-40, 40)
    encoding = load_arrays(x=add_outliers(inputs, -999, 3), y=DIGITS[1]).encoding
    np.testing.assert_allclose(encoding.encode_inputs(inputs), inputs, rtol=1e-6)


@pytest.mark.parametrize(("value", "count"), [(200, 1), (-999, 1), (-999, 200), (5, 20), (1e30, 3)])
def test_outliers_do_not_change_pixel_range(value, count):
    pixels = add_outliers(DIGITS[0] / 16, value, count)
    encoding = load_arrays(x=pixels, y=DIGITS[1]).encoding
    assert (encoding.encode_inputs(DIGITS[0] / 16) == DIGITS[0] / 16).all()
    assert abs(encoding.encode_inputs(pixels)).max() <= 2


@pytest.mark.parametrize(("value", "count"), [(1e6, 1), (-99999, 20), (1e30, 3)])
def test_outliers_do_not_change_column_scales(value, count):
    inputs = add_outliers(WINE[0], value, count)
    encoding, clean = (load_arrays(x=x, y=WINE[1]).encoding for x in (inputs, WINE[0]))
    np.testing.assert_allclose(
        encoding.encode_inputs(WINE[0]), clean.encode_inputs(WINE[0]), atol=0.3
    )
    assert abs(encoding.encode_inputs(inputs)).max() <= 10


def test_outlier_does_not_hide_rare_flag():
    flag = (np.arange(178) % 20 == 0).astype(float)
    flag[1] = 1000
    encoding = load_arrays(x=np.c_[WINE[0], flag], y=WINE[1]).encoding
    assert encoding.encode_inputs(np.r_[WINE[0][0], 1])[0, -1] > 3


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"scaling": "range"}, (0, 1)), ({"scaling": "range", "centered": True}, (-1, 1))],
)
def test_range_scaling_maps_training_extremes(settings, expected):
    inputs = get_training_inputs(load_arrays(settings, x=WINE[0], y=WINE[1]))
    assert (inputs.min(), inputs.max()) == pytest.approx(expected)
    assert np.ptp(inputs[:, 0]) < 0.01


def test_centered_table_and_unscaled_table():
    inputs = get_training_inputs(load_arrays({"centered": True}, x=WINE[0], y=WINE[1]))
    np.testing.assert_allclose([-inputs.min(axis=0), inputs.max(axis=0)], 1, atol=1e-6)
    encoding = load_arrays({"scaling": "none"}, x=WINE[0], y=WINE[1]).encoding
    assert (encoding.encode_inputs(WINE[0]) == WINE[0].astype(np.float32)).all()


SPARSE = np.random.default_rng(0).binomial(1, 0.03, (600, 100)), np.arange(600) % 3


@pytest.mark.parametrize(
    ("data", "transform"),
    [
        (DIGITS, lambda x: x * 16),
        (DIGITS, lambda x: x / 16),
        (DIGITS, lambda x: 2 * x - 16),
        (SPARSE, lambda x: x * 255),
        (WINE, StandardScaler().fit_transform),
        (WINE, lambda x: x * ([1000] + [1] * 12)),
        (WINE, lambda x: x / ([1] * 12 + [1000])),
    ],
)
def test_split_on_another_scale_is_rejected(data, transform):
    x, y = data
    arrays = {"x": x[::2], "y": y[::2], "y_test": y[1::2]}
    assert len(load_arrays(**arrays, x_test=add_outliers(x[1::2], -999, 3)).test.labels) > 80
    with pytest.raises(glorot.UserError, match=r"test split .* another scale"):
        load_arrays(**arrays, x_test=transform(x[1::2]))


@pytest.mark.parametrize("data", [WINE, CANCER, DIGITS, SPARSE])
@pytest.mark.parametrize("row_count", [1, 5, 25])
def test_small_split_of_one_class_is_accepted(data, row_count):
    x, y = data
    is_test = (y == 0) & (np.cumsum(y == 0) <= row_count)
    dataset = load_arrays(x=x[~is_test], y=y[~is_test], x_test=x[is_test], y_test=y[is_test])
    assert len(dataset.test.labels) == row_count


@pytest.mark.parametrize("column_count", [13, 3000])
def test_encoding_round_trips_through_json(column_count):
    inputs = np.random.default_rng(0).normal(5, 3, (200, column_count))
    encoding = load_arrays(x=inputs, y=LABELS).encoding
    text = json.dumps(encoding.to_dict(), indent=1)
    assert Encoding.from_dict(json.loads(text)) == encoding
    assert len(text) < 1000 + 22 * column_count


def test_format_1_encoding_keeps_its_scaling():
    values = {"shape": [2], "classes": ["3", "7"], "low": -2.0, "high": 6.0, "centered": True}
    encoding = Encoding.from_dict(values)
    assert encoding.encode_inputs([[-2, 4], [6, 38]]).tolist() == [[-1, 0.5], [1, 9]]
    assert encoding.decode_labels([1, 0]).tolist() == [7, 3] and encoding.to_dict() == values


@pytest.mark.parametrize(
    "classes", [[-1, 5, 10], ["1", "2", "3"], ["a", "b", "c"], [False, True, True]]
)
def test_labels_decode_to_their_original_type(classes):
    labels = np.array(classes)[LABELS]
    dataset = load_arrays(x=IMAGES, y=labels, x_test=IMAGES, y_test=labels)
    decoded = Encoding.from_dict(dataset.encoding.to_dict()).decode_labels(dataset.test.labels)
    assert decoded.dtype == labels.dtype and (decoded == labels).all()


def test_raw_examples_are_validated():
    encoding, images = load_arrays(x=IMAGES.reshape(200, 2, 8), y=LABELS).encoding, IMAGES / 1
    tensor = torch.tensor(images.reshape(200, 1, 2, 8), requires_grad=True)
    np.testing.assert_allclose(encoding.encode_inputs(tensor), images.reshape(200, 16) / 255, 1e-6)
    assert encoding.encode_inputs(images[0].ravel().tolist()).shape == (1, 16)
    with pytest.raises(glorot.UserError, match="shape"):
        encoding.encode_inputs(images.reshape(200, 8, 2))
    with pytest.raises(glorot.UserError, match="Example 0 has a NaN"):
        encoding.encode_inputs(images.reshape(200, 16) * np.nan)

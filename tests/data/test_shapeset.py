"""The generator against summary statistics of the original generator's images."""

import json

import numpy as np
import pytest
from PIL import Image
from support import ROOT, compose_config

import glorot
from glorot.data.sources import load_dataset

EXAMPLE_COUNT = 30_000


@pytest.fixture(scope="module")
def sample():
    images, labels = glorot.shapeset(EXAMPLE_COUNT, seed=3)
    return images, labels, images != images[:, :1, :1]


def test_class_frequencies_match_probabilities(sample):
    expected = EXAMPLE_COUNT * np.repeat([1 / 6, 1 / 9, 1 / 18], 3)
    assert (abs(np.bincount(sample[1]) - expected) < 4 * np.sqrt(expected)).all()


def test_shape_areas_match_reference(sample):
    _, labels, is_shape = sample
    areas = [is_shape[labels == label].sum(axis=(1, 2)).mean() for label in range(9)]
    np.testing.assert_allclose(areas, [98, 144, 218, 200, 274, 249, 167, 231, 320], rtol=0.025)


def test_gray_levels_and_border(sample):
    images, _, is_shape = sample
    assert set(np.unique(images)) == {*range(115), *range(140, 256)}
    assert images.mean() == pytest.approx(127, abs=1.5)
    assert images[:10_000].std() == pytest.approx(77.7, abs=1)
    assert not is_shape[:, [0, -1]].any() and not is_shape[:, :, [0, -1]].any()
    assert (((images > 127) != (images[:, :1, :1] > 127)) == is_shape).all()


def test_edge_patterns_match_reference_unless_transposed(sample):
    reference = json.loads((ROOT / "tests/data/shapeset_patterns.json").read_text())

    def compute_max_z_score(mask):
        mask = mask.astype(np.int16)
        codes = sum(mask[:, i : i + 30, j : j + 30] << 3 * i + j for i, j in np.ndindex(3, 3))
        counts = np.array([np.bincount(image.ravel(), minlength=512) for image in codes])
        counts = counts[:, list(map(int, reference["means"]))]
        standard_error = counts.std(axis=0) * np.sqrt(1 / len(mask) + 1 / reference["images"])
        return (abs(counts.mean(axis=0) - list(reference["means"].values())) / standard_error).max()

    assert compute_max_z_score(sample[2]) < 4.5
    assert compute_max_z_score(sample[2][:5000].swapaxes(1, 2)) > 10


def test_stream_supports_random_access():
    full, part = glorot.shapeset(50, seed=1), glorot.shapeset(20, seed=1, start=30)
    assert (full.images.dtype, full.labels.dtype) == (np.uint8, np.int64)
    assert (full.images[30:] == part.images).all() and (full.labels[30:] == part.labels).all()


def test_streams_never_overlap_and_held_out_sets_ignore_the_seed():
    streams = [(0, "train"), (1, "train"), (0, "unlabelled"), (0, "valid"), (0, "test")]
    images = [image.tobytes() for stream in streams for image in glorot.shapeset(2000, *stream)[0]]
    assert len(set(images)) == len(images)
    assert (glorot.shapeset(5, 0, "test")[0] == glorot.shapeset(5, 9, "test")[0]).all()


def test_version_1_stream_is_unchanged():
    images, labels = glorot.shapeset(1000)
    assert (int(images.sum()), labels[:8].tolist()) == (126204034, [0, 2, 7, 2, 4, 0, 5, 5])


@pytest.mark.parametrize("size", [12, 64])
def test_shapes_scale_with_the_image(size):
    images, labels = glorot.shapeset(4000, size=size)
    covered = (images != images[:, :1, :1])[labels == 2].mean()
    # An ellipse's mean area is π/4 · (N/2)², and rasterization adds to its boundary.
    assert images.shape == (4000, size, size)
    assert np.pi / 16 * 0.95 < covered < np.pi / 16 * (1 + 5 / size)


@pytest.mark.parametrize("arguments", [{"size": 8}, {"seed": -1}, {"split": "tests"}])
def test_invalid_argument_is_named(arguments):
    with pytest.raises(glorot.UserError, match=next(iter(arguments))):
        glorot.shapeset(1, **arguments)


def test_samples_command_renders_training_stream(run_command):
    assert run_command("samples", "out=a/sheet.png", "seed=2")[0] == 0
    first_cell = np.array(Image.open("a/sheet.png"))[8:136:4, 8:136:4]
    assert (glorot.shapeset(1, seed=2).images[0] == first_cell.T).all()


def test_fixed_training_set_is_start_of_stream():
    overrides = {"dataset": "shapeset_100k", "dataset.examples": 50, "dataset.held_out": 5}
    images = load_dataset(compose_config(**overrides).dataset).stream(7, "train", 0, 100).images
    assert set(map(bytes, images)) == set(map(bytes, glorot.shapeset(50).images))

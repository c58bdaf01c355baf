"""Selecting a source from a YAML file, and rejecting the settings that it lacks."""

from pathlib import Path

import numpy as np
import pytest
from data_helpers import IMAGES, LABELS
from support import compose_config

import glorot
from glorot.config.dataset import SOURCE_DEFAULTS
from glorot.data.sources import SOURCES

pytestmark = pytest.mark.usefixtures("disable_plots")


def train_from_yaml(text):
    np.savez("svhn.npz", x=IMAGES, y=LABELS)
    Path("conf/dataset").mkdir(parents=True, exist_ok=True)
    Path("conf/dataset/svhn.yaml").write_text(text)
    return glorot.train(config_dir="conf", dataset="svhn", depth=0, updates=0, verbose=False)


@pytest.mark.parametrize(
    "prefix",
    ["", "version: 1\ncentered: false\n", "defaults: [files, _self_]\n", "source: files\n"],
)
def test_yaml_file_with_path_trains_on_that_file(prefix):
    run = train_from_yaml(f"{prefix}path: svhn.npz")
    assert run.path.name.startswith("svhn-") and run.encoding.shape == (4, 4)
    assert glorot.load(run.path).config.dataset.source_name == "files"


def test_yaml_file_can_derive_from_shapeset():
    run = train_from_yaml("defaults: [shapeset, _self_]\nname: small\nsize: 12\nheld_out: 20")
    assert run.encoding.shape == (12, 12) and run.config.dataset.source is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 1\ncentered: true", "dataset=svhn names no data"),
        ("path: null", "dataset=svhn needs dataset.path"),
        ("source: file\npath: svhn.npz", "Did you mean files"),
        ("defaults: [shapeset, _self_]\npath: svhn.npz", "takes no dataset.path"),
        ("defaults: [mnist, _self_]\npath: svhn.npz", "lacks mnist's"),
        ("path: svhn.npz\nheld_out: 10", "takes no dataset.held_out"),
    ],
)
def test_invalid_yaml_file_never_selects_shapeset(text, message):
    with pytest.raises(glorot.UserError, match=message):
        train_from_yaml(text)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("shapeset", "scaling", "standardize"),
        ("shapeset", "grey", True),
        ("shapeset", "size", 8),
        ("shapeset", "held_out", None),
        ("shapeset_100k", "examples", None),
        ("mnist", "size", 14),
        ("mnist", "label", "digit"),
        ("files", "examples", 10),
        ("files", "label", "digit"),
        ("files", "size", 8),
        ("files", "grey", False),
    ],
)
def test_unsupported_setting_is_rejected_by_name(name, key, value):
    np.savez("a.npz", x=IMAGES, y=LABELS)
    overrides = {"dataset.path": "a.npz"} if name == "files" else {}
    with pytest.raises(glorot.UserError, match=f"dataset.{key}"):
        compose_config(dataset=name, **overrides, **{f"dataset.{key}": value})


def test_centering_requires_a_range():
    with pytest.raises(glorot.UserError, match=r"dataset\.centered=true"):
        compose_config(dataset="mnist", **{"dataset.centered": True, "dataset.scaling": "none"})


def test_every_configurable_source_is_registered():
    assert SOURCES.keys() == SOURCE_DEFAULTS.keys()

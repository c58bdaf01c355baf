from dataclasses import replace

import pytest
from support import compose_config

from glorot.config.component import ComponentConfig
from glorot.config.defaults import GROUPS, find_overrides
from glorot.config.names import describe_shared_settings, name_configs
from glorot.config.schema import ExperimentConfig
from glorot.utils.paths import CONFIG_DIRECTORY


def name_overrides(*all_overrides):
    return name_configs([compose_config(lr=0.01, **overrides) for overrides in all_overrides])


@pytest.mark.parametrize("group", GROUPS)
def test_bundled_files_have_no_overrides(group):
    for path in (CONFIG_DIRECTORY / group).glob("*.yaml"):
        if path.stem != "files":  # it needs a path
            overrides = find_overrides(compose_config(**{group: path.stem}))
            assert overrides.keys() <= {group, "schedule.updates"}, path


@pytest.mark.parametrize(
    ("all_overrides", "expected"),
    [
        ([{"activation": "relu"}, {"activation": "prelu"}, {}], ["ReLU", "PReLU", "Tanh"]),
        ([{"init": "he", "depth": 2}, {"init": "lecun", "depth": 2}], ["He init", "LeCun init"]),
        ([{"depth": 2}, {"depth": 5}], ["Depth 2", "Depth 5"]),
        ([{"depth": 0}, {"depth": 1, "width": 8}], ["Depth 0", "Depth 1"]),
        ([{"norm": "layer"}, {}], ["Layer norm", "No normalization"]),
        ([{"residual": True}, {}], ["Residual", "No residual"]),
        ([{"schedule": "cosine"}, {}], ["Cosine decay", "No decay"]),
        ([{"seed": 0}, {"seed": 1}], ["Seed 0", "Seed 1"]),
        ([{"width": [20, 10]}, {"width": 8, "depth": 2}], ["Width 20–10", "Width 8"]),
        (
            [{"activation": "relu", "depth": 4}, {}, {"activation": "abs"}],
            ["ReLU, depth 4", "Tanh", "Abs"],
        ),
        (
            [{"activation": "leaky_relu", "activation.negative_slope": 0.9}, {}],
            ["Leaky ReLU, negative slope 0.9", "Tanh"],
        ),
        ([{}], ["Tanh, normalized init"]),
    ],
)
def test_names_state_only_what_differs(all_overrides, expected):
    assert name_overrides(*all_overrides) == expected


def test_user_code_is_named_by_its_digest_only_if_it_has_several_versions():
    first, second = (
        replace(ExperimentConfig(), activation=ComponentConfig("my_unit", "m.Unit", {}, digest))
        for digest in ("aaaaaaaa", "bbbbbbbb")
    )
    assert name_configs([first, ExperimentConfig()]) == ["my_unit", "Tanh"]
    assert name_configs([first, second]) == ["Activation code aaaaaa", "Activation code bbbbbb"]


def test_title_states_what_is_shared():
    configs = [
        compose_config(dataset="mnist", init="he", depth=2, activation=a) for a in ("abs", "relu")
    ]
    assert describe_shared_settings(configs) == "MNIST, He init, depth 2"

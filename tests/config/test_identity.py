"""A run's hash and directory name are persisted, so they must never change."""

import json
from dataclasses import replace

import pytest
import yaml
from support import ROOT, compose_config

from glorot.config.component import ComponentConfig
from glorot.config.fields import Hashing, list_settings
from glorot.config.schema import (
    ExperimentConfig,
    PretrainingConfig,
    RunConfig,
    RuntimeConfig,
    ScheduleConfig,
    diff_experiment_configs,
)
from glorot.config.serialization import from_mapping

PUBLISHED_RUNS = [
    directory
    for name in ("paper", "remedies")
    for directory in sorted((ROOT / "results" / name / "runs").iterdir())
]


def change_value(value):
    if isinstance(value, ComponentConfig):
        return replace(value, options={"alpha": 2})
    if isinstance(value, ScheduleConfig):
        return replace(value, warmup=5)
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float | str):
        return value + type(value)(1)
    return PretrainingConfig(1, 0.1, 0.5) if value is None else replace(value, centered=False)


def test_composed_yaml_reproduces_every_published_hash_and_directory_name():
    assert len(PUBLISHED_RUNS) >= 95
    for directory in PUBLISHED_RUNS:
        stored = yaml.load((directory / "config.yaml").read_bytes(), yaml.CSafeLoader)
        groups = ("dataset", "activation", "init", "cost", "optimizer", "schedule")
        overrides = {group: stored[group]["name"] for group in groups if group in stored}
        keys = ("depth", "width", "norm", "residual", "lr", "seed", "batch_size")
        overrides |= {key: stored[key] for key in keys if key in stored}
        overrides["dataset.centered"] = stored["dataset"]["centered"]
        if (scaling := stored["dataset"].get("scaling", "auto")) != "auto":
            overrides["dataset.scaling"] = scaling
        if damping := stored.get("optimizer", {}).get("damping"):
            overrides["optimizer.damping"] = damping
        config = compose_config(**overrides)
        summary = json.loads((directory / "summary.json").read_text())
        assert config.run_directory.name == directory.name
        assert config.compute_hash() == summary["hash"]
        assert from_mapping(RunConfig, stored).compute_hash() == summary["hash"]


@pytest.mark.parametrize("setting", list_settings(ExperimentConfig), ids=lambda each: each.key)
def test_each_experiment_setting_changes_the_hash_and_the_diff(setting):
    default = RunConfig()
    changed = replace(default, **{setting.attribute: change_value(setting.default)})
    assert changed.compute_hash() != default.compute_hash()
    differing_keys = diff_experiment_configs(default, changed)
    assert differing_keys and all(key.startswith(setting.key) for key in differing_keys)
    assert from_mapping(RunConfig, yaml.safe_load(yaml.safe_dump(changed.to_mapping()))) == changed
    if setting.hashing is Hashing.IF_CHANGED:
        assert f" {setting.key}=" in changed.label


@pytest.mark.parametrize("setting", list_settings(RuntimeConfig), ids=lambda each: each.key)
def test_runtime_settings_do_not_change_the_hash(setting):
    changed = replace(RunConfig(), **{setting.attribute: change_value(setting.default or 0)})
    assert changed.run_directory.name == RunConfig().run_directory.name
    assert not diff_experiment_configs(RunConfig(), changed)


def test_schema_defaults_match_the_yaml_defaults():
    assert compose_config() == RunConfig()

"""Where a config differs from the defaults in conf/."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import yaml

from glorot.config.fields import list_settings
from glorot.config.schema import (
    ExperimentConfig,
    diff_experiment_configs,
    flatten_experiment_config,
)
from glorot.config.serialization import from_mapping
from glorot.utils.paths import CONFIG_DIRECTORY, list_bundled_names

# The settings that select a YAML file by name, such as `activation`.
GROUPS = {
    each.key: each for each in list_settings(ExperimentConfig) if hasattr(each.default, "name")
}
# The keys that select an experiment. No value of theirs counts as an override.
PRIMARY_KEYS = ("dataset", "activation", "init", "lr", "seed")
# These follow from the other settings.
DERIVED_KEYS = ("dataset.source", "dataset.version")


def is_bundled(group: str, name: str) -> bool:
    """Return whether conf/ has the file that `group=name` selects."""
    return name in list_bundled_names(group)


@cache
def _load_bundled_file(group: str, name: str) -> Mapping[str, Any]:
    values = yaml.safe_load((CONFIG_DIRECTORY / group / f"{name}.yaml").read_bytes())
    inherited: dict[str, Any] = {}
    for parent in values.pop("defaults", []):
        if parent != "_self_":
            inherited |= _load_bundled_file(group, parent)
    return {"name": name, **inherited, **values}


@lru_cache(maxsize=4096)
def get_settings(config: ExperimentConfig) -> Mapping[str, Any]:
    """Return every value that determines the results, by command-line key. Lists are tuples."""
    names = {f"{group}.name": group for group in GROUPS}
    return {
        names.get(key, key): tuple(value) if isinstance(value, list) else value
        for key, value in flatten_experiment_config(config).items()
    }


def _build_default_config(config: ExperimentConfig) -> ExperimentConfig:
    """Return the config that selects the same bundled files as `config`, and sets nothing else."""
    settings = get_settings(config)
    mapping: dict[str, Any] = {
        group: _load_bundled_file(group, settings[group])
        for group in GROUPS
        if is_bundled(group, settings[group])
    }
    mapping["bias"] = mapping.get("activation", {}).get("default_bias", 0.0)
    return from_mapping(ExperimentConfig, mapping)


@lru_cache(maxsize=4096)
def find_overrides(config: ExperimentConfig) -> Mapping[str, Any]:
    """Return the settings of `config` that differ from their defaults, apart from PRIMARY_KEYS.

    Returns:
        Values by command-line key, such as `{"depth": 4, "activation.negative_slope": 0.2}`. It
        is empty for the paper's network and protocol, with any activation and initialization.
    """
    settings = get_settings(config)
    keys = [
        *(group for group, each in GROUPS.items() if settings[group] != each.default.name),
        *diff_experiment_configs(config, _build_default_config(config)),
    ]
    excluded = {*PRIMARY_KEYS, *DERIVED_KEYS, *(f"{group}.name" for group in GROUPS)}
    return {key: settings.get(key) for key in keys if key not in excluded}

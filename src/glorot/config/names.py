"""Names for configs, in words, from the settings at which they differ."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from glorot.config.defaults import (
    DERIVED_KEYS,
    GROUPS,
    PRIMARY_KEYS,
    find_overrides,
    get_settings,
    is_bundled,
)
from glorot.config.schema import ExperimentConfig

DATASET_TITLES = {
    "shapeset": "Shapeset-3×2",
    "shapeset_100k": "Shapeset-3×2 (fixed set)",
    "mnist": "MNIST",
    "fashion_mnist": "Fashion-MNIST",
    "cifar10": "CIFAR-10",
}
# These change the inputs, but not which examples are tested.
PREPROCESSING_KEYS = ("dataset.centered", "dataset.scaling", "dataset.version")
# The proper names of values, where they are not the value with spaces for underscores.
PROPER_NAMES = {
    **{name.lower(): name for name in ("ReLU", "PReLU", "GELU", "SiLU", "ELU", "SELU")},
    **{name.lower(): name for name in ("He", "LeCun", "LSUV", "SGD", "Adam", "AdamW", "RMSprop")},
    "leaky_relu": "leaky ReLU",
    "nll": "log-likelihood",
    "diagonal_hessian": "diagonal Hessian",
}
KEY_NAMES = {
    "lr": "learning rate",
    "init": "initialization",
    "norm": "normalization",
    "dataset": "data set",
    "dataset.centered": "input range",
    "dataset.digest": "data set version",
    "schedule.updates": "decay length",
    "init.pretraining.updates": "pre-training length",
    "init.pretraining.lr": "pre-training rate",
}
# Phrases for single values, and templates for the other values of a key. A key that is in
# neither is written as its last component and its value.
VALUE_PHRASES: dict[tuple[str, Any], str] = {
    ("init", "pretrained"): "pre-training",
    ("norm", "none"): "no normalization",
    ("schedule", "constant"): "no decay",
    ("schedule.warmup", 0): "no warmup",
    ("weight_decay", 0): "no weight decay",
    ("dataset.scaling", "auto"): "automatic scaling",
    ("dataset.scaling", "none"): "unscaled inputs",
    ("dataset.scaling", "standardize"): "standardized inputs",
    ("dataset.scaling", "range"): "range-scaled inputs",
    ("dataset.centered", True): "centered inputs",
    ("dataset.centered", False): "uncentered inputs",
}
TEMPLATES = {
    **dict.fromkeys(("dataset", "activation", "optimizer"), "{}"),
    "init": "{} init",
    "cost": "{} cost",
    "norm": "{} norm",
    "schedule": "{} decay",
    "schedule.updates": "decay over {} updates",
    "lr": "learning rate {}",
    "dataset.version": "reader version {}",
    "dataset.size": "{} pixels",
    "dataset.held_out": "{} test examples",
    "dataset.examples": "{} training examples",
    "dataset.digest": "contents {:.6}",
    "init.pretraining.updates": "pre-training updates {}",
    "init.pretraining.lr": "pre-training rate {}",
    "init.pretraining.noise": "pre-training noise {}",
    **{f"{group}._code_": f"{group} code {{:.6}}" for group in GROUPS},
    **{f"{group}._target_": "as {}" for group in GROUPS},
}


def format_setting_value(key: str, value: Any) -> str:
    """Return a value for display, such as "GELU", "0.01" or "500–200"."""
    if isinstance(value, tuple):
        return ("–" if key == "width" else "/").join(map(str, value))
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, int) and abs(value) >= 10_000 and key != "seed":
        return f"{value:,}"
    if key in GROUPS and key != "dataset" and is_bundled(key, value):
        return PROPER_NAMES.get(value, str(value).replace("_", " "))
    return "none" if value is None else str(value)


def describe_key(key: str) -> str:
    """Return the name of a setting in words, such as "learning rate"."""
    return KEY_NAMES.get(key, key.rpartition(".")[2].replace("_", " "))


def describe_setting(key: str, value: Any) -> str:
    """Return a setting as a phrase, such as "He init", "depth 4" or "no residual"."""
    if isinstance(value, str | int | float) and (key, value) in VALUE_PHRASES:
        return VALUE_PHRASES[key, value]
    if isinstance(value, bool):
        return describe_key(key) if value else f"no {describe_key(key)}"
    text = format_setting_value(key, value)
    return TEMPLATES[key].format(text) if key in TEMPLATES else f"{describe_key(key)} {text}"


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def join_phrases(settings: Mapping[str, Any]) -> str:
    """Return `settings` as one name. A user's own name for a file or component keeps its case."""
    text = ", ".join(describe_setting(key, value) for key, value in settings.items())
    key, value = next(iter(settings.items()), ("", ""))
    return text if key in GROUPS and not is_bundled(key, value) else capitalize_first(text)


def get_dataset_title(config: ExperimentConfig) -> str:
    dataset = config.dataset
    if dataset.name == "files" and dataset.path:
        return Path(dataset.path).name
    return DATASET_TITLES.get(dataset.name, dataset.name)


def get_test_set_key(config: ExperimentConfig) -> tuple[str, ...]:
    """Return a key that is equal for configs that are tested on the same examples."""
    values = [
        f"{key}={value}"
        for key, value in get_settings(config).items()
        if key.startswith("dataset.") and key not in PREPROCESSING_KEYS
    ]
    return config.dataset.name, *values


def get_value_sort_key(value: Any) -> tuple[float, str]:
    """Return a key that orders numbers numerically, and other values as text."""
    return (value, "") if isinstance(value, int | float) else (math.inf, str(value))


def get_sort_key(config: ExperimentConfig) -> tuple[Any, ...]:
    """Return a key that orders configs by test set, and then by each setting in a name's order.

    Among values that are not numbers, the default comes first.
    """
    overrides = find_overrides(config)
    values = [
        (key, isinstance(value, str | bool) and key in overrides, get_value_sort_key(value))
        for key, value in _get_display_settings(config, ()).items()
    ]
    return config.dataset.name != "shapeset", get_test_set_key(config), values


def _get_display_settings(
    config: ExperimentConfig, ignored_keys: Collection[str]
) -> dict[str, Any]:
    """Return the settings in the order in which a name lists them."""
    settings = dict(get_settings(config)) | {"dataset": get_dataset_title(config)}
    if not config.depth:
        del settings["width"]

    def get_position(key: str) -> int:
        return {"lr": 2, "seed": 3}.get(key, 1 if key.startswith("dataset.") else 0)

    return {k: settings[k] for k in sorted(settings, key=get_position) if k not in ignored_keys}


def get_parent_group(key: str) -> str | None:
    """Return the group whose selection gives `key` its meaning or its default."""
    if key in ("init.gain", "schedule.warmup"):
        return None
    return "activation" if key == "bias" else key.partition(".")[0] if "." in key else None


def _has_default(config: ExperimentConfig, key: str) -> bool:
    if key in (*PRIMARY_KEYS, "schedule.updates"):
        return False
    if key == "dataset.digest":  # on a published data set, it marks files that are not the original
        return config.dataset.name in DATASET_TITLES
    group = get_parent_group(key)
    return group is None or is_bundled(group, get_settings(config)[group])


def _is_changed(config: ExperimentConfig, key: str) -> bool:
    return _has_default(config, key) and key in find_overrides(config)


def find_distinguishing_settings(
    configs: Sequence[ExperimentConfig], ignored_keys: Collection[str] = ()
) -> list[dict[str, Any]]:
    """Return, for each config, the settings that tell it from the others.

    A component's options are compared only between configs that have that component. A default
    value is omitted where most configs have it, unless nothing else would be left.
    """
    all_settings = [_get_display_settings(config, ignored_keys) for config in configs]

    def get_scope(settings: dict[str, Any], key: str) -> tuple[str, Any]:
        return key, settings.get(get_parent_group(key) or "")

    counts: dict[tuple[str, Any], Counter[str]] = defaultdict(Counter)
    for settings in all_settings:
        for key, value in settings.items():
            counts[get_scope(settings, key)][repr(value)] += 1
    shared = _find_equal_settings(all_settings)
    selections = []
    for config, settings in zip(configs, all_settings, strict=True):
        required: dict[str, Any] = {}
        optional: dict[str, Any] = {}
        for key, value in settings.items():
            counter = counts[get_scope(settings, key)]
            is_changed = _is_changed(config, key)
            if key not in shared and key not in DERIVED_KEYS and (is_changed or len(counter) > 1):
                is_usual = 2 * counter[repr(value)] > counter.total()
                is_optional = is_usual and _has_default(config, key) and not is_changed
                (optional if is_optional else required)[key] = value
        selections.append(required or optional)
    return _add_remaining_differences(selections, all_settings)


def _find_equal_settings(all_settings: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the settings that all have. A network without hidden layers has any width."""
    first = max(all_settings, key=lambda settings: "width" in settings, default={})
    return {
        key: value
        for key, value in first.items()
        if all(s[key] == value if key in s else key == "width" for s in all_settings)
    }


def _add_remaining_differences(
    selections: list[dict[str, Any]], all_settings: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Extend equal selections by their other differences, such as a key that only one has."""
    duplicates = defaultdict(list)
    for selection, settings in zip(selections, all_settings, strict=True):
        duplicates[repr(selection)].append((selection, settings))
    for pairs in duplicates.values():
        shared = _find_equal_settings([settings for _, settings in pairs])
        for selection, settings in pairs:
            selection |= {key: value for key, value in settings.items() if key not in shared}
    return selections


def name_configs(
    configs: Sequence[ExperimentConfig], ignored_keys: Collection[str] = ()
) -> list[str]:
    """Name each config by the settings that tell it from the others.

    Args:
        configs: The configs to name together.
        ignored_keys: Keys that no name mentions, such as "seed".

    Returns:
        Names such as "GELU, He init, depth 4". A config that nothing distinguishes is named by
        its activation and initialization.
    """
    selections = find_distinguishing_settings(configs, ignored_keys)
    return [
        join_phrases(selection or {"activation": config.activation.name, "init": config.init.name})
        for config, selection in zip(configs, selections, strict=True)
    ]


def find_shared_settings(
    configs: Sequence[ExperimentConfig], ignored_keys: Collection[str] = ()
) -> dict[str, Any]:
    """Return the data set, activation, initialization and overrides that all `configs` share."""
    shared = _find_equal_settings([_get_display_settings(c, ignored_keys) for c in configs])
    return {
        key: value
        for key, value in shared.items()
        if key in ("dataset", "activation", "init") or any(_is_changed(c, key) for c in configs)
    }


def describe_shared_settings(
    configs: Sequence[ExperimentConfig], ignored_keys: Collection[str] = ()
) -> str:
    """Return a title for `configs`, such as "MNIST, He init, depth 2"."""
    return join_phrases(find_shared_settings(configs, ignored_keys))

"""Conversion between config dataclasses and nested mappings, by each setting's declared key."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, is_dataclass
from functools import cache
from typing import Any, TypeVar, cast, get_args

from glorot.config.component import ComponentConfig
from glorot.config.fields import Setting, list_settings
from glorot.errors import UserError, build_unknown_name_error

Config = TypeVar("Config")


def to_mapping(
    config: Any,
    settings: Iterable[Setting] | None = None,
    is_included: Callable[[Setting, Any], bool] = lambda *_: True,
) -> dict[str, Any]:
    """Return `settings` (by default all) of `config` as nested plain values.

    `is_included(setting, value)` filters the settings at every level.
    """
    mapping: dict[str, Any] = {}
    for each in settings or list_settings(config.__class__):
        value = getattr(config, each.attribute)
        if is_included(each, value):
            if isinstance(value, ComponentConfig):
                value = value.to_mapping()
            elif is_dataclass(value):
                value = to_mapping(value, is_included=is_included)
            parent, _, key = each.key.rpartition(".")
            node = mapping.setdefault(parent, {}) if parent else mapping
            node[key] = list(value) if isinstance(value, tuple) else value
    return mapping


def from_mapping(
    config_class: type[Config],
    mapping: Mapping[str, Any],
    convert: Callable[[Setting, str, Any], Any] = lambda _setting, _key, value: value,
    prefix: str = "",
) -> Config:
    """Build a config from nested plain values. A missing key takes its default.

    Args:
        config_class: The dataclass to build.
        mapping: Values in the layout that `to_mapping` writes.
        convert: Called as `convert(setting, dotted_key, value)` to validate each scalar.
        prefix: The dotted path of `mapping`, for error messages.

    Raises:
        UserError: A key is unknown, or a key without a default is missing.
    """
    remaining = {k: dict(v) if isinstance(v, Mapping) else v for k, v in mapping.items()}
    settings, values = list_settings(cast(type, config_class)), {}
    # Dotted keys go first, so that init.gain is not left among the options of init.
    for each in sorted(settings, key=lambda each: "." not in each.key):
        parent, _, key = each.key.rpartition(".")
        value = ((remaining.get(parent) or {}) if parent else remaining).pop(key, MISSING)
        if value is not MISSING:
            values[each.attribute] = _build_value(each, prefix + each.key, value, convert)
        elif each.default is MISSING:
            raise UserError(f"The setting {prefix}{each.key} is missing.")
    for key in remaining:
        valid_keys = [prefix + each.key for each in settings]
        raise build_unknown_name_error("setting", prefix + key, valid_keys)
    return config_class(**values)


def _build_value(
    setting: Setting, key: str, value: Any, convert: Callable[[Setting, str, Any], Any]
) -> Any:
    nested_class = get_nested_class(setting.annotation)
    if nested_class is None:
        return convert(setting, key, tuple(value) if isinstance(value, list) else value)
    if value is None and setting.default is None:
        return None
    if not isinstance(value, Mapping):
        raise UserError(f"{key}={format_value(value)}: expected a config group's YAML file.")
    if nested_class is not ComponentConfig:
        return from_mapping(nested_class, value, convert, f"{key}.")
    if "_target_" not in value:
        raise UserError(f"{key}={value.get('name')}: its YAML file needs a _target_.")
    return ComponentConfig.from_mapping(value)


@cache
def get_nested_class(annotation: Any) -> type | None:
    """Return the dataclass that an annotation names, alone or as `Class | None`."""
    candidates = (annotation, *get_args(annotation))
    return next((c for c in candidates if isinstance(c, type) and is_dataclass(c)), None)


def flatten_mapping(mapping: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of a nested mapping by dotted key."""
    leaves: dict[str, Any] = {}
    for key, value in mapping.items():
        is_nested = isinstance(value, Mapping)
        leaves |= (
            flatten_mapping(value, f"{prefix}{key}.") if is_nested else {f"{prefix}{key}": value}
        )
    return leaves


def format_value(value: Any) -> str:
    """Return a value as it is written on the command line. A config group gives its name."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(format_value, value))}]"
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(getattr(value, "name", value))

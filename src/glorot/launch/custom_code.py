"""Users' code as settings: Python objects in place of names, and code in a run's identity."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, cast

import yaml

from glorot.config.component import ComponentConfig
from glorot.errors import UserError
from glorot.utils.code_digest import LIBRARY_PACKAGES, compute_code_digest
from glorot.utils.paths import CONFIG_DIRECTORY


def attach_code_digest(group: str, component: ComponentConfig) -> ComponentConfig:
    """Return `component`, with a digest of its code if that is the user's own."""
    if component.definition is None and component.target.split(".")[0] in LIBRARY_PACKAGES:
        return component
    from glorot.network.components import import_component, register_definition  # imports torch

    definition = import_component(group, replace(component, code_digest=None))
    return replace(component, code_digest=register_definition(component.target, definition))


def describe_object(group: str, value: object) -> dict[str, Any]:
    """Return the content of the YAML file that is equivalent to `value`.

    Args:
        group: `activation`, `init`, `cost` or `optimizer`.
        value: A class, a function, a `functools.partial` of one, or a module instance.
    """
    if not callable(value):
        raise UserError(f"{group}={value!r}: expected a name, a class or a function.")
    definition, options = _split_options(group, value)
    if built_in := _find_built_in(group, definition, options):
        return built_in
    named = definition.func if isinstance(definition, partial) else definition
    named = named if hasattr(named, "__name__") else type(named)
    path = f"{named.__module__}.{named.__qualname__}"
    mapping = {"name": named.__name__.strip("<>_"), "_target_": path, **options}
    for target in (path, f"{named.__module__}.{named.__name__}"):  # torch.tanh is a static method
        with suppress(ImportError, AttributeError, ValueError):
            if resolve_name(target) is definition and target.split(".")[0] in LIBRARY_PACKAGES:
                return mapping | {"_target_": target}
    return mapping | {"_object_": definition}


def _split_options(
    group: str, value: Callable[..., Any]
) -> tuple[Callable[..., Any], dict[str, Any]]:
    """Return a callable and plain keyword arguments that are equivalent to `value`, if any are."""
    if isinstance(value, partial) and not value.args:
        keywords = {name: _to_yaml_value(each) for name, each in value.keywords.items()}
        if _is_plain(keywords):
            return value.func, keywords
    if group == "activation" and hasattr(value, "forward") and not isinstance(value, type):
        # By torch's convention, a module stores each constructor argument under its name.
        defaults = _get_defaults(type(value))
        arguments = {name: getattr(value, name, default) for name, default in defaults.items()}
        options = {
            name: each
            for name, each in arguments.items()
            if _differs_from_default(each, defaults[name])
        }
        with suppress(TypeError):
            rebuilt = cast(Any, type(value))(**options)
            if _is_plain(options) and compute_code_digest(rebuilt) == compute_code_digest(value):
                return type(value), options
    return value, {}


def _find_built_in(
    group: str, definition: object, options: dict[str, Any]
) -> dict[str, Any] | None:
    """Return the bundled YAML file of `definition` that has these options, or else its defaults."""
    defaults, matches = _get_defaults(definition), []
    for path in sorted((CONFIG_DIRECTORY / group).glob("*.yaml")):
        values: dict[str, Any] = {"name": path.stem} | yaml.safe_load(path.read_bytes())
        if "_target_" in values and resolve_name(values["_target_"]) is definition:
            arguments = ComponentConfig.from_mapping(values).options
            if defaults | arguments == defaults | options:
                return values
            if defaults | arguments == defaults:
                matches.append(values | options)
    return next(iter(matches), None)


def _get_defaults(definition: Any) -> dict[str, Any]:
    try:
        parameters = inspect.signature(definition).parameters.values()
    except ValueError:  # a C function
        return {}
    return {
        each.name: _to_yaml_value(each.default)
        for each in parameters
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def _to_yaml_value(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _differs_from_default(value: Any, default: Any) -> bool:
    return not (_is_plain(value) and value == default)


def _is_plain(value: Any) -> bool:
    """Return whether `value` is unchanged by a round trip through config.yaml."""
    try:
        return bool(json.loads(json.dumps(value)) == value)
    except TypeError:
        return False

"""From a component's config to its callable."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from glorot.config.component import ComponentConfig
from glorot.errors import UserError
from glorot.utils.code_digest import DIGEST_SUFFIX, compute_code_digest

# The user's callables that this process has hashed. Some, such as lambdas, can't be imported.
_definitions: dict[tuple[str, str], Callable[..., Any]] = {}


def register_definition(target: str, definition: Callable[..., Any]) -> str:
    """Return the code digest of a user's callable, under which `import_component` finds it."""
    digest = compute_code_digest(definition)
    _definitions[target, digest] = definition
    return digest


def import_component(group: str, component: ComponentConfig) -> Callable[..., Any]:
    """Return the callable of `component`. `group` is its key, for error messages.

    Raises:
        UserError: It can't be imported, or its code is not what `component` was hashed with.
    """
    target, digest = component.target, component.code_digest or ""
    if definition := component.definition or _definitions.get((target, digest)):
        return definition
    try:
        imported: Callable[..., Any] = resolve_name(target)
    except Exception as error:  # importing runs the user's module
        raise UserError(
            f"{group}={component.name}: can't import {target} ({type(error).__name__}: {error}). "
            "It must be importable, or defined in this process."
        ) from error
    if digest.endswith(DIGEST_SUFFIX) and register_definition(target, imported) != digest:
        raise UserError(
            f"{group}={component.name}: the code of {target} has changed since this run was "
            "configured. Restore it, or repeat the command to start a new run."
        )
    return imported

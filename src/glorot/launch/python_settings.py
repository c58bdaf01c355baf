"""Convert the keyword arguments of `glorot.train` and `glorot.sweep` to overrides."""

from collections.abc import Mapping
from typing import Any

from glorot.config.component import ComponentConfig
from glorot.config.fields import list_settings
from glorot.config.schema import RunConfig
from glorot.hydra_adapter.overrides import (
    InlineOption,
    Override,
    create_override,
    create_sweep_override,
)
from glorot.launch.custom_code import describe_object

EXAMPLES_KEY = "_examples_"
COMPONENT_SETTINGS = {s.key: s for s in list_settings(RunConfig) if s.annotation is ComponentConfig}


def build_overrides(settings: Mapping[str, Any], sweep_lists: bool) -> list[Override]:
    """Return one override per setting.

    Args:
        settings: Values by command-line key.
        sweep_lists: Whether a list, a range or an array holds values to sweep. A tuple never does.
    """
    return [
        create_sweep_override(key, (_convert_object(key, each) for each in value))
        if sweep_lists and _is_swept(key, value)
        else create_override(key, _convert_object(key, value))
        for key, value in settings.items()
    ]


def _is_swept(key: str, value: Any) -> bool:
    if key.lstrip("+").startswith("hydra"):
        return False
    is_array = getattr(value, "ndim", 0) > 0 and key != "dataset"
    return isinstance(value, list | range) or is_array


def _convert_object(key: str, value: Any) -> Any:
    if isinstance(value, str | Mapping | None):
        return value
    if key == "dataset":
        return InlineOption({}, {EXAMPLES_KEY: value}, base="files")
    if key in COMPONENT_SETTINGS:
        values = describe_object(key, value)
        objects = {"_object_": values.pop("_object_")} if "_object_" in values else {}
        return InlineOption(values, objects)
    return value

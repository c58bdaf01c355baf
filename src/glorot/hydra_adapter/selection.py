"""Config group overrides, and the config that a selection of their options composes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hydra.core.override_parser.types import Override, OverrideType
from omegaconf import DictConfig, OmegaConf

from glorot.config.dataset import list_supported_keys
from glorot.config.fields import list_settings
from glorot.config.schema import RunConfig
from glorot.config.serialization import flatten_mapping, format_value
from glorot.errors import UserError, build_unknown_name_error
from glorot.hydra_adapter.loader import ConfigLoader, translate_errors
from glorot.hydra_adapter.overrides import InlineOption, create_deletion, replace_value

OPTION_ALIASES = {
    "normalised": "normalized",
    "kaiming": "he",
    "identity": "linear",
    "logistic": "sigmoid",
}
KEY_SUGGESTIONS = {
    **dict.fromkeys(["learning_rate", "learningrate", "rate", "eta"], "lr"),
    **dict.fromkeys(["epochs", "steps", "iterations"], "updates"),
    **{"loss": "cost", "layers": "depth", "hidden": "width", "units": "width", "gain": "init.gain"},
}
# These identify a YAML file or the contents of data and code, so no override may set them.
RESERVED_NAMES = ("name", "version", "digest", "_code_")
SCHEMA_KEYS = frozenset(each.key for each in list_settings(RunConfig))


@dataclass(frozen=True, eq=False)
class Selection:
    """The merged YAML files of one option per config group, before any value override.

    Attributes:
        config: The task's settings, without the `hydra` node.
        keys: The dotted keys that `config` has, inner nodes included.
        settable_keys: `keys`, and those of the schema that the files omit.
        choices: The selected option of each group.
        objects: The Python objects of inline options, by group.
        hydra_settings: The `hydra.*` values and `hydra/*` options that the files set.
    """

    config: DictConfig
    keys: set[str]
    settable_keys: set[str]
    choices: dict[str, str | None]
    objects: dict[str, dict[str, Any]]
    hydra_settings: dict[str, Any]


def is_group_override(loader: ConfigLoader, override: Override) -> bool:
    """Return whether `override` selects an option of a config group. A dict merges into one."""
    key = override.key_or_group
    is_group = key in loader.default_options or (
        key not in SCHEMA_KEYS and "." not in key and loader.files.group_exists(key)
    )
    return is_group and not isinstance(override.value(), dict)


def normalize_group_override(loader: ConfigLoader, override: Override) -> Override:
    """Return a group override in the form that Hydra accepts.

    `+group=option` replaces a default, `group=null` deletes an optional group, and the option may
    differ from its file name in case and punctuation.

    Raises:
        UserError: The group has no such option.
    """
    group, value = override.key_or_group, override.value()
    if override.is_delete():
        return override
    if group in loader.default_options:
        override = replace(override, type=OverrideType.CHANGE)
        if value is None and group not in SCHEMA_KEYS:
            return create_deletion(override)
    if isinstance(value, InlineOption):
        return override
    return replace_value(override, _find_option(loader, group, format_value(value)))


def _find_option(loader: ConfigLoader, group: str, name: str) -> str:
    def normalize_spelling(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    name, options = name.removesuffix(".yaml"), loader.files.get_group_options(group)
    if name in options or ("/" in name and loader.files.config_exists(f"{group}/{name}")):
        return name
    options_by_spelling = OPTION_ALIASES | {
        normalize_spelling(option): option for option in options
    }
    if (option := options_by_spelling.get(normalize_spelling(name))) in options:
        return str(option)
    default = loader.files.load_config(f"{group}/{loader.default_options.get(group)}")
    content = ""
    if default and "_target_" in default.config:
        content = ", containing `_target_: your_module.name` and any keyword arguments,"
    raise UserError(
        f"{build_unknown_name_error(group, name, options)}\n"
        f"To add one, write DIR/{group}/NAME.yaml{content} and pass --config-dir DIR."
    )


def compose_selection(loader: ConfigLoader, group_overrides: Sequence[Override]) -> Selection:
    """Merge the files that normalized group overrides select.

    Raises:
        UserError: A file is missing or invalid.
    """
    config, defaults_list = loader.compose_task_config(list_file_overrides(group_overrides))
    choices = defaults_list.overrides.known_choices
    objects: dict[str, dict[str, Any]] = {}
    with translate_errors():
        hydra_settings = flatten_mapping(
            _convert_to_mapping(config.pop("hydra", None)), "hydra."
        ) | {
            group: option
            for group, option in defaults_list.overrides.override_choices.items()
            if group.startswith("hydra/")
        }
        for override in group_overrides:
            if isinstance(option := override.value(), InlineOption):
                config.merge_with({override.key_or_group: option.values})
                objects[override.key_or_group] = option.objects
        for group, name in choices.items():
            if name and group in SCHEMA_KEYS and isinstance(config.get(group), DictConfig):
                config[group].setdefault("name", name)
    OmegaConf.set_struct(config, True)
    values = _convert_to_mapping(config)
    keys = {
        key.rsplit(".", count)[0]
        for key in flatten_mapping(values)
        for count in range(key.count(".") + 1)
    }
    settable_keys = keys | SCHEMA_KEYS - {"init.pretraining"}
    if isinstance(values.get("dataset"), dict):
        settable_keys |= {f"dataset.{key}" for key in list_supported_keys(values["dataset"])}
    return Selection(config, keys, settable_keys, choices, objects, hydra_settings)


def list_file_overrides(group_overrides: Sequence[Override]) -> list[Override]:
    """Return `group_overrides` with each inline option replaced by its base file, or by none."""

    def select_file(override: Override) -> Override:
        option = override.value()
        if not isinstance(option, InlineOption):
            return override
        return replace_value(override, option.base) if option.base else create_deletion(override)

    return [select_file(override) for override in group_overrides]


def build_unknown_key_error(key: str, selection: Selection) -> UserError:
    """Return the error for a key that `selection` does not have."""
    group, _, name = key.partition(".")
    if option := selection.choices.get(key):
        return UserError(f"{key}/{option}.yaml must start with the line `# @package _global_`.")
    groups = {each for each in selection.choices if "/" not in each}
    valid_keys = groups | {
        each
        for each in selection.settable_keys
        if each.partition(".")[0] in SCHEMA_KEYS
        and each.rpartition(".")[-1] not in (*RESERVED_NAMES, "_target_")
    }
    error = build_unknown_name_error("setting", key, valid_keys, KEY_SUGGESTIONS.get(key.lower()))
    if group not in SCHEMA_KEYS or not selection.choices.get(group) or name in RESERVED_NAMES:
        return error
    hint = str(error)
    if key == "dataset.path":
        hint = "For your own data, add dataset=files."
    elif f"{group}._target_" in selection.keys and "." not in name:
        hint = f"To pass a new keyword argument, write +{key}=VALUE.\n{error}"
    return UserError(f"{group}={selection.choices[group]} takes no {key}. {hint}")


def _convert_to_mapping(config: Any) -> dict[str, Any]:
    mapping: Any = OmegaConf.to_container(config) if isinstance(config, DictConfig) else {}
    return dict(mapping)

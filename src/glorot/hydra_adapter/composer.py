"""Compose the config of each job. Hydra applies the overrides, and OmegaConf interpolates."""

import copy
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import get_overrides_dirname
from hydra.core.override_parser.types import Override, OverrideType
from hydra.core.utils import setup_globals
from omegaconf import DictConfig, OmegaConf, open_dict

from glorot.errors import UserError
from glorot.hydra_adapter.loader import REQUIRED_GROUPS, ConfigLoader, translate_errors
from glorot.hydra_adapter.overrides import InlineOption
from glorot.hydra_adapter.selection import (
    SCHEMA_KEYS,
    Selection,
    build_unknown_key_error,
    compose_selection,
    is_group_override,
    list_file_overrides,
)
from glorot.hydra_adapter.settings import (
    DIRECTORY_KEYS,
    HydraSettings,
    check_hydra_settings,
    list_changed_keys,
)

DEFAULT_JOB_NAME = "glorot"
# Arguments of Hydra's `instantiate`. A target always gets plain containers, as a partial call.
INSTANTIATION_KEYS = ("_partial_", "_convert_", "_recursive_")


@dataclass(frozen=True)
class ComposedJob:
    """One job's resolved settings, not yet validated.

    Attributes:
        values: Nested plain values in the layout of conf/config.yaml.
        overrides: The job's overrides, as text by key.
        environment: The variables of `hydra.job.env_set` and `hydra.job.env_copy`.
    """

    values: dict[str, Any]
    overrides: dict[str, str]
    environment: dict[str, str]


class Composer:
    """Composes jobs, merging the files of each selection of options only once.

    Args:
        loader: The source of the YAML files.
        is_multirun: Whether `hydra.sweep.dir` takes precedence over `hydra.run.dir`.
    """

    def __init__(self, loader: ConfigLoader, is_multirun: bool) -> None:
        setup_globals()  # the resolvers ${now:} and ${hydra:}
        self.loader, self._is_multirun = loader, is_multirun
        self._selections: dict[tuple[object, ...], Selection] = {}
        # Shared between jobs, so that ${now:} has one value.
        self._resolver_cache: dict[str, Any] = defaultdict(dict)

    def get_selection(self, overrides: Sequence[Override]) -> Selection:
        """Return the merged files that the group overrides among `overrides` select."""
        groups = [each for each in overrides if is_group_override(self.loader, each)]
        cache_key = tuple(
            each.value() if isinstance(each.value(), InlineOption) else each.input_line
            for each in groups
        )
        if cache_key not in self._selections:
            self._selections[cache_key] = compose_selection(self.loader, groups)
        return self._selections[cache_key]

    def compose_hydra_settings(self, overrides: Sequence[Override]) -> HydraSettings:
        """Return Hydra's own settings under the group overrides among `overrides`."""
        groups = [each for each in overrides if is_group_override(self.loader, each)]
        node = self.loader.compose_hydra_node(list_file_overrides(groups))
        selection = self.get_selection(groups)
        values = selection.hydra_settings | {
            each.key_or_group: each.value() for each in self.loader.hydra_overrides
        }
        changed_keys = list_changed_keys(values)
        if "hydra.job.name" not in changed_keys:
            node.job.name = DEFAULT_JOB_NAME
        settings = HydraSettings(node, changed_keys)
        with translate_errors():
            check_hydra_settings(settings)
            node.runtime.output_dir = self._get_directory_template(settings, overrides)
        return settings

    def _get_directory_template(
        self, settings: HydraSettings, overrides: Sequence[Override]
    ) -> str:
        """Return the interpolation that gives a job's output directory."""
        run_key, sweep_key, subdirectory_key = DIRECTORY_KEYS
        is_multirun = self._is_multirun or settings.is_multirun or settings.node.sweeper.params
        keys = (sweep_key, run_key) if is_multirun else (run_key, sweep_key)
        out_values: list[object] = [self.get_selection(overrides).config._get_node("out")]
        out_values += [each.input_line for each in overrides if each.key_or_group == "out"]
        # out=${hydra:runtime.output_dir} asks for Hydra's timestamped directory.
        default_key = keys[0] if "runtime.output_dir" in str(out_values[-1]) else "out"
        key = next((key for key in keys if key in settings.changed_keys), default_key)
        has_subdirectory = subdirectory_key in settings.changed_keys and key != run_key
        return f"${{{key}}}/${{{subdirectory_key}}}" if has_subdirectory else f"${{{key}}}"

    def compose_job(
        self, overrides: Sequence[Override], hydra_settings: HydraSettings, job_index: int
    ) -> ComposedJob:
        """Apply a job's overrides to its selection, and resolve the interpolations.

        An override of a key that the selection lacks is skipped, unless it starts with +.

        Raises:
            UserError: An override or an interpolation is invalid.
        """
        selection = self.get_selection(overrides)
        overrides = [each for each in overrides if is_applicable(self.loader, each, selection)]
        config = self._apply_overrides(selection, overrides)
        texts = {each.key_or_group: str(each.input_line) for each in overrides}
        values: Any = OmegaConf.to_container(config)
        unresolved_text, environment = str(values), {}
        # Resolving is slow, and most jobs don't need it. The launcher's settings need one job.
        needs_resolving = "${" in unresolved_text or "???" in unresolved_text
        if needs_resolving or hydra_settings.is_job_specific or job_index == 0:
            hydra_settings.attach_to(config)
            with translate_errors(), hydra_settings.activate():
                _set_job_values(hydra_settings.node, selection, overrides, job_index)
                OmegaConf.set_cache(config, self._resolver_cache)
                values = {key: _resolve_node(config[key]) for key in values}
                environment = _resolve_node(hydra_settings.node.job.env_set)
                if hydra_settings.changed_keys.intersection(DIRECTORY_KEYS):
                    directory = str(hydra_settings.node.runtime.output_dir)
                    explicit_out = str(values.get("out")) if "out" in texts else None
                    values["out"] = self._select_output_directory(directory, explicit_out)
                self._resolver_cache = OmegaConf.get_cache(config)
        return ComposedJob(
            _extract_settings(values, selection, unresolved_text), texts, environment
        )

    def _apply_overrides(self, selection: Selection, overrides: Sequence[Override]) -> DictConfig:
        config = copy.deepcopy(selection.config)
        overrides = [each for each in overrides if not is_group_override(self.loader, each)]
        self.loader.apply_overrides(
            [_relax_override(each, selection) for each in overrides], config
        )
        for override in overrides:
            group, _, key = override.key_or_group.partition(".")
            if key == "_target_" and group in selection.choices and not override.is_delete():
                config[group].name = str(override.value()).rpartition(".")[-1]
        return config

    def _select_output_directory(self, hydra_directory: str, explicit_out: str | None) -> str:
        """Return the innermost of the two. An explicit `out` replaces a YAML file's directory."""
        if explicit_out is None or Path(hydra_directory).is_relative_to(explicit_out):
            return hydra_directory
        if not Path(explicit_out).is_relative_to(hydra_directory):
            for override in self.loader.hydra_overrides:
                if override.key_or_group in DIRECTORY_KEYS:
                    raise UserError(f"out={explicit_out} conflicts with {override.input_line}.")
        return explicit_out


def is_applicable(loader: ConfigLoader, override: Override, selection: Selection) -> bool:
    """Return whether `override` adds a key, or names one that exists under `selection`."""
    key = re.sub(r"\.\d+$", "", override.key_or_group)  # an element of a list
    if override.is_add() or override.is_force_add() or is_group_override(loader, override):
        return True
    return key in (selection.keys if override.is_delete() else selection.settable_keys)


def _relax_override(override: Override, selection: Selection) -> Override:
    """Let +key replace a value, and let any override set a schema key that the files omit."""
    if override.is_add() or not (override.is_delete() or override.key_or_group in selection.keys):
        return replace(override, type=OverrideType.FORCE_ADD)
    return override


def _set_job_values(
    node: DictConfig, selection: Selection, overrides: Sequence[Override], job_index: int
) -> None:
    """Set the values in `node` that Hydra provides per job."""
    options = node.job.config.override_dirname
    node.job.num = node.job.id = job_index
    node.job.override_dirname = get_overrides_dirname(
        list(overrides), options.exclude_keys, options.item_sep, options.kv_sep
    ).replace("${", r"\${")
    with open_dict(node.runtime.choices):
        for group, option in selection.choices.items():
            if not group.startswith("hydra/"):
                node.runtime.choices[group] = option


def _resolve_node(value: Any) -> Any:
    if OmegaConf.is_config(value):
        return OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
    return value


def _extract_settings(
    values: dict[str, Any], selection: Selection, unresolved_text: str
) -> dict[str, Any]:
    """Return resolved `values` without helper variables, and with the selection's objects."""
    settings = {}
    for key, value in values.items():
        if key in SCHEMA_KEYS and isinstance(value, dict):
            settings[key] = _remove_instantiation_keys(key, value) | selection.objects.get(key, {})
        elif key in SCHEMA_KEYS:
            settings[key] = value
        elif not re.search(rf"\$\{{\.*{re.escape(str(key))}\b", unresolved_text):
            raise build_unknown_key_error(str(key), selection)  # no interpolation uses it
    _check_groups(settings, selection)
    return settings


def _check_groups(values: dict[str, Any], selection: Selection) -> None:
    for group in dict.fromkeys([*REQUIRED_GROUPS, *selection.choices]):
        node = values.get(group)
        if isinstance(node, str):
            raise UserError(
                f"A YAML file sets `{group}: {node}`, but {group} is a config group. Write "
                f"`defaults: [{{override /{group}: {node}}}]`."
            )
        if group in REQUIRED_GROUPS and not (isinstance(node, dict) and "name" in node):
            raise UserError(f"{group} is required, and the config selects no file for it.")


def _remove_instantiation_keys(group: str, values: dict[str, Any]) -> dict[str, Any]:
    for key, value in values.items():
        if key == "_args_" or (isinstance(value, dict) and "_target_" in value):
            raise UserError(
                f"{group}.{key} is not supported: a _target_ takes plain keyword arguments."
            )
    return {key: value for key, value in values.items() if key not in INSTANTIATION_KEYS}

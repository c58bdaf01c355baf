"""Hydra's config loader on conf/ and a user's config directory, with each file read once."""

import copy
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import (
    CachingConfigRepository,
    ConfigRepository,
    IConfigRepository,
)
from hydra._internal.defaults_list import DefaultsList, create_defaults_list
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.default_element import ConfigDefault, GroupDefault, ResultDefault
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override, OverrideType
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.types import RunMode
from omegaconf import Container, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from glorot.errors import UserError, build_unknown_name_error
from glorot.utils import paths

DEFAULT_CONFIG_NAME = "config"
DEFAULT_LAUNCHER = "joblib"
REQUIRED_GROUPS = ("activation", "init", "cost", "dataset")
EXTRAS_BY_PLUGIN = {"submitit": "slurm", "optuna": "optuna"}


class ConfigLoader(ConfigLoaderImpl):
    """Composes configs without reading or leaving global Hydra state.

    Args:
        config_directory: A directory laid out like conf/, whose files take precedence.
        config_name: The primary config.
        hydra_overrides: The overrides of Hydra's own settings, such as `hydra.searchpath`.
    """

    def __init__(
        self,
        config_directory: str | os.PathLike[str] | None,
        config_name: str | None,
        hydra_overrides: Sequence[Override],
    ) -> None:
        search_path = create_config_search_path(str(paths.CONFIG_DIRECTORY))
        if config_directory is not None:
            directory = Path(config_directory).expanduser().resolve()
            if not directory.is_dir():
                raise UserError(f"The config directory {config_directory} does not exist.")
            search_path.prepend("user", f"file://{directory}")
        super().__init__(search_path)
        self.config_name = (config_name or DEFAULT_CONFIG_NAME).removesuffix(".yaml")
        self.hydra_overrides = [
            replace(each, type=OverrideType.CHANGE)
            if each.is_add() and each.key_or_group in ("hydra/launcher", "hydra/sweeper")
            else each
            for each in hydra_overrides
        ]
        self.files = CachingConfigRepository(_Repository(search_path, self.config_name))
        self._task_configs: dict[str, tuple[DictConfig, DefaultsList]] = {}
        self._hydra_nodes: dict[str, DictConfig] = {}
        with translate_errors():
            self._process_config_searchpath(self.config_name, self.hydra_overrides, self.files)

    @cached_property
    def default_options(self) -> dict[str, str | None]:
        """The option that the primary config selects for each config group."""
        return self._build_defaults_list([], skip_missing=True).overrides.known_choices

    def _build_defaults_list(
        self, group_overrides: Sequence[Override], skip_missing: bool = False
    ) -> DefaultsList:
        """Return the files that `group_overrides` select, in merge order."""
        overrides = [*group_overrides, *self.hydra_overrides]
        with translate_errors():
            return create_defaults_list(self.files, self.config_name, overrides, True, skip_missing)

    def compose_task_config(
        self, group_overrides: Sequence[Override]
    ) -> tuple[DictConfig, DefaultsList]:
        """Merge the selected files except Hydra's own, which would take most of the time."""
        cache_key = _get_cache_key(group_overrides)
        if cache_key not in self._task_configs:
            defaults_list = self._build_defaults_list(group_overrides)
            files = [
                d for d in defaults_list.defaults if not str(d.config_path).startswith("hydra/")
            ]
            with translate_errors():
                config = self._compose_config_from_defaults_list(files, self.files)
            self._task_configs[cache_key] = config, defaults_list
        config, defaults_list = self._task_configs[cache_key]
        return copy.deepcopy(config), defaults_list

    def compose_hydra_node(self, group_overrides: Sequence[Override]) -> DictConfig:
        """Return the complete `hydra` node, with `hydra_overrides` applied."""
        cache_key = _get_cache_key(group_overrides)
        if cache_key not in self._hydra_nodes or self._hydra_nodes[cache_key].job.env_copy:
            overrides: Any = [*group_overrides, *self.hydra_overrides]
            try:
                with translate_errors():
                    config = self._load_configuration_impl(
                        self.config_name, overrides, RunMode.MULTIRUN
                    )
            except KeyError as error:
                raise UserError(f"hydra.job.env_copy: the variable {error} is not set.") from error
            self._hydra_nodes[cache_key] = config.hydra
        node = copy.deepcopy(self._hydra_nodes[cache_key])
        node.runtime.cwd = str(Path.cwd())
        return node

    def _parse_overrides_and_create_caching_repo(
        self, config_name: str | None, overrides: Any
    ) -> tuple[list[Override], CachingConfigRepository]:
        # Called by the base class. The overrides are parsed already, and the cache is shared.
        return overrides, self.files

    def _load_single_config(self, default: ResultDefault, repo: IConfigRepository) -> ConfigResult:
        # Merging modifies the loaded nodes, which the shared cache must not see.
        result = super()._load_single_config(default, repo)
        return replace(result, config=copy.deepcopy(result.config))

    @classmethod
    def apply_overrides(cls, overrides: Sequence[Override], config: DictConfig) -> None:
        """Apply value overrides to `config` in place."""
        with translate_errors():
            cls._apply_overrides_to_config(list(overrides), config)


def create_loader(
    config_directory: str | os.PathLike[str] | None,
    config_name: str | None,
    hydra_overrides: Sequence[Override],
) -> ConfigLoader:
    """Return a loader. That of conf/ alone is reused for as long as its files are unchanged."""
    if config_directory is not None or config_name or hydra_overrides:
        return ConfigLoader(config_directory, config_name, hydra_overrides)
    files = paths.CONFIG_DIRECTORY.rglob("*.yaml")
    return _get_default_loader(frozenset((file, file.read_bytes()) for file in files))


@lru_cache(maxsize=1)
def _get_default_loader(_file_contents: frozenset[tuple[Path, bytes]]) -> ConfigLoader:
    return ConfigLoader(None, None, [])


def _get_cache_key(overrides: Sequence[Override]) -> str:
    return str([(each.type, each.get_key_element(), each.value()) for each in overrides])


class _Repository(ConfigRepository):
    """Supplies this package's defaults, and skips another project's config.yaml."""

    def __init__(self, search_path: ConfigSearchPath, config_name: str) -> None:
        super().__init__(search_path)
        self.config_name = config_name

    def load_config(self, config_path: str) -> ConfigResult | None:
        try:
            result = super().load_config(config_path)
        except (yaml.YAMLError, UnicodeError, OSError) as error:
            raise UserError(f"Can't read the config file {config_path}.yaml: {error}") from error
        if result is None or result.defaults_list is None:
            return result
        defaults = result.defaults_list
        if config_path == "hydra/config":
            # An `override` in the primary config would take precedence over a preset's launcher.
            for default in defaults:
                if isinstance(default, GroupDefault) and default.group == "launcher":
                    default.value = DEFAULT_LAUNCHER
        elif config_path == self.config_name and not _has_required_groups(result.config):
            # A primary config that selects no files extends conf/config.yaml.
            overrides = [default for default in defaults if default.is_override()]
            if all(default.is_override() or default.is_self() for default in defaults):
                base, itself = ConfigDefault(path=DEFAULT_CONFIG_NAME), ConfigDefault(path="_self_")
                result.defaults_list = [base, itself, *overrides]
        return result

    def _find_object_source(
        self, config_path: str, object_type: ObjectType | None
    ) -> ConfigSource | None:
        source = super()._find_object_source(config_path, object_type)
        is_user_config = config_path == DEFAULT_CONFIG_NAME and source and source.provider == "user"
        if (
            source
            and is_user_config
            and not _has_required_groups(source.load_config(config_path).config)
        ):
            return next(each for each in self.sources if each.provider == "main")
        return source


def _has_required_groups(config: Container) -> bool:
    """Return whether `config` has all of REQUIRED_GROUPS, as nodes or in its defaults list."""
    content: Any = OmegaConf.to_container(config)
    if not isinstance(content, dict):
        return False
    defaults = content.get("defaults")
    keys = {key for key, value in content.items() if isinstance(value, dict) and "name" in value}
    for entry in defaults if isinstance(defaults, list) else []:
        keys.update(entry if isinstance(entry, dict) else ())
    return keys.issuperset(REQUIRED_GROUPS)


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raise the errors of Hydra and OmegaConf as UserError."""
    try:
        yield
    except UserError:
        raise
    except MissingConfigException as error:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        for plugin, extra in EXTRAS_BY_PLUGIN.items():
            if group in ("hydra/launcher", "hydra/sweeper") and option.startswith(plugin):
                message = f"{group}={option} needs an extra: pip install 'glorot[{extra}]'"
                raise UserError(message) from error
        if group and error.options:
            raise build_unknown_name_error(group, option, error.options) from error
        raise UserError(str(error).partition("Config search path")[0].strip()) from error
    except OmegaConfBaseException as error:
        key = error.full_key or "Invalid config"
        raise UserError(f"{key}: {str(error).splitlines()[0]}") from error
    except (HydraException, ValueError) as error:
        cause = str(error.__cause__ or "").partition("\n")[0]
        raise UserError(f"{error} {cause}".strip()) from error

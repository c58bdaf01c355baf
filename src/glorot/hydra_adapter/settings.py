"""Hydra's own settings (`hydra.*` and `hydra/*`): each takes effect or is rejected by name."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatch
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, flag_override

from glorot.errors import UserError

DIRECTORY_KEYS = ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")
LAUNCH_PATTERNS = ("hydra[./]launcher*", "hydra[./]sweeper*", "hydra.job.env_*", "hydra.job.chdir")
OTHER_PATTERNS = ("hydra.mode", "hydra.searchpath", "hydra.job.name", "hydra.job.config*")
# Values that describe what happens anyway. Any other value of these keys has to take effect.
NEUTRAL_VALUES: dict[str, tuple[Any, ...]] = {
    "hydra/launcher": ("joblib",),
    "hydra/sweeper": ("basic",),
    "hydra/job_logging": ("none", "disabled"),
    "hydra/hydra_logging": ("none", "disabled"),
    "hydra.output_subdir": (None,),
    "hydra.job.chdir": (False,),
    "hydra.sweep.subdir": (".",),
    "hydra.verbose": (False,),
}
# The joblib launcher always uses the loky backend, and a run is a single process.
FIXED_LAUNCHER_VALUES = {
    "backend": (None, "loky"),
    "prefer": ("processes",),
    "require": (None,),
    "nodes": (1,),
    "tasks_per_node": (1,),
}


class LauncherKind(Enum):
    """Where and how a launcher runs jobs."""

    SEQUENTIAL = auto()
    JOBLIB = auto()
    SUBMITIT = auto()
    OTHER = auto()  # a third-party plugin, whose jobs are assumed to run on other machines


LAUNCHER_KINDS = {
    "BasicLauncher": LauncherKind.SEQUENTIAL,
    "JoblibLauncher": LauncherKind.JOBLIB,
    "SlurmLauncher": LauncherKind.SUBMITIT,
    "LocalLauncher": LauncherKind.SUBMITIT,
}


@dataclass(frozen=True, eq=False)
class HydraSettings:
    """The composed `hydra` node.

    Attributes:
        node: All of Hydra's settings. Its parent is the config of one of the jobs.
        changed_keys: The keys that a YAML file or an override set to a non-neutral value.
    """

    node: DictConfig
    changed_keys: frozenset[str]

    @property
    def launcher_kind(self) -> LauncherKind:
        return LAUNCHER_KINDS.get(self.node.launcher._target_.split(".")[-1], LauncherKind.OTHER)

    @property
    def is_local(self) -> bool:
        """Whether the jobs share this machine's cores and devices."""
        return self.launcher_kind in (LauncherKind.SEQUENTIAL, LauncherKind.JOBLIB)

    @property
    def requested_worker_count(self) -> int:
        """The local launcher's `n_jobs`, which may be negative as in joblib."""
        return int(self.node.launcher.get("n_jobs", 1))

    @property
    def changes_directory(self) -> bool:
        return bool(self.node.job.chdir)

    @property
    def uses_optuna(self) -> bool:
        return bool(self.node.sweeper._target_.endswith(".OptunaSweeper"))

    @property
    def is_multirun(self) -> bool:
        return bool(self.node.mode is RunMode.MULTIRUN)

    @property
    def forbids_sweep(self) -> bool:
        return bool(self.node.mode is RunMode.RUN)

    @property
    def launch_keys(self) -> list[str]:
        """The changed keys that take effect only if a launcher runs the jobs."""
        return sorted(key for key in self.changed_keys if _matches_any(key, LAUNCH_PATTERNS))

    @property
    def is_job_specific(self) -> bool:
        """Whether a job's output directory or environment comes from these settings."""
        return any(
            _matches_any(key, (*DIRECTORY_KEYS, "hydra.job.env_*")) for key in self.changed_keys
        )

    def format_yaml(self) -> str:
        return OmegaConf.to_yaml({"hydra": OmegaConf.to_container(self.node, enum_to_str=True)})

    def attach_to(self, config: DictConfig) -> None:
        """Move `node` into a job's `config`, so that each can interpolate the other's values."""
        with flag_override(config, ["struct", "no_deepcopy_set_nodes"], [False, True]):
            config.hydra = self.node

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make the resolver ${hydra:} read `node`, and restore Hydra's global state on exit."""
        previous_config = HydraConfig.instance().cfg
        HydraConfig.instance().cfg = cast(Any, self.node._get_root())
        try:
            yield
        finally:
            HydraConfig.instance().cfg = previous_config


def list_changed_keys(values: Mapping[str, Any]) -> frozenset[str]:
    """Return the keys of `values` that are not set to a neutral value."""
    return frozenset(key for key in values if values[key] not in NEUTRAL_VALUES.get(key, ()))


def check_hydra_settings(settings: HydraSettings) -> None:
    """Raise a UserError that names a setting that would have no effect."""
    for key in sorted(settings.changed_keys):
        if not _matches_any(key, (*DIRECTORY_KEYS, *LAUNCH_PATTERNS, *OTHER_PATTERNS)):
            raise UserError(
                f"{key} is not supported: glorot writes its own run directories, logs and help."
            )
    launcher, sweeper = settings.node.launcher, settings.node.sweeper
    for name, plugin in (("launcher", launcher), ("sweeper", sweeper)):
        if not (isinstance(plugin, DictConfig) and isinstance(plugin.get("_target_"), str)):
            raise UserError(f"hydra.{name} is not a plugin's config. Write hydra/{name}=NAME.")
    for name, accepted_values in FIXED_LAUNCHER_VALUES.items():
        value = launcher.get(name, accepted_values[0])
        if value not in accepted_values and settings.launcher_kind is not LauncherKind.OTHER:
            raise UserError(
                f"hydra.launcher.{name}={value} is not supported: a run is one process."
            )
    for key in ("launcher.n_jobs", "sweeper.n_jobs", "sweeper.n_trials", "sweeper.max_batch_size"):
        count = OmegaConf.select(settings.node, key)
        if count == 0 or (count is not None and count < 0 and key != "launcher.n_jobs"):
            raise UserError(f"hydra.{key}={count}: expected a positive integer.")
    if not (settings.uses_optuna or sweeper._target_.endswith(".BasicSweeper")):
        raise UserError(f"hydra/sweeper: {sweeper._target_} is not supported. Use basic or optuna.")
    direction = sweeper.get("direction", "minimize")
    if getattr(direction, "name", direction) != "minimize":
        raise UserError("hydra.sweeper.direction must be minimize: the objective is an error rate.")


def _matches_any(key: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(key, pattern) for pattern in patterns)

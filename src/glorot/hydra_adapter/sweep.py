"""Expand overrides and a preset's `hydra.sweeper.params` into the jobs of a sweep."""

import itertools
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf

from glorot.errors import UserError
from glorot.hydra_adapter.composer import ComposedJob, Composer, is_applicable
from glorot.hydra_adapter.loader import ConfigLoader, create_loader
from glorot.hydra_adapter.overrides import check_job_count, expand_override, parse_override
from glorot.hydra_adapter.selection import (
    RESERVED_NAMES,
    Selection,
    build_unknown_key_error,
    is_group_override,
    normalize_group_override,
)
from glorot.hydra_adapter.settings import HydraSettings

PRESET_GROUP = "experiment"
PARAMS_KEY = "hydra.sweeper.params"


@dataclass(frozen=True, eq=False)
class Axis:
    """An override as it was given, and one normalized override for each of its values."""

    source: Override
    overrides: list[Override]


@dataclass(frozen=True)
class Sweep:
    """The jobs that a list of overrides describes.

    Attributes:
        jobs: Every combination of the swept values. Under Optuna, which samples its own jobs, a
            few that cover each choice and each bound of the search space, for validation.
        axes: The overrides of the last preset, its own included.
        hydra_settings: The launcher's and the sweeper's settings.
        composer: Composes further jobs from the same file contents.
    """

    jobs: list[ComposedJob]
    axes: list[Axis]
    hydra_settings: HydraSettings
    composer: Composer


def compose_sweep(
    overrides: Sequence[Override],
    config_directory: str | os.PathLike[str] | None = None,
    config_name: str | None = None,
    is_multirun: bool = False,
) -> Sweep:
    """Compose every job that `overrides` describe. They take precedence over a preset's values.

    Args:
        overrides: Overrides of the task's and of Hydra's settings. The last one of a key applies.
        config_directory: A directory with more YAML files, laid out like conf/.
        config_name: The primary config, if not conf/config.yaml.
        is_multirun: Whether the user asked for a sweep, even of one job.

    Raises:
        UserError: An override or a YAML file is invalid, or would have no effect.
    """
    hydra_overrides = [each for each in overrides if each.is_hydra_override()]
    # Hydra's dict syntax merges into a group, so it does not replace `group=option`.
    task_overrides = {
        (each.key_or_group, each.package, isinstance(each.value(), dict)): each
        for each in overrides
        if not each.is_hydra_override()
    }
    is_multirun |= any(each.is_sweep_override() for each in overrides)
    loader = create_loader(config_directory, config_name, hydra_overrides)
    composer = Composer(loader, is_multirun)
    user_axes = [build_axis(loader, each) for each in task_overrides.values()]

    jobs: list[tuple[Sequence[Override], HydraSettings]] = []
    for preset_axes in _split_by_preset(user_axes):
        fixed_overrides = [axis.overrides[0] for axis in preset_axes if len(axis.overrides) == 1]
        settings = composer.compose_hydra_settings(fixed_overrides)
        axes = [*_build_parameter_axes(loader, settings, user_axes), *preset_axes]
        if settings.uses_optuna and jobs:
            raise UserError(f"hydra/sweeper=optuna takes one {PRESET_GROUP} at a time.")
        combinations = _list_combinations(axes, settings, len(jobs))
        _check_hydra_settings_match(composer, fixed_overrides, combinations)
        if jobs:
            _check_hydra_settings_match(composer, jobs[0][0], combinations[:1], (PARAMS_KEY,))
        jobs += [(combination, settings) for combination in combinations]
    _check_keys(composer, (job_overrides for job_overrides, _ in jobs))
    composed_jobs = [composer.compose_job(*job, index) for index, job in enumerate(jobs)]
    return Sweep(composed_jobs, axes, jobs[0][1], composer)


def build_axis(loader: ConfigLoader, override: Override) -> Axis:
    """Enumerate the values of `override`, and check those of a config group."""
    if not is_group_override(loader, override):
        return Axis(override, expand_override(override, []))
    overrides = expand_override(override, loader.files.get_group_options(override.key_or_group))
    return Axis(override, [normalize_group_override(loader, each) for each in overrides])


def _split_by_preset(axes: list[Axis]) -> list[list[Axis]]:
    """Return `axes` once per preset, since each preset sweeps parameters of its own."""
    other_axes = [axis for axis in axes if axis.source.key_or_group != PRESET_GROUP]
    presets = [each for axis in axes if axis not in other_axes for each in axis.overrides]
    return [[Axis(preset, [preset]), *other_axes] for preset in presets] or [axes]


def _build_parameter_axes(
    loader: ConfigLoader, settings: HydraSettings, user_axes: list[Axis]
) -> list[Axis]:
    parameters = settings.node.sweeper.params
    texts = OmegaConf.to_container(parameters) if parameters else {}
    assert isinstance(texts, dict)
    overrides = [parse_override(f"{key!s}={text}") for key, text in texts.items()]
    user_keys = {axis.source.key_or_group for axis in user_axes}
    return [build_axis(loader, each) for each in overrides if each.key_or_group not in user_keys]


def _list_combinations(
    axes: list[Axis], settings: HydraSettings, previous_count: int
) -> list[Sequence[Override]]:
    if settings.uses_optuna:
        count = max((len(axis.overrides) for axis in axes), default=1)
        return [
            [axis.overrides[index % len(axis.overrides)] for axis in axes] for index in range(count)
        ]
    for axis in axes:
        if axis.source.is_interval_sweep():
            raise UserError(
                f"{axis.source.input_line} needs hydra/sweeper=optuna. For a grid, use a comma "
                "list or range(start,stop,step)."
            )
    check_job_count(previous_count + math.prod(len(axis.overrides) for axis in axes))
    return list(itertools.product(*(axis.overrides for axis in axes)))


def _check_hydra_settings_match(
    composer: Composer,
    reference_overrides: Sequence[Override],
    jobs: Iterable[Sequence[Override]],
    ignored_prefixes: tuple[str, ...] = (),
) -> None:
    """Reject a swept option whose file sets Hydra's settings, which apply to the whole sweep."""
    expected = composer.get_selection(reference_overrides).hydra_settings
    for selection in dict.fromkeys(map(composer.get_selection, jobs)):
        actual = selection.hydra_settings
        for key in expected | actual:
            if expected.get(key) != actual.get(key) and not key.startswith(ignored_prefixes):
                raise UserError(
                    f"The YAML files of this sweep's jobs set different values of {key}, which "
                    "applies to a whole sweep. Run them as separate commands."
                )


def _check_keys(composer: Composer, jobs: Iterable[Sequence[Override]]) -> None:
    """Reject an override that applies to no job. One that applies to some is given to those."""
    applied_keys: set[str] = set()
    unapplied: dict[str, Selection] = {}
    for overrides in jobs:
        selection = composer.get_selection(overrides)
        for override in overrides:
            key = override.key_or_group
            is_reserved = key.rpartition(".")[-1] in RESERVED_NAMES
            if is_applicable(composer.loader, override, selection) and not is_reserved:
                applied_keys.add(key)
            else:
                unapplied[key] = selection
    for key, selection in unapplied.items():
        if key not in applied_keys:
            raise build_unknown_key_error(key, selection)

"""From a user's overrides to the validated config of every job."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from glorot.config.fields import list_settings
from glorot.config.schema import RunConfig, RuntimeConfig
from glorot.errors import UserError
from glorot.hydra_adapter.composer import ComposedJob
from glorot.hydra_adapter.overrides import Override
from glorot.hydra_adapter.sweep import Sweep, compose_sweep
from glorot.launch.resolution import ConfigResolver
from glorot.utils.paths import add_import_directory

# Jobs that differ only in these settings would write to the same run directory.
SHARED_RUN_SETTINGS = [s for s in list_settings(RuntimeConfig) if s.key not in ("updates", "out")]


@dataclass(frozen=True)
class Job:
    """One combination of a sweep's values.

    Attributes:
        config: The validated settings.
        overrides: The overrides that produced them, for logs.
        environment: Environment variables to set while the job runs.
    """

    config: RunConfig
    overrides: tuple[str, ...]
    environment: dict[str, str]


@dataclass(frozen=True)
class Request:
    """What a command or an API call asks for.

    Attributes:
        jobs: The validated jobs; under Optuna, samples that cover the search space.
        is_sweep: Whether a launcher has to run the jobs, even if there is only one.
        sweep: The composed jobs and Hydra's settings.
        resolver: Resolves further jobs of the same sweep.
    """

    jobs: list[Job]
    is_sweep: bool
    sweep: Sweep
    resolver: ConfigResolver

    @property
    def configs(self) -> list[RunConfig]:
        return [job.config for job in self.jobs]


def build_request(
    overrides: Sequence[Override],
    config_directory: str | os.PathLike[str] | None = None,
    config_name: str | None = None,
    is_multirun: bool = False,
) -> Request:
    """Compose and validate every job, without importing torch.

    Args:
        overrides: Overrides of the task's and of Hydra's settings.
        config_directory: A directory with more YAML files, laid out like conf/.
        config_name: The primary config, if not conf/config.yaml.
        is_multirun: Whether the user asked for a sweep, even of one job.

    Raises:
        UserError: A setting is invalid, or would have no effect.
    """
    sweep = compose_sweep(overrides, config_directory, config_name, is_multirun)
    add_import_directory(Path.cwd())
    if config_directory is not None:
        add_import_directory(Path(config_directory).expanduser().resolve())
    resolver, settings = ConfigResolver(), sweep.hydra_settings
    jobs = [resolve_job(resolver, job) for job in sweep.jobs]
    _check_runs_are_separate([job.config for job in jobs], settings.uses_optuna)
    is_sweep = is_multirun or len(jobs) > 1 or settings.is_multirun or bool(settings.launch_keys)
    if len(jobs) > 1 and settings.forbids_sweep:
        raise UserError(f"hydra.mode=RUN conflicts with a sweep of {len(jobs)} jobs.")
    return Request(jobs, is_sweep, sweep, resolver)


def resolve_job(resolver: ConfigResolver, job: ComposedJob) -> Job:
    """Validate a composed job."""
    return Job(resolver.resolve(job), tuple(job.overrides.values()), job.environment)


def _check_runs_are_separate(configs: list[RunConfig], is_sampled: bool) -> None:
    for setting in SHARED_RUN_SETTINGS:
        if len({getattr(config, setting.attribute) for config in configs}) > 1:
            values: dict[Path | None, object] = {}
            for config in configs:
                value = getattr(config, setting.attribute)
                if values.setdefault(None if is_sampled else config.run_directory, value) != value:
                    raise UserError(
                        f"Values of {setting.key} don't make separate runs: it is not part of a "
                        "run's identity. To compare them, give each its own directory: "
                        f"'out=results/${{{setting.key}}}'."
                    )

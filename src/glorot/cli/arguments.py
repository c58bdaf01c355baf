"""Arguments that several commands share."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from glorot.config.schema import RunConfig, RuntimeConfig
from glorot.errors import UserError

if TYPE_CHECKING:
    from glorot.launch.request import Request


def add_directories_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directories",
        nargs="*",
        type=Path,
        default=[Path(RuntimeConfig.output_directory)],
        metavar="DIR",
        help=f"searched recursively for runs (default: {RuntimeConfig.output_directory})",
    )


def add_override_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `overrides` and Hydra's flags --multirun, --config-dir and --config-name."""
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep the comma lists")
    parser.add_argument(
        "-cd",
        "--config-dir",
        "-cp",
        "--config-path",
        metavar="DIR",
        help="a directory of more YAML files, like conf/",
    )
    parser.add_argument(
        "-cn", "--config-name", metavar="NAME", help="a primary config in DIR, not config.yaml"
    )


def parse_request(arguments: argparse.Namespace, overrides: Sequence[str]) -> "Request":
    """Compose and validate the jobs that `overrides` and the flags in `arguments` describe."""
    from glorot.hydra_adapter.overrides import parse_override
    from glorot.launch.request import build_request

    return build_request(
        [parse_override(override) for override in overrides],
        arguments.config_dir,
        arguments.config_name,
        arguments.multirun,
    )


def resolve_configs(arguments: argparse.Namespace, overrides: Sequence[str]) -> list[RunConfig]:
    """Return the config of each job, for a command that launches none."""
    for override in overrides:
        if override.lstrip("+~").startswith(("hydra/", "hydra.launcher", "hydra.sweeper")):
            raise UserError(f"{override} has no effect: {arguments.program} launches no jobs.")
    return parse_request(arguments, overrides).configs

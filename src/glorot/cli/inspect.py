"""`glorot inspect`: diagnose configs at initialization, or runs at their last update."""

import argparse
from pathlib import Path

from glorot.cli.arguments import add_override_arguments, resolve_configs
from glorot.errors import UserError

MAX_NETWORK_COUNT = 24
EPILOG = """\
Takes the settings of `glorot run`, or run directories. Comma lists are compared side by side.

examples:
  glorot inspect activation=tanh init=standard,normalized
  glorot inspect activation=relu init=he depth=20
  glorot inspect results/local/runs/shapeset-tanh-normalized-*
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the overrides, among which are the run directories."""
    add_override_arguments(parser)
    parser.epilog = EPILOG


def run_command(arguments: argparse.Namespace) -> None:
    """Print a table and a diagnosis for each network, and write the figures."""
    paths = [
        x for x in arguments.overrides if x[:1] not in "-~" and ("=" not in x or Path(x).is_dir())
    ]
    overrides = [x for x in arguments.overrides if x not in paths]
    configs = resolve_configs(arguments, overrides)
    output_directory = Path(configs[0].output_directory, "inspect")
    if paths and all(override.startswith("out=") for override in overrides):
        configs = []
    # The learning rate makes no difference before training.
    configs = list({config.compute_hash("lr"): config for config in configs}.values())
    if len(configs) + len(paths) > MAX_NETWORK_COUNT:
        raise UserError(f"inspect compares at most {MAX_NETWORK_COUNT} networks at a time.")
    if any(config.pretraining for config in configs):
        raise UserError(
            "init=pretrained needs training. Run it with updates=0, and inspect the run."
        )

    from glorot.cli.inspect_networks import report_networks
    from glorot.launch.single import check_writable

    check_writable(str(output_directory))
    report_networks(configs, [Path(path) for path in paths], output_directory)

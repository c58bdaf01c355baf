"""`glorot run`: train one run or a sweep, and print the results."""

import argparse
import logging
import shlex
from typing import TYPE_CHECKING

from glorot.cli.arguments import add_override_arguments, parse_request
from glorot.cli.help import format_settings_help
from glorot.errors import UserError
from glorot.storage.layout import RunStatus

if TYPE_CHECKING:
    from glorot.launch.request import Request
    from glorot.storage.run import Run

logger = logging.getLogger(__name__)
EXAMPLES = (
    "activation=softsign init=normalized",
    "-m activation=sigmoid,tanh,softsign init=standard,normalized",
    "-m experiment=demo",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_override_arguments(parser)
    parser.add_argument(
        "-c",
        "--cfg",
        nargs="?",
        const="job",
        metavar="job|hydra",
        help="print each job's resolved settings, or Hydra's, and exit",
    )
    parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)  # always on
    examples = "".join(f"\n  {parser.prog} {example}" for example in EXAMPLES)
    parser.epilog = f"{format_settings_help()}\n\nexamples:{examples}"


def run_command(arguments: argparse.Namespace) -> int:
    if arguments.cfg not in (None, "job", "hydra"):
        if "=" not in arguments.cfg and not arguments.cfg.startswith("~"):
            raise UserError(f"--cfg {arguments.cfg}: expected job or hydra.")
        # argparse took the override after --cfg as its value.
        arguments.overrides, arguments.cfg = [arguments.cfg, *arguments.overrides], "job"
    if arguments.cfg:
        _print_configs(arguments)
        return 0
    request = parse_request(arguments, arguments.overrides)
    return _run_sweep(request, arguments) if request.is_sweep else _run_single(request, arguments)


def _print_configs(arguments: argparse.Namespace) -> None:
    import yaml

    from glorot.utils.console import suppress_output

    with suppress_output():  # stdout must be valid YAML
        request = parse_request(arguments, arguments.overrides)
    if arguments.cfg == "hydra":
        print(request.sweep.hydra_settings.format_yaml(), end="")
    else:
        mappings = (config.to_mapping() for config in request.configs)
        print(yaml.dump_all(mappings, Dumper=yaml.CSafeDumper, sort_keys=False), end="")


def _run_single(request: "Request", arguments: argparse.Namespace) -> int:
    from glorot.analysis.paper import FULL_UPDATE_COUNT
    from glorot.launch.single import run_with_progress

    (config,) = request.configs
    run = run_with_progress(config)
    logger.info(
        "\n".join(["", *_describe_result(run), f"Plots and results: {config.run_directory}"])
    )
    can_extend = run.status == RunStatus.FINISHED and not config.schedule.horizon
    if can_extend and config.dataset.is_infinite and run.updates < FULL_UPDATE_COUNT:
        command = _format_command(arguments, lr=config.learning_rate, updates="2.5e6")
        logger.info(f"Extend it to the paper's full length:\n  {command}")
    return 0


def _describe_result(run: "Run") -> list[str]:
    from glorot.report.text import format_paper_reference

    if run.status == RunStatus.DIVERGED:
        key = "init.pretraining.lr" if run.config.pretraining and not run.measured_updates else "lr"
        return [f"The run {run.outcome}: a loss or weight is no longer finite. Try a lower {key}."]
    result = run.get_result(run.updates)
    error_line = f"Test error after {run.updates:,} updates: {result.test_error:.2f}%"
    if not run.config.dataset.is_infinite:
        error_line += f" (at the best validation point, update {result.update:,})"
    return [error_line, f"Chance: {run.summary['chance_error']:.1f}%", *format_paper_reference(run)]


def _run_sweep(request: "Request", arguments: argparse.Namespace) -> int:
    from glorot.launch.sweep import run_sweep

    result = run_sweep(request)
    if result.runs:
        from glorot.report.build import write_report
        from glorot.report.text import format_comparison

        longest_runs = {directory: run for (directory, _), run in sorted(result.runs.items())}
        update_counts = sorted({update_count for _, update_count in result.runs})
        logger.info(f"\n{format_comparison(list(longest_runs.values()), update_counts)}\n")
        output_directories = dict.fromkeys(directory.parents[1] for directory, _ in result.runs)
        logger.info(f"Report: {write_report(list(output_directories))}")
    if not result.failures:
        return 0
    learning_rates = {config.learning_rate for config in request.configs}
    command = _format_command(
        arguments, **({"lr": learning_rates.pop()} if len(learning_rates) == 1 else {})
    )
    logger.info(f"\nThe sweep is incomplete. This continues it:\n  {command}")
    return 1


def _format_command(arguments: argparse.Namespace, **changes: object) -> str:
    """Return the user's command, with the overrides in `changes` replaced or added."""
    parts = ["-m"] if arguments.multirun else []
    parts += ["--config-dir", arguments.config_dir] if arguments.config_dir else []
    parts += ["--config-name", arguments.config_name] if arguments.config_name else []
    replaced_keys = {*changes, "optimizer.lr"} if "lr" in changes else set(changes)
    parts += [
        o for o in arguments.overrides if o.lstrip("+").partition("=")[0] not in replaced_keys
    ]
    parts += [f"{key}={value}" for key, value in changes.items()]
    return f"{arguments.program} {shlex.join(parts)}".strip()

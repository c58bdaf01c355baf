"""The command line. Each command is a module with `add_arguments` and `run_command`.

Those modules import slow libraries (Hydra, torch, pandas, matplotlib) only inside `run_command`,
so that help and invalid settings are answered quickly.
"""

import argparse
import gc
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

from glorot.errors import UserError

# The module and the summary of each command.
COMMANDS = {
    "run": ("run", "Train a network, or sweep several."),
    "inspect": ("inspect", "Layer-by-layer diagnostics, with no training."),
    "list": ("list_runs", "List runs: their settings, status and errors."),
    "report": ("report", "Write the table, figures, claims and report.html."),
    "samples": ("samples", "Draw a labeled sheet of Shapeset images."),
}
EXIT_USER_ERROR, EXIT_INTERRUPTED = 2, 130


def main(argv: list[str] | None = None, program: str | None = None) -> int:
    """Run a command.

    Args:
        argv: The command's name and its arguments; by default, those of this process.
        program: How the user invoked the command, for messages; by default `glorot COMMAND`.

    Returns:
        The exit code: 0, 1 for an incomplete sweep, 2 for invalid input, or 130 after Ctrl-C.
    """
    argv = sys.argv[1:] if argv is None else argv
    name = _parse_command_name(argv[:1] or ["--help"])
    os.environ["MPLBACKEND"] = "agg"  # an inherited backend may not be installed
    # By default torch's idle threads spin for so long that two commands starve each other.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    gc.set_threshold(100_000)  # frequent collections slow down the imports
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _run_command(name, argv[1:], program or f"glorot {name}")
    except BrokenPipeError:  # as in `glorot list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return EXIT_USER_ERROR
    except KeyboardInterrupt:
        hint = " The same command continues from the last checkpoint." if name == "run" else ""
        print(f"\nStopped.{hint}", file=sys.stderr)
        return EXIT_INTERRUPTED


def _parse_command_name(argv: list[str]) -> str:
    parser = argparse.ArgumentParser("glorot", description="Reproduce Glorot & Bengio (2010).")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return str(parser.parse_args(argv).command)


def _run_command(name: str, argv: list[str], program: str) -> int:
    module_name, summary = COMMANDS[name]
    module = import_module(f"glorot.cli.{module_name}")
    parser = argparse.ArgumentParser(
        program, description=summary, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.set_defaults(program=program)
    module.add_arguments(parser)
    arguments, unknown_arguments = parser.parse_known_intermixed_args(argv)
    if "overrides" in arguments:  # the override parser explains mistakes such as --lr=0.1
        arguments.overrides = [*unknown_arguments, *arguments.overrides]
    elif unknown_arguments:
        parser.error(f"unrecognized arguments: {' '.join(unknown_arguments)}")

    from glorot.utils.console import log_to_console
    from glorot.utils.paths import add_import_directory

    add_import_directory(Path.cwd())
    with log_to_console():
        return int(module.run_command(arguments) or 0)

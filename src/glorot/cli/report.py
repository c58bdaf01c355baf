"""`glorot report`: build the tables, figures and page of existing runs."""

import argparse
import logging
from pathlib import Path

from glorot.cli.arguments import add_directories_argument

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_directories_argument(parser)
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where to write (default: the first DIR)"
    )


def run_command(arguments: argparse.Namespace) -> None:
    from glorot.report.build import write_report  # imports matplotlib and pandas, which are slow

    directories = [directory.expanduser() for directory in arguments.directories]
    page = write_report(directories, arguments.out and arguments.out.expanduser())
    logger.info(f"Report: {page}")

"""`glorot list`: one line per run. It reads only each run's header, so it needs no pandas."""

import argparse
import csv
import logging
from pathlib import Path
from typing import Any

from glorot.cli.arguments import add_directories_argument
from glorot.config.defaults import get_settings
from glorot.config.names import get_value_sort_key
from glorot.config.schema import RunConfig
from glorot.config.serialization import format_value
from glorot.errors import UserError
from glorot.storage import layout

logger = logging.getLogger(__name__)
RESULT_COLUMNS = ("status", "updates", "valid %", "test %", "directory")
RIGHT_ALIGNED_COLUMNS = ("updates", "valid %", "test %")
ALWAYS_SHOWN_KEYS = ("activation", "init", "lr")
Row = dict[str, str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_directories_argument(parser)
    parser.epilog = "On a finite data set, the errors are those at the best validation point."


def run_command(arguments: argparse.Namespace) -> None:
    from glorot.storage.header import read_header

    roots = [root.expanduser() for root in arguments.directories]
    for root in roots:
        if not root.is_dir():
            raise UserError(f"The directory {root} does not exist.")
    entries = []
    for directory in layout.list_run_directories(*roots):
        try:
            config, summary = read_header(directory)
            entries.append(
                (_get_displayed_settings(config), _format_result(directory, config, summary))
            )
        except UserError as error:
            logger.warning(f"Skipped: {error}")
    if not entries:
        logger.info(f"No runs in {', '.join(map(str, roots))}")
        return
    keys = _list_differing_keys([settings for settings, _ in entries])
    entries.sort(key=lambda entry: [get_value_sort_key(entry[0].get(key)) for key in keys])
    rows = [
        {key: format_value(settings.get(key, "-")) for key in keys} | result
        for settings, result in entries
    ]
    print(_format_table([*keys, *RESULT_COLUMNS], rows))


def _get_displayed_settings(config: RunConfig) -> dict[str, Any]:
    """Return the settings by command-line key. A digest is shortened, as a commit hash is."""
    return {
        key: value[:8] if key.endswith(("digest", "_code_")) else value
        for key, value in get_settings(config).items()
    }


def _list_differing_keys(all_settings: list[dict[str, Any]]) -> list[str]:
    """Return the keys that differ between runs. A group's name stands for the keys it implies."""

    def is_differing(key: str) -> bool:
        group = key.partition(".")[0] if "." in key else None
        pairs = {(settings.get(group or ""), repr(settings.get(key))) for settings in all_settings}
        return len(pairs) > len({name for name, _ in pairs})

    keys = dict.fromkeys(key for settings in all_settings for key in settings)
    return [key for key in keys if key in ALWAYS_SHOWN_KEYS or is_differing(key)]


def _format_result(directory: Path, config: RunConfig, summary: dict[str, Any]) -> Row:
    errors = summary["valid_error"], summary["test_error"]
    if summary["status"] == layout.RunStatus.DIVERGED or not summary["measurements"]:
        errors = None, None
    elif not config.dataset.is_infinite:
        with layout.read_result_file(directory / layout.METRICS_FILE) as content:
            rows = {row["update"]: row for row in csv.DictReader(content.decode().splitlines())}
            best_row = rows[str(summary["best_update"])]
            errors = float(best_row["valid_error"]), float(best_row["test_error"])
    error_texts = ["-" if error is None else f"{error:.2f}" for error in errors]
    cells = summary["status"], f"{summary['updates']:,}", *error_texts, str(directory)
    return dict(zip(RESULT_COLUMNS, cells, strict=True))


def _format_table(columns: list[str], rows: list[Row]) -> str:
    rows = [{column: column for column in columns}, *rows]
    formats = {
        column: (">" if column in RIGHT_ALIGNED_COLUMNS else "<")
        + str(max(len(row[column]) for row in rows))
        for column in columns
    }
    lines = ("  ".join(format(row[c], formats[c]) for c in columns).rstrip() for row in rows)
    return "\n".join(lines)

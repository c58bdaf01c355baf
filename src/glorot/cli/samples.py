"""`glorot samples`: write a contact sheet of Shapeset images."""

import argparse
import logging
from pathlib import Path
from typing import Annotated

from glorot.errors import UserError, build_unknown_name_error

logger = logging.getLogger(__name__)
DEFAULTS = {"out": "samples.png", "rows": "5", "columns": "10", "seed": "0", "size": "32"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    defaults = " ".join(f"{key}={value}" for key, value in DEFAULTS.items())
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help=f"default: {defaults}")


def run_command(arguments: argparse.Namespace) -> None:
    from annotated_types import Interval

    from glorot.config.fields import Count
    from glorot.config.validation import parse_value

    values = dict(DEFAULTS)
    for override in arguments.overrides:
        key, _, value = override.removeprefix("dataset.").partition("=")
        if key not in values:
            raise build_unknown_name_error("setting", key, values)
        values[key] = value
    path = Path(values["out"]).expanduser()
    path = path if path.suffix else path / DEFAULTS["out"]
    row_count, column_count = (
        parse_value(key, values[key], Annotated[int, Interval(ge=1, le=40)])
        for key in ("rows", "columns")
    )
    seed, size = (parse_value(key, values[key], Count) for key in ("seed", "size"))

    from glorot.data.shapeset.sheet import render_sample_sheet  # numba is slow to import

    sheet = render_sample_sheet(row_count, column_count, seed, size)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        sheet.save(path)
    except ValueError as error:
        raise UserError(f"out={path}: {error}. Use a name that ends in .png.") from error
    logger.info(f"Wrote {path}")

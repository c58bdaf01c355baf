"""The table of settings in `glorot run --help`, generated from the schema and conf/."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Literal, get_args, get_origin

from glorot.config.component import ComponentConfig
from glorot.config.fields import Setting, list_settings
from glorot.config.schema import RunConfig
from glorot.config.serialization import format_value, get_nested_class
from glorot.utils.paths import list_bundled_names

KEY_COLUMN_WIDTH, LINE_WIDTH = 28, 100
HIDDEN_KEYS = ("name", "version", "digest", "source")
PRESET_GROUPS = {
    "experiment": "A preset sweep",
    "condition": "One of the paper's seven networks",
}


def format_settings_help() -> str:
    """Return one entry per setting, with its default, its meaning and its named values."""
    rows = [row for setting in list_settings(RunConfig) for row in _list_rows(setting)]
    rows += [
        (group, _append_options(text, list_bundled_names(group)))
        for group, text in PRESET_GROUPS.items()
    ]
    rows += [
        ("hydra/launcher=joblib", "Where jobs run: joblib (this machine's cores), slurm"),
        ("hydra/sweeper=basic", "How jobs are chosen: basic (every combination), optuna"),
    ]
    indent = " " * KEY_COLUMN_WIDTH
    lines = [
        textwrap.fill(
            text,
            LINE_WIDTH,
            initial_indent=f"  {key} ".ljust(len(indent)),
            subsequent_indent=indent,
        )
        for key, text in rows
    ]
    return "\n".join(["settings (with their defaults):", *lines])


def _list_rows(setting: Setting) -> Iterator[tuple[str, str]]:
    nested_class = get_nested_class(setting.annotation)
    is_literal = get_origin(setting.annotation) is Literal
    options = get_args(setting.annotation) if is_literal else list_bundled_names(setting.key)
    if setting.keywords or setting.default is not None:
        default = setting.keywords[0] if setting.keywords else format_value(setting.default)
        yield f"{setting.key}={default}", _append_options(setting.help, options)
    if nested_class not in (None, ComponentConfig):
        for each in list_settings(nested_class):
            if each.key not in HIDDEN_KEYS:
                yield f"{setting.key}.{each.key}", each.help


def _append_options(text: str, options: Sequence[str]) -> str:
    return f"{text}: {', '.join(options)}" if options else text

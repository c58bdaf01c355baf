"""Hydra `Override` objects from command-line arguments and Python values, and their sweeps."""

import math
import os
import random
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from hydra._internal.grammar import grammar_functions
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import (
    ChoiceSweep,
    Glob,
    IntervalSweep,
    Override,
    OverrideType,
    Quote,
    QuotedString,
    RangeSweep,
    ValueType,
)
from hydra.errors import HydraException

from glorot.errors import UserError

__all__ = ["Override"]

MAX_JOB_COUNT = 10_000
# Hydra's grammar rejects accents and brackets, and reads 1e3 as a number. These keys take any text,
# and so does every key if its value is not ASCII.
TEXT_KEYS = ("out", "dataset.path", "dataset.label", "hydra.run.dir", "hydra.sweep.dir")
# A comma separates values unless a space follows it or it is inside an interpolation.
TEXT_SEPARATOR = re.compile(r",(?!\s)(?![^{]*\})")
THOUSANDS_SEPARATED_NUMBER = re.compile(r"[1-9]\d{0,2}(,\d{3})*,0\d\d(,\d{3})*")


@dataclass(frozen=True, eq=False)
class InlineOption:
    """An option of a config group that is given in Python and has no YAML file.

    Attributes:
        values: The group's plain values, including `name`, which overrides can change.
        objects: Further keys, whose values bypass OmegaConf.
        base: The option whose YAML file supplies the other keys, if any.
    """

    values: dict[str, Any]
    objects: dict[str, Any]
    base: str | None = None


def parse_override(argument: str) -> Override:
    """Parse a command-line argument in Hydra's override syntax.

    Raises:
        UserError: The argument is not a valid override.
    """
    key, separator, text = argument.partition("=")
    if key.startswith("-") and not separator:
        raise UserError(f"The flag {argument} is not supported. See --help.")
    if not key or key.startswith("-") or not (separator or key.startswith("~")):
        example = f"{key.lstrip('-')}={text}" if separator and key else "activation=tanh"
        raise UserError(
            f"Can't parse '{argument}'. Write settings as key=value, such as {example}."
        )
    is_hydra_syntax = not separator or text == "null" or text.startswith(("'", '"', "choice("))
    if (key.lstrip("+") in TEXT_KEYS or not text.isascii()) and not is_hydra_syntax:
        if os.path.exists(os.path.expanduser(text)):  # noqa: PTH110, PTH111 (these never raise)
            return create_override(key, escape_interpolations(text))
        texts = TEXT_SEPARATOR.split(text)
        return create_sweep_override(key, texts) if len(texts) > 1 else create_override(key, text)
    if THOUSANDS_SEPARATED_NUMBER.fullmatch(text):
        number = argument.replace(",", "")
        raise UserError(f"{argument} would be a sweep. For one number, write {number}.")
    try:
        return _get_parser().parse_overrides([argument])[0]
    except HydraException as error:
        reason = str(error.__cause__ or error).partition("\n")[0]
        raise UserError(f"Can't parse '{argument}': {reason}") from error


@cache
def _get_parser() -> OverridesParser:
    def sort(*arguments: Any, **options: Any) -> Any:
        # Hydra sorts a range by exchanging its bounds, which changes its values.
        def enumerate_range(value: Any) -> Any:
            is_range = isinstance(value, RangeSweep)
            return ChoiceSweep(value.tags, [*_list_range(value)]) if is_range else value

        options = {name: enumerate_range(value) for name, value in options.items()}
        return grammar_functions.sort(*map(enumerate_range, arguments), **options)

    parser = OverridesParser.create()
    parser.functions.functions["sort"] = sort
    return parser


def create_override(key: str, value: Any) -> Override:
    """Return the override `key=value` for a Python value. `key` may start with +, ++ or ~."""
    try:
        override = _get_parser().parse_overrides([f"{key}=null"])[0]
    except HydraException as error:
        raise UserError(f"'{key}' is not a valid setting name.") from error
    return replace_value(override, _convert_python_value(value))


def create_sweep_override(key: str, values: Iterable[Any]) -> Override:
    """Return the override that sweeps `key` over Python values."""
    sweep = ChoiceSweep(list=[*map(_convert_python_value, islice(values, MAX_JOB_COUNT + 1))])
    check_job_count(len(sweep.list))
    override = create_override(key, None)
    return replace(override, value_type=ValueType.CHOICE_SWEEP, _value=sweep, input_line=key)


def _convert_python_value(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return escape_interpolations(str(Path(value)))
    if isinstance(value, Mapping):
        return {key: _convert_python_value(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_python_value(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def escape_interpolations(text: str) -> str:
    """Return the string that OmegaConf resolves to `text`."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def replace_value(override: Override, value: Any) -> Override:
    """Return a copy of `override` that sets the single `value`."""
    line = f"{override.get_key_element()}={_format_value(value)}"
    return replace(override, value_type=ValueType.ELEMENT, _value=value, input_line=line)


def _format_value(value: Any) -> str:
    if isinstance(value, InlineOption):
        return str(value.values.get("name", value.base))
    if isinstance(value, str):
        is_plain = re.fullmatch(r"[\w./-]+", value, re.ASCII)
        return value if is_plain else QuotedString(value, Quote.single).with_quotes()
    if isinstance(value, list):
        return f"[{','.join(map(_format_value, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_format_value(each)}" for key, each in value.items()) + "}"
    if isinstance(value, QuotedString):
        return value.with_quotes()
    return "null" if value is None else str(value)


def create_deletion(override: Override) -> Override:
    """Return the override `~key` for the key of `override`."""
    deletion = replace(override, type=OverrideType.DEL, value_type=None, _value=None)
    return replace(deletion, input_line=deletion.get_key_element())


def expand_override(override: Override, group_options: list[str]) -> list[Override]:
    """Return one override per value of a sweep. An interval gives its two bounds.

    Args:
        override: Any override. One that is not a sweep is returned alone.
        group_options: The options that `glob` selects from; empty if the key is not a group.

    Raises:
        UserError: The sweep has no values, or too many.
    """
    sweep = override.value()
    values: list[Any]
    if isinstance(sweep, Glob):
        if not group_options:
            raise UserError(f"{override.input_line}: glob applies only to config groups.")
        values = sweep.filter(group_options)
    elif isinstance(sweep, IntervalSweep):
        values = [sweep.start, sweep.end]
    elif isinstance(sweep, ChoiceSweep | RangeSweep):
        values = list(sweep.list) if isinstance(sweep, ChoiceSweep) else _list_range(sweep)
        if sweep.shuffle:
            random.Random().shuffle(values)
    else:
        return [override]
    if not values:
        raise UserError(f"{override.input_line} is an empty sweep.")
    return [replace_value(override, value) for value in values]


def _list_range(sweep: RangeSweep) -> list[int | float]:
    """Enumerate a range in decimal arithmetic. Hydra's own includes 0.4 in range(0.1,0.4,0.1)."""
    bounds = sweep.start, sweep.stop, sweep.step
    start, stop, step = (Decimal(repr(bound)) for bound in bounds)
    if not (step and all(bound.is_finite() for bound in (start, stop, step))):
        raise UserError(f"range{bounds} needs finite bounds and a step other than 0.")
    count = math.ceil((stop - start) / step)
    check_job_count(count)
    convert = int if all(isinstance(bound, int) for bound in bounds) else float
    return [convert(start + index * step) for index in range(count)]


def check_job_count(job_count: int) -> None:
    """Raise a UserError if `job_count` exceeds MAX_JOB_COUNT."""
    if job_count > MAX_JOB_COUNT:
        raise UserError(f"This sweep has more than the limit of {MAX_JOB_COUNT:,} jobs.")

"""How a setting is declared: a dataclass field with a key, a type, a range and help text."""

from dataclasses import MISSING, dataclass, field, fields
from enum import Enum, auto
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

from annotated_types import Interval

FLOAT32_MAX = 3.4e38
Float = Annotated[float, Interval(gt=-FLOAT32_MAX, lt=FLOAT32_MAX)]
PositiveFloat = Annotated[float, Interval(gt=0, lt=FLOAT32_MAX)]
NonNegativeFloat = Annotated[float, Interval(ge=0, lt=FLOAT32_MAX)]
Count = Annotated[int, Interval(ge=0, le=10**12)]
PositiveCount = Annotated[int, Interval(ge=1, le=10**12)]


class Hashing(Enum):
    """When a setting of an experiment is part of the run's hash."""

    IF_CHANGED = auto()  # where it differs from its default, so adding it changes no existing hash
    ALWAYS = auto()  # unless it is None: the settings of format 1
    NEVER = auto()


@dataclass(frozen=True)
class Setting:
    """The declaration of one field of a config dataclass."""

    attribute: str
    annotation: Any
    default: Any
    key: str  # in YAML, on the command line and in the hash; independent of `attribute`
    help: str
    hashing: Hashing
    keywords: tuple[str, ...]  # also accepted, and resolved before the config is built


def setting(
    key: str,
    default: Any = MISSING,
    *,
    help: str,
    hashing: Hashing = Hashing.IF_CHANGED,
    keywords: tuple[str, ...] = (),
) -> Any:
    """Declare a field of a config dataclass. Its annotation gives the type and the range."""
    metadata = {"key": key, "help": help, "hashing": hashing, "keywords": keywords}
    return field(default=default, metadata=metadata)


@cache
def list_settings(config_class: type) -> tuple[Setting, ...]:
    """Return the settings that a config dataclass declares."""
    return tuple(
        Setting(each.name, each.type, each.default, **each.metadata)
        for each in fields(config_class)
        if each.metadata
    )


def describe_values(annotation: Any) -> str:
    """Return the values that a type annotation admits, such as "an integer from 0 to 9"."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(arguments)
    if origin is tuple:
        return "a list of those"
    if origin is Annotated:
        kind, bounds = arguments
        if kind is int:
            return f"an integer from {bounds.ge:,} to {bounds.le:,}"
        limits = {"above": bounds.gt, "at least": bounds.ge, "below": bounds.lt, "up to": bounds.le}
        parts = [f"{k} {v:g}" for k, v in limits.items() if v is not None and abs(v) < FLOAT32_MAX]
        return f"a number {' and '.join(parts)}" if parts else "a finite number"
    if arguments:
        return ", or ".join(describe_values(each) for each in arguments if each is not type(None))
    return {bool: "true or false", str: "a string"}.get(annotation, "a YAML file's name")

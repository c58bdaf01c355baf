"""The record of one problem that the diagnosis found."""

from dataclasses import dataclass
from enum import StrEnum

from glorot.diagnostics.dataflow import Signal


class FindingKind(StrEnum):
    """The kinds of finding. docs/inspect.md gives the rule for each."""

    NON_FINITE = "non_finite"
    INPUT_SCALE = "input_scale"
    LOGIT_SCALE = "logit_scale"
    VANISHING_ACTIVATIONS = "vanishing_activations"
    EXPLODING_ACTIVATIONS = "exploding_activations"
    VANISHING_GRADIENTS = "vanishing_gradients"
    EXPLODING_GRADIENTS = "exploding_gradients"
    SATURATED_UNITS = "saturated_units"
    DEAD_UNITS = "dead_units"
    IDENTICAL_UNITS = "identical_units"
    CUT_GRADIENT = "cut_gradient"


@dataclass(frozen=True)
class Finding:
    """A problem, and where it starts.

    Attributes:
        kind: The kind of problem. It compares equal to a string, such as "dead_units".
        layer: The `layer` of the inspection's table. A layer spans every operation after the
            previous row, so the output layer has the number after the last row.
        name: The module in which the problem starts, as in `named_modules`.
        message: The measurement, followed by `hint`.
        hint: What to try on this model.
    """

    kind: FindingKind
    layer: int
    name: str
    message: str
    hint: str


@dataclass(frozen=True)
class Symptom:
    """A finding before its hint is chosen."""

    kind: FindingKind
    origin: Signal  # where the problem starts
    description: str
    is_gradual: bool = False  # it accumulates over several layers


def format_location(signal: Signal) -> str:
    """Return a phrase such as "layer 3 (module encoder.fc1)"."""
    return f"layer {signal.layer}" + (f" (module {signal.name})" if signal.name else "")


def format_number(value: float) -> str:
    """Format `value` to two significant digits, with an exponent only if it is extreme."""
    return f"{float(f'{value:.2g}'):g}"

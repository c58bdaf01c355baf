"""Turn the symptoms in a traced pass into findings, each with a hint that suits the model."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from torch import nn

from glorot.diagnostics import forward_rules, gradient_rules
from glorot.diagnostics.dataflow import Signal
from glorot.diagnostics.findings import Finding, FindingKind, Symptom
from glorot.diagnostics.losses import Objective
from glorot.diagnostics.signals import SignalTrace, trace_signals
from glorot.errors import UserError
from glorot.network.isolation import Inputs
from glorot.network.lsuv import compute_weight_factors
from glorot.network.weight_tracking import Role

RESCALE_HINT = "glorot.rescale_weights(model, inputs)"
FIXED_HINTS = {
    FindingKind.NON_FINITE: "finite inputs and weights, and a lower learning rate if it diverged",
    FindingKind.INPUT_SCALE: "standardizing the inputs to mean 0 and standard deviation 1",
    FindingKind.DEAD_UNITS: "resetting that layer's biases to 0, and a lower learning rate",
    FindingKind.IDENTICAL_UNITS: "random initial weights for that layer",
    FindingKind.CUT_GRADIENT: "removing the detach, no_grad or rounding after it, or "
    "requires_grad_(False) if it should be frozen",
}


def diagnose_module(
    module: nn.Module,
    inputs: Inputs,
    objective: Objective,
    row_names: Sequence[str] | None = None,
    scale_hint: str | None = None,
) -> list[Finding]:
    """Return the problems of `module`, whichever mode it is in.

    Args:
        module: The model, which is left unchanged.
        inputs: Its arguments.
        objective: The cost to differentiate.
        row_names: The modules whose calls number the layers. By default, the activations do.
        scale_hint: The hint for badly scaled weights. By default it is `RESCALE_HINT`, provided
            that a rescaled copy of the model has no problem of scale.
    """

    @cache
    def get_scale_hint() -> str | None:
        try:
            factors = compute_weight_factors(module, inputs)
        except UserError:
            return None
        remaining = find_symptoms(trace_signals(module, inputs, objective, row_names, factors))
        return RESCALE_HINT if all(x.kind is FindingKind.CUT_GRADIENT for x in remaining) else None

    trace = trace_signals(module, inputs, objective, row_names)
    return _list_findings(trace, (lambda: scale_hint) if scale_hint else get_scale_hint)


def diagnose_rows(
    rows: Sequence[dict[str, Any]], row_count: int, is_chain: bool, scale_hint: str
) -> list[Finding]:
    """Return the problems that recorded statistics show, for a run whose weights are missing.

    Args:
        rows: One update's rows of layers.csv, with each layer's `width` added.
        row_count: The number of examples that they describe.
        is_chain: Whether the network has neither skip connections nor normalization. The
            gradients of other networks are not compared.
        scale_hint: The hint for badly scaled weights.
    """
    signals, weights = [], None
    for row in rows:
        rms = (row["act_mean"] ** 2 + row["act_std"] ** 2) ** 0.5
        signal = Signal(Role.ACTIVATION, int(row["layer"]), "", parameter_names=("weights",))
        signal.previous = weights = Signal(
            Role.MATRIX, signal.layer, "", input_rms=1, previous=weights
        )
        signal.row_count, signal.unit_count, signal.is_on_trunk = row_count, row["width"], is_chain
        signal.magnitude, signal.is_finite = rms, rms < float("inf")
        signal.saturated_fraction, signal.dead_fraction = row["saturated"], row["dead"]
        signal.gradient_norm = row["backprop_std"] * row["width"] ** 0.5
        signals.append(signal)
    trace = SignalTrace(signals, trainable_names=frozenset(["weights"]))
    return _list_findings(trace, lambda: scale_hint)


def find_symptoms(trace: SignalTrace) -> list[Symptom]:
    """Apply the rules in the order of cause and effect, omitting effects of an earlier symptom."""
    if not trace.signals:
        return []
    symptoms = forward_rules.find_forward_symptoms(trace)
    nonfinite = forward_rules.find_nonfinite_value(trace)
    if nonfinite:
        # Finite values that overflow have their cause in an earlier layer.
        causes = [x for x in symptoms if x.origin.layer < nonfinite.origin.layer]
        return [*causes, nonfinite]
    symptom = gradient_rules.find_disconnected_layer(trace)
    if not symptom and all(x.is_gradual for x in symptoms):
        symptom = gradient_rules.find_gradient_drift(trace)
    if not symptom and not symptoms:
        symptom = gradient_rules.find_nonfinite_gradient(trace)
        symptom = symptom or gradient_rules.find_zero_gradient(trace)
    return [*symptoms, symptom] if symptom else symptoms


def _list_findings(trace: SignalTrace, get_scale_hint: Callable[[], str | None]) -> list[Finding]:
    findings = []
    for symptom in find_symptoms(trace):
        kind, origin = symptom.kind, symptom.origin
        hint = FIXED_HINTS.get(kind) or _choose_scale_hint(symptom, trace, get_scale_hint())
        message = f"{symptom.description}; try {hint}"
        findings.append(Finding(kind, origin.layer, origin.name, message, hint))
    return findings


def _choose_scale_hint(symptom: Symptom, trace: SignalTrace, scale_hint: str | None) -> str:
    if symptom.origin.has_zero_weights and not scale_hint:
        return "random initial weights for that layer"
    is_small = symptom.kind in (FindingKind.VANISHING_ACTIVATIONS, FindingKind.VANISHING_GRADIENTS)
    if not symptom.is_gradual:
        name = symptom.origin.name
        size = "larger weights" if is_small else "smaller weights and biases"
        local_hint = f"{size} in {f'module {name}' if name else 'that layer'}"
        if scale_hint == RESCALE_HINT:  # it would discard the scales that training has set
            return f"{local_hint} or, before training, {scale_hint}"
        return scale_hint or local_hint
    if scale_hint:
        return scale_hint
    activations = [signal for signal in trace.signals if signal.role is Role.ACTIVATION]
    if any(signal.function_name == "sigmoid" and not signal.is_last for signal in activations):
        return "tanh or a rectifier instead of the sigmoid"
    options = ["fewer layers"]
    if all(signal.is_on_trunk for signal in activations):
        options.insert(0, "skip connections")
    if not any(signal.role is Role.NORMALIZATION for signal in trace.signals):
        options.insert(0, "normalization layers")
    return " or ".join(options)

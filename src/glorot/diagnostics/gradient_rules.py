"""Symptoms in the backward pass. benchmarks/inspection.py tests the limits against training."""

import math
from itertools import pairwise

from glorot.diagnostics.dataflow import Signal
from glorot.diagnostics.findings import FindingKind, Symptom, format_location, format_number
from glorot.diagnostics.signals import SignalTrace
from glorot.network.weight_tracking import Role

MAX_GRADIENT_RATIO = 100
MAX_STEP_RATIO = 50  # of the loss between two consecutive layers
# Batch normalization amplifies the gradient about 1.2× per layer, and MobileNet still trains.
MAX_NORMALIZED_GROWTH, MAX_NORMALIZED_RESIDUAL_GROWTH = 250, 10_000
# A steady loss counts sooner. The paper's standard initialization loses √3 in each of 4 steps.
STEADY_STEP_COUNT, MIN_STEADY_STEP_RATIO, MAX_STEADY_RATIO = 4, 1.3, 7
MIN_BATCH_NORM_ROW_COUNT = 8  # with fewer rows, its gradients say little about training


def find_nonfinite_gradient(trace: SignalTrace) -> Symptom | None:
    """Return the last layer with a NaN or infinite gradient, if any."""
    kind, last = FindingKind.NON_FINITE, trace.signals[-1]
    if not math.isfinite(trace.loss or 0):
        return Symptom(kind, last, f"the loss after {format_location(last)} is NaN or infinite")
    for signal in reversed(trace.signals):
        if not math.isfinite(signal.gradient_norm or 0):
            location = format_location(signal)
            return Symptom(kind, signal, f"NaN or infinite gradients start at {location}")
    return None


def find_disconnected_layer(trace: SignalTrace) -> Symptom | None:
    """Return the last trainable layer that affects the loss but is not in its autograd graph."""
    connected = (signal for signal in trace.signals if signal.gradient_norm is not None)
    names = trace.trainable_names - {name for x in connected for name in x.parameter_names}
    for signal in reversed(trace.signals):
        if not names.isdisjoint(signal.parameter_names):
            description = (
                f"no gradient reaches {format_location(signal)}: the graph is cut after it"
            )
            return Symptom(FindingKind.CUT_GRADIENT, signal, description)
    return None


def find_zero_gradient(trace: SignalTrace) -> Symptom | None:
    """Return the last trainable layer on the trunk whose gradient is exactly 0."""
    if any(signal.gradient_norm for signal in trace.signals):  # otherwise the loss is at a minimum
        for signal in reversed(trace.signals):
            is_trainable = not trace.trainable_names.isdisjoint(signal.parameter_names)
            if signal.is_on_trunk and is_trainable and signal.gradient_norm == 0:
                location = format_location(signal)
                description = f"no gradient reaches {location}: an operation after it has slope 0"
                return Symptom(FindingKind.CUT_GRADIENT, signal, description)
    return None


def find_gradient_drift(trace: SignalTrace) -> Symptom | None:
    """Compare the gradients along the trunk, from the last hidden layer to the first trainable."""
    points = _list_points(trace)
    if len(points) < 2:
        return None
    steps = [_compute_log_ratio(upper, lower) for upper, lower in pairwise(points)]
    changes = [_compute_log_ratio(points[0], point) for point in points]
    end = max(range(len(points)), key=lambda index: abs(changes[index]))
    is_shrinking = changes[end] < 0
    max_ratio = MAX_GRADIENT_RATIO if is_shrinking else _get_max_growth(trace)
    is_notable = is_shrinking and (
        min(steps[:end]) < -math.log(MAX_STEP_RATIO) or _has_steady_loss(points, steps)
    )
    if abs(changes[end]) <= math.log(max_ratio) and not is_notable:
        return None

    losses = [-step if is_shrinking else step for step in steps[:end]]
    is_gradual = max(losses) < sum(losses) / 2
    min_loss = sum(losses) / len(losses) / 2 if is_gradual else max(losses)
    start = next(point for point, loss in zip(points, losses, strict=False) if loss >= min_loss)
    span = f"from layer {start.layer} to layer {points[end].layer}"
    if start.layer == points[end].layer:
        span = f"from {format_location(start.operation)} to module {points[end].operation.name}"
    ratio = format_number(math.exp(abs(changes[end])))
    description = f"gradients {'shrink' if is_shrinking else 'grow'} {ratio}× {span}"
    kind = FindingKind.VANISHING_GRADIENTS if is_shrinking else FindingKind.EXPLODING_GRADIENTS
    return Symptom(kind, start.operation, description, is_gradual)


def _get_max_growth(trace: SignalTrace) -> float:
    norms = [signal for signal in trace.signals if signal.role is Role.NORMALIZATION]
    if not norms:
        return MAX_GRADIENT_RATIO
    has_skips = not all(signal.is_on_trunk for signal in norms)
    return MAX_NORMALIZED_RESIDUAL_GROWTH if has_skips else MAX_NORMALIZED_GROWTH


def _list_points(trace: SignalTrace) -> list[Signal]:
    """Return one signal per hidden layer on the trunk, from the last to the first trainable one."""
    points: list[Signal] = []
    follows_trainable = False
    for signal in trace.signals:
        if signal.function_name == "batch_norm" and signal.row_count < MIN_BATCH_NORM_ROW_COUNT:
            return []
        follows_trainable |= not trace.trainable_names.isdisjoint(signal.parameter_names)
        is_hidden = signal.role in (Role.MATRIX, Role.ACTIVATION) and not signal.is_last
        if follows_trainable and is_hidden and signal.is_on_trunk and signal.gradient_norm:
            if signal.role is Role.ACTIVATION and points and points[-1].role is Role.MATRIX:
                points.pop()  # the activation's input stands for the layer
            points.append(signal)
    return points[::-1]


def _compute_log_ratio(upper: Signal, lower: Signal) -> float:
    """Return the log of the gradient's change that width and pooling don't explain.

    Fan-in initialization preserves the gradient's norm, fan-out initialization its RMS, and
    average pooling its norm × √rows. The change is the smallest of the three.
    """
    assert upper.gradient_norm and lower.gradient_norm
    norm_change = math.log(lower.gradient_norm / upper.gradient_norm)
    row_change = math.log(lower.row_count / upper.row_count) / 2
    unit_change = math.log(lower.unit_count / upper.unit_count) / 2
    changes = (norm_change, norm_change - row_change - unit_change, norm_change + row_change)
    return max(min(changes), min(0.0, max(changes)))


def _has_steady_loss(points: list[Signal], steps: list[float]) -> bool:
    """Test for consecutive plain layers that each lose gradient, and together lose much."""
    window: list[float] = []
    for (upper, lower), step in zip(pairwise(points), steps, strict=True):
        is_plain = upper.operation.previous is lower.operation
        is_loss = is_plain and step < -math.log(MIN_STEADY_STEP_RATIO)
        window = [*window, step][-STEADY_STEP_COUNT:] if is_loss else []
        if len(window) == STEADY_STEP_COUNT and sum(window) < -math.log(MAX_STEADY_RATIO):
            return True
    return False

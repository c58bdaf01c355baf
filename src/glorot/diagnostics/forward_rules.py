"""Symptoms in the forward pass. benchmarks/inspection.py tests the limits against training."""

from collections.abc import Iterator

from glorot.diagnostics.dataflow import Signal
from glorot.diagnostics.findings import FindingKind, Symptom, format_location, format_number
from glorot.diagnostics.signals import SignalTrace
from glorot.network.weight_tracking import Role
from glorot.utils.messages import format_count

MIN_RMS = 0.003  # √1e-5: below it, the epsilon of a normalization dominates the variance
MAX_MAGNITUDE = 30
MAX_INPUT_RMS = 20
MAX_LOGIT_STD = 10
MAX_RUNNING_RATIO = 20
MAX_SATURATED_FRACTION = 0.6
MAX_DEAD_FRACTION = 0.9
MAX_DISTANT_FRACTION = 0.4
MIN_DISTINCT_FRACTION = 0.25
NORMAL_RMS_RANGE = (0.3, 2)  # a scale problem doesn't start above a layer with such inputs
ABRUPT_RATIO = 10  # a layer that changes the scale this much more than those before is the cause
MIN_DEAD_MAGNITUDE = 5  # of s, in a narrow branch
MIN_ROW_COUNT, MIN_UNIT_COUNT = 64, 32  # the smallest sample that supports a fraction


def find_nonfinite_value(trace: SignalTrace) -> Symptom | None:
    """Return the first NaN or infinity: in the inputs, the outputs or the module's state."""
    kind, signals = FindingKind.NON_FINITE, trace.signals
    origin = next((signal for signal in signals if not signal.is_finite), None)
    if origin and not trace.has_finite_inputs:
        return Symptom(kind, origin, "the inputs contain NaN or infinity")
    for name in trace.nonfinite_names:
        owners = (x for x in signals if name in x.parameter_names or name.startswith(f"{x.name}."))
        if owner := next(owners, origin):
            return Symptom(kind, owner, f"{name} in layer {owner.layer} contains NaN or infinity")
    if origin:
        return Symptom(kind, origin, f"NaN or infinite values start at {format_location(origin)}")
    return None


def find_forward_symptoms(trace: SignalTrace) -> list[Symptom]:
    """Return the first symptom of each kind, without those that follow from an earlier one."""
    symptoms: list[Symptom] = []
    for symptom in _scan_signals(trace, symptoms):
        if all(x.kind != symptom.kind and x.origin is not symptom.origin for x in symptoms):
            symptoms.append(symptom)
    return symptoms


def _scan_signals(trace: SignalTrace, earlier_symptoms: list[Symptom]) -> Iterator[Symptom]:
    activated = {signal.previous for signal in trace.signals if signal.role is Role.ACTIVATION}
    max_magnitude = 1.0
    limits: dict[Signal, float] = {}  # on the magnitude at an operation's activation
    for signal in trace.signals:
        operation = signal.operation
        is_gated_off = not operation.is_on_trunk and operation.input_rms < MIN_RMS / 10
        is_inherited = earlier_symptoms and not 3 * MIN_RMS < operation.input_rms < ABRUPT_RATIO
        if is_gated_off or is_inherited:
            continue
        if signal.role is Role.ACTIVATION:
            symptom = _check_activation(signal, operation, limits.get(operation, MAX_MAGNITUDE))
        else:
            max_magnitude = max(max_magnitude, signal.input_rms)
            # A normalization or a residual stream absorbs gradual growth, as in T5, but not a jump.
            jump_limit = max(MAX_MAGNITUDE, ABRUPT_RATIO * max_magnitude)
            follows_norm = signal.previous and signal.previous.role is Role.NORMALIZATION
            if follows_norm and signal.role is Role.MATRIX and not signal.is_on_trunk:
                limits[signal] = jump_limit
            symptom = (
                _check_inputs(signal)
                or _check_running_statistics(signal)
                or _check_small_output(signal)
                or _check_identical_units(signal)
                or _check_logits(signal, trace.loss)
            )
            if not symptom and signal not in activated:  # else the activation's check is specific
                symptom = _check_large_output(signal, jump_limit)
            max_magnitude = max(max_magnitude, signal.magnitude)
        if symptom:
            yield symptom


def _has_consumer(signal: Signal, role: Role) -> bool:
    return any(isinstance(x, Signal) and x.role is role for x in signal.consumers)


def _check_inputs(signal: Signal) -> Symptom | None:
    is_first = signal.previous is None and signal.role is not Role.NORMALIZATION
    is_normalized = len(signal.consumers) == 1 and _has_consumer(signal, Role.NORMALIZATION)
    if is_first and signal.input_rms > MAX_INPUT_RMS and not is_normalized:
        return _describe_inputs(signal)
    return None


def _describe_inputs(first: Signal) -> Symptom:
    size = "large" if first.input_rms > 1 else "small"
    rms = format_number(first.input_rms)
    description = f"the inputs to {format_location(first)} are too {size}, with RMS {rms}"
    return Symptom(FindingKind.INPUT_SCALE, first, description)


def _check_running_statistics(signal: Signal) -> Symptom | None:
    ratio = signal.running_ratio
    if ratio is None or 1 / MAX_RUNNING_RATIO <= ratio <= MAX_RUNNING_RATIO:
        return None
    operation = signal.previous or signal
    kind = FindingKind.EXPLODING_ACTIVATIONS if ratio > 1 else FindingKind.VANISHING_ACTIVATIONS
    description = (
        f"activations {'explode' if ratio > 1 else 'vanish'} at {format_location(operation)}, to "
        f"{format_number(ratio)}× the running statistics of {signal.name}"
    )
    return _trace_back(kind, operation, description)


def _check_small_output(signal: Signal) -> Symptom | None:
    # A residual branch or the output layer may start at zero: it still receives gradients.
    feeds_later_layer = _has_consumer(signal, Role.NORMALIZATION) and len(signal.consumers) == 1
    feeds_later_layer |= any(
        isinstance(x, Signal) and x.role is Role.ACTIVATION and _has_consumer(x, Role.MATRIX)
        for x in signal.consumers
    )
    has_low_gain = signal.role is Role.NORMALIZATION or signal.output_rms < signal.input_rms / 100
    is_required = signal.is_on_trunk or (feeds_later_layer and has_low_gain)
    if signal.is_last or not is_required:
        return None
    kind, location = FindingKind.VANISHING_ACTIVATIONS, format_location(signal)
    if signal.has_zero_weights:
        effect = "its output vanishes and no gradient reaches its inputs"
        return Symptom(kind, signal, f"the weights of {location} are all 0, so {effect}")
    if signal.output_rms < MIN_RMS:
        rms = format_number(signal.output_rms)
        return _trace_back(kind, signal, f"activations vanish to RMS {rms} at {location}")
    return None


def _check_large_output(signal: Signal, jump_limit: float) -> Symptom | None:
    is_head = signal.is_last and signal.role is Role.MATRIX
    if is_head or any(isinstance(x, Signal) and x.running_ratio for x in signal.consumers):
        return None  # the targets or the running statistics are a better reference
    limit = MAX_MAGNITUDE if signal.role is Role.RECURRENT else jump_limit
    return _describe_explosion(signal, signal) if signal.magnitude > limit else None


def _describe_explosion(signal: Signal, operation: Signal) -> Symptom:
    magnitude = format_number(signal.magnitude)
    description = f"activations explode to a median of {magnitude} at {format_location(operation)}"
    return _trace_back(FindingKind.EXPLODING_ACTIVATIONS, operation, description)


def _check_identical_units(signal: Signal) -> Symptom | None:
    count, unit_count = signal.distinct_unit_count, signal.unit_count
    # Each output unit has its own target, which breaks the symmetry.
    if count is None or signal.is_last or unit_count < 2 or not signal.output_rms >= MIN_RMS:
        return None
    if count > max(1, MIN_DISTINCT_FRACTION * unit_count):
        return None
    description = (
        f"the units of {format_location(signal)} are identical: {unit_count} of them compute "
        f"{format_count(count, 'distinct function')}"
    )
    return Symptom(FindingKind.IDENTICAL_UNITS, signal, description)


def _check_logits(signal: Signal, loss: float | None) -> Symptom | None:
    if not (signal.is_last and signal.role is Role.MATRIX):
        return None
    is_classifier = signal.is_logits and loss is not None
    limit = MAX_LOGIT_STD if is_classifier else MAX_MAGNITUDE
    # Large outputs are right if they fit the targets. Wrong ones cost about this much.
    misfit_loss = (signal.spread if is_classifier else signal.spread**2) / 8
    if not signal.spread > limit or (loss is not None and loss < misfit_loss):
        return None
    description = (
        f"the {'logits' if signal.is_logits else 'outputs (logits)'} of {format_location(signal)} "
        f"are too large, with standard deviation {format_number(signal.spread)}"
    )
    return _trace_back(FindingKind.LOGIT_SCALE, signal, description)


def _check_activation(signal: Signal, operation: Signal, max_magnitude: float) -> Symptom | None:
    location = (
        format_location(operation) if operation.layer == signal.layer else f"layer {signal.layer}"
    )
    value_count = signal.row_count * signal.unit_count
    # Gates and predicted probabilities are meant to approach the ends of their range.
    if signal.is_last and signal.function_name == "sigmoid":
        return None
    if not ("mul" in signal.consumers and signal.saturated_fraction > 0):
        two_standard_errors = value_count**-0.5
        if signal.saturated_fraction - two_standard_errors > MAX_SATURATED_FRACTION:
            description = (
                f"{signal.saturated_fraction:.0%} of the values of {location} are saturated"
            )
            return _trace_back(FindingKind.SATURATED_UNITS, operation, description)
        if _is_dead(signal):
            description = f"{signal.dead_fraction:.0%} of the units of {location} are dead"
            return Symptom(FindingKind.DEAD_UNITS, operation, description)
    return _describe_explosion(signal, operation) if signal.magnitude > max_magnitude else None


def _is_dead(signal: Signal) -> bool:
    """Test for more dead units than symmetric weights or sparse features explain."""
    # A narrow branch, such as a squeeze-and-excitation block, may be inactive by chance.
    is_narrow_branch = signal.unit_count < MIN_UNIT_COUNT and not signal.is_on_trunk
    if is_narrow_branch and signal.magnitude < MIN_DEAD_MAGNITUDE:
        return False
    if signal.row_count * signal.unit_count < MIN_ROW_COUNT:
        return False
    is_mostly_dead = signal.row_count >= MIN_ROW_COUNT and signal.dead_fraction > MAX_DEAD_FRACTION
    return is_mostly_dead or signal.distant_fraction > MAX_DISTANT_FRACTION


def _trace_back(kind: FindingKind, signal: Signal, description: str) -> Symptom:
    """Attribute a wrong scale at `signal` to the earliest layer that it was inherited from."""
    is_large = kind is not FindingKind.VANISHING_ACTIVATIONS
    origin = signal
    while origin.role in (Role.MATRIX, Role.ATTENTION, Role.RECURRENT):
        low, high = NORMAL_RMS_RANGE
        if not (origin.input_rms > high if is_large else origin.input_rms < low):
            break
        gain, previous = _compute_gain(origin), origin.previous
        if previous is None:
            if origin.input_rms > gain if is_large else origin.input_rms < gain:
                return _describe_inputs(origin)
            break
        ratio = gain / _compute_gain(previous)
        if ratio > ABRUPT_RATIO if is_large else ratio < 1 / ABRUPT_RATIO:
            break
        origin = previous
    if origin is not signal:
        description += f", starting at {format_location(origin)}"
    return Symptom(kind, origin, description, is_gradual=signal.layer > origin.layer + 1)


def _compute_gain(signal: Signal) -> float:
    input_rms = 1.0 if signal.role is Role.NORMALIZATION else signal.input_rms
    return max(signal.output_rms, 1e-300) / max(input_rms, 1e-300)

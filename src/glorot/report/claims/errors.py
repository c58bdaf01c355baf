"""Claims about test errors. A comparison is decided only if its whole 95% interval agrees."""

import math
from dataclasses import dataclass, replace

from glorot.analysis.condition import Condition
from glorot.analysis.paper import FULL_UPDATE_COUNT, TABLE_1_CONDITIONS
from glorot.analysis.results import Result
from glorot.report.claims.verdicts import (
    SHORT_UPDATE_COUNT,
    Assessment,
    Verdict,
    build_assessment,
    define_claim,
    negate_assessment,
    require_all,
    require_any,
)
from glorot.report.run_index import RunIndex
from glorot.report.surfaces import MAX_PLATEAU_SLOPE, compute_cost_surfaces, get_plateau_fraction

TANH_AND_SOFTSIGN = [name for name in TABLE_1_CONDITIONS if name != "Sigmoid"]


@dataclass(frozen=True)
class NamedError:
    """A test error in %, with the interval that covers its noise."""

    name: str
    mean: float
    low: float
    high: float


def get_error(name: str, condition: Condition, update: int) -> NamedError:
    result = Result(condition, update)
    return NamedError(name, result.test_error, *result.total_interval)


def get_final_errors(index: RunIndex, *names: str) -> list[NamedError]:
    update = FULL_UPDATE_COUNT
    return [get_error(name, index.find_paper_condition(name, update), update) for name in names]


def format_errors(*errors: NamedError) -> str:
    return "; ".join(f"{error.name} {error.mean:.2f}%" for error in errors) + "."


def subtract_errors(higher: NamedError, lower: NamedError, name: str = "") -> NamedError:
    """Return the gap, with both intervals combined in quadrature (Newcombe's method)."""
    gap = higher.mean - lower.mean
    return NamedError(
        name,
        gap,
        gap - math.hypot(higher.mean - higher.low, lower.high - lower.mean),
        gap + math.hypot(higher.high - higher.mean, lower.mean - lower.low),
    )


def require_lower(lower: NamedError, higher: NamedError, min_gap: float = 0) -> Assessment:
    """Require `higher` to exceed `lower` by more than `min_gap` points."""
    gap = subtract_errors(higher, lower)
    if gap.low > min_gap or gap.high <= min_gap:
        return build_assessment(gap.low > min_gap)
    interval = f"{gap.low:.2f} to {gap.high:.2f}".replace("-", "−")
    return Assessment(
        Verdict.UNDECIDED, f"Within noise: {higher.name} minus {lower.name} is {interval} points."
    )


@define_claim(
    1,
    "Sigmoid has the highest error; at depth 5 it stays at chance.",
    "At 2.5M updates its error is the highest of Table 1's five, and within three standard "
    "errors of chance.",
)
def check_sigmoid_stays_at_chance(index: RunIndex) -> Assessment:
    *others, sigmoid = get_final_errors(index, *TANH_AND_SOFTSIGN, "Sigmoid")
    is_at_chance = index.find_paper_condition("Sigmoid").is_at_chance("test", FULL_UPDATE_COUNT)
    assessments = [
        build_assessment(is_at_chance),
        *(require_lower(other, sigmoid) for other in others),
    ]
    return require_all(assessments, format_errors(*others, sigmoid))


@define_claim(
    3,
    "At depth 4 the sigmoid escapes in the end, to a worse result than tanh or softsign.",
    "At 2.5M updates it is at least 10 points below chance, and above all four tanh and softsign "
    "errors.",
)
def check_depth_4_sigmoid_learns(index: RunIndex) -> Assessment:
    sigmoid, *others = get_final_errors(index, "Sigmoid, depth 4", *TANH_AND_SOFTSIGN)
    chance = index.find_paper_condition("Tanh").chance_error
    assessments = [
        require_lower(sigmoid, NamedError("chance", chance, chance, chance), 10),
        *(require_lower(other, sigmoid) for other in others),
    ]
    return require_all(assessments, format_errors(sigmoid, *others))


@define_claim(
    7,
    "The quadratic cost has more plateaus than the log-likelihood, and trains worse.",
    f"More of its surface in Figure 5 has a slope under {MAX_PLATEAU_SLOPE}, and tanh N's error "
    "with it is at least 1 point higher at 200,000 updates.",
)
def check_quadratic_cost_is_worse(index: RunIndex) -> Assessment:
    fractions = {cost: get_plateau_fraction(s) for cost, s in compute_cost_surfaces().items()}
    update = SHORT_UPDATE_COUNT
    nll, quadratic = (
        get_error(name, index.find_condition("tanh", "normalized", update, cost=cost), update)
        for name, cost in (("log-likelihood", "nll"), ("quadratic", "quadratic"))
    )
    return require_all(
        [
            build_assessment(fractions["quadratic"] > fractions["nll"]),
            require_lower(nll, quadratic, 1),
        ],
        f"Plateaus: log-likelihood {fractions['nll']:.0%}; quadratic {fractions['quadratic']:.0%}. "
        f"Errors: {format_errors(nll, quadratic)}",
    )


@define_claim(
    12,
    "Normalized initialization lowers the error, most for tanh; softsign hardly depends on it.",
    "At 2.5M updates it lowers tanh's error by at least 2 points, and moves softsign's by under 2.",
)
def check_normalized_init_is_better(index: RunIndex) -> Assessment:
    softsign, softsign_n, tanh, tanh_n = errors = get_final_errors(index, *TANH_AND_SOFTSIGN)
    tanh_gain = require_lower(tanh_n, tanh, 2)
    lower, higher = sorted((softsign, softsign_n), key=lambda error: error.mean)
    evidence = format_errors(*errors)
    if tanh_gain.verdict is Verdict.HOLDS:
        evidence += " Tanh's gain exceeds the noise."
    return require_all([tanh_gain, negate_assessment(require_lower(lower, higher, 2))], evidence)


@define_claim(
    13,
    "Softsign has the lowest error (as often summarized; in Table 1, only under standard init).",
    "At 2.5M updates the lowest of Table 1's five errors is a softsign's.",
)
def check_softsign_is_best(index: RunIndex) -> Assessment:
    errors = get_final_errors(index, *TABLE_1_CONDITIONS)
    assessments = [
        require_all(require_lower(softsign, other) for other in errors[2:])
        for softsign in errors[:2]
    ]
    return require_all([require_any(assessments)], format_errors(*errors))


@define_claim(
    14,
    "Pre-training with denoising auto-encoders is better still; normalized initialization closes "
    "much of the gap.",
    "At 2.5M updates pre-training is below all four tanh and softsign errors, and tanh N closes at "
    "least half of the gap from tanh to it.",
)
def check_pretraining_is_better(index: RunIndex) -> Assessment:
    pretrained, *others = get_final_errors(index, "Pre-training", *TANH_AND_SOFTSIGN)
    tanh, tanh_n = others[2:]
    midpoint = NamedError(
        "the midpoint",
        (tanh.mean + pretrained.mean) / 2,
        (tanh.low + pretrained.low) / 2,
        (tanh.high + pretrained.high) / 2,
    )
    assessments = [require_lower(tanh_n, midpoint), *(require_lower(pretrained, o) for o in others)]
    return require_all(assessments, format_errors(pretrained, *others))


@define_claim(
    15,
    "The gain holds when layers widen or narrow with depth.",
    "At 200,000 updates tanh N is at least 1 point below tanh, in every widening network and every "
    "narrowing one that was run (at least one of each).",
)
def check_gain_for_other_widths(index: RunIndex) -> Assessment:
    update = SHORT_UPDATE_COUNT
    shapes = sorted(
        {
            condition.config.widths
            for condition in index.list_comparable("width")
            if condition.config.activation.name == "tanh" and condition.list_runs_at(update)
        }
    )
    widening = [w for w in shapes if w[0] < w[-1] and list(w) == sorted(w)]
    narrowing = [w for w in shapes if w[0] > w[-1] and list(w) == sorted(w, reverse=True)]
    if not (widening and narrowing):
        raise index.build_missing_error({"experiment": "widths"})
    assessments, evidence = [], []
    for widths in widening + narrowing:
        standard, normalized = (
            get_error(name, index.find_condition("tanh", init, update, width=widths), update)
            for name, init in (("tanh", "standard"), ("tanh N", "normalized"))
        )
        assessments.append(require_lower(normalized, standard, 1))
        evidence.append(f"{widths[0]} to {widths[-1]} units: {format_errors(standard, normalized)}")
    return require_all(assessments, " ".join(evidence))


@define_claim(
    16,
    "ReLU learns faster and ends lower than sigmoid and tanh (later practice, not the paper).",
    "With its best initialization by validation error, it is below sigmoid, tanh and tanh N both "
    "at 200,000 updates and at 2.5M.",
)
def check_relu_is_better(index: RunIndex) -> Assessment:
    relus = [
        condition
        for condition in index.list_comparable()
        if condition.config.activation.name == "relu" and condition.list_runs_at(FULL_UPDATE_COUNT)
    ] or [index.find_condition("relu", "he", FULL_UPDATE_COUNT)]
    conditions = {"ReLU": min(relus, key=lambda c: c.get_mean_error("valid", FULL_UPDATE_COUNT))}
    for name in ("Sigmoid", "Tanh", "Tanh N"):
        conditions[name] = index.find_paper_condition(name, FULL_UPDATE_COUNT)
    assessments, evidence = [], [f"ReLU has {conditions['ReLU'].config.init.name} init."]
    for update in (SHORT_UPDATE_COUNT, FULL_UPDATE_COUNT):
        relu, *others = (get_error(name, each, update) for name, each in conditions.items())
        named_relu = replace(relu, name=f"ReLU at {update:,}")
        assessments += [require_lower(named_relu, other) for other in others]
        evidence.append(f"At {update:,}: {format_errors(relu, *others)}")
    return require_all(assessments, " ".join(evidence))

"""Claims, and the three-valued logic of their verdicts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum

import numpy as np

from glorot.config.names import describe_setting
from glorot.report.run_index import SCALE_KEYS, MissingRunsError, RunIndex

SHORT_UPDATE_COUNT = 200_000  # for the claims that are not about the end of training


class Verdict(Enum):
    """The value is written to claims.csv. Members are in order from false to true."""

    FAILS = "fails"
    UNDECIDED = "not enough data"
    HOLDS = "holds"


@dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    evidence: str = ""


def build_assessment(is_true: bool, evidence: str = "") -> Assessment:
    """Return the assessment of a criterion that has no noise estimate."""
    return Assessment(Verdict.HOLDS if is_true else Verdict.FAILS, evidence)


def negate_assessment(assessment: Assessment) -> Assessment:
    """Swap holding and failing."""
    return (
        assessment
        if assessment.verdict is Verdict.UNDECIDED
        else build_assessment(assessment.verdict is Verdict.FAILS)
    )


def _combine_assessments(
    select: Callable[..., Verdict], assessments: Iterable[Assessment], evidence: str
) -> Assessment:
    assessments = list(assessments)
    verdict = select((assessment.verdict for assessment in assessments), key=list(Verdict).index)
    reasons = [assessment.evidence for assessment in assessments if assessment.verdict is verdict]
    return Assessment(verdict, " ".join(dict.fromkeys(filter(None, [evidence, *reasons]))))


def require_all(assessments: Iterable[Assessment], evidence: str = "") -> Assessment:
    """Fail if any assessment fails, and hold if all hold."""
    return _combine_assessments(min, assessments, evidence)


def require_any(assessments: Iterable[Assessment]) -> Assessment:
    """Hold if any assessment holds, and fail if all fail."""
    return _combine_assessments(max, assessments, "")


@dataclass(frozen=True)
class Claim:
    number: int
    statement: str
    criterion: str
    check: Callable[[RunIndex], Assessment]


def define_claim(
    number: int, statement: str, criterion: str
) -> Callable[[Callable[[RunIndex], Assessment]], Claim]:
    """Return a decorator that turns a check into a Claim."""
    return lambda check: Claim(number, statement, criterion, check)


@dataclass(frozen=True)
class Evaluation:
    claim: Claim
    verdict: Verdict
    evidence: str
    missing_command: str | None = None  # trains the runs that the claim lacks


def evaluate_claim(claim: Claim, index: RunIndex) -> Evaluation:
    """Evaluate `claim` on the paper's method on Shapeset, at whatever scale it was run."""
    overrides = {key: value for key, value in index.context.items() if key != "dataset"}
    try:
        if index.context["dataset"] != "shapeset" or not overrides.keys() <= SCALE_KEYS:
            raise MissingRunsError("glorot run -m experiment=figure11")
        with np.errstate(all="ignore"):
            assessment = claim.check(index)
    except MissingRunsError as error:
        return Evaluation(claim, Verdict.UNDECIDED, f"Needs {error.command}", error.command)
    phrases = ", ".join(describe_setting(*item) for item in overrides.items())
    suffix = f" Measured with {phrases}, unlike the defaults." if phrases else ""
    return Evaluation(claim, assessment.verdict, assessment.evidence + suffix)


def format_numbers(values: object, format_spec: str = ".2g") -> str:
    return ", ".join(format(value, format_spec) for value in np.ravel(np.array(values, float)))

"""Intervals and tests on plain numbers. docs/report.md states the method.

scipy.stats takes about a second to import, so each function imports it on first use.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

CONFIDENCE = 0.95
FLUCTUATION_WINDOW = 10  # measurements
MIN_LINEAR_FIT_COUNT = 5  # measurements in the second half of training


@dataclass(frozen=True)
class StandardError:
    """An estimated standard error, with its degrees of freedom."""

    value: float
    degrees_of_freedom: int

    @cached_property
    def margin(self) -> float:
        """The half-width of the 95% Student's t interval."""
        from scipy import stats

        return float(stats.t.ppf((1 + CONFIDENCE) / 2, self.degrees_of_freedom)) * self.value


def estimate_fluctuation(updates: NDArray[np.int64], errors: NDArray[np.float64]) -> StandardError:
    """Estimate how far a learning curve's last measurement deviates from the curve's trend.

    The window is the last ten measurements. The trend is linear in log(update) if at least five
    of them lie in the second half of training. A shorter run is measured too sparsely for a line
    to fit, so its trend is the closest monotonic curve over the last nine tenths of training.

    Args:
        updates: The measured updates, in ascending order.
        errors: The error at each of them.

    Returns:
        The residual standard deviation, or 0 if the window has fewer than three measurements.
    """
    from scipy import optimize, stats

    def select_window(start: float) -> NDArray[np.intp]:
        return np.flatnonzero(updates >= max(start, 1))[-FLUCTUATION_WINDOW:]

    window = select_window(updates[-1] / 2)
    if len(window) >= MIN_LINEAR_FIT_COUNT:
        x, y = np.log(updates[window]), errors[window]
        line = stats.linregress(x, y)
        residuals = y - line.intercept - line.slope * x
        return StandardError(math.sqrt(residuals @ residuals / (len(y) - 2)), len(y) - 2)
    y = errors[select_window(updates[-1] / 10)]
    if len(y) < 3:
        return StandardError(0.0, 1)
    fit = optimize.isotonic_regression(y, increasing=bool(y[-1] > y[0]))
    residual_count = max(1, len(y) - len(fit.blocks) + 1)
    return StandardError(math.sqrt(np.sum((y - fit.x) ** 2) / residual_count), len(y) - 1)


def compute_wilson_interval(error: float, example_count: int) -> tuple[float, float]:
    """Return the 95% Wilson interval of an error in %, measured on `example_count` examples."""
    from scipy import stats

    test = stats.binomtest(round(error * example_count / 100), example_count)
    low, high = test.proportion_ci(CONFIDENCE, method="wilson")
    return 100 * float(low), 100 * float(high)


def compute_welch_p_value(difference: float, first: StandardError, second: StandardError) -> float:
    """Return the two-sided p-value of Welch's t-test for a `difference` between two means."""
    from scipy import stats

    if not (first.value or second.value):
        return 0.0 if difference else 1.0
    samples = [
        (mean, error.value * math.sqrt(error.degrees_of_freedom + 1), error.degrees_of_freedom + 1)
        for mean, error in ((difference, first), (0, second))
    ]
    return float(stats.ttest_ind_from_stats(*samples[0], *samples[1], equal_var=False).pvalue)


def compute_mcnemar_p_value(differences: NDArray[np.float64]) -> float:
    """Return the two-sided p-value of McNemar's exact test.

    Args:
        differences: Per test example, the difference in the fraction of seeds that classified it
            correctly. With one seed on each side, these are -1, 0 or 1.
    """
    from scipy import stats

    gains, losses = (round(float(np.maximum(sign * differences, 0).sum())) for sign in (1, -1))
    return float(stats.binomtest(gains, gains + losses).pvalue) if gains + losses else 1.0


def compute_fisher_p_value(first_error: float, second_error: float, example_count: int) -> float:
    """Return the two-sided p-value of Fisher's exact test on two unpaired errors in %."""
    from scipy import stats

    counts = [round(error * example_count / 100) for error in (first_error, second_error)]
    return float(stats.fisher_exact([[count, example_count - count] for count in counts]).pvalue)

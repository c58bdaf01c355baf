"""Claims about layer statistics. Each is checked on every seed, and the seeds must agree."""

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pandas as pd

from glorot.analysis.condition import Condition
from glorot.analysis.paper import FULL_UPDATE_COUNT
from glorot.analysis.statistics import StandardError
from glorot.config.grid import UPDATES_PER_EPOCH
from glorot.config.schema import diff_experiment_configs
from glorot.report.claims.verdicts import (
    SHORT_UPDATE_COUNT,
    Assessment,
    Verdict,
    build_assessment,
    define_claim,
    format_numbers,
    require_all,
)
from glorot.report.run_index import RECTIFIERS, MissingRunsError, RunIndex
from glorot.storage.run import Run

EARLY_UPDATE = 100_000
LINEAR_UPDATE_COUNT = 10_000


def _check_each_seed(
    check: Callable[..., Assessment], conditions: list[Condition], update: int
) -> Assessment:
    """Call `check` with one run per condition, once per seed, and return the first assessment.

    A condition with fewer seeds at `update` than the others repeats its runs.
    """
    runs = [condition.list_runs_at(update) for condition in conditions]
    assessments = [
        check(*(each[seed_index % len(each)] for each in runs))
        for seed_index in range(max(map(len, runs)))
    ]
    if len({assessment.verdict for assessment in assessments}) == 1:
        return assessments[0]
    return Assessment(
        Verdict.UNDECIDED, f"{assessments[0].evidence} Another seed gives another verdict."
    )


def _bind_paper_conditions(
    update: int, *names: str
) -> Callable[[Callable[..., Assessment]], Callable[[RunIndex], Assessment]]:
    """Return a decorator that passes a check one run of each of the paper's conditions `names`."""
    return lambda check: (
        lambda index: _check_each_seed(
            check, [index.find_paper_condition(name, update) for name in names], update
        )
    )


def _pivot_layers(run: Run, column: str) -> pd.DataFrame:
    """Return a statistic with one row per update and one column per layer."""
    return run.layers.pivot(index="update", columns="layer", values=column)


@define_claim(
    2,
    "The sigmoid's top hidden layer is pushed to 0 early, while the others' means stay above 0.5.",
    "At 100,000 updates (depth 4 if it was run, else 5) the top layer's mean is under 0.1, and "
    "every other layer's is above 0.5.",
)
def check_sigmoid_top_layer_saturates(index: RunIndex) -> Assessment:
    def check_runs(run: Run) -> Assessment:
        *lower, top = means = _pivot_layers(run, "act_mean").loc[EARLY_UPDATE].tolist()
        deviations = _pivot_layers(run, "act_std").loc[EARLY_UPDATE].tolist()
        assessments = [build_assessment(top < 0.1)]
        for layer, (mean, width) in enumerate(zip(lower, run.config.widths, strict=False), 1):
            # The units of a layer are a random sample, which another seed draws again.
            margin = StandardError(
                deviations[layer - 1] / math.sqrt(width), max(1, width - 1)
            ).margin
            note = f"Within noise: layer {layer}'s mean is {mean:.4f} ± {margin:.4f}."
            is_decided = abs(mean - 0.5) > margin
            assessments.append(
                build_assessment(mean > 0.5) if is_decided else Assessment(Verdict.UNDECIDED, note)
            )
        return require_all(assessments, f"Means from layer 1 up: {format_numbers(means, '.4f')}.")

    try:
        condition = index.find_paper_condition("Sigmoid, depth 4", EARLY_UPDATE)
    except MissingRunsError:
        condition = index.find_paper_condition("Sigmoid", EARLY_UPDATE)
    return _check_each_seed(check_runs, [condition], EARLY_UPDATE)


@define_claim(
    4,
    "Standard tanh layers saturate one after another, from layer 1.",
    "A layer saturates when the 98th percentile of |z| first passes 0.95. By 2.5M updates at least "
    "three layers have, each later than the one below it.",
)
@_bind_paper_conditions(FULL_UPDATE_COUNT, "Tanh")
def check_tanh_saturates_in_order(run: Run) -> Assessment:
    is_saturated = _pivot_layers(run, "act_p98").loc[:FULL_UPDATE_COUNT] > 0.95
    updates = is_saturated.idxmax().where(is_saturated.any(), math.inf).tolist()
    is_ordered = all(above > below or above == math.inf for below, above in pairwise(updates))
    epochs = format_numbers(np.array(updates) / UPDATES_PER_EPOCH, ".3g").replace("inf", "never")
    return build_assessment(
        is_ordered and updates[2] < math.inf, f"Epochs, from layer 1 up: {epochs}."
    )


@define_claim(
    5,
    "Softsign layers saturate less, and together. Tanh N layers also move together.",
    "Over 2.5M updates, softsign's mean saturated fraction is below standard tanh's. The mean "
    "range of the 98th percentile across layers is below standard tanh's, for softsign and for "
    "tanh N.",
)
@_bind_paper_conditions(FULL_UPDATE_COUNT, "Tanh", "Softsign", "Tanh N")
def check_softsign_saturates_together(*runs: Run) -> Assessment:
    training = slice(UPDATES_PER_EPOCH, FULL_UPDATE_COUNT)
    fractions = [_pivot_layers(run, "saturated").loc[training].mean(axis=None) for run in runs]
    percentiles = [_pivot_layers(run, "act_p98").loc[training].to_numpy() for run in runs]
    ranges = [np.ptp(values, axis=1).mean() for values in percentiles]
    return build_assessment(
        fractions[1] < fractions[0] and max(ranges[1:]) < ranges[0],
        f"For tanh, softsign and tanh N: saturated {format_numbers(fractions)}; "
        f"ranges {format_numbers(ranges)}.",
    )


def _compute_density(run: Run, low: float, high: float) -> float:
    """Return the density of |z| from `low` to `high` in the last histograms, over all layers."""
    histograms, fractions = run.histograms[max(run.histograms)], []
    for layer in range(1, run.config.depth + 1):
        centers, density = histograms.get_curve("activations", layer)
        step = centers[1] - centers[0]
        edges = [centers[0] - step / 2, *(centers + step / 2)]
        cumulative = step * np.interp([-high, -low, low, high], edges, [0, *density.cumsum()])
        fractions.append(cumulative[1] - cumulative[0] + cumulative[3] - cumulative[2])
    return float(np.mean(fractions)) / (high - low)


@define_claim(
    6,
    "At the end, tanh activations gather at ±1 and 0, and softsign's at its knees, ±0.6 to 0.8.",
    "After 2.5M updates under standard init, the density of |z| over all layers is higher in 0–0.1 "
    "and 0.9–1 than in 0.4–0.6 for tanh, and higher in 0.6–0.8 than in 0.2–0.4 and 0.9–1 for "
    "softsign.",
)
@_bind_paper_conditions(FULL_UPDATE_COUNT, "Tanh", "Softsign")
def check_activation_modes(tanh_run: Run, softsign_run: Run) -> Assessment:
    tanh = [_compute_density(tanh_run, *band) for band in ((0, 0.1), (0.4, 0.6), (0.9, 1))]
    softsign = [_compute_density(softsign_run, *b) for b in ((0.2, 0.4), (0.6, 0.8), (0.9, 1))]
    return build_assessment(
        min(tanh[0], tanh[2]) > tanh[1] and softsign[1] > max(softsign[0], softsign[2]),
        f"Densities from the lowest band up: tanh {format_numbers(tanh)}; "
        f"softsign {format_numbers(softsign)}.",
    )


@define_claim(
    8,
    "At the start, standard init shrinks activations in the forward pass and gradients in the "
    "backward pass (variance × 1/3 a layer). Normalized init keeps both roughly level.",
    "For tanh, both variances change per layer by a factor of 0.25 to 0.45 under standard init, "
    "and of 2/3 to 3/2 under normalized init.",
)
@_bind_paper_conditions(0, "Tanh", "Tanh N")
def check_initial_variances(*runs: Run) -> Assessment:
    def compute_factors(run: Run) -> list[float]:
        z, gradient = (_pivot_layers(run, c).loc[0].to_numpy() for c in ("act_std", "backprop_std"))
        return [ratio ** (2 / (len(z) - 1)) for ratio in (z[-1] / z[0], gradient[0] / gradient[-1])]

    standard, normalized = map(compute_factors, runs)
    return build_assessment(
        all(0.25 <= f <= 0.45 for f in standard) and all(2 / 3 <= f <= 3 / 2 for f in normalized),
        f"Factors for activations and gradients: standard {format_numbers(standard)}; "
        f"normalized {format_numbers(normalized)}.",
    )


def _compute_variance_ratio(run: Run) -> pd.Series:
    """Return the largest layer's weight-gradient variance over the smallest's, by update."""
    variances = _pivot_layers(run, "weight_grad_std") ** 2
    return variances.max(axis=1) / variances.min(axis=1)


@define_claim(
    9,
    "Weight-gradient variance is level across layers at the start, under both initializations.",
    "For tanh, the largest layer's variance is under twice the smallest's.",
)
@_bind_paper_conditions(0, "Tanh", "Tanh N")
def check_initial_weight_gradients(*runs: Run) -> Assessment:
    ratios = [_compute_variance_ratio(run).loc[0] for run in runs]
    evidence = f"Ratios, standard and normalized: {format_numbers(ratios, '.2f')}."
    return build_assessment(all(ratio < 2 for ratio in ratios), evidence)


@define_claim(
    10,
    "Weight-gradient variance spreads apart during training, more so under standard init.",
    "For tanh, the ratio of the largest variance to the smallest has a median over 2.5M updates of "
    "at least twice its first value under both, and is higher under standard init.",
)
@_bind_paper_conditions(FULL_UPDATE_COUNT, "Tanh", "Tanh N")
def check_weight_gradients_diverge(*runs: Run) -> Assessment:
    ratios = [_compute_variance_ratio(run) for run in runs]
    initial = np.array([ratio.loc[0] for ratio in ratios])
    later = np.array([ratio.loc[UPDATES_PER_EPOCH:FULL_UPDATE_COUNT].median() for ratio in ratios])
    return build_assessment(
        all(later >= 2 * initial) and later[0] > later[1],
        f"Standard and normalized: {format_numbers(initial, '.3g')} at first, "
        f"then {format_numbers(later, '.3g')}.",
    )


@define_claim(
    11,
    "The mean singular value of a layer's Jacobian is about 0.5 under standard init, and 0.8 under "
    "normalized init.",
    "For tanh at the start, the mean between hidden layers is within 0.1 of each.",
)
@_bind_paper_conditions(0, "Tanh", "Tanh N")
def check_jacobian_singular_values(*runs: Run) -> Assessment:
    means = [_pivot_layers(run, "jacobian_sv").loc[0, 2:].mean() for run in runs]
    evidence = f"Standard and normalized: {format_numbers(means, '.4f')}."
    return build_assessment(abs(means[0] - 0.5) <= 0.1 and abs(means[1] - 0.8) <= 0.1, evidence)


@define_claim(
    17,
    "A bias of 0.1 makes most rectifier units active at the start (later practice).",
    "Under each initialization that was run, over half of the pre-activations in every ReLU layer "
    "are above 0.",
)
def check_bias_activates_rectifiers(index: RunIndex) -> Assessment:
    def check_runs(*runs: Run) -> Assessment:
        fractions = {r.config.init.name: _pivot_layers(r, "active").loc[0].min() for r in runs}
        text = ", ".join(f"{init} {fraction:.1%}" for init, fraction in sorted(fractions.items()))
        evidence = f"Active fraction in the least active layer: {text}."
        return build_assessment(min(fractions.values()) > 0.5, evidence)

    relus = [c for c in index.list_comparable() if c.config.activation.name == "relu"]
    return _check_each_seed(check_runs, relus or [index.find_condition("relu", "he", 0)], 0)


@define_claim(
    18,
    "ReLU units can die and stop learning; leaky, parametric and absolute-value units don't "
    "(later practice).",
    "Over 200,000 updates, under some initialization run for all four, ReLU's dead fraction rises "
    "by at least 1 point. Under every such one, the others' stay below 0.1%.",
)
def check_relu_units_die(index: RunIndex) -> Assessment:
    def check_runs(*runs: Run) -> Assessment:
        relus, others = {}, []
        for run in runs:
            fractions = (
                _pivot_layers(run, "dead").mean(axis=1).loc[[0, SHORT_UPDATE_COUNT]].tolist()
            )
            if run.config.activation.name == "relu":
                relus[run.config.init.name] = fractions
            else:
                others += fractions
        text = ", ".join(f"{init} {start:.1%} to {end:.1%}" for init, (start, end) in relus.items())
        return build_assessment(
            max(end - start for start, end in relus.values()) >= 0.01 and max(others) < 0.001,
            f"ReLU: {text}. The others: at most {max(others):.2%}.",
        )

    conditions = []
    for init in ("standard", "normalized", "he"):
        with suppress(MissingRunsError):
            conditions += [index.find_condition(n, init, SHORT_UPDATE_COUNT) for n in RECTIFIERS]
    if not conditions:
        raise index.build_missing_error({"experiment": "rectifiers"})
    return _check_each_seed(check_runs, conditions, SHORT_UPDATE_COUNT)


def _compare_with_linear(tanh: Run, linear: Run) -> Assessment:
    deviations = [_pivot_layers(run, "act_std").loc[:LINEAR_UPDATE_COUNT] for run in (tanh, linear)]
    updates = deviations[0].index[(deviations[0].max(axis=1) < 0.4).cummin()]
    if len(updates) < 2:
        return Assessment(Verdict.UNDECIDED, "The tanh network's activations do not start small.")
    costs = [run.metrics.set_index("update")["train_loss"] for run in (tanh, linear)]
    cost_gap, deviation_gap = (
        (first / second - 1).abs().loc[updates].max(axis=None)
        for first, second in (costs, deviations)
    )
    return build_assessment(
        cost_gap < 0.02 and deviation_gap < 0.25,
        f"Up to update {updates[-1]:,}: costs within {cost_gap:.1%}, "
        f"stds within {deviation_gap:.0%}.",
    )


@define_claim(
    19,
    "While its activations are small, a tanh network behaves like a linear one.",
    "With standard init and the same rate and seed, over the first 10,000 updates and while every "
    "tanh layer's std is under 0.4: training costs agree within 2%, and each layer's std "
    "within 25%.",
)
def check_small_tanh_is_linear(index: RunIndex) -> Assessment:
    update = LINEAR_UPDATE_COUNT
    tanh = index.find_paper_condition("Tanh", update)
    linear_runs = [
        run
        for search in index.searches
        for candidate in search.candidates
        if candidate.config.activation.name == "linear" and index.is_comparable(candidate.config)
        for run in candidate.list_runs_at(update)
    ]
    pairs = [
        (tanh_run, linear_run)
        for tanh_run in tanh.list_runs_at(update)
        for linear_run in linear_runs
        if diff_experiment_configs(tanh_run.config, linear_run.config).keys()
        <= {"activation.name", "activation._target_"}
    ]
    if not pairs:
        config = tanh.list_runs_at(update)[0].config
        settings = {"lr": config.learning_rate, "seed": config.seed, "updates": update}
        raise index.build_missing_error({"activation": "linear", "init": "standard", **settings})
    conditions = [Condition(list(runs)) for runs in zip(*pairs, strict=True)]
    return _check_each_seed(_compare_with_linear, conditions, update)

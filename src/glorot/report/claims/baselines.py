"""Claims that compare the paper's networks with other methods, and across data sets."""

from glorot.analysis import paper
from glorot.analysis.statistics import compute_wilson_interval
from glorot.analysis.svm import SVM_DATASET
from glorot.config.names import DATASET_TITLES, describe_setting
from glorot.report.claims.errors import (
    TANH_AND_SOFTSIGN,
    NamedError,
    format_errors,
    get_error,
    get_final_errors,
    require_lower,
    subtract_errors,
)
from glorot.report.claims.verdicts import (
    SHORT_UPDATE_COUNT,
    Assessment,
    define_claim,
    require_all,
)
from glorot.report.run_index import MissingRunsError, RunIndex

SECOND_ORDER_OPTIMIZERS = ("gradient_variance", "diagonal_hessian")
SECOND_ORDER_UPDATE_COUNT = 1_000_000


def _get_tanh_errors(index: RunIndex, init: str) -> list[NamedError]:
    """Return tanh's error under SGD, and then under each second-order optimizer."""
    update, name = SECOND_ORDER_UPDATE_COUNT, "Tanh" if init == "standard" else "Tanh N"
    errors = [get_error(name, index.find_paper_condition(name, update), update)]
    for optimizer in SECOND_ORDER_OPTIMIZERS:
        condition = index.find_condition("tanh", init, update, optimizer=optimizer)
        label = f"{name}, {describe_setting('optimizer', optimizer)}"
        errors.append(get_error(label, condition, update))
    return errors


@define_claim(
    20,
    "Per-parameter learning rates, from the Hessian's diagonal or the gradient's variance, improve "
    "standard tanh, but not as far as normalized initialization.",
    "At 1M updates each of the two is below standard tanh with SGD, and above tanh N with SGD.",
)
def check_second_order_helps_standard_init(index: RunIndex) -> Assessment:
    tanh, *errors = _get_tanh_errors(index, "standard")
    update = SECOND_ORDER_UPDATE_COUNT
    tanh_n = get_error("Tanh N", index.find_paper_condition("Tanh N", update), update)
    assessments = [require_lower(*pair) for e in errors for pair in ((e, tanh), (tanh_n, e))]
    return require_all(assessments, format_errors(tanh, *errors, tanh_n))


@define_claim(
    21,
    "Combining per-parameter learning rates with normalized initialization gains more still.",
    "At 1M updates tanh N with each of the two is below tanh N with SGD.",
)
def check_second_order_helps_normalized_init(index: RunIndex) -> Assessment:
    tanh_n, *errors = _get_tanh_errors(index, "normalized")
    assessments = (require_lower(error, tanh_n) for error in errors)
    return require_all(assessments, format_errors(tanh_n, *errors))


def _get_finite_data_error(index: RunIndex, dataset: str, name: str) -> NamedError:
    """Return the error of the paper's condition `name` on `dataset`, at its longest."""
    for condition in index.chosen_conditions:
        config = condition.config
        if (config.dataset.name, paper.get_condition_name(config)) == (dataset, name):
            is_default_data = config.dataset.centered == config.dataset.is_generated
            if is_default_data and condition.max_update >= SHORT_UPDATE_COUNT:
                return get_error(name, condition, condition.max_update)
    activation, init, _ = paper.CONDITIONS[name]
    # Not in the index's context: another data set has no equivalent of a scaled-down Shapeset.
    raise MissingRunsError(
        f"glorot run dataset={dataset} activation={activation} init={init} "
        f"updates={SHORT_UPDATE_COUNT} {index.output_override}"
    )


@define_claim(
    22,
    "On 100,000 Shapeset examples, tanh N beats an RBF SVM.",
    "After at least 200,000 updates, its error at the best validation point is below that of an "
    "SVM trained on the same examples.",
)
def check_network_beats_svm(index: RunIndex) -> Assessment:
    tanh_n, result = _get_finite_data_error(index, SVM_DATASET.name, "Tanh N"), index.svm_result
    if result is None:
        raise MissingRunsError("python scripts/train_svm.py")
    interval = compute_wilson_interval(result.test_error, result.test_example_count)
    svm = NamedError("RBF SVM", result.test_error, *interval)
    return require_all([require_lower(tanh_n, svm)], format_errors(tanh_n, svm))


def _compute_range(name: str, errors: list[NamedError]) -> NamedError:
    lowest, *_, highest = sorted(errors, key=lambda error: error.mean)
    return subtract_errors(highest, lowest, name)


@define_claim(
    23,
    "Initialization and activation matter more on Shapeset than on MNIST and CIFAR-10.",
    "The range of the four tanh and softsign errors, in points, is wider on Shapeset at 2.5M "
    "updates than on each of the other two after at least 200,000.",
)
def check_shapeset_has_widest_error_range(index: RunIndex) -> Assessment:
    shapeset = _compute_range("Shapeset", get_final_errors(index, *TANH_AND_SOFTSIGN))
    others = [
        _compute_range(
            DATASET_TITLES[name],
            [_get_finite_data_error(index, name, c) for c in TANH_AND_SOFTSIGN],
        )
        for name in ("mnist", "cifar10")
    ]
    ranges = "; ".join(f"{each.name} {each.mean:.2f}" for each in (shapeset, *others))
    return require_all((require_lower(o, shapeset) for o in others), f"Ranges in points: {ranges}.")

"""The paper's conditions and published numbers. None of these is a measurement of ours."""

from dataclasses import dataclass

from glorot.config.defaults import find_overrides
from glorot.config.schema import PAPER_DEPTH, ExperimentConfig

FULL_UPDATE_COUNT = 2_500_000  # where Figures 11 and 12 end
SIGNIFICANCE_LEVEL = 0.005
# The paper does not state these settings, so any value follows its protocol.
UNSTATED_KEYS = frozenset({"dataset.centered", "dataset.held_out"})

# Activation, initialization and depth, in the order of Table 1 and then of Figure 11.
CONDITIONS = {
    "Softsign": ("softsign", "standard", PAPER_DEPTH),
    "Softsign N": ("softsign", "normalized", PAPER_DEPTH),
    "Tanh": ("tanh", "standard", PAPER_DEPTH),
    "Tanh N": ("tanh", "normalized", PAPER_DEPTH),
    "Sigmoid": ("sigmoid", "standard", PAPER_DEPTH),
    "Sigmoid, depth 4": ("sigmoid", "standard", 4),
    "Pre-training": ("tanh", "pretrained", PAPER_DEPTH),
}
TABLE_1_CONDITIONS = list(CONDITIONS)[:5]

# Test errors in %, by data set and condition.
TABLE_1 = {
    "shapeset": dict(zip(TABLE_1_CONDITIONS, (16.27, 16.06, 27.15, 15.60, 82.61), strict=True)),
    "mnist": dict(zip(TABLE_1_CONDITIONS, (1.64, 1.72, 1.76, 1.64, 2.21), strict=True)),
    "cifar10": dict(zip(TABLE_1_CONDITIONS, (55.78, 53.80, 55.90, 52.92, 57.28), strict=True)),
}
PUBLISHED_ERRORS = TABLE_1 | {"shapeset_100k": {"Tanh N": 50.47}}  # the last is from section 5

# Read off the published Figure 11, to about ±1.
FIGURE_11_UPDATES = (100_000, 200_000, 500_000, 1_000_000, 1_500_000, 2_000_000, 2_500_000)
FIGURE_11_ERRORS = {
    "Sigmoid": (83.4, 83.4, 83.4, 83.4, 83.4, 83.4, 83.4),
    "Sigmoid, depth 4": (83.4, 83.4, 83.4, 64, 45.5, 39.5, 35),
    "Tanh": (68, 61, 48.5, 39, 34.5, 30.5, 28),
    "Softsign": (48, 42, 34, 27, 22, 19, 17),
    "Softsign N": (65, 47, 35, 28, 22.5, 19, 16.5),
    "Tanh N": (55, 43, 35, 26.5, 21, 17.5, 16),
    "Pre-training": (62, 45, 27, 18, 14.5, 12.7, 11),
}


@dataclass(frozen=True)
class PaperError:
    """A test error in % from the paper."""

    value: float
    is_from_figure: bool

    def __str__(self) -> str:
        return format(self.value, "g" if self.is_from_figure else ".2f")


def get_condition_name(config: ExperimentConfig) -> str | None:
    """Return the paper's name for `config`, or None if any setting departs from its protocol."""
    overrides = find_overrides(config).keys() - UNSTATED_KEYS - {"depth"}
    if overrides or config.dataset.name not in PUBLISHED_ERRORS:
        return None
    key = config.activation.name, config.init.name, config.depth
    return next((name for name in CONDITIONS if CONDITIONS[name] == key), None)


def find_error(config: ExperimentConfig, update: int) -> PaperError | None:
    """Return the paper's test error for `config` at exactly `update`, if it has one."""
    name, dataset = get_condition_name(config), config.dataset.name
    if name is None:
        return None
    if update == FULL_UPDATE_COUNT and name in PUBLISHED_ERRORS[dataset]:
        return PaperError(PUBLISHED_ERRORS[dataset][name], is_from_figure=False)
    if dataset == "shapeset" and update in FIGURE_11_UPDATES:
        value = FIGURE_11_ERRORS[name][FIGURE_11_UPDATES.index(update)]
        return PaperError(value, is_from_figure=True)
    return None

"""Figure 5's problem: a cost over two weights, one in each layer of a tanh network."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

WEIGHTS = np.linspace(-4, 4, 41)
EXAMPLE_COUNT = 100
MAX_PLATEAU_SLOPE = 0.02  # in cost per unit of weight


def generate_examples() -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return random inputs, and random targets of 0 or 1."""
    random = np.random.RandomState(0)
    return random.standard_normal(EXAMPLE_COUNT), random.randint(2, size=EXAMPLE_COUNT)


@cache
def compute_cost_surfaces() -> dict[str, NDArray[np.float64]]:
    """Return each cost, indexed [w1, w2], of the network with logits (0, w2 · tanh(w1 · x))."""
    x, y = generate_examples()
    logit = WEIGHTS[None, :, None] * np.tanh(WEIGHTS[:, None, None] * x)
    p_label = 1 / (1 + np.exp(np.where(y, -logit, logit)))
    return {"nll": -np.log(p_label).mean(axis=2), "quadratic": ((1 - p_label) ** 2).mean(axis=2)}


def get_plateau_fraction(surface: NDArray[np.float64]) -> float:
    """Return the fraction of `surface` whose slope is under MAX_PLATEAU_SLOPE."""
    slope = np.hypot(*np.gradient(surface, WEIGHTS, WEIGHTS))
    return float((slope < MAX_PLATEAU_SLOPE).mean())

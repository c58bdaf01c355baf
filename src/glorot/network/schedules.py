"""Learning-rate schedules, as pure functions of the update index."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from glorot.config.schema import ExperimentConfig

# The factor on `lr`, given the fraction of the decay period that has passed.
DECAY_FUNCTIONS: dict[str, Callable[[NDArray[np.float64]], NDArray[np.float64]]] = {
    "constant": np.ones_like,
    "linear": lambda fraction: 1 - fraction,
    "cosine": lambda fraction: (1 + np.cos(np.pi * fraction)) / 2,
}


def compute_learning_rates(config: ExperimentConfig, start: int, stop: int) -> NDArray[np.float64]:
    """Return the learning rate of each update in range(start, stop).

    The rate rises linearly to `lr` over the first `schedule.warmup` updates. A decaying schedule
    then falls from `lr`, and reaches 0 after `schedule.updates` updates in all.

    Args:
        config: Provides `lr` and `schedule`.
        start: The index of the first update, from 0.
        stop: One more than the index of the last update.
    """
    schedule, updates = config.schedule, np.arange(start, stop)
    decay_length = max(1, (schedule.horizon or 0) - schedule.warmup)
    fraction = np.clip((updates - schedule.warmup) / decay_length, 0, 1)
    warmup_factor = np.minimum(1, (updates + 1) / max(1, schedule.warmup))
    return config.learning_rate * warmup_factor * DECAY_FUNCTIONS[schedule.name](fraction)

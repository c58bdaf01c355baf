"""The per-layer statistics and histograms. docs/statistics.md defines each quantity."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

STATISTICS = (
    *("act_mean", "act_std", "act_p98", "saturated", "dead", "backprop_std", "weight_grad_std"),
    *("active", "jacobian_sv"),
)
QUANTITIES = ("activations", "backprop", "weight_grads")
BIN_COUNT = 64


class Histograms(NamedTuple):
    """Indexed [quantity, layer]. Each histogram has BIN_COUNT bins between its own limits."""

    limits: NDArray[np.float32]
    densities: NDArray[np.float32]

    def get_curve(
        self, quantity: str, layer: int
    ) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
        """Return the bin centers and densities of `quantity` in `layer`, which counts from 1."""
        index = QUANTITIES.index(quantity), layer - 1
        low, high = self.limits[index].tolist()
        edges = np.linspace(low, high, BIN_COUNT + 1)
        return (edges[1:] + edges[:-1]) / 2, self.densities[index]

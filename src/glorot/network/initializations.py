"""Weight initializations. All but `lsuv` fill an [n_out, n_in] tensor in place."""

from math import ceil, sqrt

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from glorot.network.lsuv import rescale_weights
from glorot.network.mlp import list_layers


def standard(weight: Tensor) -> None:
    """Equation 1: U[−1/√n_in, 1/√n_in]. Each layer multiplies the variance by a third."""
    n_in = weight.shape[1]
    bound = 1 / sqrt(n_in)
    weight.uniform_(-bound, bound)


def normalized(weight: Tensor) -> None:
    """Equation 16: U[±√6/√(n_in + n_out)]. It preserves the variance in both passes."""
    n_out, n_in = weight.shape
    bound = sqrt(6) / sqrt(n_in + n_out)
    weight.uniform_(-bound, bound)


def lecun(weight: Tensor) -> None:
    """N(0, 1/n_in) (LeCun et al., 1998). It preserves the forward pass's variance."""
    n_in = weight.shape[1]
    weight.normal_(0, sqrt(1 / n_in))


def he(weight: Tensor) -> None:
    """N(0, 2/n_in) (He et al., 2015). The 2 compensates for the half that ReLU sets to 0."""
    n_in = weight.shape[1]
    weight.normal_(0, sqrt(2 / n_in))


def lsuv(model: nn.Sequential, inputs: Tensor) -> None:
    """Layer-sequential unit variance (Mishkin and Matas, 2016).

    Args:
        model: The network. Its weights become orthogonal matrices, each scaled so that its linear
            map's outputs have variance 1.
        inputs: The training examples on which the variance is measured.
    """
    for layer in list_layers(model):
        nn.init.orthogonal_(layer.linear.weight)
    rescale_weights(model, inputs)


def local(weight: Tensor, layer: int, radius: float, first_gain: float) -> None:
    """A random zero-sum filter per unit over nearby inputs, with both laid out on a square grid.

    The layer stays dense: distant weights start at zero, and are trained like the others.

    Args:
        weight: The [n_out, n_in] tensor to fill.
        layer: The layer's number, from 1.
        radius: The Gaussian window's standard deviation in grid cells, per layer number.
        first_gain: The norm of each filter in layer 1; in other layers it is 1.

    Raises:
        ValueError: If `radius` is not positive.
    """
    if not radius > 0:
        raise ValueError(f"radius must be above 0, not {radius}.")
    n_out, n_in = weight.shape
    side = ceil(sqrt(n_in))
    distance = side * torch.cdist(_compute_grid_centers(n_out), _compute_grid_centers(n_in))
    window = torch.softmax(-((distance / (radius * layer)) ** 2) / 2, dim=1)
    filters = window * torch.randn_like(window)
    filters -= window * filters.sum(dim=1, keepdim=True)  # a constant patch now gives 0
    # Differences between neighboring pixels are mostly zero, so the first layer needs a gain.
    weight.copy_(normalize(filters, dim=1) * (first_gain if layer == 1 else 1))


def _compute_grid_centers(count: int) -> Tensor:
    """Return the centers of `count` cells of a grid on the unit square, row by row."""
    side = ceil(sqrt(count))
    centers = (torch.arange(side, dtype=torch.float64) + 0.5) / side
    return torch.cartesian_prod(centers, centers)[:count]

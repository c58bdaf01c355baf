"""Costs of a softmax output, as means over the examples."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Cost = Callable[[Tensor, Tensor], Tensor]


def nll(logits: Tensor, labels: Tensor) -> Tensor:
    """−log P(y|x)."""
    return functional.cross_entropy(logits, labels)


def quadratic(logits: Tensor, labels: Tensor) -> Tensor:
    """½ ‖P(·|x) − onehot(y)‖²."""
    onehot = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    return (logits.softmax(dim=1) - onehot.to(logits.dtype)).square().sum(dim=1).mean() / 2


def denoising(
    encoder: torch.nn.Sequential, visible_bias: Tensor, x: Tensor, keep_mask: Tensor
) -> Tensor:
    """½ ‖r − x‖², where r reconstructs x from x · keep_mask (Vincent et al., 2008).

    Args:
        encoder: A linear map, followed by its norm and activation. The decoder is its transpose.
        visible_bias: The decoder's bias.
        x: The [example, input] values to reconstruct.
        keep_mask: 1 where the encoder sees a value of x, and 0 elsewhere.
    """
    reconstruction = encoder(x * keep_mask) @ encoder.get_parameter("0.weight") + visible_bias
    return (reconstruction - x).square().sum(dim=1).mean() / 2  # type: ignore[no-any-return]

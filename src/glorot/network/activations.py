"""The activations for which torch has no module. conf/activation/ lists all of them."""

from collections.abc import Callable

from torch import Tensor, nn


class Abs(nn.Module):
    """z = |s|: a rectifier with a negative slope of −1."""

    def forward(self, s: Tensor) -> Tensor:
        return s.abs()


class NoActivation(nn.Identity):
    """z = s. It has its own class so that `inspect` can distinguish it from a placeholder."""


class FunctionActivation(nn.Module):
    """z = function(s), for an activation that is given as a function."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, s: Tensor) -> Tensor:
        return self.function(s)

    def extra_repr(self) -> str:
        return getattr(self.function, "__name__", "")

"""The multi-layer perceptron, as an ordinary `nn.Sequential`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor, nn

NORM_CLASSES: dict[str, Callable[[int], nn.Module]] = {
    "layer": nn.LayerNorm,
    "batch": nn.BatchNorm1d,
}


class Residual(nn.Sequential):
    """The modules of one hidden layer, with a skip connection around them."""

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = inputs + super().forward(inputs)  # type: ignore[no-untyped-call]
        return outputs


@dataclass(frozen=True)
class LayerModules:
    """The modules of one layer: z = activation(norm(linear(x))), plus x if `is_residual`."""

    linear: nn.Linear
    norm: nn.Module | None
    activation: nn.Module | None  # None for the output layer
    is_residual: bool

    @property
    def nonlinearity(self) -> nn.Sequential:
        """The modules after the linear map."""
        modules = self.norm, self.activation
        return nn.Sequential(*(module for module in modules if module is not None))

    @property
    def branch(self) -> nn.Sequential:
        """All of the layer's modules, without the skip connection."""
        return nn.Sequential(self.linear, *self.nonlinearity)

    @property
    def module(self) -> nn.Sequential:
        """A module that computes the layer's output, and shares its parameters."""
        return Residual(*self.branch) if self.is_residual else self.branch


def build_mlp(
    sizes: Sequence[int],
    build_activation: Callable[[int], nn.Module],
    norm: str = "none",
    residual: bool = False,
) -> nn.Sequential:
    """Build a network that returns logits; the softmax is part of the cost.

    Args:
        sizes: The input size, the width of each hidden layer, and the class count.
        build_activation: Returns a new activation module for a layer of the given width.
        norm: "none", or a key of `NORM_CLASSES` to insert before each activation.
        residual: Whether hidden layers with as many inputs as units get a skip connection.

    Returns:
        A flat sequence of modules, except that a layer with a skip connection is one `Residual`.
    """
    modules: list[nn.Module] = []
    for input_size, width in pairwise(sizes[:-1]):
        norms = [] if norm == "none" else [NORM_CLASSES[norm](width)]
        branch = [nn.Linear(input_size, width), *norms, build_activation(width)]
        modules += [Residual(*branch)] if residual and input_size == width else branch
    return nn.Sequential(*modules, nn.Linear(sizes[-2], sizes[-1]))


def list_layers(model: nn.Sequential) -> list[LayerModules]:
    """Group the modules of a network from `build_mlp` into layers.

    Args:
        model: The network.

    Returns:
        One record per linear map, from the first hidden layer to the output layer.

    Raises:
        ValueError: If the modules are not in the order linear, optional norm, activation.
    """
    groups: list[list[nn.Module]] = []
    for module in model:
        if not groups or type(module) in (nn.Linear, Residual):
            groups.append([])
        groups[-1].append(module)
    return [_parse_layer(modules) for modules in groups]


def list_trainable_parameters(module: nn.Module) -> dict[str, nn.Parameter]:
    """Return the parameters that require a gradient, by name."""
    return {name: value for name, value in module.named_parameters() if value.requires_grad}


def _parse_layer(modules: list[nn.Module], is_residual: bool = False) -> LayerModules:
    match modules:
        case [Residual() as block]:
            return _parse_layer(list(block), is_residual=True)
        case [nn.Linear() as linear]:
            return LayerModules(linear, None, None, is_residual)
        case [nn.Linear() as linear, activation]:
            return LayerModules(linear, None, activation, is_residual)
        case [nn.Linear() as linear, norm, activation]:
            return LayerModules(linear, norm, activation, is_residual)
    raise ValueError(f"Expected a linear map, an optional norm and an activation, found {modules}.")

"""Integer codes for the activations and costs that the CPU and GPU kernels implement."""

from enum import IntEnum

from torch import Tensor, nn

from glorot.network import costs
from glorot.network.activations import Abs, NoActivation


# Cached machine code contains these values, so never renumber them.
class ActivationCode(IntEnum):
    TANH = 0
    SIGMOID = 1
    SOFTSIGN = 2
    LEAKY_RELU = 3  # also ReLU and the identity, with negative slopes of 0 and 1
    PRELU = 4
    ABS = 5
    GELU = 6
    SILU = 7
    ELU = 8
    SELU = 9


class CostCode(IntEnum):
    NLL = 0
    QUADRATIC = 1


# By exact class, because a subclass may compute anything.
ACTIVATION_CODES: dict[type[nn.Module], ActivationCode] = {
    nn.Tanh: ActivationCode.TANH,
    nn.Sigmoid: ActivationCode.SIGMOID,
    nn.Softsign: ActivationCode.SOFTSIGN,
    nn.ReLU: ActivationCode.LEAKY_RELU,
    nn.LeakyReLU: ActivationCode.LEAKY_RELU,
    NoActivation: ActivationCode.LEAKY_RELU,
    nn.PReLU: ActivationCode.PRELU,
    Abs: ActivationCode.ABS,
    nn.GELU: ActivationCode.GELU,
    nn.SiLU: ActivationCode.SILU,
    nn.ELU: ActivationCode.ELU,
    nn.SELU: ActivationCode.SELU,
}
COST_CODES: dict[costs.Cost, CostCode] = {
    costs.nll: CostCode.NLL,
    costs.quadratic: CostCode.QUADRATIC,
}
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def find_activation_code(activation: nn.Module, unit_count: int) -> ActivationCode | None:
    """Return the code of the kernel that computes `activation` on a layer, or None if none does."""
    if isinstance(activation, nn.PReLU) and not (
        activation.num_parameters == unit_count and activation.weight.requires_grad
    ):
        return None
    if isinstance(activation, nn.GELU) and activation.approximate != "none":
        return None
    return ACTIVATION_CODES.get(type(activation))


def get_negative_slope(activation: nn.Module) -> Tensor | float:
    """Return the activation's derivative just below zero, for those that kernels take it from."""
    if isinstance(activation, nn.PReLU):
        return activation.weight.detach()
    if isinstance(activation, nn.LeakyReLU):
        return activation.negative_slope
    if isinstance(activation, nn.ELU):
        return activation.alpha
    slopes = {Abs: -1, NoActivation: 1, nn.SELU: SELU_ALPHA * SELU_SCALE}
    return slopes.get(type(activation), 0)

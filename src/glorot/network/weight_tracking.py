"""Find every operation that applies a module's weights, whatever the module's structure."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from glorot.network.isolation import list_tensors, map_tensors


class Role(Enum):
    """What an operation does to the signal."""

    MATRIX = auto()  # a matrix product or a convolution
    EMBEDDING = auto()
    ATTENTION = auto()  # nn.MultiheadAttention, which is one torch function
    RECURRENT = auto()
    NORMALIZATION = auto()
    ACTIVATION = auto()


_WEIGHTED_FUNCTIONS = {
    Role.MATRIX: "linear bilinear addmm mm bmm baddbmm matmul rmatmul einsum tensordot "
    "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d",
    Role.EMBEDDING: "embedding embedding_bag",
    Role.ATTENTION: "multi_head_attention_forward",
    Role.RECURRENT: "lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell",
}
ROLES = {name: role for role, names in _WEIGHTED_FUNCTIONS.items() for name in names.split()}
ATTENTION_OUTPUT_WEIGHT_INDEX = 11  # among the arguments of multi_head_attention_forward
# These read only the shape, type or device of their other tensor arguments.
_CONVERSIONS = {"to", "type_as", "expand_as", "view_as", "reshape_as"}
# Spectral normalization and weight standardization cancel a parameter's scale through these.
_SCALE_CANCELING_FUNCTIONS = {"div", "batch_norm", "layer_norm", "normalize", "rsqrt", "sign"}


def disable_recomputation() -> torch.autograd.graph.saved_tensors_hooks:
    """Override non-reentrant checkpointing, whose second forward pass would not be traced."""
    return torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor)


class Origin(NamedTuple):
    """The parameters that a tensor was computed from, with no contribution from the inputs."""

    parameter_names: tuple[str, ...]
    is_scalable: bool = True  # multiplying all of them by a factor multiplies the tensor by it


@dataclass(frozen=True)
class Operation:
    """One call of a torch function."""

    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    signals: list[Tensor]  # the operands that are not computed from the module's state alone
    role: Role | None = None  # set if the operation applies `weight`
    weight: Tensor | None = None

    def run(self) -> Any:
        """Call the function and return its result."""
        with disable_recomputation():
            return self.function(*self.args, **self.kwargs)

    def replace_operand(self, old: Tensor, new: Tensor) -> "Operation":
        """Return the same operation with `new` in the position of `old`."""
        args, kwargs = map_tensors(lambda x: new if x is old else x, (self.args, self.kwargs))
        return replace(self, args=args, kwargs=kwargs)


class WeightTracker(TorchFunctionMode):
    """Passes each torch function call on signals to `run_operation`, which subclasses override.

    A weight is a parameter or a tensor computed from the module's state alone, such as a
    transpose or the result of `weight_norm`. Writes to parameters are undone on exit.
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.parameters = dict(module.named_parameters())
        self.origins: Any = WeakTensorKeyDictionary()
        self._backups: dict[str, Tensor] = {}
        for submodule in module.modules():
            for value in (*submodule._buffers.values(), *vars(submodule).values()):
                if isinstance(value, Tensor):
                    self.origins[value] = Origin(())
        for name, parameter in self.parameters.items():
            self.origins[parameter] = Origin((name,))

    def run_operation(self, operation: Operation) -> Any:
        """Run `operation` and return its result."""
        return operation.run()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)  # type: ignore[no-untyped-call]
        for name, backup in self._backups.items():
            self.parameters[name].data.copy_(backup)

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, full_name = kwargs or {}, getattr(func, "__name__", "")
        name = full_name.strip("_")
        operands = list_tensors(args[:1] if name in _CONVERSIONS else (args, kwargs))
        state = [tensor for tensor in operands if tensor in self.origins]
        signals = [tensor for tensor in operands if tensor not in self.origins]
        if kwargs.get("max_norm") is not None:  # embedding renormalizes its weight in place
            self._back_up_parameters(state)
        elif full_name in (f"{name}_", "__setitem__") and state and state[0] is operands[0]:
            self._back_up_parameters(state[:1])
            if any(tensor.ndim for tensor in signals):
                del self.origins[state[0]]

        operation = Operation(name, func, args, kwargs, signals)
        if state and not any(tensor.ndim for tensor in signals):
            output, origin = operation.run(), self._merge_origins(state)
            if name in _SCALE_CANCELING_FUNCTIONS and origin.parameter_names:
                origin = origin._replace(is_scalable=False)
            for tensor in list_tensors(output):
                self.origins.setdefault(tensor, origin)
            return output
        weights = [x for x in state if x.ndim > 1 and self.origins[x].parameter_names]
        if weights and (role := ROLES.get(name)):
            weight = args[ATTENTION_OUTPUT_WEIGHT_INDEX] if role is Role.ATTENTION else weights[0]
            operation = replace(operation, role=role, weight=weight)
        return self.run_operation(operation)

    def _merge_origins(self, tensors: list[Tensor]) -> Origin:
        origins = [self.origins[tensor] for tensor in tensors]
        names = dict.fromkeys(name for origin in origins for name in origin.parameter_names)
        return Origin(tuple(names), all(origin.is_scalable for origin in origins))

    def _back_up_parameters(self, tensors: list[Tensor]) -> None:
        for name in self._merge_origins(tensors).parameter_names:
            if name not in self._backups:
                self._backups[name] = self.parameters[name].detach().clone()

"""Record every activation call in a forward pass."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from glorot.errors import build_unknown_name_error
from glorot.network.weight_tracking import Operation, WeightTracker, disable_recomputation

LayerSelector = str | type[nn.Module] | nn.Module
LayerFilter = Callable[[str, nn.Module], bool] | LayerSelector | Iterable[LayerSelector]

ACTIVATION_FUNCTIONS = {
    *("tanh", "sigmoid", "softsign", "relu", "relu6", "leaky_relu", "prelu", "rrelu", "elu"),
    *("selu", "celu", "gelu", "silu", "mish", "softplus", "hardtanh", "hardswish"),
    *("hardsigmoid", "log_sigmoid", "tanhshrink", "hardshrink", "softshrink"),
}
EXCLUDED_CLASS_NAME_PARTS = ("Softm", "LogSoftm", "Attention", "GLU", "Norm", "Drop", "Scale")


@dataclass(frozen=True)
class Call:
    """z = function(s), with both tensors in the autograd graph."""

    name: str
    function_name: str  # of the torch function, or of the module's class in lowercase
    function: Callable[[Tensor], Tensor] | None  # None unless it is a stateless activation
    s: Tensor
    z: Tensor
    weight: Tensor | None  # the last weight matrix or filter bank applied before the call

    @property
    def unit_dim(self) -> int:
        """The dimension of `s` that indexes units: the channels, after a convolution."""
        is_channels_first = self.s.ndim > 3 if self.weight is None else self.weight.ndim > 2
        return 1 if is_channels_first and self.s.ndim > 1 else -1


def is_activation(_: str, module: nn.Module) -> bool:
    """Test for one of torch's activations, or another leaf module without a weight matrix."""
    module_class = type(module)
    is_excluded = any(part in module_class.__name__ for part in EXCLUDED_CLASS_NAME_PARTS)
    if is_excluded or list(module.children()):
        return False
    if module_class.__module__.startswith("torch."):
        return module_class.__module__ == "torch.nn.modules.activation"
    return all(parameter.ndim < 2 for parameter in module.parameters())


def select_modules(module: nn.Module, layers: LayerFilter | None) -> dict[str, nn.Module]:
    """Return the submodules that `layers` selects, by name; for None, the activations.

    Raises:
        UserError: A name, class or module in `layers` matches no submodule.
    """
    submodules = {name: submodule for name, submodule in module.named_modules() if name}
    if isinstance(layers, str | type | nn.Module):
        layers = [layers]
    if not isinstance(layers, Iterable):
        is_selected = layers or is_activation
        return {name: child for name, child in submodules.items() if is_selected(name, child)}
    selected: dict[str, nn.Module] = {}
    for selector in layers:
        matches = {
            name: child
            for name, child in submodules.items()
            if selector in (name, child)
            or (isinstance(selector, type) and isinstance(child, selector))
        }
        if not matches:
            raise build_unknown_name_error("layer", selector, submodules)
        selected |= matches
    return selected


class ActivationTracer(WeightTracker):
    """Records the calls of the selected modules and, by default, of functions such as `F.relu`.

    It replaces those modules' `forward`, so use it inside `isolate_module`.
    """

    def __init__(self, module: nn.Module, layers: LayerFilter | None) -> None:
        super().__init__(module)
        self.calls: list[Call] = []
        self.is_recording = True
        self._traces_functions = layers is None
        self._last_weight: Tensor | None = None
        self._weight_use_count = 0
        for name, submodule in select_modules(module, layers).items():
            vars(submodule)["forward"] = partial(self.trace_call, name, submodule.forward)

    def run_operation(self, operation: Operation) -> Any:
        """Run `operation`, recording it if it is an activation."""
        if (weight := operation.weight) is not None:
            # A transpose stands for its parameter, whose gradient sums over all of its uses.
            is_alias = weight._base is not None and weight._base.numel() == weight.numel()
            self._last_weight = weight._base if is_alias else weight
            self._weight_use_count += 1
        elif self._traces_functions and operation.name in ACTIVATION_FUNCTIONS:
            name, function = operation.name, operation.function
            return self.trace_call(name, function, *operation.args, **operation.kwargs)
        return operation.run()

    def record_call(self, call: Call) -> None:
        """Store `call`."""
        self.calls.append(call)

    def trace_call(
        self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        """Call `function`, and record its first argument and its result."""
        x, weight_use_count = args[0] if args else None, self._weight_use_count
        if not (self.is_recording and isinstance(x, Tensor) and x.is_floating_point() and x.ndim):
            return function(*args, **kwargs)

        def apply_to_copy(s: Tensor) -> Any:
            return function(s.clone(), *args[1:], **kwargs)

        # The copies protect s and z from in-place operations, in this call and later ones.
        with torch.enable_grad(), disable_recomputation():
            s = x.clone().requires_grad_()
            argument = s.clone()
            self.is_recording, version = False, argument._version
            z = function(argument, *args[1:], **kwargs)
            self.is_recording = True
        if not (isinstance(z, Tensor) and z.requires_grad):
            return z
        owner = getattr(function, "__self__", None)
        function_name = type(owner).__name__.lower() if isinstance(owner, nn.Module) else name
        if z.shape == s.shape and self._weight_use_count == weight_use_count:
            has_buffers = isinstance(owner, nn.Module) and list(owner.buffers())
            activation = None if has_buffers else apply_to_copy
            self.record_call(Call(name, function_name, activation, s, z, self._last_weight))
        elif not self._traces_functions:  # a selected layer or block: describe its output
            self.record_call(Call(name, function_name, None, z, z, self._last_weight))
        return z.clone() if argument._version == version else x.copy_(z)

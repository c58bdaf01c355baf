"""Call any module on any inputs without changing the module or the random state."""

import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode

from glorot.errors import UserError
from glorot.utils.rng import fork_generators

# One tensor, a tuple of positional arguments, or a mapping of keyword arguments.
Inputs = Tensor | tuple[Any, ...] | list[Any] | Mapping[str, Any]


def list_tensors(value: Any) -> list[Tensor]:
    """Return the tensors in nested tuples, lists and mappings, in order."""
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in list_tensors(item)]
    return list_tensors(list(value.values())) if isinstance(value, Mapping) else []


def map_tensors(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    """Apply `function` to the tensors in nested tuples, lists and dictionaries."""
    if isinstance(value, Tensor):
        return function(value)
    if type(value) is dict:
        return {key: map_tensors(function, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        rebuild = getattr(value, "_make", type(value))  # named tuples have `_make`
        return rebuild([map_tensors(function, item) for item in value])
    return value


def copy_inputs(inputs: Inputs) -> Any:
    """Copy `inputs` out of their autograd graph, so that a module may modify them in place."""
    structure = dict(inputs) if isinstance(inputs, Mapping) else inputs
    return map_tensors(lambda tensor: tensor.detach().clone(), structure)


def call_module(module: nn.Module, inputs: Inputs) -> Any:
    """Call `module`, unpacking a tuple or a mapping unless `forward` takes it as one argument."""
    if isinstance(inputs, Tensor):
        return module(inputs)
    args, kwargs = ((), inputs) if isinstance(inputs, Mapping) else (inputs, {})
    try:
        signature(module.forward).bind(*args, **kwargs)
    except TypeError as error:
        try:
            signature(module.forward).bind(inputs)
        except TypeError:
            name = type(module).__name__
            raise UserError(f"inputs don't match {name}.forward: {error}.") from error
        return module(inputs)
    return module(*args, **kwargs)


def validate_call(module: nn.Module, inputs: Inputs) -> nn.Module:
    """Check that `module` can be traced on `inputs`.

    Returns:
        The module inside any `DataParallel` or `torch.compile` wrappers.

    Raises:
        UserError: `module` is not a module, contains TorchScript or has uninitialized lazy
            parameters, or `inputs` contain no examples.
    """
    if not isinstance(module, nn.Module):
        raise UserError(f"Expected a torch.nn.Module, not a {type(module).__name__}.")
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return validate_call(module.module, inputs)
    if "_orig_mod" in module._modules:
        return validate_call(module.get_submodule("_orig_mod"), inputs)
    for name, submodule in module.named_modules():
        if isinstance(submodule, torch.jit.ScriptModule):
            raise UserError(
                f"{name or 'The module'} is TorchScript, whose layers can't be traced. "
                "Pass the module as it was before torch.jit.script or torch.jit.trace."
            )
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if nn.parameter.is_lazy(tensor):
            raise UserError(f"{name} is lazy and uninitialized. Call the module once first.")
    if not count_examples(inputs):
        raise UserError(
            "inputs must be a tensor with one example per row, or a tuple or mapping of the "
            "module's arguments that contains one: try torch.as_tensor."
        )
    return module


def count_examples(inputs: Inputs) -> int:
    """Return the length of the first tensor in `inputs`, or 0 if there is none."""
    return next((len(tensor) for tensor in list_tensors(inputs) if tensor.ndim), 0)


@contextmanager
def isolate_module(
    module: nn.Module, requires_grad: bool, factors: Mapping[str, float] | None = None
) -> Iterator[None]:
    """Enable autograd, and undo the block's changes to `module` and to the random generators.

    Attributes, hooks and modes are restored on exit. Buffers are replaced by copies, and
    parameters by aliases with their own `grad`; `WeightTracker` undoes writes to those.

    Args:
        module: The module that the block calls.
        requires_grad: Whether the aliases of floating-point parameters require gradients.
        factors: Multipliers for parameters, by name.
    """
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device in {"cpu", *(str(p.device) for p in module.parameters())} - {"meta"}:
            stack.enter_context(fork_generators(device))
        if "torch._dynamo" in sys.modules:  # otherwise nothing is compiled, and the import is slow
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        replacements = {id(buffer): buffer.clone() for buffer in module.buffers()}
        for name, parameter in module.named_parameters():
            data = parameter.clone().data if parameter.is_inference() else parameter.data
            if factors and name in factors:
                data = data * factors[name]
            replacements[id(parameter)] = nn.Parameter(
                data, requires_grad and data.is_floating_point()
            )
        for submodule in module.modules():
            for container in _list_containers(submodule):
                stack.callback(_restore_container, container, container.copy())
            tensors: dict[str, Any]
            for tensors in (submodule._parameters, submodule._buffers):
                tensors |= {key: replacements.get(id(old), old) for key, old in tensors.items()}
        yield


def _list_containers(module: nn.Module) -> list[Any]:
    # Hugging Face models write to their `config` in the forward pass.
    attributes = vars(module)
    candidates = [
        attributes,
        *attributes.values(),
        getattr(attributes.get("config"), "__dict__", 0),
    ]
    return [value for value in candidates if type(value) in (dict, OrderedDict, list, set)]


def _restore_container(container: Any, contents: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(contents)


class ReferenceMode(TorchFunctionMode):
    """The forward pass that training sees, without its noise, whichever mode `module` is in.

    Dropout is off, and batch normalization uses the batch's statistics. Use it inside
    `isolate_module`, which restores the modes.
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        for submodule in module.modules():
            if submodule is not module:  # the root's mode may select the structure of its output
                submodule.training = isinstance(submodule, _BatchNorm)

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is nn.functional.batch_norm and kwargs["training"]:
            has_statistics = args[0].numel() > args[0].shape[1]
            kwargs = kwargs | {"training": has_statistics, "momentum": 0.0}
        elif "training" in kwargs and "dropout" in func.__name__:
            kwargs = kwargs | {"training": False}
        return func(*args, **kwargs)

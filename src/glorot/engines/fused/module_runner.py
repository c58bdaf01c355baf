"""Runs the modules and costs that have no kernel, on behalf of the compiled loop.

Thread 0 of the loop calls back into Python between two phases, while the other threads wait. torch
computes the module and its gradients; the kernels still run every linear map and every update.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from glorot.engines.fused.layout import GRADIENT_ROW, LayerBuffers, Matrix, VectorStorage
from glorot.network.mlp import list_trainable_parameters

# The callback's first argument. The second is a table index or, for COST, an update index.
FORWARD, BACKWARD, COST = range(3)
CALLBACK_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


def view_as_tensor(matrix: Matrix, example_count: int, unit_count: int) -> Tensor:
    """Return a tensor that shares the unpadded part of a layer's buffer."""
    return torch.from_numpy(matrix[:example_count, :unit_count])


class LayerModule:
    """A torch module that transforms a layer's s in place.

    Its trainable parameters are moved into the layer's buffers, where the kernels update them.
    """

    def __init__(self, module: nn.Module, layer: LayerBuffers) -> None:
        self.module, self.layer = module, layer
        self.s = self.gradient = torch.empty(0)  # views of the buffers, for the batch size
        self.storages: dict[nn.Parameter, VectorStorage] = {}
        start = 0
        for parameter in list_trainable_parameters(module).values():
            self.storages[parameter] = VectorStorage(
                layer.module_parameters, parameter.shape, start
            )
            start += parameter.numel()
        self.values, self.gradients = (
            [torch.from_numpy(storage.read(row)) for storage in self.storages.values()]
            for row in (0, GRADIENT_ROW)
        )
        self._bind_parameters()

    def _bind_parameters(self) -> None:
        """Move each parameter's values into the layer's buffers, unless they are there already."""
        for parameter, values in zip(self.storages, self.values, strict=True):
            if parameter.data_ptr() != values.data_ptr():
                parameter.data = values.copy_(parameter.detach())

    def run_forward(self, example_count: int) -> None:
        """Replace s by the module's output, in the module's current mode."""
        if self.module.training:
            self.run_training_forward(example_count)
        else:
            s = view_as_tensor(self.layer.s, example_count, self.layer.unit_count)
            with torch.no_grad():
                s.copy_(self.module(s.clone()))
        self._bind_parameters()  # the module may have assigned to a parameter's `data`

    def run_training_forward(self, example_count: int) -> None:
        if example_count != len(self.s):
            self.s, self.gradient = (
                view_as_tensor(matrix, example_count, self.layer.unit_count)
                for matrix in (self.layer.s, self.layer.gradient)
            )
        # The module gets a contiguous copy, which it may modify in place.
        self.inputs = self.s.detach().requires_grad_()
        self.outputs: Tensor = self.module(self.inputs.clone())
        self.s.copy_(self.outputs.detach())

    def run_backward(self, example_count: int) -> None:
        """Replace the output's gradient by the input's, and store those of the parameters."""
        # The input comes last, because another result may be a view of the output's gradient.
        results = _compute_gradients(self.outputs, (*self.storages, self.inputs), self.gradient)
        for destination, result in zip([*self.gradients, self.gradient], results, strict=True):
            if result is None:
                destination.zero_()
            else:
                destination.copy_(result)


def _compute_gradients(
    output: Tensor, sources: tuple[Tensor, ...], gradient: Tensor
) -> Sequence[Tensor | None]:
    """`torch.autograd.grad`, without argument checks that cost a tenth of a whole update."""
    if not output.requires_grad:  # as for a step function
        return [None] * len(sources)
    engine: Any = torch.autograd.Variable._execution_engine
    results: Sequence[Tensor | None] = engine.run_backward(
        (output,), (gradient,), False, False, sources, allow_unreachable=True, accumulate_grad=False
    )
    return results


@contextmanager
def open_callback(
    modules: dict[int, LayerModule], compute_cost: Callable[[int], None] | None
) -> Iterator[Any]:
    """Provide a C function that the compiled loop can call, or None if none is needed.

    An exception can't unwind through the loop. The first one disables further callbacks, and is
    raised again on leaving the context.

    Args:
        modules: By table index.
        compute_cost: Given an update's index, writes its cost and the gradient of its logits.
    """
    errors: list[BaseException] = []

    def dispatch(operation: int, index: int, example_count: int) -> None:
        try:
            if errors:
                return
            if operation == FORWARD:
                modules[index].run_forward(example_count)
            elif operation == BACKWARD:
                modules[index].run_backward(example_count)
            elif compute_cost:
                compute_cost(index)
        except BaseException as error:
            errors.append(error)

    yield CALLBACK_TYPE(dispatch) if modules or compute_cost else None
    if errors:
        raise errors[0]

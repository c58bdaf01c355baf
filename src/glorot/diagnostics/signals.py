"""The forward and backward pass that the diagnosis reads: the scale of every operation."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.utils.weak import WeakTensorKeyDictionary

from glorot.diagnostics.dataflow import Node, Signal, link_signals, list_ancestors
from glorot.diagnostics.losses import Objective
from glorot.diagnostics.scales import (
    compute_spread,
    measure_activation,
    measure_output,
    sample_rms,
    sample_rows,
)
from glorot.diagnostics.tracing import ActivationTracer, Call
from glorot.network.isolation import (
    Inputs,
    ReferenceMode,
    call_module,
    copy_inputs,
    isolate_module,
    list_tensors,
    map_tensors,
)
from glorot.network.weight_tracking import Operation, Role

NORMALIZATION_FUNCTIONS = {"batch_norm", "instance_norm", "group_norm", "layer_norm", "rms_norm"}
TORCH_NORMALIZATIONS = (_NormBase, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm)
MIN_TRACKED_BATCH_COUNT = 200  # until then, running statistics reflect their initial values
ZERO_WEIGHT_NOISE = 1e-6  # simulates the first update of a zero-initialized layer


@dataclass(frozen=True)
class SignalTrace:
    """The measurements of one traced pass, which the rules read."""

    signals: list[Signal]  # of the operations that the loss depends on, in execution order
    loss: float | None = None  # None without targets
    trainable_names: frozenset[str] = frozenset()
    nonfinite_names: tuple[str, ...] = ()  # of parameters and buffers
    has_finite_inputs: bool = True


def trace_signals(
    module: nn.Module,
    inputs: Inputs,
    objective: Objective,
    row_names: Sequence[str] | None = None,
    factors: Mapping[str, float] | None = None,
) -> SignalTrace:
    """Measure one pass in `ReferenceMode`, leaving `module` unchanged.

    Args:
        module: The model.
        inputs: Its arguments.
        objective: The cost to differentiate.
        row_names: The modules whose calls number the layers. By default, the activations do.
        factors: Multipliers for parameters, by name.
    """
    trainable_names = frozenset(name for name, p in module.named_parameters() if p.requires_grad)
    nonfinite_names = tuple(
        name
        for name, tensor in (*module.named_parameters(), *module.named_buffers())
        # A buffer may be an attention mask that contains -inf.
        if _contains_nonfinite(tensor, allow_infinity=not isinstance(tensor, nn.Parameter))
    )
    with isolate_module(module, requires_grad=False, factors=factors), np.errstate(all="ignore"):
        inputs = copy_inputs(inputs)
        has_finite_inputs = not any(_contains_nonfinite(x, True) for x in list_tensors(inputs))
        tracer = _SignalTracer(module, inputs, row_names)
        with ReferenceMode(module), tracer:
            outputs = call_module(module, inputs)
            tracer.is_recording = False
            cost = objective.compute_cost(outputs)
        if cost.requires_grad and tracer.leaves:
            cost.backward(inputs=tracer.leaves)
    loss = cost.item() if objective.has_targets else None
    signals = tracer.list_signals(cost)
    return SignalTrace(signals, loss, trainable_names, nonfinite_names, has_finite_inputs)


def _contains_nonfinite(tensor: Tensor, allow_infinity: bool) -> bool:
    if not tensor.is_floating_point() or tensor.layout is not torch.strided:
        return False
    if math.isfinite(tensor.detach().sum().item()):  # much faster than the elementwise test
        return False
    return bool(tensor.isnan().any() if allow_infinity else not tensor.isfinite().all())


class _SignalTracer(ActivationTracer):
    """Builds the dataflow graph, and measures each operation as it runs."""

    def __init__(self, module: nn.Module, inputs: Inputs, row_names: Sequence[str] | None) -> None:
        super().__init__(module, layers=None)
        self.leaves: list[Tensor] = []
        self._nodes: list[Node] = []
        self._exported_nodes: list[Node] = []  # whose values left torch
        self._producers: Any = WeakTensorKeyDictionary()
        self._module_stack: list[tuple[str, nn.Module]] = []
        self._row_names, self._layer = row_names, 1
        self._activation: Signal | None = None
        self._logit_spread = 0.0
        for tensor in list_tensors(inputs):
            size = tensor.numel() if tensor.is_floating_point() else 0
            self._add_node(Node("input", [], source_size=size), tensor)
        for name, submodule in module.named_modules():
            submodule.register_forward_pre_hook(partial(self._enter_module, name))
            submodule.register_forward_hook(partial(self._exit_module, name))

    def list_signals(self, cost: Tensor) -> list[Signal]:
        """Return the signals that `cost` depends on, whether or not autograd knows of it."""
        sinks = self._list_producers([cost])
        used_nodes = set(list_ancestors(self._nodes, sinks))
        if not any(node.source_size for node in used_nodes):  # the path goes through NumPy
            sinks += self._exported_nodes
        signals = link_signals(list_ancestors(self._nodes, sinks))
        if signals:  # a temperature may follow the output layer
            signals[-1].spread = max(signals[-1].spread, self._logit_spread)
        return signals

    def run_operation(self, operation: Operation) -> Any:
        node = Node(operation.name, self._list_producers(operation.signals))
        if operation.name in ("numpy", "array", "tolist"):
            self._exported_nodes += node.parents
        elif operation.name == "cross_entropy" and (logits := operation.args[0]).ndim > 1:
            self._logit_spread = compute_spread(sample_rows(logits, unit_dim=1))
        role = Role.NORMALIZATION if operation.name in NORMALIZATION_FUNCTIONS else operation.role
        if role is None:
            node_count = len(self._nodes)
            output = super().run_operation(operation)
            if len(self._nodes) == node_count:  # otherwise, `trace_call` has added the node
                self._add_node(node, operation.args[0] if operation.name == "setitem" else output)
            return output

        node.signal = signal = self._create_signal(role, operation)
        if role is Role.MATRIX and (weight := operation.weight) is not None and _is_zero(weight):
            signal.has_zero_weights = True
            noise = ZERO_WEIGHT_NOISE * torch.randn_like(weight)
            operation = replace(operation.replace_operand(weight, noise), weight=noise)
        output = super().run_operation(operation)
        tensor = list_tensors(output)[0]
        measure_output(signal, operation, tensor)
        if operation.name == "batch_norm":
            signal.running_ratio = self._compare_running_statistics(signal.input_rms)
        if role is Role.EMBEDDING:
            node.source_size = tensor.numel()
        output = map_tensors(partial(self._track_output, signal), output)
        self._add_node(node, output)
        return output

    def trace_call(
        self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        # One node replaces those of the call's internal operations.
        parents = self._list_producers(list_tensors((args, kwargs)))
        output = super().trace_call(name, function, *args, **kwargs)
        if signal := self._activation:
            self._add_node(Node(signal.function_name, parents, signal), output)
            self._activation = None
        return output

    def record_call(self, call: Call) -> None:
        self._activation = Signal(Role.ACTIVATION, self._layer, call.name, call.function_name)
        with torch._C.DisableTorchFunction():  # do not trace the measurement itself
            measure_activation(self._activation, call)
            self._watch_gradient(self._activation, call.s)
        if self._row_names is None:
            self._layer += 1

    def _create_signal(self, role: Role, operation: Operation) -> Signal:
        has_weight = operation.weight is not None
        operands = [operation.weight] if has_weight else list_tensors(operation.kwargs)
        origins = [self.origins[tensor] for tensor in operands if tensor in self.origins]
        names = tuple(name for origin in origins for name in origin.parameter_names)
        module_name = self._module_stack[-1][0] if self._module_stack else ""
        name = module_name or (names[0] if names else operation.name)
        return Signal(role, self._layer, name, operation.name, names)

    def _track_output(self, signal: Signal, tensor: Tensor) -> Tensor:
        if torch.is_grad_enabled() and not tensor.requires_grad:
            tensor.requires_grad_()
        self._watch_gradient(signal, tensor)
        return tensor.clone()  # an in-place operation on a view or a leaf would lose the hook

    def _watch_gradient(self, signal: Signal, tensor: Tensor) -> None:
        def record_norm(gradient: Tensor | None) -> None:
            if gradient is not None:
                norm = torch.linalg.vector_norm(gradient.float()).item()
                signal.gradient_norm = math.hypot(norm, signal.gradient_norm or 0)

        if tensor.requires_grad:
            tensor.register_hook(record_norm)
            if tensor.is_leaf:
                self.leaves.append(tensor)

    def _compare_running_statistics(self, input_rms: float) -> float | None:
        norm = self._module_stack[-1][1]
        if not isinstance(norm, _NormBase) or norm.running_var is None:
            return None
        if (norm.num_batches_tracked or 0) < MIN_TRACKED_BATCH_COUNT or norm.running_mean is None:
            return None
        mean_square = (norm.running_var + norm.running_mean.square()).mean().abs().item()
        return input_rms / math.sqrt(mean_square + norm.eps)

    def _enter_module(self, name: str, module: nn.Module, _: Any) -> None:
        self._module_stack.append((name, module))

    def _exit_module(self, name: str, module: nn.Module, args: Any, output: Any) -> None:
        self._module_stack.pop()
        if _is_custom_normalization(module) and args and isinstance(output, Tensor):
            signal = Signal(Role.NORMALIZATION, self._layer, name)
            with torch._C.DisableTorchFunction():
                signal.input_rms = sample_rms(args[0])
                signal.output_rms = signal.magnitude = sample_rms(output)
            self._add_node(Node(name, self._list_producers(args[:1]), signal), output)
        if self._row_names and name in self._row_names[self._layer - 1 : self._layer]:
            self._layer += 1

    def _list_producers(self, tensors: Sequence[Tensor]) -> list[Node]:
        producers = (self._producers.get(tensor) for tensor in tensors)
        return list(dict.fromkeys(node for node in producers if node))

    def _add_node(self, node: Node, output: Any) -> None:
        if (tensors := list_tensors(output)) and (node.parents or node.signal or node.source_size):
            self._nodes.append(node)
            for tensor in tensors:
                self._producers[tensor] = node


def _is_zero(weight: Tensor) -> bool:
    return not weight[0].any() and not weight.any()  # the first row usually decides


def _is_custom_normalization(module: nn.Module) -> bool:
    """Test for a normalization that is written in elementary operations, such as LlamaRMSNorm."""
    if "Norm" not in type(module).__name__ or isinstance(module, TORCH_NORMALIZATIONS):
        return False
    return not list(module.children()) and {p.ndim for p in module.parameters()} == {1}

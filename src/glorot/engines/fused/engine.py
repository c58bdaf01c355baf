"""The fused engine, which trains a copy of the network in the kernels' layout."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from glorot.engines.fused import layout, loops, products
from glorot.engines.fused.layout import LayerBuffers, VectorStorage, WeightStorage
from glorot.engines.fused.module_runner import LayerModule, open_callback, view_as_tensor
from glorot.engines.fused.normalization import NORM_MODULES
from glorot.engines.fused.scheduler import PARTITION_COUNT, WorkerContext, run_on_threads
from glorot.engines.fused.update_rules import (
    Adam,
    Sgd,
    build_rule,
    find_rule_class,
    list_state_keys,
)
from glorot.engines.kernel_codes import (
    ACTIVATION_CODES,
    COST_CODES,
    find_activation_code,
    get_negative_slope,
)
from glorot.engines.protocol import EngineSpec, Floats, Labels, LearningRates
from glorot.network.activations import NoActivation
from glorot.network.mlp import LayerModules, list_layers, list_trainable_parameters
from glorot.network.optimizers import OptimizerState
from glorot.utils.torch_modes import use_torch_threads

EVALUATION_BATCH_SIZE = 2 * PARTITION_COUNT * products.FORWARD_GROUP_SIZE
# The multiply-adds per layer at which another thread saves more than its synchronization costs.
MIN_WORK_PER_THREAD = 300_000
MAX_TORCH_ACTIVATION_BATCH_SIZE = 64


def find_unsupported_feature(spec: EngineSpec, device: str) -> str | None:
    """Name what the fused engine can't train in `spec`, or return None."""
    if find_rule_class(spec.optimizer) is None:
        return f"the optimizer {spec.optimizer}"
    parameters = [value for _, value in spec.model.named_parameters(remove_duplicate=False)]
    if len(set(parameters)) < len(parameters):
        return "parameters that are shared between layers"
    if any(parameter.dtype != torch.float32 for parameter in parameters):
        return "parameters that are not float32"
    return None


def is_faster_than_autograd(spec: EngineSpec) -> bool:
    """Return False for large batches through a torch activation, which runs on one thread here."""
    return spec.batch_size <= MAX_TORCH_ACTIVATION_BATCH_SIZE or all(
        find_activation_code(layer.activation, layer.linear.out_features) is not None
        for layer in list_layers(spec.model)
        if layer.activation is not None
    )


class FusedEngine:
    """Trains on the CPU with compiled kernels. `Engine` documents the methods."""

    device = torch.device("cpu")

    def __init__(self, spec: EngineSpec, thread_count: int) -> None:
        self.spec, self.thread_count = spec, thread_count
        self.rule_class = find_rule_class(spec.optimizer)
        self.state_keys = list_state_keys(self.rule_class)
        self.storages: dict[nn.Parameter, WeightStorage | VectorStorage] = {}
        self.modules: dict[int, LayerModule] = {}
        layers = list_layers(spec.model)
        self.max_example_count = max(spec.batch_size, EVALUATION_BATCH_SIZE)
        input_count = layers[0].linear.in_features
        self.layers = [layout.allocate_layer(0, 0, input_count, self.max_example_count)]
        self.layers += [self._load_layer(index, layer) for index, layer in enumerate(layers, 1)]
        self.table = layout.build_layer_table(self.layers)
        max_width = max(layer.linear.out_features for layer in layers)
        self.scratch = products.allocate_scratch_buffer(max_width, self.max_example_count)
        self.transpose_buffer = products.allocate_transpose_buffer(spec.batch_size)
        self.mean_weight_count = np.mean([layer.linear.weight.numel() for layer in layers])
        self.set_optimizer_state({})

    def _load_layer(self, index: int, layer: LayerModules) -> LayerBuffers:
        """Copy a layer into new buffers. torch runs whichever of its modules have no kernel."""
        linear, module = layer.linear, layer.norm
        activation = NoActivation() if layer.activation is None else layer.activation
        if find_activation_code(activation, linear.out_features) is None:
            module, activation = layer.nonlinearity, NoActivation()
        parameters = () if module is None else list_trainable_parameters(module).values()
        buffers = layout.allocate_layer(
            index,
            linear.in_features,
            linear.out_features,
            self.max_example_count,
            ACTIVATION_CODES[type(activation)],
            layer.is_residual,
            None if module is None else sum(parameter.numel() for parameter in parameters),
            slot_count=1 + len(self.state_keys),
        )
        storages: dict[Any, WeightStorage | VectorStorage] = {
            linear.weight: WeightStorage(buffers, linear.in_features),
            linear.bias: VectorStorage(buffers.bias, linear.bias.shape),
        }
        buffers.negative_slope[0, : linear.out_features] = np.asarray(
            get_negative_slope(activation)
        )
        if isinstance(activation, nn.PReLU):
            storages[activation.weight] = VectorStorage(buffers.negative_slope, linear.bias.shape)
        for parameter, storage in storages.items():
            storage.write(0, parameter.detach().numpy())
        self.storages |= storages
        if module is not None:
            module_class: Any = NORM_MODULES.get(type(module), LayerModule)
            self.modules[index] = module_class(module, buffers)
            self.storages |= self.modules[index].storages
        return buffers

    def train(self, inputs: Floats, labels: Labels, learning_rates: LearningRates) -> Floats:
        batch_size, last = self.spec.batch_size, self.layers[-1]
        costs = np.empty((len(labels) // batch_size, batch_size), np.float32)
        schedule = np.full(len(costs), learning_rates, np.float64)
        rules = build_rule(self.spec.optimizer, schedule, self.update_count)
        cost_scales = -schedule if self.rule_class is Sgd else np.ones_like(schedule)

        def compute_cost(update: int) -> None:
            logits = view_as_tensor(last.s, batch_size, last.unit_count).requires_grad_()
            targets = torch.from_numpy(labels[update * batch_size :][:batch_size])
            cost = self.spec.cost(logits.clone(), targets)
            (gradient,) = torch.autograd.grad(cost, logits)
            view_as_tensor(last.gradient, *gradient.shape).copy_(gradient * cost_scales[update])
            costs[update] = cost.item()

        cost_code = int(COST_CODES.get(self.spec.cost, loops.TORCH_COST_CODE))
        callback = compute_cost if cost_code == loops.TORCH_COST_CODE else None
        scales = cost_scales / batch_size
        arguments = inputs, labels, costs, cost_code, scales, rules, self.transpose_buffer
        self._run_loop(loops.train_network, arguments, batch_size, compute_cost=callback)
        self.update_count += len(costs)
        with np.errstate(all="ignore"):  # the caller detects divergence
            return costs.mean(axis=1)  # type: ignore[no-any-return]

    def pretrain_layer(
        self,
        layer_index: int,
        inputs: Floats,
        keep_mask: Floats,
        visible_bias: Floats,
        learning_rate: float,
    ) -> Floats:
        batch_size, unit_count = self.spec.batch_size, len(visible_bias)
        visible = layout.allocate_layer(0, 0, unit_count, batch_size)
        visible.bias[0, :unit_count], visible.negative_slope[0] = visible_bias, 1
        costs = np.empty((len(inputs) // batch_size, PARTITION_COUNT), np.float32)
        index, learning_rate = layer_index + 1, float(learning_rate)
        arguments = inputs, keep_mask, costs, index, visible, learning_rate, self.transpose_buffer
        self._run_loop(loops.train_autoencoder, arguments, batch_size)
        visible_bias[:] = visible.bias[0, :unit_count]
        with np.errstate(all="ignore"):
            return costs.sum(axis=1)  # type: ignore[no-any-return]

    def compute_logits(self, inputs: Floats) -> Floats:
        last = self.layers[-1]
        logits = np.empty((len(inputs), last.unit_count), np.float32)
        for start in range(0, len(inputs), EVALUATION_BATCH_SIZE):
            batch = inputs[start : start + EVALUATION_BATCH_SIZE]
            self._run_loop(loops.run_layers, (batch, last.table_index), len(batch), training=False)
            logits[start : start + len(batch)] = last.s[: len(batch), : last.unit_count]
        return logits

    @torch.no_grad()
    def get_model(self) -> nn.Sequential:
        for parameter, storage in self.storages.items():
            parameter.copy_(torch.from_numpy(storage.read(0)))
        return self.spec.model

    def get_optimizer_state(self) -> OptimizerState:
        state: OptimizerState = {}
        for name, storage in self._list_named_storages():
            for slot, key in enumerate(self.state_keys, 1):
                values = torch.from_numpy(storage.read(slot))
                state.setdefault(name, {})[key] = values.clone(
                    memory_format=torch.contiguous_format
                )
            if self.rule_class is Adam:
                state[name]["step"] = torch.tensor(float(self.update_count))
        return state

    def set_optimizer_state(self, state: OptimizerState) -> None:
        self.update_count = max((int(entry.get("step", 0)) for entry in state.values()), default=0)
        for name, storage in self._list_named_storages():
            for slot, key in enumerate(self.state_keys, 1):
                if name in state:
                    storage.write(slot, state[name][key].numpy())
                else:
                    shape = self.spec.model.get_parameter(name).shape
                    storage.write(slot, np.full(shape, key == "rate_scale", np.float32))

    def count_spare_threads(self) -> int:
        return self.thread_count - self._count_workers(self.spec.batch_size)

    def _list_named_storages(self) -> list[tuple[str, WeightStorage | VectorStorage]]:
        parameters = self.spec.model.named_parameters()
        return [
            (name, self.storages[value]) for name, value in parameters if value in self.storages
        ]

    def _count_workers(self, example_count: int) -> int:
        useful_count = int(self.mean_weight_count * max(example_count, 5) // MIN_WORK_PER_THREAD)
        return max(1, min(self.thread_count, PARTITION_COUNT, useful_count))

    def _run_loop(
        self,
        loop: Callable[..., None],
        arguments: tuple[Any, ...],
        example_count: int,
        training: bool = True,
        compute_cost: Callable[[int], None] | None = None,
    ) -> None:
        for layer_module in self.modules.values():
            layer_module.module.train(training)

        def run_worker(context: WorkerContext) -> None:
            loop(context, self.table, self.scratch, *arguments)

        # One torch thread, so that results don't depend on `thread_count`.
        with use_torch_threads(1), open_callback(self.modules, compute_cost) as callback:
            run_on_threads(self._count_workers(example_count), run_worker, callback)

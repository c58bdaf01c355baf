"""Plain PyTorch on any device: the shortest statement of what every engine computes."""

import copy
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from glorot.engines.protocol import EngineSpec, Floats, Labels, LearningRates
from glorot.network.costs import denoising
from glorot.network.mlp import list_layers, list_trainable_parameters
from glorot.network.optimizers import OptimizerState
from glorot.utils.torch_modes import flush_denormals, use_torch_threads

Steps = Callable[..., Tensor]  # trains on tensors of examples, and returns each batch's cost


def apply_sgd_step(loss: Tensor, parameters: Iterable[Tensor], learning_rate: float) -> Tensor:
    """Apply θ ← θ − learning_rate · ∂loss/∂θ, and return the detached loss."""
    trainable = [parameter for parameter in parameters if parameter.requires_grad]
    gradients = torch.autograd.grad(loss, trainable, materialize_grads=True)
    with torch.no_grad():
        for parameter, gradient in zip(trainable, gradients, strict=True):
            parameter.sub_(gradient, alpha=learning_rate)
    return loss.detach()


class AutogradEngine:
    """Runs any network and any `torch.optim` class. `Engine` documents the methods."""

    def __init__(self, spec: EngineSpec, thread_count: int) -> None:
        self.spec, self.thread_count = spec, thread_count
        self.model, self.batch_size = spec.model, spec.batch_size
        self.parameters = list_trainable_parameters(spec.model)
        self.device = next(spec.model.parameters()).device
        self.visible_biases: dict[int, Tensor] = {}  # kept, because a CUDA graph holds addresses

    @cached_property
    def optimizer(self) -> torch.optim.Optimizer:
        return self.spec.optimizer.create(self.parameters.values())

    def train(self, inputs: Floats, labels: Labels, learning_rates: LearningRates) -> Floats:
        batches = self.iterate_batches(*map(self.convert_to_tensor, (inputs, labels)))
        schedule = self.list_learning_rates(labels, learning_rates)
        costs = []
        with self.use_modes(training=True):
            for (x, y), learning_rate in zip(batches, schedule, strict=True):
                self.optimizer.param_groups[0]["lr"] = learning_rate
                # With a closure, classes that evaluate the cost repeatedly (LBFGS) work too.
                costs.append(self.optimizer.step(partial(self._compute_gradients, x, y)))
            self.optimizer.zero_grad()
        return torch.stack(costs).cpu().numpy()  # type: ignore[arg-type]

    def _compute_gradients(self, inputs: Tensor, labels: Tensor) -> Any:
        """Set each parameter's `grad`, and return the cost."""
        self.optimizer.zero_grad()
        cost, parameters = self.spec.cost(self.model(inputs), labels), [*self.parameters.values()]
        gradients = torch.autograd.grad(cost, parameters, materialize_grads=True)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient.contiguous()
        return cost.detach()

    def pretrain_layer(
        self,
        layer_index: int,
        inputs: Floats,
        keep_mask: Floats,
        visible_bias: Floats,
        learning_rate: float,
    ) -> Floats:
        layers = list_layers(self.model)
        frozen = nn.Sequential(*(layer.module for layer in layers[:layer_index]))
        encoder, initial_bias = layers[layer_index].branch, self.convert_to_tensor(visible_bias)
        bias = self.visible_biases.setdefault(layer_index, torch.empty_like(initial_bias))
        bias.requires_grad_().detach().copy_(initial_bias)

        def run_denoising_steps(inputs: Tensor, keep_mask: Tensor) -> Tensor:
            costs = []
            for x, mask in self.iterate_batches(inputs, keep_mask):
                with torch.no_grad():
                    layer_inputs = frozen(x)
                cost = denoising(encoder, bias, layer_inputs, mask)
                costs.append(apply_sgd_step(cost, [*encoder.parameters(), bias], learning_rate))
            return torch.stack(costs)

        with self.use_modes(training=True):
            cache_key = layer_index, learning_rate
            costs = self.run_steps(cache_key, run_denoising_steps, inputs, keep_mask)
        visible_bias[:] = bias.detach().cpu().numpy()
        return costs.cpu().numpy()

    def run_steps(self, cache_key: Hashable, steps: Steps, *arrays: Any) -> Tensor:
        """Call `steps` on the arrays. A subclass may replay the steps of an equal `cache_key`."""
        return steps(*map(self.convert_to_tensor, arrays))

    def compute_logits(self, inputs: Floats) -> Floats:
        with self.use_modes(training=False):
            logits: Tensor = self.model(self.convert_to_tensor(inputs))
        return logits.cpu().numpy()

    def get_model(self) -> nn.Sequential:
        return self.model

    def get_optimizer_state(self) -> OptimizerState:
        if self.spec.optimizer.is_plain_sgd:  # creating a torch optimizer imports for a second
            return {}
        state = self.optimizer.state
        return {
            name: _copy_to_cpu(state[parameter])
            for name, parameter in self.parameters.items()
            if state.get(parameter)
        }

    def set_optimizer_state(self, state: OptimizerState) -> None:
        if not self.spec.optimizer.is_plain_sgd:
            by_index = {i: state[name] for i, name in enumerate(self.parameters) if name in state}
            contents = self.optimizer.state_dict() | {"state": copy.deepcopy(by_index)}
            self.optimizer.load_state_dict(contents)

    def count_spare_threads(self) -> int:
        return 0 if self.device.type == "cpu" else max(1, self.thread_count - 1)

    def iterate_batches(self, inputs: Tensor, targets: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each batch. Inputs are copied, because BLAS rounds differently by alignment."""
        for x, y in zip(inputs.split(self.batch_size), targets.split(self.batch_size), strict=True):
            yield x.clone(), y

    def list_learning_rates(self, labels: Labels, learning_rates: LearningRates) -> list[float]:
        """Return one learning rate per batch of `labels`."""
        return list(np.full(len(labels) // self.batch_size, learning_rates, np.float64).tolist())

    def convert_to_tensor(self, array: Any) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    @contextmanager
    def use_modes(self, training: bool) -> Iterator[None]:
        """Set the model's mode, and torch's device, thread count and gradient mode."""
        self.model.train(training)
        with (
            torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext(),
            use_torch_threads(self.thread_count if self.device.type == "cpu" else 1),
            flush_denormals(),
            torch.set_grad_enabled(training),
        ):
            yield


def _copy_to_cpu(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy_to_cpu(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_copy_to_cpu(item) for item in value]
    return value.to("cpu", copy=True) if isinstance(value, Tensor) else value

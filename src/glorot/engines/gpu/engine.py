"""The `triton` engine: launches the kernels of each update on the model's own parameters."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from triton import cdiv, next_power_of_2

from glorot.engines.gpu import kernels
from glorot.engines.gpu.graphs import CudaGraphEngine
from glorot.engines.kernel_codes import ACTIVATION_CODES, COST_CODES, get_negative_slope
from glorot.engines.protocol import EngineSpec
from glorot.network.activations import NoActivation
from glorot.network.mlp import LayerModules, list_layers

MAX_BLOCK_SIZE = 1024  # weights of one unit that a program holds at a time
FORWARD_OPTIONS = {"UNIT_COUNT": 2, "num_warps": 1}
BACKWARD_OPTIONS = {"UNIT_COUNT": 8, "num_warps": 8}


@dataclass(frozen=True)
class KernelLayer:
    """One layer's kernel arguments."""

    linear: nn.Linear
    activation_code: int
    negative_slope: Tensor  # [unit]; for PReLU, the module's own parameter
    # Each is [example, unit].
    s: Tensor
    z: Tensor
    delta: Tensor  # −learning rate · ∂cost/∂s


class TritonEngine(CudaGraphEngine):
    """Replaces autograd's kernels in supervised updates. Everything else is inherited."""

    def __init__(self, spec: EngineSpec, thread_count: int) -> None:
        super().__init__(spec, thread_count)
        self.layers = [self._allocate_layer(layer) for layer in list_layers(spec.model)]

    def apply_updates(
        self, inputs: Tensor, labels: Tensor, learning_rates: Iterable[float]
    ) -> Tensor:
        inputs, labels = inputs.contiguous(), labels.contiguous()
        costs, output = torch.empty(len(labels), device=self.device), self.layers[-1]
        class_count, starts = output.linear.out_features, range(0, len(labels), self.batch_size)
        for start, learning_rate in zip(starts, learning_rates, strict=False):
            # Each layer's input matrix, and the row at which this batch starts in it.
            sources = [(inputs, start), *((layer.z, 0) for layer in self.layers[:-1])]
            for layer, source in zip(self.layers, sources, strict=True):
                self._launch_forward(layer, *source)
            kernels.compute_softmax_cost[(self.batch_size,)](
                output.s, output.delta, labels, costs, start, -learning_rate / self.batch_size,
                COST_CODES[self.spec.cost].value, class_count, next_power_of_2(class_count),
            )  # fmt: skip
            for index in reversed(range(len(self.layers))):
                previous = self.layers[index - 1] if index else None
                self._launch_backward(self.layers[index], previous, *sources[index])
        # The summation order varies with the number of batches, which float64 makes negligible.
        return costs.view(-1, self.batch_size).double().mean(dim=1).float()

    def _allocate_layer(self, layer: LayerModules) -> KernelLayer:
        activation, unit_count = layer.activation or NoActivation(), layer.linear.out_features
        slope = torch.as_tensor(get_negative_slope(activation)).to(self.device, torch.float32)
        buffers = [torch.zeros(self.batch_size, unit_count, device=self.device) for _ in range(3)]
        code = ACTIVATION_CODES[type(activation)].value
        return KernelLayer(layer.linear, code, slope.expand(unit_count).contiguous(), *buffers)

    def _launch_forward(self, layer: KernelLayer, source: Tensor, start: int) -> None:
        linear = layer.linear
        kernels.propagate_forward[(cdiv(linear.out_features, FORWARD_OPTIONS["UNIT_COUNT"]),)](
            source, start, linear.weight, linear.bias, layer.negative_slope, layer.s, layer.z,
            layer.activation_code, **self._get_sizes(linear, linear.in_features), **FORWARD_OPTIONS,
        )  # fmt: skip

    def _launch_backward(
        self, layer: KernelLayer, previous: KernelLayer | None, source: Tensor, start: int
    ) -> None:
        linear = layer.linear
        previous_arguments = (
            (previous.negative_slope, previous.s, previous.delta, previous.activation_code)
            if previous
            else (None,) * 4
        )
        kernels.propagate_backward[(cdiv(linear.in_features, BACKWARD_OPTIONS["UNIT_COUNT"]),)](
            source, start, linear.weight, linear.bias, layer.delta, *previous_arguments,
            **self._get_sizes(linear, linear.out_features), **BACKWARD_OPTIONS,
        )  # fmt: skip

    def _get_sizes(self, linear: nn.Linear, reduction_size: int) -> dict[str, int]:
        return {
            "INPUT_COUNT": linear.in_features,
            "OUTPUT_COUNT": linear.out_features,
            "BATCH_SIZE": self.batch_size,
            "ROW_COUNT": next_power_of_2(self.batch_size),
            "BLOCK_SIZE": min(MAX_BLOCK_SIZE, next_power_of_2(reduction_size)),
        }

"""The `cuda_graph` engine: autograd's updates, captured once as a CUDA graph and replayed.

An eager update is dozens of small kernels, which take longer to launch than to run. A replay
launches the kernels of many updates in one call.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any

import torch
from torch import Tensor

from glorot.engines.autograd import AutogradEngine, Steps, apply_sgd_step
from glorot.engines.protocol import Floats, Labels, LearningRates

MAX_UPDATES_PER_REPLAY, MAX_EXAMPLES_PER_REPLAY = 50, 500


@dataclass(frozen=True)
class CapturedGraph:
    """A graph, and the tensors at the fixed addresses that it reads and writes."""

    cache_key: Hashable
    arguments: list[Tensor]
    costs: Tensor
    replay: Callable[[], object]


class CudaGraphEngine(AutogradEngine):
    """Replays the most recently captured graph. `Engine` documents the methods."""

    graph: CapturedGraph | None = None

    def train(self, inputs: Floats, labels: Labels, learning_rates: LearningRates) -> Floats:
        schedule = self.list_learning_rates(labels, learning_rates)
        with self.use_modes(training=True):
            if len(set(schedule)) == 1:
                steps = partial(self.apply_updates, learning_rates=repeat(schedule[0]))
                costs = self.run_steps(schedule[0], steps, inputs, labels)
            else:  # a graph holds the rate as a constant, so the same kernels run eagerly
                tensors = self.convert_to_tensor(inputs), self.convert_to_tensor(labels)
                costs = self.apply_updates(*tensors, schedule)
        return costs.cpu().numpy()

    def apply_updates(
        self, inputs: Tensor, labels: Tensor, learning_rates: Iterable[float]
    ) -> Tensor:
        """Apply one SGD update per batch, and return each batch's cost before its update."""
        batches = inputs.split(self.batch_size), labels.split(self.batch_size)
        costs = []
        for x, y, learning_rate in zip(*batches, learning_rates, strict=False):
            # BLAS selects kernels by alignment, which must not depend on the batch's index.
            cost = self.spec.cost(self.model(x.clone()), y)
            costs.append(apply_sgd_step(cost, self.parameters.values(), learning_rate))
        return torch.stack(costs)

    def run_steps(self, cache_key: Hashable, steps: Steps, *arrays: Any) -> Tensor:
        update_count = min(MAX_UPDATES_PER_REPLAY, MAX_EXAMPLES_PER_REPLAY // self.batch_size)
        group_size, costs = max(1, update_count) * self.batch_size, []
        for start in range(0, len(arrays[0]), group_size):
            group = [array[start : start + group_size] for array in arrays]
            if len(group[0]) < group_size:  # the remainder runs eagerly
                costs.append(super().run_steps(cache_key, steps, *group))
            elif self.graph is None or self.graph.cache_key != cache_key:
                # Capturing requires a warm-up run, which applies this group's updates.
                arguments = [self.convert_to_tensor(array).clone() for array in group]
                costs.append(steps(*arguments))
                self.graph = CapturedGraph(cache_key, arguments, *capture_graph(steps, arguments))
            else:
                for argument, array in zip(self.graph.arguments, group, strict=True):
                    _enqueue_copy(argument, torch.as_tensor(array))
                self.graph.replay()
                costs.append(self.graph.costs.clone())
        return torch.cat(costs)


def capture_graph(steps: Steps, arguments: list[Tensor]) -> tuple[Tensor, Callable[[], object]]:
    """Capture `steps` without running them. Returns their output tensor and the replay function."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
        costs = steps(*arguments)
    return costs, graph.replay


def _enqueue_copy(destination: Tensor, source: Tensor) -> None:
    """Copy without waiting for earlier replays, which requires pinned memory on the host."""
    is_upload = source.device != destination.device
    destination.copy_(source.pin_memory() if is_upload else source, non_blocking=True)

"""The training loop: pre-train if configured, then alternate updates and evaluations."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch

from glorot.config import grid
from glorot.config.schema import PretrainingConfig, RunConfig
from glorot.data.examples import Dataset
from glorot.engines.protocol import Engine, EngineSpec, Floats, Labels
from glorot.engines.selection import create_engine, select_engine
from glorot.errors import UserError
from glorot.network.builder import build_cost, build_initial_model, build_optimizer_spec
from glorot.network.schedules import compute_learning_rates
from glorot.network.second_order import create_rate_estimator
from glorot.storage.layout import CHECKPOINT_FILE, RunStatus
from glorot.storage.run import select_best_row
from glorot.storage.state import TrainingState, Weights
from glorot.training.batches import iterate_chunks, load_examples
from glorot.training.evaluation import evaluate_model
from glorot.training.provenance import get_provenance
from glorot.utils.rng import fork_generators, get_rng_states, seed_generators, set_rng_states

# Called after each chunk of updates and once at the end, when the state is consistent.
Callback = Callable[["Trainer"], None]


class DivergenceError(ArithmeticError):
    """A loss or a weight is not finite."""


@dataclass
class Trainer:
    """Advances a run by one chunk of updates at a time. Nothing else modifies `state`."""

    config: RunConfig
    dataset: Dataset
    spec: EngineSpec
    engine: Engine
    state: TrainingState
    callbacks: list[Callback] = field(default_factory=list)
    _clock: float = field(default_factory=time.monotonic)

    def fit(self, finished_updates: Collection[int] = ()) -> None:
        """Train to `config.update_count`, or until the run diverges.

        Args:
            finished_updates: Earlier `updates` values to reproduce a result for, when a run is
                retrained because its checkpoint was lost.
        """
        config, state = self.config, self.state
        with seed_generators(config.seed, self.engine.device):
            set_rng_states(state.rng_states, self.engine.device)
            try:
                if config.pretraining:
                    self.pretrain(config.pretraining)
                self._train_and_evaluate({*finished_updates, config.update_count})
                state.status = RunStatus.FINISHED
            except DivergenceError:
                state.status = RunStatus.DIVERGED
            self._run_callbacks()

    def _train_and_evaluate(self, stops: set[int]) -> None:
        state = self.state
        while True:
            if grid.is_on_grid(state.update) or state.update in stops:
                self.evaluate()
            if state.update in stops:
                state.finished_updates = sorted({*state.finished_updates, state.update})
            if state.update >= self.config.update_count:
                return
            self._run_callbacks()
            next_stop = min(stop for stop in stops if stop > state.update)
            self.train_until(min(next_stop, grid.get_next_grid_point(state.update)))

    def train_until(self, stop: int) -> None:
        """Apply the updates up to `stop`, without evaluating."""
        config, state, start_time = self.config, self.state, time.perf_counter()
        for inputs, labels in self._iterate_training_chunks(stop):
            chunk_stop = state.update + len(labels) // config.batch_size
            learning_rates = compute_learning_rates(config, state.update, chunk_stop)
            losses = self.engine.train(inputs, labels, learning_rates)
            state.update += _count_completed_updates(losses)
            _require_finite(losses)
            # Sequential summation, so that the result doesn't depend on chunk boundaries.
            state.loss_sum = float(np.cumsum([state.loss_sum, *losses.tolist()])[-1])
            state.training_seconds += time.perf_counter() - start_time
            if state.update < stop:
                self._run_callbacks()
            start_time = time.perf_counter()

    def _iterate_training_chunks(self, stop: int) -> Iterator[tuple[Floats, Labels]]:
        """Yield chunks up to `stop`, refreshing a second-order optimizer's rates when due."""
        config, dataset, engine = self.config, self.dataset, self.engine
        estimator = create_rate_estimator(self.spec.optimizer)
        while (start := self.state.update) < stop:
            end = stop
            if estimator:
                end = min(stop, (start // estimator.interval + 1) * estimator.interval)
                if start % estimator.interval == 0:
                    sample = load_examples(config, dataset, "train", start, estimator.example_count)
                    scales = estimator.estimate(engine.get_model(), self.spec.cost, *sample)
                    engine.set_optimizer_state(scales)
            yield from iterate_chunks(config, dataset, engine, "train", start, end)

    def evaluate(self) -> None:
        """Record a measurement at the current update, unless it has one."""
        state, rows = self.state, self.state.measurements
        if not rows or rows[-1].update < state.update:
            if not all(weight.isfinite().all() for weight in self.engine.get_model().parameters()):
                raise DivergenceError
            previous = max((row.update for row in rows if grid.is_on_grid(row.update)), default=0)
            loss = state.loss_sum / (state.update - previous) if state.update else math.nan
            with fork_generators(self.engine.device):
                row = evaluate_model(self.engine, self.dataset, self.spec.cost, state.update, loss)
            if rows and not self._is_histogram_retained(rows[-1].update):
                rows[-1].histograms = None
            rows.append(row)
        if grid.is_on_grid(state.update):
            state.loss_sum = 0.0
            is_best = select_best_row(rows, state.update, self.config) is rows[-1]
            if is_best and not self.config.dataset.is_infinite:
                state.best_weights = {state.update: self._copy_weights()}

    def pretrain(self, pretraining: PretrainingConfig) -> None:
        """Train each hidden layer in turn as a denoising auto-encoder, from the input upward."""
        config, state = self.config, self.state
        input_sizes = [self.dataset.encoding.size, *config.widths]
        for layer in range(state.pretraining_update // pretraining.update_count, config.depth):
            start, stop = state.pretraining_update, (layer + 1) * pretraining.update_count
            if start == layer * pretraining.update_count or state.visible_bias is None:
                state.visible_bias = torch.zeros(input_sizes[layer])
            # Advancing the generator makes an example's mask a function of its index alone.
            generator = np.random.PCG64([config.seed, layer])
            generator.advance(start * config.batch_size * input_sizes[layer])
            chunks = iterate_chunks(config, self.dataset, self.engine, "unlabelled", start, stop)
            for inputs, _ in chunks:
                draws = generator.random_raw((len(inputs), input_sizes[layer]))
                keep_mask = (draws >= np.uint64(pretraining.noise * 2**64)).astype(np.float32)
                losses = self.engine.pretrain_layer(
                    layer, inputs, keep_mask, state.visible_bias.numpy(), pretraining.learning_rate
                )
                state.pretraining_update += _count_completed_updates(losses)
                _require_finite(losses)
                self._run_callbacks()

    def capture_state(self) -> TrainingState:
        """Return the state, with the current weights, optimizer state and generator states."""
        state, now = self.state, time.monotonic()
        state.weights = self._copy_weights()
        state.optimizer_state = self.engine.get_optimizer_state()
        state.rng_states = state.rng_states | get_rng_states(self.engine.device)
        state.total_seconds += now - self._clock
        self._clock = now
        return state

    def _copy_weights(self) -> Weights:
        weights = self.engine.get_model().state_dict()
        return {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}

    def _is_histogram_retained(self, update: int) -> bool:
        return grid.is_histogram_point(update) or update in self.state.finished_updates

    def _run_callbacks(self) -> None:
        for callback in self.callbacks:
            callback(self)


def _count_completed_updates(losses: Floats) -> int:
    """Return the number of updates up to and including the first non-finite loss."""
    is_finite = np.isfinite(losses)
    return len(losses) if is_finite.all() else int(is_finite.argmin()) + 1


def _require_finite(losses: Floats) -> None:
    if not np.isfinite(losses).all():
        raise DivergenceError


def build_engine_spec(config: RunConfig, dataset: Dataset) -> EngineSpec:
    """Build the model at update 0, and everything else that an engine needs to train it."""
    class_count = len(dataset.encoding.classes)
    model = build_initial_model(
        config,
        dataset.encoding.size,
        class_count,
        lambda example_count: load_examples(config, dataset, "train", 0, example_count)[0],
    )
    cost = build_cost(config, class_count)
    return EngineSpec(model, cost, config.batch_size, build_optimizer_spec(config))


def create_trainer(
    config: RunConfig,
    dataset: Dataset,
    thread_count: int,
    state: TrainingState | None = None,
    spec: EngineSpec | None = None,
) -> Trainer:
    """Create a trainer at update 0, or restored from `state`. `spec` is built if not given."""
    spec = spec or build_engine_spec(config, dataset)
    engine_name, device = select_engine(config.engine, config.device, spec)
    if state:
        try:
            spec.model.load_state_dict(state.weights)
        except RuntimeError as error:
            path = config.run_directory / CHECKPOINT_FILE
            raise UserError(f"{path} is the checkpoint of another network: {error}") from error
    state = state or TrainingState()
    state.status = RunStatus.RUNNING
    stage = {"engine": engine_name, "device": device, "threads": thread_count, "tf32": config.tf32}
    stage |= get_provenance(device)
    if not state.stages or any(state.stages[-1].get(key) != stage[key] for key in stage):
        state.stages.append({"from_update": state.update, **stage})
    engine = create_engine(engine_name, device, spec, thread_count)
    engine.set_optimizer_state(state.optimizer_state)
    return Trainer(config, dataset, spec, engine, state)

"""Builds the network, cost and optimizer that a config describes."""

import copy
import inspect
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from glorot.config.component import ComponentConfig
from glorot.config.schema import ExperimentConfig
from glorot.config.validation import estimate_training_memory
from glorot.errors import UserError
from glorot.network.activations import FunctionActivation
from glorot.network.components import import_component
from glorot.network.costs import Cost
from glorot.network.mlp import build_mlp, list_layers
from glorot.network.optimizers import OptimizerSpec
from glorot.utils.memory import require_memory
from glorot.utils.rng import fork_generators, seed_generators
from glorot.utils.torch_modes import use_torch_threads

INIT_EXAMPLE_COUNT = 500  # training inputs for an initialization that asks for them
# What calling a component with wrong options raises.
OPTION_ERRORS = (TypeError, ValueError, IndexError, RuntimeError)


def build_cost(config: ExperimentConfig, class_count: int) -> Cost:
    """Return the cost function, with its options bound. A class is instantiated with them.

    Raises:
        UserError: If it does not map logits and integer labels to a differentiable scalar.
    """
    definition, options = import_component("cost", config.cost), config.cost.options
    # Fewer rows than classes, or more, so that a broadcast of labels against logits fails.
    logits = torch.zeros(3 if class_count == 2 else 2, class_count, requires_grad=True)
    try:
        if isinstance(definition, type):
            cost = cast(Cost, definition(**options))
        else:
            cost = partial(definition, **options) if options else definition
        with fork_generators(), torch.enable_grad():
            value = cost(logits, torch.zeros(len(logits), dtype=torch.int64))
        if not (isinstance(value, Tensor) and value.numel() == 1 and value.requires_grad):
            raise TypeError("the result is not a differentiable scalar")
    except OPTION_ERRORS as error:
        raise UserError(
            f"cost={config.cost.name}: {error}\nA cost is called as f(logits, labels), with a "
            "class index per example, and returns the mean over the examples."
        ) from error
    return cost


def build_optimizer_spec(config: ExperimentConfig) -> OptimizerSpec:
    """Return the optimizer's description, after a trial step on a small matrix and vector.

    Raises:
        UserError: If the target is not a `torch.optim.Optimizer` class, or rejects its options.
    """
    component, prefix = config.optimizer, f"optimizer={config.optimizer.name}"
    optimizer_class = import_component("optimizer", component)
    if not (
        isinstance(optimizer_class, type) and issubclass(optimizer_class, torch.optim.Optimizer)
    ):
        raise UserError(f"{prefix}: {component.target} is not a torch.optim.Optimizer class.")
    for key in {"lr", "weight_decay"} & component.options.keys():
        raise UserError(f"{prefix}: set {key}= at the top level, not as optimizer.{key}.")
    spec = OptimizerSpec(optimizer_class, component.options, config.weight_decay)
    if not spec.is_plain_sgd or spec.options:
        try:
            _run_trial_step(spec)
        except OPTION_ERRORS as error:
            raise UserError(f"{prefix}: {error}") from error
    return spec


def _run_trial_step(spec: OptimizerSpec) -> None:
    parameters = [nn.Parameter(torch.ones(shape)) for shape in [(2, 2), (2,)]]
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    with fork_generators():
        spec.create(parameters).step(lambda: 0.0)


def get_layer_sizes(config: ExperimentConfig, input_size: int, class_count: int) -> list[int]:
    """Return the input size, the hidden widths and the class count.

    Raises:
        UserError: If training a network of these sizes would exceed the memory limit.
    """
    sizes = [input_size, *config.widths, class_count]
    require_memory(
        estimate_training_memory(sizes, config.batch_size, config.optimizer.name != "sgd"),
        f"A network with {input_size:,} inputs and {class_count:,} classes",
        "Lower width or dataset.size.",
    )
    return sizes


def build_activation(component: ComponentConfig, unit_count: int) -> nn.Module:
    """Return a new activation module for a layer.

    Args:
        component: Names a module class, a module to copy, or a function of a tensor. An option
            whose value is the string `units` receives `unit_count`.
        unit_count: The layer's width.

    Raises:
        UserError: If the result is not a module that preserves the shape of its input.
    """
    target = import_component("activation", component)
    inputs = torch.zeros(2, unit_count)
    try:
        options = _bind_options(component.options, {"units": lambda: unit_count})
        if isinstance(target, nn.Module):
            module = copy.deepcopy(target)
        elif isinstance(getattr(target, "func", target), type):  # also behind functools.partial
            module = target(**options)
        else:
            module = FunctionActivation(partial(target, **options) if options else target)
        if not isinstance(module, nn.Module):
            raise TypeError(f"{component.target} is not a torch module class.")
        outputs = module.eval()(inputs)  # most modules check their options only when called
        if not (isinstance(outputs, Tensor) and outputs.shape == inputs.shape):
            raise TypeError("it must return a tensor with the shape of its input.")
    except OPTION_ERRORS as error:
        raise UserError(f"activation={component.name}: {error}") from error
    return module.train()


def build_model(config: ExperimentConfig, input_size: int, class_count: int) -> nn.Sequential:
    """Return the network with placeholder weights, for `load_state_dict`."""
    sizes = get_layer_sizes(config, input_size, class_count)
    with seed_generators(config.seed):
        activation_builder = partial(build_activation, config.activation)
        return build_mlp(sizes, activation_builder, config.norm, config.residual)


def build_initial_model(
    config: ExperimentConfig,
    input_size: int,
    class_count: int,
    load_inputs: Callable[[int], NDArray[np.float32]],
) -> nn.Sequential:
    """Return the network at update 0. The global random state is neither used nor changed.

    Args:
        config: The experiment.
        input_size: The number of inputs.
        class_count: The number of outputs.
        load_inputs: Returns the first n encoded examples of the training stream. It is called only
            if the initialization asks for inputs.

    Raises:
        UserError: If the activation or initialization rejects its options.
    """
    model = build_model(config, input_size, class_count)
    function = import_component("init", config.init)
    layers = list_layers(model)

    @cache
    def compute_layer_inputs(index: int) -> Tensor:
        if index:  # on a copy, because batch normalization updates its statistics
            return copy.deepcopy(layers[index - 1].module)(compute_layer_inputs(index - 1))  # type: ignore[no-any-return]
        return torch.tensor(load_inputs(INIT_EXAMPLE_COUNT))

    def call_function(argument: Tensor | nn.Module, index: int) -> Any:
        sources = {
            "layer": lambda: index + 1,
            "inputs": lambda: compute_layer_inputs(index).clone(),
        }
        implied = {name: name for name in required_names[1:] if name in sources}
        return function(argument, **_bind_options(implied | config.init.options, sources))

    required_names = _list_required_parameters(function)
    takes_model = required_names[:1] == ["model"]
    # One thread, because the rounding of matrix products depends on the thread count.
    with seed_generators(config.seed), use_torch_threads(1), torch.no_grad():
        for layer in layers:
            layer.linear.bias.fill_(0 if layer.activation is None else config.bias)
        try:
            if takes_model:
                call_function(model, 0)
            for index, layer in enumerate(layers):
                weight = layer.linear.weight
                result = None if takes_model else call_function(weight, index)
                weight.copy_(config.gain * (weight if result is None else torch.as_tensor(result)))
        except OPTION_ERRORS as error:
            raise UserError(f"init={config.init.name}: {error}") from error
    return model


def _list_required_parameters(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a function that is implemented in C
        return []
    return [parameter.name for parameter in parameters if parameter.default is parameter.empty]


def _bind_options(
    options: Mapping[str, Any], sources: Mapping[str, Callable[[], Any]]
) -> dict[str, Any]:
    """Replace each option whose value names one of `sources` by that source's result."""
    return {
        key: sources[value]() if isinstance(value, str) and value in sources else value
        for key, value in options.items()
    }

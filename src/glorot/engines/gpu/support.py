"""What the GPU engines can run. Importing this module does not import Triton."""

import torch

from glorot.engines.kernel_codes import (
    ACTIVATION_CODES,
    COST_CODES,
    ActivationCode,
    find_activation_code,
)
from glorot.engines.protocol import EngineSpec
from glorot.network.mlp import LayerModules, list_layers

MAX_BATCH_SIZE = 32  # the kernels unroll their loop over the examples
MAX_LAYER_SIZE = 2**15  # so that a weight's offset fits 32 bits
MIN_COMPUTE_CAPABILITY = (8, 0)  # Ampere
KERNEL_ACTIVATIONS = {
    ActivationCode[name] for name in ("TANH", "SIGMOID", "SOFTSIGN", "LEAKY_RELU", "PRELU", "ABS")
}


def find_unsupported_triton_feature(spec: EngineSpec, device: str) -> str | None:
    """Return a description of what `TritonEngine` can't run, or None if it can train `spec`."""
    if spec.cost not in COST_CODES:
        return "a custom cost"
    if spec.batch_size > MAX_BATCH_SIZE:
        return f"batch_size above {MAX_BATCH_SIZE}"
    for layer in list_layers(spec.model):
        if feature := _find_unsupported_layer_feature(layer):
            return feature
    return find_unsupported_graph_feature(spec, device) or find_unsupported_platform(device)


def find_unsupported_graph_feature(spec: EngineSpec, device: str) -> str | None:
    """Return a description of what `CudaGraphEngine` can't run, or None if it can train `spec`."""
    return None if spec.optimizer.is_plain_sgd else f"the optimizer {spec.optimizer}"


def is_graph_safe(spec: EngineSpec) -> bool:
    """Return whether all code is built in. A replay would skip the Python logic of custom code."""
    return spec.cost in COST_CODES and all(
        type(layer.activation) in ACTIVATION_CODES for layer in list_layers(spec.model)[:-1]
    )


def find_unsupported_platform(device: str) -> str | None:
    """Return why Triton can't compile the kernels for `device`, or None if it can."""
    if torch.version.hip or torch.cuda.get_device_capability(device) < MIN_COMPUTE_CAPABILITY:
        return f"the {torch.cuda.get_device_name(device)}"
    try:
        import triton

        triton.runtime.driver.active.get_current_target()
    except Exception as error:  # Triton needs Linux, a C compiler and Python's headers
        return f"this system, on which Triton fails to initialize ({error})"
    return None


def _find_unsupported_layer_feature(layer: LayerModules) -> str | None:
    if layer.norm is not None or layer.is_residual:
        return "normalization or skip connections"
    if max(layer.linear.weight.shape) > MAX_LAYER_SIZE:
        return f"layers of more than {MAX_LAYER_SIZE:,} units"
    if layer.activation is None:
        return None
    code = find_activation_code(layer.activation, layer.linear.out_features)
    return None if code in KERNEL_ACTIVATIONS else f"the activation {layer.activation}"

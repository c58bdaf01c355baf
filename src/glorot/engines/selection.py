"""Resolves the `engine` and `device` settings, and creates the engine."""

from pkgutil import resolve_name
from typing import NamedTuple

import torch

from glorot.engines.protocol import Engine, EngineSpec
from glorot.errors import UserError


class EngineEntry(NamedTuple):
    """Import paths, so that an engine's compiler is imported only if the engine is a candidate."""

    device_type: str | None  # None for any device
    engine_class: str
    # A function (spec, device) that names what the engine can't run, or returns None.
    find_unsupported_feature: str | None = None
    # A predicate on the spec, which engine=auto requires in addition.
    is_auto_candidate: str | None = None


# From the fastest to the slowest.
ENGINES = {
    "triton": EngineEntry(
        "cuda",
        "glorot.engines.gpu.engine:TritonEngine",
        "glorot.engines.gpu.support:find_unsupported_triton_feature",
    ),
    "cuda_graph": EngineEntry(
        "cuda",
        "glorot.engines.gpu.graphs:CudaGraphEngine",
        "glorot.engines.gpu.support:find_unsupported_graph_feature",
        "glorot.engines.gpu.support:is_graph_safe",
    ),
    "fused": EngineEntry(
        "cpu",
        "glorot.engines.fused.engine:FusedEngine",
        "glorot.engines.fused.engine:find_unsupported_feature",
        "glorot.engines.fused.engine:is_faster_than_autograd",
    ),
    "autograd": EngineEntry(None, "glorot.engines.autograd:AutogradEngine"),
}
# Parameters × examples per update. Below this, an update takes a CPU less than a GPU's latency.
MIN_GPU_WORK = 1_000_000


def select_engine(engine: str, device: str, spec: EngineSpec) -> tuple[str, str]:
    """Resolve `auto` to the fastest device and engine that can train `spec`.

    Args:
        engine: "auto" or a key of `ENGINES`.
        device: "auto" or a torch device name.
        spec: What is to be trained.

    Returns:
        The names of the engine and the device.

    Raises:
        UserError: If the device is not available, or the named engine can't train `spec` on it.
    """
    required_type = ENGINES[engine].device_type if engine != "auto" else None
    if device == "auto":
        device = _select_device(required_type, spec)
    device_type = device.partition(":")[0]
    if required_type not in (None, device_type):
        raise UserError(
            f"engine={engine} needs device={required_type}, not device={device}. Use engine=auto."
        )
    _check_device(device)
    if engine != "auto":
        if feature := _find_unsupported_feature(ENGINES[engine], spec, device):
            raise UserError(f"engine={engine} does not support {feature}. Use engine=auto.")
        return engine, device
    candidates = (
        name
        for name, entry in ENGINES.items()
        if entry.device_type in (None, device_type)
        and not _find_unsupported_feature(entry, spec, device)
        and (not entry.is_auto_candidate or resolve_name(entry.is_auto_candidate)(spec))
    )
    return next(candidates), device


def create_engine(name: str, device: str, spec: EngineSpec, thread_count: int) -> Engine:
    """Move `spec.model` to `device`, and return the named engine, which then owns it."""
    spec.model.to(device)
    engine: Engine = resolve_name(ENGINES[name].engine_class)(spec, thread_count)
    return engine


def _select_device(required_type: str | None, spec: EngineSpec) -> str:
    if required_type == "cpu" or not torch.cuda.is_available():
        return "cpu"
    parameter_count = sum(parameter.numel() for parameter in spec.model.parameters())
    is_large = parameter_count * max(spec.batch_size, 5) >= MIN_GPU_WORK
    return "cuda" if is_large or required_type == "cuda" else "cpu"


def _check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise UserError(f"device={device} is not available ({reason}). Use device=cpu.") from error


def _find_unsupported_feature(entry: EngineEntry, spec: EngineSpec, device: str) -> str | None:
    path = entry.find_unsupported_feature
    return resolve_name(path)(spec, device) if path else None

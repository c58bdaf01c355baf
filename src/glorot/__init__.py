"""A reproduction of Glorot & Bengio (2010), and its diagnostics for any network."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from glorot.errors import UserError

if TYPE_CHECKING:
    from glorot.api import sweep, train
    from glorot.data.shapeset.generator import shapeset
    from glorot.inspection import Finding, Inspection, inspect, plot_history
    from glorot.interactive import Run, RunCollection, load, load_runs
    from glorot.network.lsuv import rescale_weights

__all__ = [
    "Finding",
    "Inspection",
    "Run",
    "RunCollection",
    "UserError",
    "inspect",
    "load",
    "load_runs",
    "plot_history",
    "rescale_weights",
    "shapeset",
    "sweep",
    "train",
]

# Imported on first use: torch takes seconds to import, and `--help` doesn't need it.
_EXPORTS_BY_MODULE = {
    "api": ("train", "sweep"),
    "data.shapeset.generator": ("shapeset",),
    "inspection": ("Finding", "Inspection", "inspect", "plot_history"),
    "interactive": ("Run", "RunCollection", "load", "load_runs"),
    "network.lsuv": ("rescale_weights",),
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"glorot.{module}"), name)
    raise AttributeError(f"module 'glorot' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__

"""The settings of an activation, initialization, cost or optimizer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

# YAML keys that supply the defaults of other settings, and are not passed to the target.
METADATA_KEYS = ("default_bias", "default_lr")


@dataclass(frozen=True)
class ComponentConfig:
    """A callable, named by its import path, and its keyword arguments."""

    name: str
    target: str
    options: dict[str, Any] = field(default_factory=dict, hash=False)
    code_digest: str | None = None  # of user code; None for the code of torch and this package
    # The callable itself, if it was passed as a Python object. It is never written to disk.
    definition: Callable[..., Any] | None = field(default=None, compare=False, repr=False)

    def to_mapping(self) -> dict[str, Any]:
        digest = {"_code_": self.code_digest} if self.code_digest else {}
        return {"name": self.name, "_target_": self.target, **self.options, **digest}

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, Any]) -> Self:
        options = {key: value for key, value in mapping.items() if key not in METADATA_KEYS}
        name, target = options.pop("name"), options.pop("_target_")
        code_digest, definition = options.pop("_code_", None), options.pop("_object_", None)
        return cls(name, target, options, code_digest, definition)

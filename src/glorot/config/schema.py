"""Every setting, declared once. conf/config.yaml composes the same keys for Hydra."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Interval

from glorot.config import identity, serialization
from glorot.config.component import ComponentConfig
from glorot.config.dataset import DatasetConfig
from glorot.config.fields import (
    Count,
    Float,
    Hashing,
    NonNegativeFloat,
    PositiveCount,
    PositiveFloat,
    Setting,
    list_settings,
    setting,
)

PAPER_DEPTH, PAPER_WIDTH, PAPER_BATCH_SIZE = 5, 1000, 10
Width = Annotated[int, Interval(ge=1, le=100_000)]


@dataclass(frozen=True)
class PretrainingConfig:
    """Greedy layer-wise pre-training with denoising auto-encoders."""

    update_count: PositiveCount = setting("updates", help="Pre-training updates per layer")
    learning_rate: PositiveFloat = setting("lr", help="Pre-training learning rate")
    noise: Annotated[float, Interval(ge=0, lt=1)] = setting(
        "noise", help="Fraction of the auto-encoder's inputs set to 0"
    )


@dataclass(frozen=True)
class ScheduleConfig:
    """The learning rate as a function of the update."""

    name: Literal["constant", "linear", "cosine"] = setting(
        "name", "constant", help="Shape of the decay"
    )
    warmup: Count = setting("warmup", 0, help="Updates over which the rate rises linearly to lr")
    horizon: PositiveCount | None = setting(
        "updates", None, help="The update at which a decay reaches 0; null means `updates`"
    )


@dataclass(frozen=True)
class ExperimentConfig:
    """The settings that determine a run's results. The defaults are the paper's protocol."""

    dataset: DatasetConfig = setting(
        "dataset",
        DatasetConfig("shapeset", version=1, centered=True, size=32, held_out=10_000),
        help="The data set",
        hashing=Hashing.ALWAYS,
    )
    activation: ComponentConfig = setting(
        "activation",
        ComponentConfig("tanh", "torch.nn.Tanh"),
        help="The hidden layers' activation function",
        hashing=Hashing.ALWAYS,
    )
    init: ComponentConfig = setting(
        "init",
        ComponentConfig("normalized", "glorot.network.initializations.normalized"),
        help="The weight initialization",
        hashing=Hashing.ALWAYS,
    )
    gain: Float = setting(
        "init.gain", 1.0, help="Multiplies the initial weights", hashing=Hashing.ALWAYS
    )
    pretraining: PretrainingConfig | None = setting(
        "init.pretraining", None, help="Unsupervised pre-training", hashing=Hashing.ALWAYS
    )
    bias: Float = setting(
        "bias",
        0.0,
        help="Initial hidden biases; auto is 0.1 for the four rectifiers, else 0",
        hashing=Hashing.ALWAYS,
        keywords=("auto",),
    )
    cost: ComponentConfig = setting(
        "cost",
        ComponentConfig("nll", "glorot.network.costs.nll"),
        help="The cost function",
        hashing=Hashing.ALWAYS,
    )
    depth: Annotated[int, Interval(ge=0, le=1000)] = setting(
        "depth", PAPER_DEPTH, help="Hidden layers; 0 is softmax regression", hashing=Hashing.ALWAYS
    )
    width: Width | tuple[Width, ...] = setting(
        "width",
        PAPER_WIDTH,
        help="Units per hidden layer; a list such as 'width=[500,200]' also sets depth",
        hashing=Hashing.ALWAYS,
    )
    norm: Literal["none", "layer", "batch"] = setting(
        "norm", "none", help="Normalization between each linear map and its activation"
    )
    residual: bool = setting(
        "residual", False, help="Add each hidden layer's input to its output, where widths match"
    )
    optimizer: ComponentConfig = setting(
        "optimizer", ComponentConfig("sgd", "torch.optim.SGD"), help="The update rule"
    )
    learning_rate: PositiveFloat = setting(
        "lr",
        0.01,
        help="Learning rate; auto is a tuned default, best has the lowest validation error in out",
        hashing=Hashing.ALWAYS,
        keywords=("auto", "best"),
    )
    schedule: ScheduleConfig = setting(
        "schedule", ScheduleConfig(), help="The learning-rate schedule"
    )
    weight_decay: NonNegativeFloat = setting(
        "weight_decay", 0.0, help="L2 coefficient, as in torch.optim"
    )
    batch_size: Annotated[int, Interval(ge=1, le=10**6)] = setting(
        "batch_size", PAPER_BATCH_SIZE, help="Examples per update", hashing=Hashing.ALWAYS
    )
    seed: Annotated[int, Interval(ge=0, le=2**32 - 1)] = setting(
        "seed", 0, help="Seeds the initial weights and the example order", hashing=Hashing.ALWAYS
    )

    @property
    def widths(self) -> tuple[int, ...]:
        """The unit count of each hidden layer."""
        return self.width if isinstance(self.width, tuple) else (self.width,) * self.depth

    @property
    def pretraining_update_count(self) -> int:
        return self.depth * self.pretraining.update_count if self.pretraining else 0

    def compute_hash(self, *ignored_keys: str) -> str:
        """Return a hash that is equal for experiments that differ only in `ignored_keys`."""
        return identity.compute_hash(self._hashed_values, ignored_keys)

    @cached_property
    def _hashed_values(self) -> dict[str, Any]:
        return identity.get_hashed_values(self, list_settings(ExperimentConfig))

    # The three labels below are part of the run directory's name, so their text is persisted.
    @property
    def label(self) -> str:
        return f"{self.model_label} lr={self.learning_rate:g} seed={self.seed}"

    @property
    def model_label(self) -> str:
        names = self.dataset.name, self.activation.name, self.init.name
        return " ".join([*names, *self.label_overrides])

    @property
    def label_overrides(self) -> list[str]:
        """Overrides for the main settings that differ from the paper's network and protocol."""
        is_changed = {
            f"cost={self.cost.name}": self.cost.name != "nll",
            f"depth={self.depth}": self.depth != PAPER_DEPTH,
            f"width={serialization.format_value(self.width)}": self.width not in (0, PAPER_WIDTH),
            f"init.gain={self.gain:g}": self.gain != 1,
            f"batch_size={self.batch_size}": self.batch_size != PAPER_BATCH_SIZE,
        }
        overrides = [override for override in is_changed if is_changed[override]]
        for each in list_settings(ExperimentConfig):
            value = getattr(self, each.attribute)
            if each.hashing is Hashing.IF_CHANGED and value != each.default:
                overrides.append(f"{each.key}={serialization.format_value(value)}")
        return overrides


@dataclass(frozen=True)
class RuntimeConfig:
    """The settings that control how far, where and on what a run trains. None is hashed."""

    update_count: Count = setting(
        "updates", 100_000, help="Updates to train; a larger value extends a run (paper: 2.5e6)"
    )
    output_directory: str = setting("out", "results/local", help="Directory for runs and reports")
    device: str = setting("device", "auto", help="cpu, cuda, cuda:1, mps, xpu; auto is the fastest")
    engine: Literal["auto", "fused", "autograd", "triton", "cuda_graph"] = setting(
        "engine", "auto", help="auto is the fastest engine that supports the network"
    )
    thread_count: Annotated[int, Interval(ge=1, le=1024)] | None = setting(
        "threads", None, help="CPU threads; auto divides the cores among jobs", keywords=("auto",)
    )
    tf32: bool = setting("tf32", False, help="Allow TF32 matrix products on a GPU")
    tensorboard: bool = setting(
        "tensorboard", False, help="Also write TensorBoard events; needs the tensorboard extra"
    )
    checkpoint_seconds: PositiveFloat = setting(
        "checkpoint_seconds", 20.0, help="Time between checkpoints"
    )


@dataclass(frozen=True)
class RunConfig(RuntimeConfig, ExperimentConfig):
    """All settings of one run."""

    @property
    def run_directory(self) -> Path:
        name = re.sub(r"[^\w.]+", "-", re.sub(r"=|init\.", "", self.label), flags=re.ASCII)
        return Path(self.output_directory, "runs", f"{name[:100]}-{self.compute_hash()}")

    def to_mapping(self) -> dict[str, Any]:
        """Return plain values in the layout of conf/config.yaml."""
        return serialization.to_mapping(self)


def flatten_experiment_config(config: ExperimentConfig) -> dict[str, Any]:
    """Return every value that determines the results, by dotted key, such as `init.gain`."""
    settings = list_settings(ExperimentConfig)
    return serialization.flatten_mapping(
        serialization.to_mapping(config, settings, _affects_results)
    )


def _affects_results(each: Setting, value: Any) -> bool:
    return each.hashing is not Hashing.NEVER and value is not None


def diff_experiment_configs(
    first: ExperimentConfig, second: ExperimentConfig
) -> dict[str, tuple[Any, Any]]:
    """Return both values of each dotted key at which two experiments differ; None if absent.

    Two runs are comparable if the result has only the keys under study. A run follows the paper's
    protocol if it does so against `ExperimentConfig()`.
    """
    left, right = flatten_experiment_config(first), flatten_experiment_config(second)
    pairs = {key: (left.get(key), right.get(key)) for key in left | right}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}

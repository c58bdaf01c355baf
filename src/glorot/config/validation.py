"""Validation of a composed config against the schema."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from typing import Any, Literal, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from glorot.config.dataset import check_dataset
from glorot.config.fields import Float, Setting, describe_values
from glorot.config.schema import RunConfig, ScheduleConfig
from glorot.config.serialization import format_value, from_mapping
from glorot.errors import UserError, build_unknown_name_error
from glorot.utils.memory import require_memory


def parse_config(mapping: Mapping[str, Any], is_depth_explicit: bool = False) -> RunConfig:
    """Validate a composed and resolved config, and normalize it so that equal runs hash equally.

    Args:
        mapping: Nested values in the layout of conf/config.yaml, with a `name` in each group.
            `lr=auto` and `lr=best` become the schema's default, for the caller to replace.
        is_depth_explicit: Whether the user set `depth`, which must then match a `width` list.

    Raises:
        UserError: A key is unknown, a value is out of range, or two settings conflict.
    """
    if is_keyword(mapping.get("bias"), "auto") and isinstance(mapping.get("activation"), Mapping):
        mapping = {**mapping, "bias": mapping["activation"].get("default_bias", 0)}
    config = from_mapping(RunConfig, mapping, _parse_setting)
    depth, width = _normalize_shape(config, is_depth_explicit)
    schedule, device = _resolve_schedule(config), _parse_device(config.device)
    config = replace(config, depth=depth, width=width, schedule=schedule, device=device)
    dataset = check_dataset(config.dataset, mapping["dataset"])
    config = replace(config, dataset=dataset)
    _check_combinations(config)
    return config


def is_keyword(value: Any, keyword: str) -> bool:
    return isinstance(value, str) and value.lower() == keyword


def _parse_setting(setting: Setting, key: str, value: Any) -> Any:
    if any(is_keyword(value, keyword) for keyword in setting.keywords):
        return setting.default
    return parse_value(key, value, setting.annotation, setting.keywords)


def parse_value(key: str, value: Any, annotation: Any, keywords: Sequence[str] = ()) -> Any:
    """Return `value` converted to `annotation`, or raise a UserError that names `key`."""
    if get_origin(annotation) is Literal:
        name = "none" if value is None else str(value).lower()
        if name not in get_args(annotation):
            raise build_unknown_name_error(key, value, get_args(annotation))
        return name
    try:
        parsed = _get_type_adapter(annotation).validate_python(value)
        # pydantic converts true to 1.
        is_valid = isinstance(parsed, bool) or not isinstance(value, bool)
    except ValidationError:
        is_valid = False
    if not is_valid:
        expected = ", or ".join([describe_values(annotation), *keywords])
        raise UserError(f"{key}={format_value(value)}: expected {expected}.")
    return parsed + 0.0 if isinstance(parsed, float) else parsed  # −0.0 becomes 0.0


@cache
def _get_type_adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config={"coerce_numbers_to_str": True})


def _normalize_shape(
    config: RunConfig, is_depth_explicit: bool
) -> tuple[int, int | tuple[int, ...]]:
    """Return depth and width, where width is a tuple only if the layers differ in size."""
    widths = config.widths
    if is_depth_explicit and config.depth != len(widths):
        raise UserError(
            f"depth={config.depth}, but width lists {len(widths)} layers. Set only one."
        )
    depth = parse_value("depth", len(widths), RunConfig.__dataclass_fields__["depth"].type)
    return depth, widths if len(set(widths)) > 1 else max(widths, default=0)


def _resolve_schedule(config: RunConfig) -> ScheduleConfig:
    schedule = config.schedule
    if schedule.name == "constant":
        if schedule.horizon is not None:
            raise UserError("schedule.updates needs schedule=linear or schedule=cosine.")
        return schedule
    horizon = schedule.horizon or config.update_count
    if config.update_count > horizon:
        raise UserError(
            f"updates={config.update_count} exceeds schedule.updates={horizon}, where the "
            "learning rate reaches 0."
        )
    if schedule.warmup >= horizon:
        raise UserError(
            f"schedule={schedule.name} needs schedule.updates ({horizon}) to be greater than "
            f"schedule.warmup ({schedule.warmup})."
        )
    return replace(schedule, horizon=horizon)


def _parse_device(device: str) -> str:
    name = device.lower().replace("gpu", "cuda")
    if not re.fullmatch(r"auto|cpu|(cuda|mps|xpu)(:\d+)?", name):
        raise build_unknown_name_error(
            "device", device, ["auto", "cpu", "cuda", "cuda:1", "mps", "xpu"]
        )
    return name


def _check_combinations(config: RunConfig) -> None:
    if config.norm == "batch" and config.batch_size == 1:
        raise UserError("norm=batch needs batch_size=2 or more: one example has no variance.")
    if config.norm == "layer" and 1 in config.widths:
        raise UserError("norm=layer needs width=2 or more: one unit has no variance.")
    if config.norm != "none" and not config.depth:
        raise UserError(f"norm={config.norm} needs a hidden layer, but depth=0.")
    if config.tensorboard and not find_spec("tensorboard"):
        raise UserError("tensorboard=true needs its extra: pip install tensorboard")
    if "negative_slope" in config.activation.options:
        parse_value("activation.negative_slope", config.activation.options["negative_slope"], Float)
    sizes = [(config.dataset.size or 32) ** 2, *config.widths, 10]
    require_memory(
        estimate_training_memory(sizes, config.batch_size, config.optimizer.name != "sgd"),
        f"depth={config.depth} width={format_value(config.width)} batch_size={config.batch_size}",
        "Use a smaller network or batch.",
    )


def estimate_training_memory(
    layer_sizes: Sequence[int], batch_size: int, has_optimizer_state: bool = False
) -> float:
    """Return the bytes for the copies of the weights and the per-unit buffers of a batch."""
    weight_count = sum(n_in * n_out for n_in, n_out in pairwise(layer_sizes))
    copy_count = 13 if has_optimizer_state else 6  # trained, measured, saved and serialized
    return 4.0 * (copy_count * weight_count + 6 * max(batch_size, 320) * sum(layer_sizes))

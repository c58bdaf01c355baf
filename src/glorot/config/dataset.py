"""The `dataset.*` settings, and which of them each data source supports."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from annotated_types import Interval

from glorot.config.fields import Hashing, PositiveCount, list_settings, setting
from glorot.errors import UserError, build_unknown_name_error

# Below 12 pixels the largest shapes don't fit inside the border.
SHAPESET_SIZES = range(12, 257)
PUBLISHED_SOURCES = ("mnist", "fashion_mnist", "cifar10")
# The settings that each source supports, with their defaults.
_FILE_DEFAULTS = {"centered": False, "path": None, "scaling": "auto"}
SOURCE_DEFAULTS: dict[str, dict[str, Any]] = {
    "shapeset": {"centered": True, "size": 32, "held_out": 10_000, "examples": None},
    **dict.fromkeys(PUBLISHED_SOURCES, _FILE_DEFAULTS),
    "files": {**_FILE_DEFAULTS, "label": None, "size": None, "grey": None},
}
_IDENTITY_KEYS = ("name", "source", "version", "digest")


@dataclass(frozen=True)
class DatasetConfig:
    """A data source and its options. A setting that the source lacks keeps its default."""

    name: str = setting("name", help="The data set's name", hashing=Hashing.ALWAYS)
    version: PositiveCount = setting(
        "version", 1, help="Version of the generator or reader", hashing=Hashing.ALWAYS
    )
    centered: bool = setting(
        "centered", False, help="Map inputs to [-1, 1], not [0, 1]", hashing=Hashing.ALWAYS
    )
    size: Annotated[int, Interval(ge=1, le=4096)] | None = setting(
        "size", None, help="Shapeset and image files: the image side in pixels"
    )
    grey: bool | None = setting("grey", None, help="Image files: convert to grayscale")
    examples: Annotated[int, Interval(ge=1, le=10**9)] | None = setting(
        "examples", None, help="Shapeset: size of a fixed training set"
    )
    held_out: Annotated[int, Interval(ge=1, le=10**6)] | None = setting(
        "held_out", None, help="Shapeset: validation and test examples, each"
    )
    path: str | None = setting(
        "path",
        None,
        help="A table, an .npz file, images in a directory or .zip, or a published set's copy",
        hashing=Hashing.NEVER,
    )
    digest: str | None = setting("digest", None, help="Computed from the files' contents")
    label: str | None = setting("label", None, help="Tables: the label column")
    scaling: Literal["auto", "none", "standardize", "range"] = setting(
        "scaling", "auto", help="auto gives pixels one range and standardizes other columns"
    )
    source: str | None = setting("source", None, help="The data source, in a data set's YAML file")

    @property
    def source_name(self) -> str:
        """The key of the data source in `glorot.data.sources.SOURCES`."""
        return self.source or _get_implicit_source(self.name)

    @property
    def is_generated(self) -> bool:
        return self.source_name == "shapeset"

    @property
    def is_infinite(self) -> bool:
        return self.is_generated and self.examples is None

    @property
    def prefers_latest_tie(self) -> bool:
        """Whether the latest of several equal validation errors is selected, not the earliest.

        A small validation split reaches its lowest error long before training converges. The
        other data sets keep the rule under which their results were stored.
        """
        return self.source_name == "files" and self.version > 1


def list_supported_keys(mapping: Mapping[str, Any]) -> list[str]:
    """Return the keys, without `dataset.`, that a user can set for a data set's YAML values."""
    return list(SOURCE_DEFAULTS[_select_source(mapping, default="files")])


def check_dataset(config: DatasetConfig, mapping: Mapping[str, Any]) -> DatasetConfig:
    """Select the source of a newly composed config, and fill in that source's defaults.

    Args:
        config: The parsed `dataset` settings.
        mapping: The same settings as they were written, without the omitted ones.

    Raises:
        UserError: No source is identifiable, or the source doesn't support a setting or value.
    """
    source = _select_source(mapping)
    defaults = SOURCE_DEFAULTS[source]
    for each in list_settings(DatasetConfig):
        is_set = getattr(config, each.attribute) != each.default
        if is_set and each.key not in (*defaults, *_IDENTITY_KEYS):
            is_for_files = each.key in SOURCE_DEFAULTS["files"]
            hint = " For your own data, use dataset=files." if is_for_files else ""
            raise UserError(f"dataset={config.name} takes no dataset.{each.key}.{hint}")
    config = replace(
        config,
        source=None if source == _get_implicit_source(config.name) else source,
        digest=None,
        **{key: value for key, value in defaults.items() if key not in mapping},
    )
    _check_values(config)
    return config


def _check_values(config: DatasetConfig) -> None:
    if config.source_name == "files" and not config.path:
        raise UserError(
            f"dataset={config.name} needs dataset.path: a table, an .npz file, or images in a "
            "directory or .zip file."
        )
    if config.is_generated and config.size not in SHAPESET_SIZES:
        raise UserError(f"dataset.size={config.size}: expected an integer from 12 to 256.")
    if config.is_generated and config.held_out is None:
        raise UserError("dataset.held_out=null: expected a positive integer.")
    if config.name == "shapeset_100k" and config.is_infinite:
        raise UserError("dataset.examples=null: expected a positive integer, or dataset=shapeset.")
    if config.centered and config.scaling in ("none", "standardize"):
        raise UserError(
            f"dataset.centered=true maps a range to [-1, 1], and dataset.scaling={config.scaling} "
            "has no range. Set only one of them."
        )


def _select_source(mapping: Mapping[str, Any], default: str | None = None) -> str:
    name, source = mapping.get("name"), mapping.get("source")
    if source is not None:
        if str(source) not in SOURCE_DEFAULTS:
            raise build_unknown_name_error("dataset.source", source, SOURCE_DEFAULTS)
        return str(source)
    if name in SOURCE_DEFAULTS:
        return str(name)
    if mapping.get("held_out") and not mapping.get("path"):  # a setting of Shapeset alone
        return "shapeset"
    if "path" in mapping or default:
        return "files"
    raise UserError(
        f"dataset={name} names no data. Give its YAML file a `path`, or a `source`: "
        f"{', '.join(SOURCE_DEFAULTS)}."
    )


def _get_implicit_source(name: object) -> str:
    """Return the source of a stored config that has no `source`, as in format 1.

    `check_dataset` omits `source` wherever it equals this, which preserves the hashes.
    """
    return str(name) if name in ("files", *PUBLISHED_SOURCES) else "shapeset"

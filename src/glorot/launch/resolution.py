"""Turn a composed job into a validated RunConfig."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from glorot.config.component import ComponentConfig
from glorot.config.dataset import DatasetConfig
from glorot.config.fields import list_settings
from glorot.config.schema import RunConfig, RuntimeConfig
from glorot.config.validation import is_keyword, parse_config
from glorot.errors import UserError
from glorot.hydra_adapter.composer import ComposedJob
from glorot.launch.custom_code import attach_code_digest
from glorot.launch.learning_rates import BestLearningRates, get_default_learning_rate
from glorot.launch.python_settings import COMPONENT_SETTINGS, EXAMPLES_KEY

# The value of a deleted key whose default is a keyword, such as bias=auto.
KEYWORD_DEFAULTS = {s.key: s.keywords[0] for s in list_settings(RunConfig) if s.keywords}


class ConfigResolver:
    """Resolves the jobs of one command, reading each data set and each `out` only once."""

    def __init__(self) -> None:
        self._best_learning_rates = BestLearningRates()
        self._resolve_dataset: Callable[[DatasetConfig], DatasetConfig] = cache(_resolve_dataset)
        self._components: dict[tuple[ComponentConfig, int], ComponentConfig] = {}
        self._stored_examples: dict[tuple[int, str], dict[str, str]] = {}

    def resolve(self, job: ComposedJob) -> RunConfig:
        """Validate a job, and resolve its paths, its digests and `lr=auto` or `lr=best`.

        Raises:
            UserError: A setting is invalid.
        """
        values = _normalize_paths(KEYWORD_DEFAULTS | job.values)
        self._store_examples(values)
        optimizer_default = _pop_optimizer_learning_rate(values, job)
        config = parse_config(values, "depth" in job.overrides and "depth" in values)
        components: dict[str, Any] = {
            setting.attribute: self._resolve_component(group, getattr(config, setting.attribute))
            for group, setting in COMPONENT_SETTINGS.items()
        }
        config = replace(config, dataset=self._resolve_dataset(config.dataset), **components)
        learning_rate = values["lr"]
        if is_keyword(learning_rate, "auto"):
            return replace(
                config, learning_rate=get_default_learning_rate(config, optimizer_default)
            )
        if is_keyword(learning_rate, "best"):
            return replace(config, learning_rate=self._best_learning_rates.find(config))
        return config

    def _resolve_component(self, group: str, component: ComponentConfig) -> ComponentConfig:
        cache_key = component, id(component.definition)  # equality ignores the definition
        if cache_key not in self._components:
            self._components[cache_key] = attach_code_digest(group, component)
        return self._components[cache_key]

    def _store_examples(self, values: dict[str, Any]) -> None:
        """Replace examples that were passed in Python by the path of a file under `out`."""
        dataset = values.get("dataset")
        if not (isinstance(dataset, dict) and EXAMPLES_KEY in dataset):
            return
        from glorot.data.in_memory import store_dataset  # imports pandas

        examples = dataset.pop(EXAMPLES_KEY)
        cache_key = id(examples), values["out"]
        if cache_key not in self._stored_examples:
            self._stored_examples[cache_key] = store_dataset(examples, Path(values["out"]))
        for key, value in self._stored_examples[cache_key].items():
            if name := key.partition(".")[2]:
                if dataset.get(name) is not None:
                    raise UserError(f"{key} conflicts with the examples passed as `dataset`.")
                dataset[name] = value


def _resolve_dataset(dataset: DatasetConfig) -> DatasetConfig:
    from glorot.data.sources import resolve_dataset  # imports numpy

    return resolve_dataset(dataset)


def _normalize_paths(values: dict[str, Any]) -> dict[str, Any]:
    output_directory = values.get("out", RuntimeConfig.output_directory)
    if (
        output_directory is None
        or output_directory == ""
        or isinstance(output_directory, list | dict)
    ):
        raise UserError("out must name a directory for the results.")
    values = values | {"out": str(_expand_user(output_directory))}
    dataset = values.get("dataset")
    if isinstance(dataset, dict) and "path" in dataset:
        path = dataset["path"] and str(_expand_user(dataset["path"]).resolve())
        values["dataset"] = dataset | {"path": path or None}
    return values


def _expand_user(path: object) -> Path:
    return Path(os.path.expanduser(str(path)))  # noqa: PTH111 (pathlib raises for an unknown user)


def _pop_optimizer_learning_rate(values: dict[str, Any], job: ComposedJob) -> Any:
    """Return the default rate in the optimizer's YAML file, which may also be written `lr`."""
    if not isinstance(values.get("optimizer"), dict):
        return None
    if "optimizer.lr" in job.overrides and not is_keyword(values["lr"], "auto"):
        raise UserError(f"optimizer.lr conflicts with lr={values['lr']}. Set only lr.")
    optimizer = values["optimizer"] = dict(values["optimizer"])
    return optimizer.pop("lr", optimizer.get("default_lr"))

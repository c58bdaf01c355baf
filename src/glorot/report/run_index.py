"""Look up the runs that a figure or a claim needs, or build the command that trains them."""

import shlex
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from glorot.analysis import paper
from glorot.analysis.condition import Condition
from glorot.analysis.ranking import LearningRateSearch
from glorot.analysis.svm import SvmResult
from glorot.config.defaults import find_overrides, get_settings
from glorot.config.schema import PAPER_DEPTH, RunConfig
from glorot.config.serialization import format_value

RECTIFIERS = ("relu", "leaky_relu", "prelu", "abs")
# Overrides that scale the paper's experiment without changing its method.
SCALE_KEYS = paper.UNSTATED_KEYS | {"width", "batch_size", "dataset.size"}


class NotApplicableError(Exception):
    """A figure or claim has no meaning for these runs."""


class MissingRunsError(NotApplicableError):
    """A figure or claim needs more runs, which `command` trains."""

    def __init__(self, command: str) -> None:
        super().__init__(command)
        self.command = command


def _get_context(config: RunConfig) -> dict[str, Any]:
    """Return the data set and the overrides, except those of the settings that the paper varies."""
    return {"dataset": config.dataset.name} | {
        key: value
        for key, value in find_overrides(config).items()
        if key.partition(".")[0] not in ("activation", "bias", "init", "cost")
    }


@dataclass(frozen=True)
class RunIndex:
    """The runs of a report, and the reference config that comparable runs must match."""

    searches: list[LearningRateSearch]
    output_directory: str  # for the `out=` of suggested commands
    svm_result: SvmResult | None = None

    @cached_property
    def chosen_conditions(self) -> list[Condition]:
        """Each measured condition at its best learning rate, longest first."""
        best = [search.best_candidate for search in self.searches if search.best_candidate]
        return sorted((c for c in best if c.comparable_updates), key=lambda c: -c.max_update)

    @cached_property
    def reference(self) -> RunConfig:
        """A config with the paper's context if a run has it, else with the most common context."""
        configs = [search.candidates[0].config for search in self.searches]
        counts = Counter(repr(_get_context(config)) for config in configs)

        def get_priority(config: RunConfig) -> tuple[Any, ...]:
            context = _get_context(config)
            keys = context.keys() - {"dataset"}
            return (
                *(config.dataset.name == "shapeset", not keys, keys <= paper.UNSTATED_KEYS),
                *(counts[repr(context)], keys <= SCALE_KEYS, config.depth == PAPER_DEPTH),
            )

        return max(configs, key=get_priority)

    @cached_property
    def context(self) -> dict[str, Any]:
        """The data set and overrides that the runs of a figure or claim have in common."""
        return _get_context(self.reference)

    @property
    def is_learning_rate_study(self) -> bool:
        """Whether the runs differ only in their learning rate and seed."""
        return len(self.searches) == 1

    @property
    def output_override(self) -> str:
        return shlex.quote(f"out={self.output_directory}")

    def select_dataset(self, name: str) -> "RunIndex":
        searches = [s for s in self.searches if s.candidates[0].config.dataset.name == name]
        return RunIndex(searches, self.output_directory)

    def is_comparable(self, config: RunConfig, varied_keys: Collection[str] = ()) -> bool:
        """Return whether `config` is the reference's context, but for `varied_keys`.

        Its activation and initialization can be any, with their default options.
        """
        actual = {"dataset": config.dataset.name, **find_overrides(config)}
        keys = (actual.keys() | self.context.keys()) - set(varied_keys)
        return all(actual.get(key) == self.context.get(key) for key in keys)

    def list_comparable(self, *varied_keys: str) -> list[Condition]:
        return [c for c in self.chosen_conditions if self.is_comparable(c.config, varied_keys)]

    def find_condition(
        self, activation: str, init: str, update: int | None = None, **settings: Any
    ) -> Condition:
        """Return a comparable condition at its best learning rate.

        Args:
            activation: The activation's name.
            init: The initialization's name.
            update: An update at which it must have been measured. None accepts any length.
            **settings: Values that replace the reference's, such as `depth=4`.

        Raises:
            MissingRunsError: There is no such condition, or it is too short.
        """
        expected = {"activation": activation, "init": init, **settings}
        matches = [
            condition
            for condition in self.list_comparable(*settings)
            if expected.items() <= get_settings(condition.config).items()
        ]
        for condition in matches:
            if update is None or update in condition.comparable_updates:
                return condition
        if matches:
            expected["lr"] = matches[0].config.learning_rate
        raise self.build_missing_error(expected | {"updates": update or 0})

    def find_paper_condition(self, name: str, update: int | None = None) -> Condition:
        """Return the comparable condition that the paper calls `name`, such as "Tanh N"."""
        activation, init, depth = paper.CONDITIONS[name]
        settings = {} if depth == PAPER_DEPTH else {"depth": depth}
        return self.find_condition(activation, init, update, **settings)

    def build_missing_error(self, settings: Mapping[str, Any]) -> MissingRunsError:
        """Return the error with the command that trains `settings` in the reference's context.

        A string with commas is swept.
        """
        context: dict[str, Any] = self.context | {"dataset.path": self.reference.dataset.path}
        context = {
            key: value
            for key, value in context.items()
            if value is not None
            and key != "dataset.digest"
            and (key, value) != ("dataset", "shapeset")
        }
        is_sweep = "experiment" in settings or any(
            isinstance(value, str) and "," in value for value in settings.values()
        )
        values = context | dict(settings) | {"out": self.output_directory}
        overrides = [f"{key}={format_value(value)}" for key, value in values.items()]
        return MissingRunsError(
            shlex.join(["glorot", "run", *(["-m"] if is_sweep else []), *overrides])
        )

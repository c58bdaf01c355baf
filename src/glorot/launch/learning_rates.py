"""The values of `lr=auto` and `lr=best`."""

import inspect
import logging
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from glorot.config.fields import PositiveFloat
from glorot.config.schema import PAPER_BATCH_SIZE, PAPER_WIDTH, ExperimentConfig, RunConfig
from glorot.config.validation import parse_value
from glorot.errors import UserError
from glorot.utils import paths

if TYPE_CHECKING:
    from glorot.analysis.ranking import LearningRateSearch

logger = logging.getLogger(__name__)
FALLBACK_LEARNING_RATE = 0.01
MIN_SCALED_WIDTH = 10


def get_default_learning_rate(config: RunConfig, optimizer_default: Any = None) -> float:
    """Return the value of `lr=auto`.

    Args:
        config: The run's other settings.
        optimizer_default: The `default_lr` of the optimizer's YAML file, which takes precedence.

    Returns:
        For plain SGD, the rate in conf/rates.yaml for the data set, activation and initialization
        at the nearest depth. For another optimizer, its default.
    """
    if optimizer_default is not None:
        learning_rate = float(parse_value("optimizer.default_lr", optimizer_default, PositiveFloat))
        if config.optimizer.name == "diagonal_hessian":
            return _scale_to_width(learning_rate, config)
        return learning_rate
    if config.optimizer.target != ExperimentConfig.optimizer.target:
        return _get_constructor_default(config)
    if config.optimizer.options.get("momentum"):
        return FALLBACK_LEARNING_RATE
    names = config.dataset.name, config.activation.name, config.init.name
    rows = [
        r for r in load_learning_rate_table() if (r["dataset"], r["activation"], r["init"]) == names
    ]
    rows.sort(key=lambda row: abs(row["depth"] - config.depth))
    learning_rate = float(rows[0]["lr"]) if rows else FALLBACK_LEARNING_RATE
    if config.residual:  # skip connections enlarge the activations, so a tuned rate can diverge
        learning_rate = min(learning_rate, FALLBACK_LEARNING_RATE)
    # A tuned rate is often close to the highest stable one, and a smaller batch is noisier.
    scaled_learning_rate = round(learning_rate * config.batch_size / PAPER_BATCH_SIZE, 6)
    return min(learning_rate, max(scaled_learning_rate, FALLBACK_LEARNING_RATE))


def _scale_to_width(learning_rate: float, config: RunConfig) -> float:
    """A narrower network has more curvature per weight, by which the optimizer divides the rate."""
    width = max(config.widths, default=0)
    if width >= PAPER_WIDTH:
        return learning_rate
    return float(f"{learning_rate * PAPER_WIDTH / max(width, MIN_SCALED_WIDTH):.2g}")


@cache
def load_learning_rate_table() -> list[dict[str, Any]]:
    """Return the rows of conf/rates.yaml."""
    return list(yaml.safe_load((paths.CONFIG_DIRECTORY / "rates.yaml").read_text("utf-8")))


def _get_constructor_default(config: RunConfig) -> float:
    from glorot.network.components import import_component  # imports torch

    parameter = inspect.signature(import_component("optimizer", config.optimizer)).parameters.get(
        "lr"
    )
    if parameter is None or not isinstance(parameter.default, float):
        raise UserError(f"optimizer={config.optimizer.name} has no default_lr. Set lr to a number.")
    return parameter.default


class BestLearningRates:
    """Looks up `lr=best`, reading the runs in each output directory once."""

    def __init__(self) -> None:
        self._searches: dict[str, dict[str, LearningRateSearch]] = {}
        self._logged_searches: set[LearningRateSearch] = set()

    def find(self, config: RunConfig) -> float:
        """Return the rate with the lowest validation error among otherwise equal runs in `out`.

        Raises:
            UserError: `out` has no such finished run.
        """
        from glorot.analysis.ranking import find_decided_searches  # imports pandas
        from glorot.storage.reader import find_runs

        output_directory = config.output_directory
        if output_directory not in self._searches:
            self._searches[output_directory] = find_decided_searches(
                find_runs(Path(output_directory))
            )
        search = self._searches[output_directory].get(config.compute_hash("lr", "seed"))
        if search is None or search.best_candidate is None:
            raise UserError(
                f"lr=best: {output_directory} has no finished run of {config.model_label}. "
                "Sweep some rates first, such as -m lr=0.003,0.01,0.03."
            )
        if search not in self._logged_searches:
            self._logged_searches.add(search)
            logger.info(f"lr=best for {config.model_label}: {search.describe_outcome()}")
        return search.best_candidate.config.learning_rate

"""`glorot.inspect`: the paper's layer statistics, and a diagnosis, for any network."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd
from torch import nn

from glorot.diagnostics.columns import STATISTICS, Histograms
from glorot.diagnostics.diagnosis import diagnose_module
from glorot.diagnostics.findings import Finding
from glorot.diagnostics.losses import Loss, create_objective
from glorot.diagnostics.statistics import LayerMeasurements, measure_layers
from glorot.diagnostics.tracing import LayerFilter
from glorot.errors import UserError
from glorot.network.isolation import Inputs, validate_call

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Finding", "Inspection", "inspect", "plot_history"]

MAX_SAMPLE_SIZE = 2**16  # values per tensor for percentiles, saturation and histograms
DISPLAYED_COLUMNS = [name for name in STATISTICS if name not in ("act_p98", "active")]


@dataclass(frozen=True, repr=False, eq=False)
class Inspection:
    """The result of `glorot.inspect`.

    Attributes:
        table: A row for each activation call, with the columns of layers.csv and `name`.
        histograms: The distributions of each row's activations and gradients.
        findings: The problems found, causes first. It is empty for a healthy model.
    """

    table: pd.DataFrame
    histograms: Histograms
    findings: list[Finding]

    @classmethod
    def from_measurements(
        cls, measurements: LayerMeasurements, findings: list[Finding], update: int
    ) -> "Inspection":
        """Build the table from `measurements`, and label its rows with `update`."""
        table = pd.DataFrame(measurements.rows, columns=list(STATISTICS), dtype=float)
        table.insert(0, "layer", range(1, len(table) + 1))
        table.insert(0, "update", update)
        table["name"] = measurements.names
        return cls(table, measurements.histograms, findings)

    @property
    def diagnosis(self) -> list[str]:
        """The findings' messages, or one sentence that says that there are none."""
        if self.findings:
            return [finding.message for finding in self.findings]
        if self.table.empty:
            return ["no findings, and no activation calls to tabulate; layers= selects others"]
        return ["no findings: activations and gradients stay level enough to train"]

    def format_text(self, index_columns: list[str]) -> str:
        """Return the main statistics under `index_columns`, followed by the diagnosis."""
        table = self._select_columns(index_columns)
        text = table.to_string(index=False, float_format="{:.3g}".format, na_rep="-")
        lines = [f"Diagnosis: {sentence}." for sentence in self.diagnosis]
        return "\n".join(lines if table.empty else [text, *lines])

    def plot(self) -> "Figure":
        """Plot standard deviations against the layer, then the paper's Figures 6 to 8."""
        from glorot.plots import layers

        return layers.plot_inspection(self.table, self.histograms)

    def __repr__(self) -> str:
        return self.format_text(["layer", "name"])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{escape(sentence)}.</li>" for sentence in self.diagnosis)
        table = self._select_columns(["layer", "name"]).to_html(
            index=False, float_format="{:.3g}".format, na_rep="-", border=0
        )
        return f"<p><strong>Diagnosis</strong></p><ul>{items}</ul>{table}"

    def _select_columns(self, index_columns: list[str]) -> pd.DataFrame:
        table = self.table[[*index_columns, *DISPLAYED_COLUMNS]]
        return table if table["jacobian_sv"].notna().any() else table.drop(columns="jacobian_sv")


def inspect(
    module: nn.Module,
    inputs: Inputs,
    targets: Any = None,
    loss: Loss | None = None,
    layers: LayerFilter | None = None,
    update: int = 0,
    jacobians: bool | None = None,
) -> Inspection:
    """Measure a module's layers on one batch, and diagnose what would keep it from training.

    The module, its gradients and the random generators are left unchanged.

    Args:
        module: Any module. The table describes its current mode; the findings don't depend on it.
        inputs: A tensor with one example per row, a tuple of positional arguments, or a mapping
            of keyword arguments such as a tokenizer's output.
        targets: The labels, or the second argument of `loss`. With neither `targets` nor `loss`,
            a random gradient is applied to the output.
        loss: `loss(outputs, targets)`, a mean over the examples. The default is the module's own
            loss if it has a `labels` argument, and otherwise cross-entropy.
        layers: The modules to tabulate: modules, names, classes, or a function of
            `(name, module)`. The default is every activation call.
        update: Labels the rows, for `plot_history`.
        jacobians: Whether to estimate `jacobian_sv`, which costs about 40 passes. The default
            does so up to a million parameters and activations.

    Returns:
        The table, histograms and findings.

    Raises:
        UserError: An argument is invalid, or the module can't be traced.

    Example:
        >>> for finding in glorot.inspect(model, images, labels).findings:
        ...     print(finding.kind, finding.layer, finding.message)
    """
    module = validate_call(module, inputs)
    inputs, objective = create_objective(module, inputs, targets, loss)
    measurements = measure_layers(
        module, inputs, objective.targets, objective.loss, layers, jacobians, MAX_SAMPLE_SIZE
    )
    row_names = None if layers is None else measurements.names
    findings = diagnose_module(module, inputs, objective, row_names)
    return Inspection.from_measurements(measurements, findings, update)


def plot_history(inspections: Iterable[Inspection]) -> "Figure":
    """Plot layer statistics over training.

    Args:
        inspections: Results of `inspect`, each with a different `update`.

    Returns:
        A matplotlib figure with a panel per statistic and a line per layer.

    Raises:
        UserError: There are no rows, or two inspections have the same `update`.
    """
    from glorot.plots import layers

    tables = [inspection.table for inspection in inspections]
    table = pd.concat(tables) if tables else pd.DataFrame()
    if table.empty or table.duplicated(["update", "layer"]).any():
        raise UserError(
            "plot_history needs inspections at different updates: inspect(..., update=n)."
        )
    return layers.plot_layer_history(table.sort_values("update"))

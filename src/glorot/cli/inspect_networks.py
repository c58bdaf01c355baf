"""The work of `glorot inspect`, apart from its arguments so that --help imports nothing slow."""

import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from glorot.config.grid import PROBE_EXAMPLE_COUNT
from glorot.config.names import name_configs
from glorot.config.schema import RunConfig
from glorot.data.sources import load_dataset
from glorot.diagnostics.columns import QUANTITIES
from glorot.diagnostics.diagnosis import diagnose_module, diagnose_rows
from glorot.diagnostics.losses import Objective
from glorot.errors import UserError
from glorot.inspection import Inspection
from glorot.network.builder import build_cost
from glorot.plots import layers, style
from glorot.storage.layout import RunStatus
from glorot.storage.reader import load_run
from glorot.storage.run import Run
from glorot.training.evaluation import load_probe, measure_probe_layers
from glorot.training.trainer import build_engine_spec

logger = logging.getLogger(__name__)

# The initialization that preserves each activation's variance, where it is not `normalized`.
MATCHING_INITS = dict.fromkeys(("relu", "leaky_relu", "prelu"), "he") | {
    **dict.fromkeys(("gelu", "silu", "elu"), "lsuv"),
    "selu": "lecun",
}
FIRST_FIGURE_NUMBER = 6  # the paper's Figures 6 to 8 show QUANTITIES in order
_load_dataset = cache(load_dataset)


class InspectedNetwork(NamedTuple):
    """A network's config, a phrase such as "at initialization", and its inspection."""

    config: RunConfig
    stage: str
    inspection: Inspection


def report_networks(
    configs: Sequence[RunConfig], run_directories: Sequence[Path], output_directory: Path
) -> None:
    """Print each network's inspection, and write figures that compare them."""
    runs = [load_run(directory) for directory in run_directories]
    networks = [*map(_inspect_config, configs), *map(_inspect_run, runs)]
    names = name_configs([network.config for network in networks], ["lr"] if configs else [])
    tables, histograms = [], []
    for (config, stage, inspection), name in zip(networks, names, strict=True):
        logger.info(f"\n{config.model_label}, {stage}\n{inspection.format_text(['layer'])}")
        tables.append((f"{name}, {stage}", inspection.table))
        histograms.append((f"{name}, {stage}", inspection.histograms))
    style.save_figure(layers.plot_scales(tables), output_directory / "scales.png")
    for number, quantity in enumerate(QUANTITIES, FIRST_FIGURE_NUMBER):
        figure = layers.plot_histograms(histograms, [quantity])
        style.save_figure(figure, output_directory / f"figure{number:02}.png")
    logger.info(f"\nStandard deviations against the layer: {output_directory / 'scales.png'}")
    logger.info(f"Histograms, as in the paper's Figures 6 to 8: {output_directory}")


def _choose_scale_hint(config: RunConfig) -> str:
    """Return the settings to try if the scale of the signal drifts."""
    if config.residual and config.norm == "none":
        return "norm=layer"
    if config.activation.name == "sigmoid":
        return "activation=tanh init=normalized"
    init_name = MATCHING_INITS.get(config.activation.name, "normalized")
    if config.norm == "none" and config.init.name != init_name:
        return f"init={init_name}"
    if config.gain != 1:
        return "init.gain=1"
    if config.residual:
        return f"init={init_name}" if config.init.name != init_name else "a smaller depth"
    return "residual=true norm=layer, or a smaller depth"


def _inspect_model(config: RunConfig, model: nn.Sequential, update: int) -> Inspection:
    dataset = _load_dataset(config.dataset)
    cost = build_cost(config, len(dataset.encoding.classes))
    measurements = measure_probe_layers(model, dataset, cost, jacobians=True)
    inputs, labels = load_probe(dataset, torch.device("cpu"))
    objective, hint = Objective(cost, labels), _choose_scale_hint(config)
    findings = diagnose_module(model, inputs, objective, measurements.names, hint)
    return Inspection.from_measurements(measurements, findings, update)


def _inspect_config(config: RunConfig) -> InspectedNetwork:
    model = build_engine_spec(config, _load_dataset(config.dataset)).model
    return InspectedNetwork(config, "at initialization", _inspect_model(config, model, 0))


def _inspect_run(run: Run) -> InspectedNetwork:
    try:
        inspection = _inspect_model(run.config, run.model, run.updates)
    except UserError as error:  # the checkpoint or the data is missing
        if not run.measured_updates:
            raise
        logger.info(f"{error}\nShowing the last recorded statistics, which lack the Jacobians.")
        return _read_last_statistics(run)
    stage = run.outcome if run.status == RunStatus.DIVERGED else f"after {run.updates:,} updates"
    return InspectedNetwork(run.config, stage, inspection)


def _read_last_statistics(run: Run) -> InspectedNetwork:
    config, update = run.config, max(run.measured_updates)
    table = run.layers[run.layers["update"] == update]
    rows = table.assign(width=config.widths).to_dict("records")
    is_chain = not config.residual and config.norm == "none"
    findings = diagnose_rows(rows, PROBE_EXAMPLE_COUNT, is_chain, _choose_scale_hint(config))
    inspection = Inspection(table, run.histograms[update], findings)
    return InspectedNetwork(config, f"after {update:,} updates", inspection)

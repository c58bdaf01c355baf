"""summary.json and config.yaml: what a run is and how far it has trained. Needs no pandas."""

import json
from pathlib import Path
from typing import Any

import yaml

from glorot.config.schema import RunConfig
from glorot.config.serialization import from_mapping
from glorot.errors import UserError
from glorot.storage import layout
from glorot.utils.files import write_atomically

Summary = dict[str, Any]
# The keys that every format has.
SUMMARY_KEYS = (
    *("hash", "status", "updates", "target", "test_error", "valid_error", "best_update"),
    *("best_test_error", "chance_error", "test_examples", "input_mean_square", "budgets"),
    *("unlabelled_examples", "measurements", "updates_per_second", "seconds", "stages", "encoding"),
)


def read_header(directory: Path) -> tuple[RunConfig, Summary]:
    """Return a run's config and summary, or raise CorruptRunError."""
    summary = read_summary(directory)
    with layout.read_result_file(directory / layout.CONFIG_FILE) as content:
        try:
            config = from_mapping(RunConfig, yaml.load(content, yaml.CSafeLoader))
        except UserError as error:
            raise ValueError(error) from error
        if config.compute_hash() != summary["hash"]:
            raise ValueError(f"its settings don't match the hash in {layout.SUMMARY_FILE}")
    return config, summary


def read_summary(directory: Path) -> Summary:
    with layout.read_result_file(directory / layout.SUMMARY_FILE) as content:
        summary: Summary = json.loads(content)
        layout.check_format(summary["format"], directory)
        if missing_keys := [key for key in SUMMARY_KEYS if key not in summary]:
            raise KeyError(missing_keys[0])
        layout.RunStatus(summary["status"])
        has_checksum = summary["format"] != 1 or "checksum" in summary
        if has_checksum and summary["checksum"] != _compute_summary_checksum(summary):
            raise ValueError("checksum mismatch")
    return summary


def write_summary(directory: Path, summary: Summary) -> None:
    summary = summary | {"checksum": _compute_summary_checksum(summary)}
    content = json.dumps(summary, indent=1, allow_nan=False)
    write_atomically(directory / layout.SUMMARY_FILE, f"{content}\n".encode())


def _compute_summary_checksum(summary: Summary) -> int:
    return layout.compute_checksum(json.dumps(summary | {"checksum": 0}, sort_keys=True).encode())

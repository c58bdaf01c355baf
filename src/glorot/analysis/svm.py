"""The stored result of the RBF SVM baseline, which scripts/train_svm.py writes."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from glorot.config.schema import ExperimentConfig
from glorot.storage.layout import read_result_file

SVM_FILE = "svm.json"
SVM_DATASET = replace(ExperimentConfig.dataset, name="shapeset_100k", examples=100_000)


@dataclass(frozen=True)
class SvmResult:
    test_error: float  # in %
    test_example_count: int


def load_svm_result(directories: Iterable[Path]) -> SvmResult | None:
    """Return the result in the first of `directories` that has one."""
    for path in (directory / SVM_FILE for directory in directories):
        if path.is_file():
            with read_result_file(path) as content:
                values = json.loads(content)
                return SvmResult(float(values["test_error"]), int(values["test_examples"]))
    return None

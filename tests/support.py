"""Helpers shared by the tests."""

import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

import glorot
from glorot.config.grid import is_on_grid
from glorot.hydra_adapter.overrides import parse_override
from glorot.launch.python_settings import build_overrides
from glorot.launch.request import build_request

ROOT = Path(__file__).parents[1]
TINY = {"depth": 2, "width": 12, "dataset.size": 12, "dataset.held_out": 100}
TINY_OVERRIDES = [f"{key}={value}" for key, value in TINY.items()]
MEASUREMENT_FILES = ("metrics.csv", "layers.csv", "histograms.npz")


def compose_config(**overrides):
    """Return the RunConfig that these overrides resolve to."""
    return build_request(build_overrides(overrides, sweep_lists=False)).configs[0]


def compose_configs(line, **options):
    """Return the RunConfig of each job of a command line."""
    return build_request([*map(parse_override, shlex.split(line))], **options).configs


def train(**overrides):
    return glorot.train(**TINY | {"out": "out", "lr": 0.05, "verbose": False} | overrides)


def read_result_files(directory, names=MEASUREMENT_FILES):
    return {name: (Path(directory) / name).read_bytes() for name in names}


def assert_same_run(actual, expected):
    """Assert bitwise equality, apart from the results of earlier `updates` values in `actual`."""
    earlier_stops = set(actual.summary["budgets"]) - set(expected.summary["budgets"])
    extra_rows = tuple(f"{update}," for update in earlier_stops if not is_on_grid(update))
    for name in ("metrics.csv", "layers.csv"):
        lines = (actual.path / name).read_text().splitlines()
        lines = [line for line in lines if not line.startswith(extra_rows)]
        assert lines == (expected.path / name).read_text().splitlines()
    np.testing.assert_equal(
        {u: actual.histograms[u] for u in expected.histograms}, expected.histograms
    )
    torch.testing.assert_close(
        actual.model.state_dict(), expected.model.state_dict(), rtol=0, atol=0
    )


@contextmanager
def interrupt_after_checkpoint(checkpoint_count):
    """Raise KeyboardInterrupt between that checkpoint and its result files."""
    from glorot.training import checkpointing

    save_checkpoint, counter = checkpointing.save_checkpoint, count(1)

    def save_and_interrupt(*arguments):
        save_checkpoint(*arguments)
        if next(counter) == checkpoint_count:
            raise KeyboardInterrupt

    with patch.object(checkpointing, "save_checkpoint", save_and_interrupt):
        yield


def start_process(*arguments, env=None, **options):
    """Start `python run.py ...` in its own process group."""
    return subprocess.Popen(
        [sys.executable, ROOT / "run.py", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | (env or {}),
        start_new_session=True,
        **options,
    )


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result

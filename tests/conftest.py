import gc
import importlib
import os

# OpenMP reads this when torch loads. Spinning threads would starve the other test process.
os.environ["GOMP_SPINCOUNT"] = "1000"

import pytest
import torch

from glorot import cli
from glorot.utils import paths

torch.set_num_threads(1)  # two test processes share the cores


def pytest_xdist_setupnodes():
    """Fill the kernel and bytecode caches once, before each worker would do so."""
    importlib.import_module("preload_kernels")


def pytest_collection_finish():
    gc.freeze()  # otherwise every full collection traverses all of torch, JAX and pandas
    gc.set_threshold(100_000)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(paths, "DOWNLOAD_DIRECTORY", tmp_path / "downloads")


@pytest.fixture(autouse=True)
def disable_fsync(monkeypatch):
    """No test simulates a power failure, so none needs to wait for the disk."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def disable_plots(monkeypatch):
    """Skip the figures, which take longer to draw than a tiny run takes to train."""
    monkeypatch.setattr("glorot.plots.run_plots.refresh_run_plots", lambda run: None)
    monkeypatch.setattr("glorot.report.build.FIGURES", [])


@pytest.fixture
def run_command(capsys):
    """Return a function that runs `glorot ...` and returns its exit code and output."""

    def run_cli(*arguments):
        code = cli.main(list(arguments))
        return code, "".join(capsys.readouterr())

    return run_cli

"""Times whole commands, each in a new process, as a user runs them."""

import os
import subprocess
import sys
import time
import tracemalloc
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

import glorot
from benchmarks.updates import compose_config
from glorot.config import grid
from glorot.data.sources import load_dataset
from glorot.storage.checkpoint import load_checkpoint
from glorot.storage.writer import write_run_files

# Runs a command, and exits as soon as its first update is done.
FIRST_UPDATE_SCRIPT = """
import os, sys
from glorot import cli
from glorot.training.trainer import Trainer
train_until = Trainer.train_until
Trainer.train_until = lambda trainer, stop: (train_until(trainer, stop), os._exit(0))
cli.main(sys.argv[1:])
"""
PEAK_MEMORY_SCRIPT = """
import sys
from glorot import cli
cli.main(sys.argv[1:])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def time_commands(*lines, exit_code=0, program=("-m", "glorot"), **environment):
    """Start the command lines together, and return the seconds until all have ended."""
    options = {
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
        "env": os.environ | environment,
    }
    start = time.perf_counter()
    for process in [
        subprocess.Popen([sys.executable, *program, *line.split()], **options) for line in lines
    ]:
        if process.wait() != exit_code:
            raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - start


def time_startup():
    first_update = {
        "program": ("-c", FIRST_UPDATE_SCRIPT),
        "NUMBA_CACHE_DIR": str(Path("kernels").resolve()),
    }
    glorot.train(updates=1, width=10, out="warm", verbose=False)
    start = time.perf_counter()
    glorot.train(updates=2000, width=50, out="warm", verbose=False)
    seconds = {
        "`glorot.train`, 2,000 updates at width 50, with plots": time.perf_counter() - start,
        "`--help`": time_commands("run --help"),
        "A mistyped setting": time_commands("run activation=softsing", exit_code=2),
        "To the first update, compiling": time_commands("run out=cold", **first_update),
        "To the first update, compiled": time_commands("run out=compiled", **first_update),
        "To the first update, compiling only Adam": time_commands(
            "run out=adam optimizer=adam", **first_update
        ),
        "`inspect`, two of the paper's networks": time_commands("inspect init=standard,normalized"),
    }
    return {label: f"{value:.{2 if value < 1 else 1}f} s" for label, value in seconds.items()}


def _measure_peak_memory(line):
    command = [sys.executable, "-c", PEAK_MEMORY_SCRIPT, *line.split()]
    output = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True)
    return f"{int(output.split()[-1]) / 1000:.0f} MB"


def measure_memory():
    peaks = [_measure_peak_memory(f"run updates={n} out=memory{n}") for n in (100, 20_000)]
    results = {"Peak memory after 100 and 20,000 updates": ", ".join(peaks)}
    for count in (60_000, 600_000):
        images = np.random.default_rng(0).integers(0, 256, (count, 28, 28), np.uint8)
        np.savez(f"images{count}.npz", x=images, y=np.arange(count) % 10)
        tracemalloc.start()
        start = time.perf_counter()
        load_dataset(compose_config(f"dataset=files dataset.path=images{count}.npz").dataset)
        seconds, peak_bytes = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        results[f"Loading {count:,} 28×28 images"] = f"{seconds:.1f} s, {peak_bytes / 1e6:.0f} MB"
    return results


def time_sweeps():
    length = "updates=2000 dataset.held_out=1000"
    activations, inits = ("tanh", "sigmoid", "softsign"), ("standard", "normalized")
    sweep = f"run -m activation={','.join(activations)} init={','.join(inits)} {length} out=sweep"
    sequential = [
        time_commands(f"run activation={activation} init={init} {length} out=sequential")
        for activation, init in product(activations, inits)
    ]
    concurrent = time_commands(*(f"run init={init} {length} out=concurrent" for init in inits))
    return {
        "A sweep of six 2,000-update runs, with its report": (
            f"{time_commands(sweep):.0f} s (sequentially, no report: {sum(sequential):.0f} s)"
        ),
        "Repeating that sweep": f"{time_commands(sweep):.1f} s",
        "Two such runs as concurrent commands": (
            f"{concurrent:.0f} s (sequentially: {sum(sequential[:2]):.0f} s)"
        ),
    }


def time_reports(update_count=2_500_000):
    """Time reports on copies of one short run, padded to the row count of a full-length run."""
    run = glorot.train(updates=1, width=100, out="template", verbose=False)
    state, dataset = load_checkpoint(run.path, run.config), load_dataset(run.config.dataset)
    first, last = state.measurements
    state.measurements = [first]
    for update in grid.list_grid_points(update_count)[1:]:
        has_histograms = grid.is_histogram_point(update) or update == update_count
        histograms = last.histograms if has_histograms else None
        state.measurements.append(replace(last, update=update, histograms=histograms))
    state.update, state.finished_updates = update_count, [update_count]

    names = "sigmoid", "tanh", "tanh_n", "softsign", "softsign_n", "pretrained"
    conditions = [compose_config(f"condition={name}") for name in names]
    conditions += [
        compose_config(f"activation={name}") for name in ("relu", "leaky_relu", "prelu", "abs")
    ]
    results = {}
    for seed_count in (1, 10):
        directory = f"seeds{seed_count}"
        runs = list(product(conditions, (0.01, 0.02, 0.03, 0.04, 0.05), range(seed_count)))
        for condition, learning_rate, seed in runs:
            config = replace(
                condition, learning_rate=learning_rate, seed=seed, output_directory=directory
            )
            config.run_directory.mkdir(parents=True)
            write_run_files(state, config, dataset)
        seconds = time_commands(f"report {directory}")
        results[f"A report of {len(runs)} full-length runs"] = f"{seconds:.0f} s"
    return results

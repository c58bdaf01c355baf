"""Times the training loop on a CUDA GPU beside the baselines."""

import os
from functools import partial

import torch

from benchmarks.baselines import (
    Baseline,
    build_idiomatic_pytorch,
    build_jax_scan,
    build_manual_pytorch,
)
from benchmarks.timing import print_header, print_row, time_side_by_side
from benchmarks.updates import LEARNING_RATE, advance_trainer, build_trainer, load_batches
from glorot.training.provenance import describe_hardware
from glorot.training.trainer import build_engine_spec

UPDATES_PER_GRAPH = 50
CASES = [
    "activation=prelu",
    "cost=quadratic",
    *(f"batch_size={size}" for size in (1, 32, 128)),
    *(f"width={width}" for width in (50, 500, 4000)),
    *(f"depth={depth}" for depth in (1, 20)),
    "schedule=cosine",
    "optimizer=adam",
    "norm=layer",
]


def build_graphed_pytorch(spec, inputs, labels, learning_rate):
    """The manual PyTorch baseline as one CUDA graph, which replays the same batches."""
    batches = inputs[:UPDATES_PER_GRAPH], labels[:UPDATES_PER_GRAPH]
    baseline = build_manual_pytorch(spec, *batches, learning_rate)
    if baseline is None:
        return None
    baseline.train()  # the warm-up that capturing requires
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        baseline.train()

    def train():
        for _ in range(len(labels) // UPDATES_PER_GRAPH):
            graph.replay()

    train.captured_baseline = baseline  # the graph holds only the addresses of its tensors
    return Baseline(train, baseline.get_state_dict)


BASELINES = {
    "JAX": build_jax_scan,
    "JAX, TF32": partial(build_jax_scan, precision="tensorfloat32"),
    "manual, graphed": build_graphed_pytorch,
    "idiomatic": build_idiomatic_pytorch,
}


def run_and_synchronize(function):
    function()
    torch.cuda.synchronize()


def print_gpu_row(label, overrides):
    """Print microseconds per update."""
    trainer = build_trainer(f"dataset.held_out=300 {overrides}", "cuda")
    spec = build_engine_spec(trainer.config, trainer.dataset)
    spec.model.cuda()
    count = 200 if spec.batch_size < 100 else UPDATES_PER_GRAPH
    # Our loop runs for longer, because it starts by waiting for its first examples.
    counts = {"ours": 25 * count}
    calls = {"ours": partial(advance_trainer, trainer, counts["ours"])}
    batches = load_batches(trainer, count)
    for name, build_baseline in BASELINES.items():
        if baseline := build_baseline(spec, *batches, LEARNING_RATE):
            calls[name], counts[name] = partial(run_and_synchronize, baseline.train), count

    seconds = time_side_by_side(calls)
    times = {name: 1e6 * seconds[name] / counts[name] for name in calls}
    cells = [f"{times[name]:,.0f}" if name in times else "" for name in ("ours", *BASELINES)]
    references = min(times[name] for name in BASELINES if name in times), times["idiomatic"]
    ratios = [f"{reference / times['ours']:.1f}" for reference in references]
    print_row([label, trainer.state.stages[-1]["engine"], *cells, *ratios])


def print_gpu_table():
    """Time the paper's network, and then one change to it at a time."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX shares the GPU with PyTorch
    print(describe_hardware("cuda"))
    ratios = "Fastest baseline ÷ ours", "Idiomatic ÷ ours"
    print_header(["Case", "Engine", "Ours", *BASELINES, *ratios])
    print_gpu_row("**The paper's network**", "")
    for overrides in CASES:
        print_gpu_row(overrides, overrides)

"""Times the training loop beside the baselines and the processor's peak rate."""

import shlex
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import torch

import glorot
from benchmarks.baselines import BASELINES
from benchmarks.peak import run_at_peak_rate
from benchmarks.timing import print_header, print_row, time_side_by_side
from glorot.config import grid
from glorot.data.sources import load_dataset
from glorot.hydra_adapter.overrides import parse_override
from glorot.launch.request import build_request
from glorot.network.second_order import create_rate_estimator
from glorot.storage.checkpoint import save_checkpoint
from glorot.training.evaluation import evaluate_model
from glorot.training.trainer import build_engine_spec, create_trainer
from glorot.utils.paths import list_bundled_names
from glorot.utils.torch_modes import use_torch_threads

CORE_COUNT = joblib.cpu_count()
LEARNING_RATE = 1e-4  # stable under every optimizer
FLOPS_PER_ROUND, ROUND_COUNT = 6e9, 7


def compose_config(overrides):
    """Return the config for a string of overrides, which may name files in benchmarks/conf."""
    parsed = [parse_override(argument) for argument in shlex.split(overrides)]
    return build_request(parsed, config_directory=Path(__file__).parent / "conf").configs[0]


def build_trainer(overrides, device="cpu"):
    """Return the product's own trainer at update 0. It generates its examples as it trains."""
    config = compose_config(f"lr={LEARNING_RATE} updates=1e9 device={device} {overrides}")
    return create_trainer(config, load_dataset(config.dataset), CORE_COUNT)


def advance_trainer(trainer, update_count):
    with use_torch_threads(1):
        trainer.train_until(trainer.state.update + update_count)


def load_batches(trainer, update_count):
    """Return [update, example, ...] inputs and labels on the trainer's device."""
    dataset = trainer.dataset
    examples, labels = dataset.stream(0, "train", 0, update_count * trainer.config.batch_size)
    tensors = map(torch.from_numpy, (dataset.encoding.encode_inputs(examples), labels))
    return [tensor.unflatten(0, (update_count, -1)).to(trainer.engine.device) for tensor in tensors]


def print_update_header(reference="limit"):
    ratios = "Fastest baseline ÷ ours", "Idiomatic ÷ ours", f"Ours ÷ {reference}"
    print_header(["Case", "Ours", *BASELINES, *ratios])


def print_update_row(label, overrides, round_count=ROUND_COUNT, default_trainer=None):
    """Print milliseconds per update, and compare with `default_trainer` or else the peak rate."""
    trainer = build_trainer(overrides)
    spec, batch_size = build_engine_spec(trainer.config, trainer.dataset), trainer.config.batch_size
    sizes = [parameter.numel() for parameter in spec.model.parameters() if parameter.ndim == 2]
    flop_count = 2 * batch_size * (3 * sum(sizes) - sizes[0])
    count = int(np.clip(FLOPS_PER_ROUND / (flop_count * max(1, 10 / batch_size)), 2, 500))
    # A round of a second-order optimizer includes one estimate of its rates.
    estimator = create_rate_estimator(spec.optimizer)
    counts = {"ours": estimator.interval if estimator else 3 * count, "reference": 3 * count}
    calls = {"ours": partial(advance_trainer, trainer, counts["ours"])}
    if default_trainer:
        calls["reference"] = partial(advance_trainer, default_trainer, counts["reference"])
    else:
        counts["reference"] = FLOPS_PER_ROUND / flop_count
        calls["reference"] = partial(run_at_peak_rate, FLOPS_PER_ROUND, CORE_COUNT)
    batches = load_batches(trainer, count)
    for name, build_baseline in BASELINES.items():
        if baseline := build_baseline(spec, *batches, LEARNING_RATE):
            calls[name], counts[name] = baseline.train, count

    seconds = time_side_by_side(calls, 3 if estimator else round_count)
    times = {name: 1000 * seconds[name] / counts[name] for name in calls}
    ours, baseline_times = times["ours"], [times[name] for name in BASELINES if name in times]
    ratios = (
        min(baseline_times, default=0) / ours,
        times.get("Idiomatic", 0) / ours,
        ours / times["reference"],
    )
    cells = [f"{times[name]:.3g}" if name in times else "" for name in ("ours", *BASELINES)]
    print_row([label, *cells, *(f"{ratio:.2f}" if ratio else "" for ratio in ratios)])


def print_paper_table():
    print_update_header()
    print_update_row("**The paper's network**", "", round_count=21)


def print_feature_table(cases=None):
    """Time one change to the paper's network at a time, beside the unchanged network."""
    groups = "activation", "cost", "optimizer"
    defaults = compose_config("")
    cases = cases or [
        *(
            f"{group}={name}"
            for group in groups
            for name in list_bundled_names(group)
            if name != getattr(defaults, group).name
        ),
        *["schedule=cosine", "weight_decay=0.0001", "residual=true", "norm=layer", "norm=batch"],
        *["activation=quick_gelu", "optimizer=adamw"],
    ]
    print_update_header("default")
    default_trainer = build_trainer("")
    for overrides in cases:
        print_update_row(overrides, overrides, default_trainer=default_trainer)


def print_shape_table(cases=None):
    """Time other batch sizes, widths, depths and data sets."""
    print_update_header()
    for label, overrides in (
        dict(zip(cases, cases, strict=True)) if cases else _list_shape_cases()
    ).items():
        print_update_row(label, overrides)


def _list_shape_cases():
    cases = [f"batch_size={size}" for size in (1, 32, 128, 1000)]
    cases += [f"width={width}" for width in (50, 500, 1024, 4000)] + ["depth=1", "depth=20"]
    return {overrides: overrides for overrides in cases} | {
        "784 inputs, finite": _write_random_images(28, 28),
        "3,072 inputs, finite": _write_random_images(32, 32, 3),
        # Activations near 1e-18, whose products with gradients are denormal.
        "Saturated sigmoid": "activation=sigmoid init=standard bias=-42",
    }


def _write_random_images(*shape):
    """Write a data set to the working directory, and return the overrides that select it."""
    path, generator = f"random_{np.prod(shape)}.npz", np.random.default_rng(0)
    np.savez(
        path, x=generator.integers(0, 256, (20_000, *shape), np.uint8), y=np.arange(20_000) % 10
    )
    return f"dataset=files dataset.path={path}"


def time_run_components():
    """Time what a run does besides supervised updates."""
    trainer = build_trainer("init=pretrained init.pretraining.updates=200")
    config, engine, dataset = trainer.config, trainer.engine, trainer.dataset
    inputs = dataset.encoding.encode_inputs(dataset.test.images)
    config.run_directory.mkdir(parents=True)

    def pretrain_layers():
        trainer.state.pretraining_update = 0
        trainer.pretrain(config.pretraining)

    def compute_logits_in_torch():
        with torch.inference_mode(), use_torch_threads(CORE_COUNT):
            return [trainer.spec.model(batch) for batch in torch.from_numpy(inputs).split(1000)]

    calls = {
        "generate": lambda: glorot.shapeset(100_000),
        "pretrain": pretrain_layers,
        "train": lambda: advance_trainer(trainer, 1000),
        "logits": lambda: engine.compute_logits(inputs),
        "torch": compute_logits_in_torch,
        "evaluate": lambda: evaluate_model(engine, dataset, trainer.spec.cost, 1, 0),
        "save": lambda: save_checkpoint(trainer.capture_state(), config),
    }
    with use_torch_threads(1):
        seconds = time_side_by_side(calls)
    evaluation_seconds = len(grid.list_grid_points(2_500_000)) * seconds["evaluate"]
    overhead = (
        evaluation_seconds / (2500 * seconds["train"]) + seconds["save"] / config.checkpoint_seconds
    )
    return {
        "Shapeset images per second, one core": f"{100_000 / seconds['generate']:,.0f}",
        "A pre-training update, mean over five layers": (
            f"{seconds['pretrain']:.2f} ms (supervised: {seconds['train']:.2f} ms)"
        ),
        "Evaluating 10,000 examples": (
            f"{seconds['logits']:.2f} s (PyTorch: {seconds['torch']:.2f} s)"
        ),
        "A measurement; a checkpoint": f"{seconds['evaluate']:.2f} s; {seconds['save']:.2f} s",
        "Their overhead on 2.5M updates, projected": f"{overhead:.1%}",
    }

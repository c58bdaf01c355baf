"""The training loop against PyTorch, and bitwise resuming."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from support import TINY_OVERRIDES, assert_same_run, interrupt_after_checkpoint, train
from torch import nn

import glorot
from glorot.config import grid

pytestmark = pytest.mark.usefixtures("disable_plots")
PRETRAINED = {"init": "pretrained", "init.pretraining.updates": 120}


def test_run_matches_float64_sgd_on_the_example_stream():
    model = train(updates=0, out="start").model.double()
    run = train(updates=60)
    images, labels = glorot.shapeset(600, size=12)
    inputs, losses = torch.from_numpy(images.reshape(600, -1) / 255 * 2 - 1), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for x, y in zip(inputs.split(10), torch.from_numpy(labels).split(10), strict=True):
        optimizer.zero_grad()
        losses.append(nn.functional.cross_entropy(model(x), y))
        losses[-1].backward()
        optimizer.step()
    for actual, expected in zip(run.model.parameters(), model.parameters(), strict=True):
        torch.testing.assert_close(actual, expected.float(), atol=1e-5, rtol=0)

    assert run.metrics["update"].tolist() == [0, 1, 2, 5, 10, 20, 50, 60]
    assert run.metrics["train_loss"].iloc[-2] == pytest.approx(sum(losses[20:50]).item() / 30, 1e-5)
    images, labels = glorot.shapeset(100, split="test", size=12)
    is_correct = run.model(run.inputs(images)).argmax(dim=1).numpy() == labels
    assert (run.get_correct_mask(60) == is_correct).all()
    assert run.summary["test_error"] == pytest.approx(100 - is_correct.sum())
    assert sorted(run.histograms) == [0, 1, 10, 60]


@pytest.mark.parametrize("overrides", [{}, {"depth": 0, "engine": "autograd"}, PRETRAINED])
def test_extended_run_equals_uninterrupted_run_and_keeps_each_result(overrides):
    stops = (0, 7, 8, 50)
    for updates in stops:
        train(updates=updates, **overrides)
    extended = train(updates=130, **overrides)
    assert_same_run(extended, train(updates=130, out="uninterrupted", **overrides))
    for updates in stops[1:]:
        actual = train(updates=updates, **overrides)
        expected = train(updates=updates, out=f"uninterrupted{updates}", **overrides)
        assert actual.get_result(updates)[1:] == expected.get_result(updates)[1:]
        assert (actual.get_correct_mask(updates) == expected.get_correct_mask(updates)).all()
        assert np.array_equal(actual.histograms[updates][1], expected.histograms[updates][1])


@pytest.mark.parametrize(
    "overrides",
    [
        {"optimizer": "adam", "lr": 0.001, "norm": "batch", "weight_decay": 0.01},
        {"optimizer": "momentum", "lr": 0.01, "norm": "layer", "residual": True, "init": "lsuv"},
        {"optimizer": "adam", "lr": 0.001, "engine": "autograd", "activation": "prelu"},
        {"optimizer": "diagonal_hessian", "lr": 0.001, "optimizer.interval": 15},
        {"optimizer": "gradient_variance", "lr": 0.001, "optimizer.interval": 7},
        {"schedule": "cosine", "schedule.warmup": 10, "schedule.updates": 40},
    ],
)
def test_optimizer_state_and_normalization_statistics_resume_bitwise(overrides):
    train(updates=7, **overrides)
    run = train(updates=40, **overrides)
    assert run.status == "finished" and np.isfinite(run.layers["act_std"]).all()
    assert_same_run(run, train(updates=40, out="uninterrupted", **overrides))


def test_adam_with_linear_decay_matches_torch_optim():
    overrides = {"optimizer": "adam", "lr": 0.002, "weight_decay": 0.1, "norm": "layer"}
    model = train(updates=0, out="start", **overrides).model.double()
    run = train(updates=30, schedule="linear", **overrides)
    images, labels = glorot.shapeset(300, size=12)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.002, weight_decay=0.1)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=30)
    for x, y in zip(run.inputs(images).split(10), torch.from_numpy(labels).split(10), strict=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x.double()), y).backward()
        optimizer.step()
        scheduler.step()
    torch.testing.assert_close(
        run.model.state_dict(), model.float().state_dict(), atol=2e-5, rtol=0
    )


class NoisyTanh(nn.Module):
    def forward(self, s):
        noise = torch.randn_like(s) + np.random.normal() + random.random()  # noqa: NPY002
        return torch.tanh(s + 0.1 * noise)


def test_stochastic_activation_resumes_bitwise():
    Path("extra/activation").mkdir(parents=True)
    Path("extra/activation/noisy.yaml").write_text(f"_target_: {__name__}.NoisyTanh")
    overrides = {"activation": "noisy", "config_dir": "extra"}
    train(updates=7, **overrides)
    assert_same_run(train(updates=30, **overrides), train(updates=30, out="other", **overrides))


@pytest.mark.parametrize("checkpoint_count", [1, 3, 4, 9])
def test_pretraining_resumes_bitwise_and_counts_unlabelled_examples(checkpoint_count):
    with interrupt_after_checkpoint(checkpoint_count), pytest.raises(KeyboardInterrupt):
        train(updates=20, checkpoint_seconds=1e-9, **PRETRAINED)
    run = train(updates=20, **PRETRAINED)
    assert_same_run(run, train(updates=20, out="uninterrupted", **PRETRAINED))
    assert (run.summary["unlabelled_examples"], run.metrics["examples"].max()) == (2400, 200)


def test_pretraining_lowers_the_reconstruction_error():
    def compute_reconstruction_error(run):
        x = run.inputs(glorot.shapeset(200, split="test", size=12).images)
        return (run.model[:2](x) @ run.model[0].weight - x).square().mean()

    baseline = compute_reconstruction_error(train(updates=0, init="standard"))
    assert compute_reconstruction_error(train(updates=0, **PRETRAINED)) < 0.8 * baseline


def test_thread_count_changes_no_result():
    overrides = {"width": 400, "updates": 12}
    assert_same_run(train(threads=1, **overrides), train(threads=3, out="other", **overrides))


def test_engine_change_is_recorded():
    train(updates=5)
    stages = train(updates=10, engine="autograd").summary["stages"]
    assert [(s["from_update"], s["engine"]) for s in stages] == [(0, "fused"), (5, "autograd")]


def test_best_model_gives_the_reported_error_on_finite_data():
    overfitted = {"dataset": "shapeset_100k", "dataset.examples": 30, "lr": 0.1}
    train(updates=333, **overfitted)
    run = glorot.load(train(updates=2000, **overfitted).path)
    result = run.get_result(2000)
    assert result.update < 2000 and f"at update {result.update:,}" in run.outcome
    images, labels = glorot.shapeset(100, split="test", size=12)
    predictions = run.best_model(run.inputs(images)).argmax(dim=1).numpy()
    assert (predictions != labels).sum() == result.test_error
    expected = train(updates=result.update, out="stopped", **overfitted).model
    assert torch.equal(run.best_model[0].weight, expected[0].weight)


def test_failure_is_recorded_and_retried(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("glorot.training.trainer.evaluate_model", lambda *_: 1 / 0)
        train(updates=5)
    assert glorot.load(next(Path().rglob("summary.json")).parent).status == "failed"
    assert train(updates=5).status == "finished"


@pytest.mark.parametrize("engine", ["fused", "autograd"])
def test_divergence_is_a_result(run_command, engine):
    arguments = ["run", *TINY_OVERRIDES, "lr=1e38", "activation=relu", f"engine={engine}"]
    exit_code, output = run_command(*arguments)
    (path,) = Path().rglob("summary.json")
    summary = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert (exit_code, summary["status"], summary["test_error"]) == (0, "diverged", None)
    assert summary["updates"] < 5 and f"diverged at update {summary['updates']}" in output
    modification_time = path.stat().st_mtime_ns
    assert run_command(*arguments)[0] == 0 and path.stat().st_mtime_ns == modification_time


def test_tensorboard_has_each_measurement_once():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(updates=7, tensorboard=True)
    run = train(updates=20, tensorboard=True)
    events = EventAccumulator(str(run.path / "tensorboard"), {"histograms": 0}).Reload()
    scalars = events.Scalars("test_error")
    assert [event.step for event in scalars] == run.metrics["update"].tolist()
    np.testing.assert_allclose([event.value for event in scalars], run.metrics["test_error"])
    assert [event.step for event in events.Histograms("backprop/layer2")] == [0, 1, 7, 10, 20]


def test_full_length_results_take_under_200_kb(monkeypatch):
    # The row count of 2.5M updates, on a denser grid.
    row_count = len(grid.list_grid_points(2_500_000))
    monkeypatch.setattr(grid, "EARLY_POINTS", tuple(range(row_count)))
    monkeypatch.setattr(grid, "is_histogram_point", lambda update: update < 8)
    run = train(updates=row_count - 1, depth=5, width=30)
    files = [file for file in run.path.iterdir() if file.suffix not in (".pt", ".png")]
    assert len(run.metrics) == 139 and sum(file.stat().st_size for file in files) < 200_000


def test_train_restores_global_state():
    from hydra.core.global_hydra import GlobalHydra
    from hydra.core.hydra_config import HydraConfig

    def get_global_state():
        generators = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1][0]  # noqa: NPY002
        return generators, torch.get_num_threads()

    torch.set_num_threads(3)
    try:
        expected = get_global_state()
        train(updates=3), train(updates=3, engine="autograd", seed=1, threads=2)
        assert get_global_state() == expected
    finally:
        torch.set_num_threads(1)
    assert not GlobalHydra.instance().is_initialized() and not HydraConfig.initialized()
    assert torch.tensor(1e-40) * 2 > 0  # denormals are not flushed

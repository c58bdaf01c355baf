import numpy as np
import pytest
import torch

from glorot.config.schema import ExperimentConfig, ScheduleConfig
from glorot.network.schedules import compute_learning_rates


def compute_rates(name, warmup, horizon, start, stop):
    config = ExperimentConfig(learning_rate=0.4, schedule=ScheduleConfig(name, warmup, horizon))
    return compute_learning_rates(config, start, stop)


def test_constant_schedule_is_exactly_lr_after_the_warmup():
    assert compute_rates("constant", 0, None, 10**9, 10**9 + 2).tolist() == [0.4, 0.4]
    assert compute_rates("constant", 4, None, 0, 6) == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.4, 0.4])


def test_linear_decay_follows_the_warmup_and_reaches_zero_at_the_horizon():
    assert compute_rates("linear", 2, 6, 0, 8) == pytest.approx(
        [0.2, 0.4, 0.4, 0.3, 0.2, 0.1, 0, 0]
    )


def test_cosine_matches_torch_and_ignores_chunk_boundaries():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.4)
    scheduler, expected = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 100), []
    for _ in range(100):
        expected += scheduler.get_last_lr()
        optimizer.step(), scheduler.step()
    actual = compute_rates("cosine", 0, 100, 0, 100)
    assert actual == pytest.approx(expected)
    chunks = [compute_rates("cosine", 0, 100, *bounds) for bounds in [(0, 37), (37, 38), (38, 100)]]
    assert np.array_equal(np.concatenate(chunks), actual)

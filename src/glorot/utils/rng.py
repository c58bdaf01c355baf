"""Seed, save and restore the global random number generators that user code may draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

RngStates = dict[str, Any]  # by generator name; tensors and plain values only


def get_rng_states(device: str | torch.device = "cpu") -> RngStates:
    """Return the states of Python's, NumPy's and torch's generators, including `device`'s."""
    device = torch.device(device)
    name, key, *position = np.random.get_state()  # noqa: NPY002
    states = {
        "python": random.getstate(),
        "numpy": (name, np.asarray(key).tolist(), *position),
        "cpu": torch.get_rng_state(),
    }
    if device.type != "cpu":
        states[device.type] = torch.get_device_module(device).get_rng_state(device)
    return states


def set_rng_states(states: RngStates, device: str | torch.device = "cpu") -> None:
    """Restore the generators that `states` has an entry for."""
    device = torch.device(device)
    setters: dict[str, Any] = {
        device.type: lambda state: torch.get_device_module(device).set_rng_state(state, device),
        "cpu": torch.set_rng_state,
        "python": random.setstate,
        "numpy": np.random.set_state,
    }
    for name in setters.keys() & states.keys():
        setters[name](states[name])


@contextmanager
def fork_generators(device: str | torch.device = "cpu") -> Iterator[None]:
    """Restore all generators on exit."""
    states = get_rng_states(device)
    try:
        yield
    finally:
        set_rng_states(states, device)


@contextmanager
def seed_generators(seed: int, device: str | torch.device = "cpu") -> Iterator[None]:
    """Seed all generators, and restore them on exit."""
    device = torch.device(device)
    with fork_generators(device):
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            state = torch.Generator(device).manual_seed(seed).get_state()
            set_rng_states({device.type: state}, device)
        yield

"""Context managers that set torch's global modes and restore them on exit."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_DENORMAL = np.array(1, np.int32).view(np.float32)


@contextmanager
def flush_denormals() -> Iterator[None]:
    """Treat float32 values below 1e-38 as zero on the current thread.

    Saturated sigmoids produce denormals, which many processors handle 100 times slower.
    """
    was_enabled = bool(_DENORMAL * np.float32(2) == 0)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_enabled)


@contextmanager
def use_torch_threads(thread_count: int) -> Iterator[None]:
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


@contextmanager
def use_matmul_precision(tf32: bool) -> Iterator[None]:
    """Run CUDA matrix products in IEEE float32, or in TF32 if `tf32` is true."""
    matmul = torch.backends.cuda.matmul
    previous_precision, matmul.fp32_precision = matmul.fp32_precision, "tf32" if tf32 else "ieee"
    try:
        yield
    finally:
        matmul.fp32_precision = previous_precision

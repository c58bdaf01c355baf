"""Divides the phases of an update among threads.

Every thread runs the same loop, phase by phase. A phase has PARTITION_COUNT partitions for any
number of threads, which is why results are bitwise identical for any number of threads.

A thread claims the same partitions in every phase, so its weights stay in its own cache. While it
waits for the others it steals unclaimed partitions, so a descheduled thread delays them little.
"""

import ctypes
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glorot.engines.fused.intrinsics import atomic_add, atomic_load, atomic_max, yield_thread
from glorot.utils.jit import compile_kernel
from glorot.utils.torch_modes import flush_denormals

PARTITION_COUNT = 8
# Polls of the completion counter before a thread steals work (about 10 µs), and before it yields.
STEAL_SPIN_COUNT, SPIN_LIMIT = 20_000, 80_000


class WorkerContext(NamedTuple):
    """One thread's view of the shared schedule. Each counter is element 0 of its array."""

    thread_count: int
    thread_index: int
    phase: NDArray[np.int64]  # the number of phases that this thread has entered
    claimed_phases: NDArray[np.int64]  # shared: the last phase in which each partition was claimed
    completed_count: NDArray[np.int64]  # shared: partitions completed, over all phases
    callback_address: int  # 0 if there is no callback


@compile_kernel
def claim_partitions(context: WorkerContext) -> Iterator[int]:
    """Yield this thread's partitions of the next phase, and stop once all are complete."""
    context.phase[0] += 1
    phase, own_count = context.phase[0], 0
    start = context.thread_index * PARTITION_COUNT // context.thread_count
    for partition in range(start, get_last_partition(context) + 1):
        if (
            context.thread_count == 1
            or atomic_max(context.claimed_phases[partition], phase) < phase
        ):
            yield partition
            own_count += 1
    atomic_add(context.completed_count, own_count)
    spin_count = 0
    while atomic_load(context.completed_count) < phase * PARTITION_COUNT:
        spin_count += 1
        if spin_count == STEAL_SPIN_COUNT:
            for partition in range(PARTITION_COUNT - 1, -1, -1):
                if atomic_max(context.claimed_phases[partition], phase) < phase:
                    yield partition
                    atomic_add(context.completed_count, 1)
        elif spin_count > SPIN_LIMIT:
            yield_thread()


@compile_kernel
def finish_serial_phase(context: WorkerContext) -> None:
    """End a phase that thread 0 ran alone. The other threads wait here for it."""
    context.phase[0] += 1
    if context.thread_index == 0:
        atomic_add(context.completed_count, PARTITION_COUNT)
    spin_count = 0
    while atomic_load(context.completed_count) < context.phase[0] * PARTITION_COUNT:
        spin_count += 1
        if spin_count > SPIN_LIMIT:
            yield_thread()


@compile_kernel
def get_last_partition(context: WorkerContext) -> int:
    """Return the last partition that this thread claims without stealing."""
    return (context.thread_index + 1) * PARTITION_COUNT // context.thread_count - 1


@compile_kernel
def get_partition_bounds(length: int, alignment: int, partition: int) -> tuple[int, int]:
    """Return the start and stop of a partition of range(length). It may be empty."""
    block_count = (length + alignment - 1) // alignment
    start = partition * block_count // PARTITION_COUNT
    stop = (partition + 1) * block_count // PARTITION_COUNT
    return start * alignment, min(stop * alignment, length)


def run_on_threads(
    thread_count: int, run_loop: Callable[[WorkerContext], None], callback: Any
) -> None:
    """Call `run_loop` on `thread_count` threads, and wait for all of them.

    Args:
        thread_count: At most PARTITION_COUNT.
        run_loop: It must keep the loop's memory alive, because a KeyboardInterrupt can end the
            wait while a thread is still running.
        callback: A ctypes function that the loop may call, or None.
    """
    # One row per counter, long enough that no two share a cache line.
    phases, claimed_phases, completed_counts = np.zeros((3, PARTITION_COUNT, 16), np.int64)

    def run_worker(index: int) -> None:
        counters = phases[index], claimed_phases, completed_counts[0]
        address = ctypes.cast(callback, ctypes.c_void_p).value or 0
        with flush_denormals():
            run_loop(WorkerContext(thread_count, index, *counters, address))

    # Python raises KeyboardInterrupt on the main thread, and ctypes would discard it on entry to a
    # callback. So the calling thread is worker 0 only if there are no callbacks.
    first_pooled = 1 if callback is None else 0
    with ThreadPoolExecutor(thread_count) as pool:
        futures = [pool.submit(run_worker, index) for index in range(first_pooled, thread_count)]
        if first_pooled:
            run_worker(0)
    for future in futures:
        future.result()

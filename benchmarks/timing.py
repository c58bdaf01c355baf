"""Interleaved timing and Markdown output, shared by the benchmarks."""

import statistics
import time

ROUND_COUNT = 3


def time_side_by_side(calls, round_count=ROUND_COUNT):
    """Return each call's median seconds. They take turns, so that noise affects all alike."""
    durations = {name: [] for name in calls}
    for _ in range(round_count + 1):  # the first round is a warm-up
        for name, function in calls.items():
            time.sleep(0.05)  # until the previous call's threads stop spinning
            start = time.perf_counter()
            function()
            durations[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in durations.items()}


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(columns):
    print()
    print_row(columns)
    print_row(["---"] * len(columns))

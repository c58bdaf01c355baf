"""Runs in real processes, stopped by real signals."""

import json
import multiprocessing
import os
import random
import signal
import sys
import time
from pathlib import Path

import pytest
from support import TINY_OVERRIDES, assert_same_run, start_process, train, wait_until

pytestmark = pytest.mark.usefixtures("disable_plots")
ARGUMENTS = [*TINY_OVERRIDES, "out=out", "lr=0.05", "updates=1e9", "checkpoint_seconds=0.1"]


def get_saved_update():
    summaries = (json.loads(path.read_text()) for path in Path("out").rglob("summary.json"))
    return max((summary["updates"] for summary in summaries), default=0)


def assert_resumes_bitwise():
    updates = get_saved_update() + 1000
    assert_same_run(train(updates=updates), train(updates=updates, out="uninterrupted"))


def test_twenty_random_kills_change_no_result(monkeypatch):
    # A fork server imports torch and loads the kernels once instead of twenty times.
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["preload_kernels"])
    generator, overrides = random.Random(0), {"checkpoint_seconds": 0.002, "updates": 10**9}
    for _ in range(20):
        previous_update = get_saved_update()
        process = context.Process(target=train, kwargs=overrides)
        process.start()
        wait_until(lambda: get_saved_update() > previous_update)  # noqa: B023
        time.sleep(generator.uniform(0, 0.05))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
    assert_resumes_bitwise()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_a_run_without_a_traceback(signal_number):
    process = start_process(
        *ARGUMENTS, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_until(get_saved_update)
    process.send_signal(signal_number)
    output = process.communicate(timeout=200)[0]
    assert process.returncode == 130 and "same command" in output and "Traceback" not in output
    assert "ETA" in output and "\r" not in output
    assert_resumes_bitwise()


def test_second_writer_waits_until_the_first_is_killed():
    first = start_process(*ARGUMENTS)
    wait_until(get_saved_update)
    second = start_process(*ARGUMENTS)
    assert any("Another process" in line for line in second.stdout)
    first.kill()
    assert any("Continuing from update" in line for line in second.stdout)
    second.kill()
    first.communicate(), second.communicate()

"""Sweeps on Slurm, against the mock programs in mock_slurm.py."""

import json
import os
import sys
from pathlib import Path

import pytest
import submitit
from support import TINY_OVERRIDES

import glorot

pytestmark = pytest.mark.usefixtures("disable_plots")
OVERRIDES = [*TINY_OVERRIDES, "-m", "out=out", "updates=5", "hydra/launcher=slurm"]


@pytest.fixture(autouse=True)
def install_mock_slurm(tmp_path, monkeypatch):
    mock_path = Path(__file__).with_name("mock_slurm.py")
    scripts = {
        name: f'exec "{sys.executable}" "{mock_path}" {name} "$@"'
        for name in ("sbatch", "sacct", "scancel")
    }
    scripts["srun"] = 'shift 5; exec "$@"'  # skips --unbuffered, --output FILE and --error FILE
    (tmp_path / "bin").mkdir()
    for name, script in scripts.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setattr(submitit.SlurmJob, "watcher", type(submitit.SlurmJob.watcher)())
    monkeypatch.setattr("glorot.hydra_adapter.slurm.POLL_INTERVAL_SECONDS", 0.05)


def list_calls(command):
    calls = map(json.loads, Path("calls.jsonl").read_text().splitlines())
    return [call for call in calls if call["command"] == command]


def test_other_jobs_finish_after_one_runs_out_of_memory(run_command, monkeypatch):
    monkeypatch.setenv("MOCK_SLURM_STATES", "OUT_OF_MEMORY COMPLETED")
    exit_code, output = run_command("run", *OVERRIDES, "seed=3,4")
    assert exit_code == 1 and "seed=3: FAILED: job 101_0 ended with state OUT_OF_MEMORY" in output
    run = glorot.load(next(Path("out/runs").iterdir()))
    assert (run.config.seed, run.status, run.updates) == (4, "finished", 5)
    log = next(Path("out").rglob("101_1_0_log.out")).read_text()
    assert "Overrides: depth=2" in log and "seed=4" in log
    assert not list_calls("scancel")


def test_large_sweep_is_split_into_arrays_and_canceled_on_interrupt(run_command):
    exit_code, output = run_command("run", *OVERRIDES, "seed=range(1002)")
    assert exit_code == 130 and output.count("not started") == 1002
    first, second = list_calls("sbatch")
    assert (first["options"]["array"], second["task_count"]) == ("0-999%128", 2)
    assert [call["job_ids"] for call in list_calls("scancel")] == [["101", "102"]]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {"job-name": "glorot", "mem": "4GB", "time": "240", "gpus-per-node": None}),
        ("hydra.job.name=study", {"job-name": "study"}),
        ("threads=8 hydra.launcher.cpus_per_task=${threads}", {"cpus-per-task": "8"}),
        ("hydra.launcher.mem_per_cpu=2G", {"mem-per-cpu": "2G", "mem": None}),
        ("device=cuda", {"gpus-per-node": "1"}),
        (
            "device=cuda hydra.launcher.gres=gpu:a100:1",
            {"gres": "gpu:a100:1", "gpus-per-node": None},
        ),
    ],
)
def test_sbatch_receives_the_launcher_settings(run_command, line, expected):
    assert run_command("run", *OVERRIDES, *line.split())[0] == 130
    (call,) = list_calls("sbatch")
    assert {name: call["options"].get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "hydra.launcher.mem_per_cpu=2G hydra.launcher.mem_gb=8",
            "mem_gb conflicts with mem_per_cpu",
        ),
        ("hydra.launcher.nodes=2", "hydra.launcher.nodes=2"),
        ("engine=fused device=cuda", "engine=fused"),
    ],
)
def test_conflicting_settings_are_not_submitted(run_command, line, expected):
    exit_code, output = run_command("run", *OVERRIDES, *line.split())
    assert exit_code == 2 and expected in output and not Path("calls.jsonl").exists()


def test_missing_slurm_is_named(run_command, monkeypatch):
    monkeypatch.setenv("PATH", "")
    exit_code, output = run_command("run", *OVERRIDES)
    assert exit_code == 2 and "srun" in output

"""Sweeps on this machine: presets, worker processes, failures and signals."""

import json
import os
import signal
from pathlib import Path

import pandas as pd
import psutil
import pytest
from support import ROOT, TINY_OVERRIDES, assert_same_run, start_process, train, wait_until

from glorot.hydra_adapter.overrides import parse_override
from glorot.launch import sweep
from glorot.launch.planning import plan_sweep
from glorot.launch.request import build_request

OVERRIDES = [*TINY_OVERRIDES, "out=out", "lr=0.05"]
INFINITE_RUN = ["updates=1e9", "checkpoint_seconds=0.1"]


def list_saved_updates():
    """Return the updates of each run that has saved some."""
    saved = (json.loads(path.read_text())["updates"] for path in Path().rglob("summary.json"))
    return [updates for updates in saved if updates]


def wait_for_exit(process):
    output = process.communicate(timeout=200)[0]
    assert "Traceback" not in output
    return process.returncode, output


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def write_activation(name, expression):
    """Add `activation=name`, which returns `expression` of its input `s`, to the directory mine."""
    Path("mine/activation").mkdir(parents=True)
    Path(f"mine/activation/{name}.yaml").write_text(f"_target_: {name}.Activation")
    Path(f"{name}.py").write_text(
        "import os, pathlib, torch\nclass Activation(torch.nn.Module):\n"
        f"    def forward(self, s): return {expression}\n"
    )


@pytest.mark.usefixtures("disable_plots")
@pytest.mark.parametrize("path", sorted(ROOT.glob("conf/experiment/*")), ids=lambda path: path.stem)
def test_every_preset_runs(run_command, path):
    overrides = [f"experiment={path.stem}", "dataset.size=12", "dataset.held_out=20", "updates=1"]
    overrides += [] if path.stem == "widths" else ["width=6"]
    overrides += ["init.pretraining.updates=2"] if path.stem == "figure11" else []
    count = run_command("run", *overrides, "--cfg")[1].count("\nseed:")
    exit_code, output = run_command("run", *overrides, "hydra/launcher=basic")
    assert exit_code == 0 and f"{count} runs: {count} new" in output
    assert len(list(Path().rglob("summary.json"))) == count > 1
    assert f"-m experiment={path.stem}\n" in path.read_text()


def test_sweep_continues_after_a_failure_and_a_repeat_skips_finished_runs(run_command):
    write_activation("failing", "s * (1 / (not self.training))")
    overrides = [*TINY_OVERRIDES, "-cd", "mine", "out=Données (1)", "updates=20", "-m"]
    process = start_process(
        *overrides, "activation=failing,relu", "lr=0.1,1e-1,1e38", env={"MPLBACKEND": "nil"}
    )
    exit_code, output = wait_for_exit(process)
    assert exit_code == 1 and "4 runs: 4 new" in output and output.count("FAILED") == 2
    assert "Status:" in output and "This continues it" in output and "diverged at update" in output
    table = pd.read_csv("Données (1)/table.csv")
    assert table[["lr", "updates", "diverged", "chosen"]].to_numpy().tolist() == [
        [0.1, 20, 0, True],
        [1e38, 20, 1, False],
    ]
    assert len(list(Path().rglob("error.png"))) == 2

    exit_code, output = run_command("run", *overrides, "lr=1e38,0.1", "activation=relu")
    assert exit_code == 0 and "0 new, 0 partial, 2 finished" in output


@pytest.mark.usefixtures("disable_plots")
def test_jobs_run_in_out_with_their_environment_and_ignore_later_yaml_edits(run_command):
    # Each job names a file after its environment, and breaks a YAML file of the sweep.
    yaml_path = Path("mine/activation/recording.yaml").resolve()
    write_activation(
        "recording",
        f"(self.training and (pathlib.Path(os.environ['RANK']).touch(), "
        f"pathlib.Path({str(yaml_path)!r}).write_text('[')), s)[1]",
    )
    overrides = ["activation=recording", "seed=5,6", "updates=1", "hydra.launcher.n_jobs=1"]
    overrides += ["hydra.job.chdir=true", "+hydra.job.env_set.RANK=rank${hydra:job.num}"]
    assert run_command("run", "-cd", "mine", *OVERRIDES, *overrides)[0] == 0
    assert sorted(map(str, Path().rglob("rank?"))) == ["out/rank0", "out/rank1"]
    assert len(list(Path("out/runs").glob("*/summary.json"))) == 2
    assert "RANK" not in os.environ


@pytest.mark.usefixtures("disable_plots")
def test_sweep_writes_to_several_output_directories(run_command):
    overrides = ["seed=0,1", "out=out/${seed}", "updates=1", "hydra/launcher=basic"]
    overrides.append("hydra.sweeper.max_batch_size=1")
    assert run_command("run", *OVERRIDES, *overrides)[0] == 0
    assert sorted(path.parts[1] for path in Path().rglob("summary.json")) == ["0", "1"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", (8, 8)),
        ("threads=4", (8, 2)),
        ("hydra.launcher.n_jobs=-2", (7, 7)),
        ("hydra.launcher.n_jobs=3", (8, 3)),
        ("hydra/launcher=basic", (8, 1)),
    ],
)
def test_cores_are_divided_among_workers(monkeypatch, line, expected):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    request = build_request([*map(parse_override, [*OVERRIDES, "seed=range(9)", *line.split()])])
    pool = sweep.create_local_pool(plan_sweep(request.jobs, True), request.sweep.hydra_settings)
    assert (pool.core_count, pool.worker_count) == expected


@pytest.mark.parametrize("target", ["parent", "worker", "group"])
def test_no_worker_outlives_its_sweep(target):
    overrides = [*OVERRIDES, *INFINITE_RUN, "-m", "seed=0,1,2", "hydra.launcher.n_jobs=2"]
    process = start_process(
        *overrides, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_until(lambda: len(list_saved_updates()) == 2)
    children = psutil.Process(process.pid).children()
    workers = [child for child in children if "LokyProcess" in " ".join(child.cmdline())]
    if target == "group":  # as Ctrl-C does
        os.killpg(process.pid, signal.SIGINT)
    else:
        (process if target == "parent" else workers[0]).kill()
    wait_until(lambda: all(map(has_exited, workers)), 20)
    exit_code, output = wait_for_exit(process)
    assert len(workers) == 2 and exit_code != 0
    if target != "parent":
        assert output.count("interrupted") == 2
        assert "not started" in output and "continues" in output


@pytest.mark.usefixtures("disable_plots")
def test_requeued_cluster_job_resumes():
    process = start_process(*OVERRIDES, *INFINITE_RUN, "-m", "hydra/launcher=submitit_local")
    saved = wait_until(list_saved_updates)
    children = psutil.Process(process.pid).children(True)
    job = next(child for child in children if "submitit.core._submit" in child.cmdline())
    job.send_signal(signal.SIGTERM)  # submitit ignores it, unless its handlers were replaced
    wait_until(lambda: list_saved_updates()[0] > saved[0] + 20_000)
    job.send_signal(signal.SIGUSR2)
    wait_until(lambda: has_exited(job))
    saved = list_saved_updates()
    wait_until(lambda: list_saved_updates() > saved)
    for child in [*psutil.Process(process.pid).children(True), process]:
        child.kill()
    process.communicate()
    updates = list_saved_updates()[0] + 500
    assert_same_run(train(updates=updates), train(updates=updates, out="uninterrupted"))

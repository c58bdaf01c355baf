"""Flags, help, and the ways to invoke the command line."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml
from support import ROOT, TINY_OVERRIDES

import glorot
from glorot import cli
from glorot.config.fields import list_settings
from glorot.config.schema import RunConfig


@pytest.mark.parametrize(
    "line",
    [
        "activation=tanh -m seed=0,1 --cfg",
        "--cfg seed=0,1 depth=1",
        "--cfg job --resolve seed=0,1",
        "depth=1 -c seed=0,1",
    ],
)
def test_flags_are_accepted_at_any_position(run_command, line):
    exit_code, output = run_command("run", *line.split())
    assert (exit_code, [job["seed"] for job in yaml.safe_load_all(output)]) == (0, [0, 1])


def test_cfg_hydra_prints_the_launcher(run_command):
    _, output = run_command("run", "--cfg", "hydra", "hydra.launcher.n_jobs=3")
    assert yaml.safe_load(output)["hydra"]["launcher"]["n_jobs"] == 3


def test_help_lists_every_setting_and_option(capsys):
    with pytest.raises(SystemExit):
        cli.main(["run", "--help"])
    output = capsys.readouterr().out
    assert all(f"  {setting.key}" in output for setting in list_settings(RunConfig))
    assert all(file.stem in output for file in ROOT.glob("conf/*/*.yaml"))


def test_help_and_invalid_settings_import_nothing_slow():
    script = """
import contextlib, sys
from glorot.cli import COMMANDS, main
for command in COMMANDS:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
slow_modules = {"hydra", "pydantic", "numpy"} & {*sys.modules}
main(["run", "lr=-1"]), main(["run", "dpeth=1"]), main(["inspect", "init=hee"])
print(slow_modules | {"torch", "pandas", "matplotlib", "numba"} & {*sys.modules})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


def test_make_passes_settings_to_run_py():
    command = ["make", "-n", "-C", ROOT, "run", "activation=tanh", "out=my runs", "init.gain=2"]
    lines = subprocess.check_output(command, text=True).splitlines()
    line = next(line for line in lines if "run.py" in line)
    assert line.endswith("run.py init=normalized 'activation=tanh' 'init.gain=2' 'out=my runs'")


def test_built_wheel_trains_without_a_writable_home():
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.check_call([*pip, "wheel", "--no-deps", "--no-build-isolation", "--no-index", ROOT])
    subprocess.check_call(
        [*pip, "install", "--no-deps", "--no-index", "-t", "site", *Path().glob("*.whl")]
    )
    # -S skips the .pth file that points at the checkout.
    libraries = os.pathsep.join([str(Path("site").resolve()), sysconfig.get_path("purelib")])
    environment = {"PYTHONPATH": libraries, "HOME": "/dev/null", "PATH": os.environ["PATH"]}
    command = [sys.executable, "-S", "site/bin/glorot", "run", *TINY_OVERRIDES, "updates=5"]
    command.append("engine=autograd")  # the generator's kernel is enough to need a cache
    output = subprocess.check_output(command, env=environment, text=True)
    assert "first run only" in output and "glorot run depth=2" in output
    run = glorot.load(next(Path("results/local/runs").iterdir()))
    assert run.status == "finished" and (run.path / "layers.png").exists()

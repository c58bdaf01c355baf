"""From overrides to validated configs."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import TINY_OVERRIDES, compose_configs, train

import glorot
from glorot.hydra_adapter.overrides import parse_override
from glorot.launch import learning_rates
from glorot.launch.request import build_request
from glorot.utils import paths

pytestmark = pytest.mark.usefixtures("disable_plots")


def write_yaml(name, text):
    path = Path("mine", f"{name}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(
    ("line", "equivalent_line"),
    [
        ("activation=Tanh", "activation=tanh"),
        ("activation=LeakyReLU", "activation=leaky_relu bias=0.1"),
        ("init=normalised", "init=normalized"),
        ("init=xavier init.gain=2", "init=normalized init.gain=2.0"),
        ("init=glorot", "init.gain=1"),
        ("lr=1e-1", "+lr=0.1"),
        ("lr=0.3 lr=0.1", "++lr=0.1"),
        ("+activation=relu", "activation=relu"),
        ("activation=linear lr=auto", "activation=linear lr=0.01"),
        ("width=[7,7]", "depth=2 width=7.0"),
        ("updates=2.5e6 threads=1 engine=autograd device=cpu out=Données", "updates=100_000"),
        ("condition=null ~experiment ~lr ~depth", ""),
        ("activation=relu ~bias", "activation=relu"),
        ("dataset={size:16} +init._partial_=true", "dataset.size=16"),
        ("+size=16 dataset.size=${size} width=${size}", "dataset.size=16 width=16"),
    ],
)
def test_equivalent_overrides_give_one_run(line, equivalent_line):
    (config,), (expected,) = compose_configs(line), compose_configs(equivalent_line)
    assert config.run_directory.name == expected.run_directory.name


@pytest.mark.parametrize(
    ("line", "attribute", "expected"),
    [
        ("lr=range(0.1,0.4,0.1)", "learning_rate", [0.1, 0.2, 0.3]),
        ("lr=range(0.9,0.6,-0.1)", "learning_rate", [0.9, 0.8, 0.7]),
        ("lr=sort(range(0.1,0.4,0.1),reverse=true)", "learning_rate", [0.3, 0.2, 0.1]),
        ("seed=sort(range(5,0,-2))", "seed", [1, 3, 5]),
        ("seed=sort(sweep=range(0,5,2),reverse=true)", "seed", [4, 2, 0]),
        ("seed=sort(shuffle(range(3)))", "seed", [0, 1, 2]),
        ("seed=int(choice(1.0,2.0))", "seed", [1, 2]),
        ("depth=1,2 seed=${depth}", "seed", [1, 2]),
        ("width=[3,4],[5]", "widths", [(3, 4), (5,)]),
        ("width=[3,4] condition=null,tanh", "depth", [2, 2]),
        ("condition=null,sigmoid_depth4", "depth", [5, 4]),
        ("seed=0,1 out=results/${seed}", "output_directory", ["results/0", "results/1"]),
        ("condition=sigmoid out=é/${activation.name}", "output_directory", ["é/sigmoid"]),
        ("init=he,zeros out=${hydra:runtime.choices.init}", "output_directory", ["he", "zeros"]),
        ("out=${oc.env:UNSET_VARIABLE,x}", "output_directory", ["x"]),
        ("out=1e3", "output_directory", ["1e3"]),
        ("out=a,b", "output_directory", ["a", "b"]),
        ("'out=Runs, [new] (1)'", "output_directory", ["Runs, [new] (1)"]),
        ("engine=fused,autograd out=${engine}", "engine", ["fused", "autograd"]),
        ("out=${hydra:runtime.output_dir}/x hydra.run.dir=a", "output_directory", ["a/x"]),
        ("hydra.run.dir=a/${seed}", "output_directory", ["a/0"]),
        ("out=a hydra.run.dir=${out}/${hydra.job.name}", "output_directory", ["a/glorot"]),
        ("seed=3,4 hydra.run.dir=a hydra.sweep.dir=b", "output_directory", ["b", "b"]),
        ("seed=3,4 out=a hydra.sweep.subdir=${hydra.job.num}", "output_directory", ["a/0", "a/1"]),
        (
            "seed=3,4 hydra.sweep.dir=a hydra.sweep.subdir=${hydra.job.override_dirname}",
            "output_directory",
            ["a/seed=3", "a/seed=4"],
        ),
    ],
)
def test_hydra_syntax_gives_the_documented_values(line, attribute, expected):
    assert [getattr(config, attribute) for config in compose_configs(line)] == expected


def test_glob_selects_options_of_a_group():
    configs = compose_configs("activation=glob(s*,exclude=[silu,selu]) cost=glob(*)")
    assert [(config.activation.name, config.cost.name) for config in configs] == [
        (activation, cost)
        for activation in ("sigmoid", "softsign")
        for cost in ("nll", "quadratic")
    ]


def test_now_is_the_same_in_every_job():
    configs = compose_configs("seed=range(20) init=he,zeros out=${now:%f}")
    assert len({config.output_directory for config in configs}) == 1
    (config,) = compose_configs("out=${hydra:runtime.output_dir}")
    assert config.output_directory.startswith("outputs/20")


def test_dataset_path_is_interpolated():
    for seed in (0, 1):
        np.savez(f"fold {seed}.npz", x=np.eye(40) + seed, y=np.arange(40) % 2)
    configs = compose_configs("seed=0,1 dataset=files 'dataset.path=fold ${seed}.npz'")
    assert [Path(config.dataset.path).name for config in configs] == ["fold 0.npz", "fold 1.npz"]


def test_deleting_an_option_and_replacing_a_target():
    (config,) = compose_configs("activation=leaky_relu ~activation.negative_slope")
    assert config.activation.options == {}
    (config,) = compose_configs("activation._target_=torch.nn.Mish")
    assert (config.activation.name, config.activation.target) == ("Mish", "torch.nn.Mish")


def test_key_of_some_jobs_goes_to_those_jobs():
    configs = compose_configs("init=he,pretrained init.pretraining.updates=7")
    assert [config.pretraining_update_count for config in configs] == [0, 35]
    configs = compose_configs("dataset=shapeset,mnist dataset.examples=7 dataset.scaling=none")
    assert [(c.dataset.examples, c.dataset.scaling) for c in configs] == [
        (7, "auto"),
        (None, "none"),
    ]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("learning_rate=0.1", "Did you mean lr?"),
        ("+learning_rate=0.1", "Did you mean lr?"),
        ("~dpeth", "Did you mean depth?"),
        ("activation=softsing", "Did you mean softsign? Valid: abs,"),
        ("activation=mish", "write DIR/activation/NAME.yaml, containing `_target_"),
        ("init=fixup", "write DIR/init/NAME.yaml, containing `_target_"),
        ("optimizer=lion", "write DIR/optimizer/NAME.yaml, containing `_target_"),
        ("activation.alpha=1", "write +activation.alpha=VALUE"),
        ("--lr=0.1", "such as lr=0.1"),
        ("tanh", "key=value"),
        ("lr=-1", "lr=-1"),
        ("lr=nan", "lr=nan"),
        ("lr=", "lr="),
        ("lr=???", "lr"),
        ("lr=${missing}", "missing"),
        ("lr=best", "no finished run"),
        ("depth=-1", "depth=-1"),
        ("width=0", "width=0"),
        ("width=[5,5] depth=3", "width lists 2"),
        ("batch_size=0", "batch_size=0"),
        ("updates=1.5", "an integer"),
        ("updates=100,000", "write updates=100000"),
        ("width=1e6", "an integer from"),
        ("width=99999", "GB of memory"),
        ("engine=fussed", "Did you mean fused?"),
        ("engine=fused device=cuda", "engine=fused"),
        ("device=cuda:99 depth=0", "device=cuda:99 is not available"),
        ("-m seed=0,1 device=cuda:99 depth=0", "device=cuda:99 is not available"),
        ("-m lr=0.1,-1", "lr=-1"),
        ("-m engine=fused,autograd", "engine don't make separate runs"),
        ("-m seed=0,1 threads=1,2", "threads don't make separate runs"),
        ("-m seed=range(0,1000000000)", "limit of 10,000"),
        ("-m seed=sort(range(0,1000000000))", "limit of 10,000"),
        ("-m seed=range(200) depth=range(200)", "limit of 10,000"),
        ("-m seed=range(0,5,0)", "step other than 0"),
        ("-m seed=range(5,0)", "empty sweep"),
        ("-m activation=glob(x*)", "empty sweep"),
        ("-m lr=interval(0.1,1)", "needs hydra/sweeper=optuna"),
        ("activation=null", "Unknown activation"),
        ("--package x", "flag --package is not supported"),
        ("norm=glob(*)", "only to config groups"),
        ("hydra.mode=RUN seed=0,1", "hydra.mode=RUN"),
        ("hydra.job.env_copy=[UNSET_VARIABLE]", "UNSET_VARIABLE"),
        ("~dataset", "dataset is required"),
        ("hydra.launcher=slurm", "Write hydra/launcher=NAME"),
        ("+init.name=standard", "init.name"),
        ("+init._args_=[1]", "init._args_"),
        ("dataset=files", "needs dataset.path"),
        ("dataset.path=x.npz", "dataset=files"),
        ("dataset=files dataset.path=nowhere.npz", "does not exist"),
        ("+activation.slope=3 depth=1", "slope"),
        ("activation=relu +activation.inplace=true depth=1 init=he +init.mode=x", "mode"),
        ("out=", "out must name"),
        ("out=/dev/null/x", "can't be written to"),
        ("out=a hydra.run.dir=b", "conflicts with hydra.run.dir=b"),
        ("hydra/launcher=ray", "hydra/launcher"),
        ("hydra.launcher.n_jobs=0", "n_jobs=0"),
        ("hydra.launcher.n_jobs=1,2", "hydra.launcher.n_jobs"),
        ("hydra.launcher.backend=threading", "backend=threading"),
        ("hydra.launcher.partition=gpu", "hydra.launcher.partition"),
        ("hydra.verbose=true", "hydra.verbose is not supported"),
        ("hydra/job_logging=default", "hydra/job_logging is not supported"),
        ("+hydra.callbacks.log._target_=x.Y", "hydra.callbacks.log._target_ is not supported"),
        ("--config-name missing", "missing"),
        ("--config-dir missing", "does not exist"),
        ("--cfg yaml", "expected job or hydra"),
    ],
)
def test_invalid_input_is_rejected_by_name_before_training(run_command, line, expected):
    exit_code, output = run_command("run", *line.split())
    assert exit_code == 2 and expected in output
    assert not list(Path().rglob("runs"))


def test_user_overrides_take_precedence_over_presets():
    assert {config.update_count for config in compose_configs("experiment=table1")} == {2_500_000}
    configs = compose_configs("+experiment=figure11 updates=7 depth=2 activation=relu")
    assert {(c.update_count, c.depth, c.activation.name) for c in configs} == {(7, 2, "relu")}
    assert [c.learning_rate for c in compose_configs("experiment=lr_search lr=0.5")] == [0.5] * 4
    assert [c.update_count for c in compose_configs("experiment=demo,costs")] == [
        *[40_000] * 2,
        *[200_000] * 2,
    ]


def test_preset_sets_the_launcher():
    write_yaml("experiment/serial", "# @package _global_\nhydra: {launcher: {n_jobs: 1}}")
    request = build_request([parse_override("experiment=serial")], "mine")
    assert request.is_sweep and request.sweep.hydra_settings.requested_worker_count == 1
    with pytest.raises(glorot.UserError, match=r"different values of hydra\.launcher\.n_jobs"):
        compose_configs("experiment=demo,serial", config_directory="mine")
    write_yaml(
        "experiment/cluster",
        "# @package _global_\ndefaults: [{override /hydra/launcher: slurm}]\n"
        "hydra: {launcher: {partition: long}}",
    )
    settings = build_request([parse_override("experiment=cluster")], "mine").sweep.hydra_settings
    assert not settings.is_local and settings.node.launcher.partition == "long"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("depth: 3", "must start with the line `# @package _global_`"),
        ("# @package _global_\ndpeth: 3", "Did you mean depth?"),
        ("# @package _global_\nactivation: relu", "override /activation: relu"),
    ],
)
def test_mistake_in_a_preset_is_explained(run_command, text, expected):
    write_yaml("experiment/mine", text)
    exit_code, output = run_command("run", "-cd", "mine", "experiment=mine")
    assert exit_code == 2 and expected in output


def test_config_name_selects_a_primary_config_and_an_unrelated_one_is_skipped():
    write_yaml("config", "defaults: [{model: resnet}]\ndepth: 50")
    write_yaml("study", "defaults: [config, _self_, {override activation: relu}]\ndepth: 3")
    (config,) = compose_configs("", config_directory="mine")
    assert config.depth == 5
    (config,) = compose_configs("init=he", config_directory="mine", config_name="study.yaml")
    assert (config.depth, config.activation.name, config.init.name) == (3, "relu", "he")
    write_yaml("values", "depth: 2\nhydra: {sweep: {dir: a}, run: {dir: b}, mode: MULTIRUN}")
    (config,) = compose_configs("cost=quadratic", config_directory="mine", config_name="values")
    assert (config.depth, config.cost.name, config.output_directory) == (2, "quadratic", "a")


def test_config_of_a_run_directory_reproduces_the_run():
    run = train(updates=1, activation="relu", seed=3)
    assert compose_configs("", config_directory=run.path) == [run.config]


@pytest.mark.parametrize("text", ["_target_: [", "- 1", "alpha: 1", "_target_: ???", "\udcff"])
def test_invalid_yaml_file_is_named(run_command, text):
    Path("mine/activation").mkdir(parents=True)
    Path("mine/activation/invalid.yaml").write_text(text, errors="surrogateescape")
    exit_code, output = run_command("run", "-cd", "mine", "activation=invalid")
    assert exit_code == 2 and "activation" in output


def test_user_adds_components_with_yaml_and_a_module_in_the_working_directory(run_command):
    Path("constant_weights.py").write_text("def fill(weight, value):\n    weight.fill_(value)\n")
    write_yaml("activation/celu", "_target_: torch.nn.CELU\nalpha: 0.5")
    write_yaml("init/constant", "_target_: constant_weights.fill\n_partial_: true\nvalue: 0.25")
    overrides = ["activation=celu", "init=constant", "updates=0", *TINY_OVERRIDES]
    assert run_command("run", "--config-dir", "mine", *overrides)[0] == 0
    run = glorot.load(next(Path().rglob("summary.json")).parent)
    assert run.model[1].alpha == 0.5 and (run.model[0].weight == 0.25).all()

    write_yaml("activation/celu", "_target_: torch.nn.CELU\nalpha: 0.6")
    (config,) = compose_configs(" ".join(overrides), config_directory="mine")
    assert config.run_directory.name != run.path.name


def list_learning_rates(line):
    return [config.learning_rate for config in compose_configs(line, config_directory=".")]


def test_auto_takes_the_table_rate_at_the_nearest_depth(monkeypatch):
    row = {"dataset": "shapeset", "activation": "sigmoid", "init": "standard"}
    table = [row | {"depth": 4, "lr": 0.3}, row | {"depth": 5, "lr": 0.1}]
    monkeypatch.setattr(learning_rates, "load_learning_rate_table", lambda: table)
    assert list_learning_rates("condition=sigmoid depth=2,5,9") == [0.3, 0.1, 0.1]
    assert list_learning_rates("condition=sigmoid init=he") == [0.01]
    assert list_learning_rates("condition=sigmoid residual=true") == [0.01]


@pytest.mark.parametrize(
    ("table_rate", "expected"),
    [(0.3, [0.03, 0.21, 0.3, 0.3]), (0.03, [0.01, 0.021, 0.03, 0.03]), (0.003, [0.003] * 4)],
)
def test_auto_lowers_a_high_rate_for_a_small_batch(monkeypatch, table_rate, expected):
    row = {"dataset": "shapeset", "activation": "tanh", "init": "normalized", "depth": 5}
    monkeypatch.setattr(
        learning_rates, "load_learning_rate_table", lambda: [row | {"lr": table_rate}]
    )
    assert list_learning_rates("batch_size=1,7,10,100") == expected


@pytest.mark.parametrize(
    ("text", "expected"), [("default_lr: 0.5", 0.5), ("lr: 0.25", 0.25), ("eps: 0.1", 0.002)]
)
def test_auto_takes_the_default_of_another_optimizer(text, expected):
    write_yaml("optimizer/adamax", f"_target_: torch.optim.Adamax\n{text}")
    configs = compose_configs("optimizer=adamax lr=auto,0.7", config_directory="mine")
    assert [config.learning_rate for config in configs] == [expected, 0.7]
    assert "lr" not in configs[0].optimizer.options


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("width=2000,1000,100,70,2", [3e-7, 3e-7, 3e-6, 4.3e-6, 3e-5]),
        ("width=[20,100]", [3e-6]),
        ("depth=0", [3e-5]),
    ],
)
def test_auto_raises_the_diagonal_hessian_rate_for_a_narrow_network(overrides, expected):
    assert list_learning_rates(f"optimizer=diagonal_hessian {overrides}") == expected


def test_edited_bundled_file_and_working_directory_apply_to_the_next_request(monkeypatch):
    monkeypatch.setattr(
        paths, "CONFIG_DIRECTORY", shutil.copytree(paths.CONFIG_DIRECTORY, Path.cwd() / "conf")
    )
    line = "activation=leaky_relu 'out=${hydra:runtime.cwd}'"
    (before,) = compose_configs(line)
    path = paths.CONFIG_DIRECTORY / "activation/leaky_relu.yaml"
    monkeypatch.chdir("conf")
    assert compose_configs(line)[0].output_directory == f"{before.output_directory}/conf"
    path.write_text(path.read_text().replace("0.01", "0.02"))
    assert compose_configs(line)[0].activation.options == {"negative_slope": 0.02}

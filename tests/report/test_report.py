import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, TINY_OVERRIDES, train
from synthetic_runs import FULL_UPDATE_COUNT, create_run, get_paper_run_arguments

import glorot
from glorot.report import build, text
from glorot.report.claims import CLAIMS


@pytest.fixture
def write_page(monkeypatch):
    """Write the report of synthetic runs, and return the page without its images."""

    def write_report_page(runs):
        monkeypatch.setattr(build, "_load_runs", lambda directories: runs)
        page = build.write_report([Path()]).read_text()
        return re.sub('"data:image/png.*?"', "IMAGE", page)

    return write_report_page


def list_headings(page):
    return re.findall(r"<h[123].*?>(.*?)</h", page)


def test_reproduction_leads_with_table_1_and_has_every_figure(write_page):
    runs = [create_run(**arguments) for arguments in get_paper_run_arguments().values()]
    runs += [
        create_run(30, lr=0.1),
        create_run(9, 5, status="diverged", lr=9),
        create_run(40, activation="abs", init="standard"),
    ]
    Path("svm.json").write_text('{"test_error": 55, "test_examples": 10000}')
    page = write_page(runs)
    headings = list_headings(page)
    assert [h.partition(".")[0] for h in headings[1:4]] == ["Table 1", "Figure 11", "Claims"]
    for suffix in ("png", "pdf"):
        names = {path.stem for path in Path("figures").glob(f"*.{suffix}")}
        assert names == {figure.name for figure in build.FIGURES}
    assert page.count("IMAGE") == len(build.FIGURES) and "http" not in page
    assert pd.read_csv("claims.csv")["verdict"].tolist() == ["holds"] * len(CLAIMS)
    # ReLU has a lower error, but Table 1 is tested among the paper's five conditions.
    table_1 = Path("table.md").read_text()
    assert "| Softsign N | **15.00** | 16.06 |" in table_1 and "| Tanh | 27.00 \\* |" in table_1


@pytest.mark.usefixtures("disable_plots")
@pytest.mark.parametrize(
    ("dataset", "fitted_updates", "expected_error", "expected_length"),
    [
        ("cifar10", (200_000, 400_000), 46, "400,000 updates on CIFAR-10, or from 200,000"),
        ("cifar10", (300_000, 400_000), 48, "200,000 updates on CIFAR-10, at the best"),
        ("cifar10", (200_000, 200_000), 48, "200,000 updates on CIFAR-10, at the best"),
        ("shapeset", (200_000, 400_000), 48, "200,000 updates on Shapeset-3×2."),
    ],
)
def test_table_1_lets_only_a_fitted_run_be_shorter(
    dataset, fitted_updates, expected_error, expected_length, write_page
):
    runs = [
        create_run(45, 200_000, dataset=dataset),
        create_run(lambda u: 50 - u / 100_000, 400_000, dataset=dataset, init="standard"),
    ]
    for run, update in zip(runs, fitted_updates, strict=True):
        run.metrics.loc[run.metrics["update"] >= update, "train_loss"] = 0.001
    write_page(runs)
    table_1 = Path("table.md").read_text()
    assert f"| Tanh | {expected_error}.00" in table_1 and "| Tanh N | **45.00**" in table_1
    assert f"Ours are after {expected_length}" in table_1


@pytest.mark.usefixtures("disable_plots")
def test_a_run_in_progress_does_not_shorten_table_1(write_page):
    write_page([create_run(16), create_run(88, 5, status="running", init="standard")])
    table_1 = Path("table.md").read_text()
    assert "Ours are after 2,500,000 updates" in table_1 and "| Tanh N | 16.00 |" in table_1


@pytest.mark.usefixtures("disable_plots")
def test_table_1_takes_an_unfitted_run_at_its_last_update(write_page):
    tanh_n = create_run(45, 200_000, dataset="cifar10")
    tanh_n.metrics["train_loss"] = 0.001
    sigmoid = create_run(
        lambda u: 60 - u / 100_000, 500_000, dataset="cifar10", condition="sigmoid"
    )
    write_page([tanh_n, sigmoid])
    assert "| Sigmoid | 55.00" in Path("table.md").read_text()


def test_study_leads_with_its_own_results_and_omits_the_paper(write_page):
    runs = [
        create_run(10 + depth + seed, 1000, dataset="fashion_mnist", depth=depth, seed=seed)
        for depth in (1, 2)
        for seed in (0, 1)
    ]
    page = write_page(runs)
    assert list_headings(page)[:3] == [
        "Test error by depth on Fashion-MNIST",
        "Fashion-MNIST, tanh, normalized init: test error after 1,000 updates",
        "Learning curves",
    ]
    assert not re.search("paper|Glorot|Shapeset|Figure|Claim", page)
    assert not Path("figures/figure01.png").exists()


@pytest.mark.usefixtures("disable_plots")
def test_latex_table_has_booktabs_rules_a_label_and_the_seed_deviation(write_page):
    write_page(
        [
            create_run(error + seed, 1000, activation="prelu", init=init, seed=seed)
            for init, error in (("he", 8), ("lecun", 30))
            for seed in (0, 1, 2)
        ]
    )
    latex = Path("table.tex").read_text()
    assert r"He init & \phantom{0}\textbf{9.00} $\pm$ 1.00 & 0.01 & 3 \\" in latex
    assert r"LeCun init & 31.00 $\pm$ 1.00$^*$ & 0.01 & 3 \\" in latex
    assert all(each in latex for each in (r"\toprule", r"\bottomrule", r"\label{tab:", "PReLU"))
    assert latex.isascii()


def test_single_run_quotes_the_paper_only_where_it_has_a_value():
    def format_reference(updates, **overrides):
        run = create_run(40, updates, activation="softsign", **overrides)
        return "\n".join(text.format_paper_reference(run))

    assert "at that point: 65%" in format_reference(100_000)
    assert "at that point" not in format_reference(50_000)
    assert "final result, after 2,500,000 updates: 16.06%" in format_reference(100_000)
    assert "can still change" not in format_reference(FULL_UPDATE_COUNT)
    assert format_reference(100_000, norm="layer") == ""


@pytest.mark.usefixtures("disable_plots")
def test_incomplete_schedule_is_named_and_not_compared(write_page):
    runs = [create_run(40, 1000, schedule="cosine", **{"schedule.updates": 5000})]
    note = "1 run is short of schedule.updates"
    assert text.format_comparison(runs, [1000]).startswith(note)
    assert note in write_page(runs) and pd.read_csv("table.csv").empty


def test_users_names_stay_text(run_command):
    name, file_name = "=<b>$\\x&_$", "<i>$\\y$.npz"
    Path("mine/activation").mkdir(parents=True)
    Path("mine/activation/custom.yaml").write_text(f"_target_: torch.nn.Tanh\nname: '{name}'")
    np.savez(file_name, x=np.arange(40), y=np.arange(40) % 2)
    overrides = {"dataset": "files", "dataset.path": file_name, "depth": 2, "width": 3}
    for activation in ("custom", "relu"):
        glorot.train(activation=activation, config_dir="mine", updates=2, **overrides)
    assert run_command("report")[0] == 0
    page, latex = (Path("results/local", file).read_text() for file in ("report.html", "table.tex"))
    assert "&lt;b&gt;$" in page and "<b>$" not in page and "<i>" not in page
    assert r"\$\textbackslash{}x\&\_\$" in latex
    assert f"'{name}" in pd.read_csv("results/local/table.csv")["activation"].tolist()


@pytest.mark.usefixtures("disable_plots")
def test_lr_best_extends_the_best_candidates(run_command):
    arguments = ["run", "-m", *TINY_OVERRIDES, "hydra/launcher=basic", "activation=relu,softsign"]
    assert run_command(*arguments, "lr=1e-6,0.1,1e38", "updates=1000")[0] == 0
    assert run_command(*arguments, "lr=best", "updates=1100")[0] == 0
    frame = pd.read_csv("results/local/table.csv").query("updates == 1100 and diverged == 0")
    assert frame["lr"].tolist() == [0.1, 0.1]


@pytest.mark.usefixtures("disable_plots")
def test_corrupt_run_is_named_and_a_copy_counts_once(run_command):
    shutil.copytree(train(updates=2).path, "out/copy")
    corrupt_path = train(updates=2, seed=1).path
    (corrupt_path / "metrics.csv").write_text("update,exa")
    exit_code, output = run_command("report", "out")
    assert exit_code == 0 and corrupt_path.name in output
    assert pd.read_csv("out/table.csv")["seeds"].tolist() == [1]


@pytest.mark.usefixtures("disable_plots")
def test_several_directories_are_combined(run_command):
    train(updates=2, out="first")
    train(updates=2, out="second", seed=1)
    assert run_command("report", "first", "second", "--out", "combined/new")[0] == 0
    page = Path("combined/new/report.html")
    assert pd.read_csv(page.with_name("table.csv"))["seeds"].tolist() == [2]
    assert not Path("first/table.csv").exists()
    with pytest.raises(glorot.UserError, match="typo has no runs"):
        build.write_report([Path("first"), Path("typo")])
    with pytest.raises(glorot.UserError, match="Can't create"):
        build.write_report([Path("first")], page)


@pytest.mark.usefixtures("disable_plots")
def test_committed_tables_match_the_committed_runs():
    outputs = shutil.ignore_patterns("*.p*", "table.*", "claims.csv", "report.html")
    shutil.copytree(ROOT / "results/paper", "results/paper", ignore=outputs)
    build.write_report([Path("results/paper")])
    for name in ("table.csv", "table.md", "table.tex", "claims.csv"):
        path = Path("results/paper", name)
        assert path.read_text() == (ROOT / path).read_text()


def test_documented_tables_match_the_committed_runs():
    script = runpy.run_path(str(ROOT / "scripts/update_result_tables.py"))
    documents = script["render_documents"]()
    for path, expected in documents.items():
        assert path.read_text("utf-8") == expected, "run scripts/update_result_tables.py"
    assert set(re.findall(r"<!-- table: (\w+)", "".join(documents.values()))) == set(
        script["TABLES"]
    )

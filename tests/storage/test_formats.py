"""Run directories of every released format open and extend."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from support import train

import glorot
from glorot.storage.checkpoint import MEASUREMENT_KEYS, STATE_KEYS

pytestmark = pytest.mark.usefixtures("disable_plots")
FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
FORMAT_1_KEYS = {
    *("format", "weights", "random", "status", "update", "loss_sum", "pretrained", "visible_bias"),
    *("measurements", "budgets", "dropped", "stages", "seconds", "training_seconds"),
}


def extract_fixture(name):
    zipfile.ZipFile(FIXTURE_DIRECTORY / f"{name}.zip").extractall(name)
    (directory,) = Path(name).iterdir()
    Path("out/runs").mkdir(parents=True, exist_ok=True)
    return directory.rename(Path("out/runs", directory.name))


def assert_close_weights(actual, expected):
    """The fixtures were trained on another processor, which may round differently."""
    torch.testing.assert_close(actual.model.state_dict(), expected.model.state_dict())


def test_checkpoint_keys_are_fixed():
    content = torch.load(train(updates=1).path / "checkpoint.pt")
    added_keys = {"hash", "generators", "optimizer", "best_weights"}
    assert (
        set(content) == FORMAT_1_KEYS - {"random"} | added_keys == {"format", "hash", *STATE_KEYS}
    )
    assert list(content["weights"]) == [f"{i}.{k}" for i in (0, 2, 4) for k in ("weight", "bias")]
    expected = "update train_loss valid_error test_error correct layers histograms"
    assert " ".join(content["measurements"][0]) == " ".join(MEASUREMENT_KEYS) == expected


@pytest.mark.parametrize(("name", "update"), [("format_1_finished", 20), ("format_1_extended", 33)])
def test_format_1_run_opens_and_extends(name, update):
    directory = extract_fixture(name)
    stored, stored_masks = glorot.load(directory), dict(np.load(directory / "correct.npz"))
    images, labels = glorot.shapeset(100, split="test", size=12)
    is_wrong = stored.model(stored.inputs(images)).argmax(dim=1).numpy() != labels
    assert (stored.updates, is_wrong.sum()) == (update, stored.summary["test_error"])

    extended = train(updates=50)
    assert extended.path.samefile(directory) and not list(directory.glob("superseded*"))
    assert extended.metrics.iloc[: len(stored.metrics)].equals(stored.metrics)
    assert set(stored_masks) <= set(np.load(directory / "correct.npz"))
    expected = train(updates=50, out="uninterrupted")
    assert_close_weights(extended, expected)
    assert extended.get_result(50).train_loss == pytest.approx(expected.get_result(50).train_loss)


def test_format_1_run_resumes_during_pretraining():
    directory = extract_fixture("format_1_pretraining")
    assert torch.load(directory / "checkpoint.pt")["pretrained"] == 170  # in the second layer
    overrides = {"init": "pretrained", "init.pretraining.updates": 120, "updates": 20}
    with pytest.MonkeyPatch.context() as patch:  # a restart would change the first layer
        patch.setattr("glorot.network.initializations.standard", lambda weight: weight.zero_())
        resumed = train(**overrides)
    assert resumed.path.samefile(directory)
    assert_close_weights(resumed, train(out="uninterrupted", **overrides))


@pytest.mark.parametrize("overrides", [{"lr": 0.03}, {"activation": "softsign"}, {"seed": 1}])
def test_format_1_checkpoint_of_another_run_is_rejected(overrides):
    run = train(updates=10, **overrides)
    shutil.copy(extract_fixture("format_1_finished") / "checkpoint.pt", run.path)
    with pytest.raises(glorot.UserError, match="checkpoint of another run"):
        train(updates=50, **overrides)


def test_moved_directory_opens_and_newer_format_is_rejected():
    shutil.move(train(updates=1).path, "moved")
    run = glorot.load("moved")
    assert run.model[0].weight.shape == (12, 144)
    Path("moved/summary.json").write_text(json.dumps(run.summary | {"format": 99}))
    with pytest.raises(glorot.UserError, match="newer glorot"):
        glorot.load("moved")

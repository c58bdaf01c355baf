"""Stored results only grow, whatever happens to the files."""

import json
import logging
import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from support import assert_same_run, interrupt_after_checkpoint, read_result_files, train

import glorot
from glorot.storage.layout import CHECKPOINT_FILE, RESULT_FILES

pytestmark = pytest.mark.usefixtures("disable_plots")
ALL_FILES = (*RESULT_FILES, CHECKPOINT_FILE)
STOPS = (3, 7, 10, 33, 50, 64, 120)


def take_snapshot(directory):
    return {file.name: (file.stat().st_mtime_ns, file.read_bytes()) for file in directory.iterdir()}


def flip_bit(path, fraction=None, bit=0):
    content = bytearray(path.read_bytes())
    fraction = fraction or (100 / len(content) if path.suffix == ".npz" else 0.5)
    content[int(fraction * len(content))] ^= 1 << bit
    path.write_bytes(content)


def truncate_file(path):
    os.truncate(path, path.stat().st_size // 2)


def replace_with_other_run(path):
    shutil.copy(train(updates=20, seed=1, out="other").path / path.name, path)


def test_repeated_or_shorter_run_changes_no_file():
    run = train(updates=60)
    snapshot = take_snapshot(run.path)
    assert train(updates=60).metrics.equals(run.metrics)
    earlier = train(updates=20)
    assert earlier.metrics.equals(run.metrics.iloc[:6]) and earlier.status == "finished"
    with pytest.raises(glorot.UserError, match="weights for updates=20 were not saved"):
        _ = earlier.model
    with pytest.raises(glorot.UserError, match="updates=20 and updates=50"):
        train(updates=30)
    assert take_snapshot(run.path) == snapshot


@pytest.mark.parametrize(
    "apply_fault", [truncate_file, flip_bit, Path.unlink, replace_with_other_run]
)
@pytest.mark.parametrize("name", RESULT_FILES)
def test_corrupt_file_is_rebuilt_from_the_checkpoint_or_named(name, apply_fault):
    run = train(updates=20)
    expected = read_result_files(run.path, RESULT_FILES)
    apply_fault(run.path / name)
    with pytest.raises(glorot.UserError, match=name):
        glorot.load(run.path)
    assert read_result_files(train(updates=20).path, RESULT_FILES) == expected

    apply_fault(run.path / name)
    (run.path / CHECKPOINT_FILE).unlink()
    with pytest.raises(glorot.UserError, match=name):
        train(updates=10)


@pytest.mark.parametrize("apply_fault", [truncate_file, flip_bit, replace_with_other_run])
def test_corrupt_checkpoint_is_rejected_by_name(apply_fault):
    run = train(updates=20)
    expected = read_result_files(run.path)
    apply_fault(run.path / CHECKPOINT_FILE)
    with pytest.raises(glorot.UserError, match=CHECKPOINT_FILE):
        train(updates=50)
    assert read_result_files(run.path) == expected


@pytest.mark.parametrize("name", RESULT_FILES)
def test_outdated_checkpoint_never_shortens_incomplete_results(name):
    directory = train(updates=10).path
    outdated = (directory / CHECKPOINT_FILE).read_bytes()
    train(updates=500)
    (directory / CHECKPOINT_FILE).write_bytes(outdated)
    (directory / name).unlink()
    remaining = [each for each in RESULT_FILES if each != name]
    expected = read_result_files(directory, remaining)
    with pytest.raises(glorot.UserError, match=f"{name} is missing.* updates=500"):
        train(updates=30)
    assert read_result_files(directory, remaining) == expected
    assert_same_run(train(updates=500), train(updates=500, out="uninterrupted"))


def test_results_without_a_checkpoint_stay_until_retraining_reaches_them(capsys):
    train(updates=33)
    run = train(updates=100)
    (run.path / CHECKPOINT_FILE).unlink()
    expected = read_result_files(run.path)
    assert train(updates=100).status == "finished"
    with pytest.raises(glorot.UserError, match="no checkpoint"):
        _ = glorot.load(run.path).model

    with interrupt_after_checkpoint(4), pytest.raises(KeyboardInterrupt):
        train(updates=200, checkpoint_seconds=1e-9, verbose=True)
    assert "Retraining from update 0" in capsys.readouterr().out
    assert read_result_files(run.path) == expected
    extended = train(updates=200)
    assert_same_run(extended, train(updates=200, out="uninterrupted"))
    assert extended.summary["budgets"] == [33, 100, 200]


def test_retraining_archives_results_that_it_does_not_reproduce(monkeypatch):
    run = train(updates=20)
    expected = read_result_files(run.path, RESULT_FILES)
    (run.path / CHECKPOINT_FILE).unlink()
    monkeypatch.setattr("glorot.network.initializations.normalized", lambda weight: weight.zero_())
    train(updates=50)
    shutil.unpack_archive(run.path / "superseded-1.zip", "archived")
    assert read_result_files("archived", RESULT_FILES) == expected


def test_full_disk_loses_nothing(monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    train(updates=10)
    with monkeypatch.context() as patch, pytest.raises(glorot.UserError, match="No space left"):
        patch.setattr(os, "fsync", raise_disk_full)
        train(updates=50)
    assert not list(Path().rglob("*.partial"))
    assert_same_run(train(updates=50), train(updates=50, out="uninterrupted"))


def test_windows_line_endings_are_not_corruption():
    run = train(updates=10)
    for name in ("metrics.csv", "layers.csv", "summary.json", "config.yaml"):
        (run.path / name).write_bytes((run.path / name).read_bytes().replace(b"\n", b"\r\n"))
    assert glorot.load(run.path).metrics.equals(run.metrics)


def test_skipped_and_duplicate_directories_are_named(caplog):
    shorter, longer = train(updates=10, out="a"), train(updates=20, out="b")
    corrupt = train(updates=10, out="b", seed=1)
    summary = {key: value for key, value in corrupt.summary.items() if key != "budgets"}
    (corrupt.path / "summary.json").write_text(json.dumps(summary))
    with caplog.at_level(logging.WARNING):
        assert [run.path for run in glorot.load_runs("a", "b")] == [longer.path]
    assert f"{corrupt.path / 'summary.json'} is corrupt (no key 'budgets')" in caplog.text
    assert str(shorter.path) in caplog.text and "it is longer" in caplog.text


@pytest.fixture(scope="module")
def reference_rows(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("reference")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("glorot.plots.run_plots.refresh_run_plots", lambda run: None)
        runs = [train(updates=updates, out=output_directory) for updates in STOPS]
    return set((runs[-1].path / "metrics.csv").read_bytes().splitlines())


@pytest.mark.parametrize("seed", range(5))
def test_results_only_grow_under_random_operations(seed, reference_rows):
    """A state machine whose model is the set of metrics.csv rows that were ever stored."""
    generator = random.Random(seed)
    directory = train(updates=generator.choice(STOPS[:3])).path
    stored_rows, backups = set((directory / "metrics.csv").read_bytes().splitlines()), []

    def run_training():
        checkpoint_count = generator.choice([1, 2, 5, None, None, None])
        with interrupt_after_checkpoint(checkpoint_count), suppress(KeyboardInterrupt):
            updates = generator.choice(STOPS)
            assert train(updates=updates, checkpoint_seconds=1e-9).updates == updates

    def delete_file(path):
        path.unlink()

    def corrupt_file(path):
        flip_bit(path, generator.random(), generator.randrange(8))

    def restore_old_version(path):
        path.write_bytes(generator.choice(backups).get(path.name, path.read_bytes()))

    for _ in range(25):
        names = [name for name in ALL_FILES if (directory / name).exists()]
        backups.append(read_result_files(directory, names))
        if generator.random() < 0.4 and len(names) > len(ALL_FILES) - 2:
            apply_fault = generator.choice([delete_file, corrupt_file, restore_old_version])
            apply_fault(directory / generator.choice([*names, *names[-1:] * 2]))
            continue
        with suppress(glorot.UserError):
            run_training()
        previous, path = backups[-1].get("metrics.csv"), directory / "metrics.csv"
        if path.exists() and path.read_bytes() != previous:  # rewritten by the command
            rows = set(path.read_bytes().splitlines())
            assert stored_rows <= rows <= reference_rows
            stored_rows = rows

"""A user's code is part of a run's identity, and Python objects work as settings."""

import importlib
import sys
from functools import partial
from pathlib import Path
from textwrap import dedent

import pytest
import torch
from support import compose_config, train
from torch import nn

import glorot
from glorot.network import components, initializations
from glorot.utils.code_digest import compute_code_digest

pytestmark = pytest.mark.usefixtures("disable_plots")
HELPERS = "def square(s):\n    return s * s\n\ndef unused(s):\n    return 1\n"
SOURCE = dedent("""
    import functools, torch
    import user_helpers
    SCALE, TABLE = 2.0, torch.tensor([1.0, 2.0])

    @functools.cache
    def get_offset():
        return 3

    @torch.no_grad()
    def get_shift():
        return 4

    class Base(torch.nn.Module):
        slope = 5
        def squash(self, s, power=6):
            return s.tanh() * self.slope / power

    class Custom(Base):
        def forward(self, s):
            from user_lazy import LIMIT
            if s.ndim > 1:
                s = s + user_helpers.square(s) / LIMIT
            return SCALE * self.squash(s) / get_offset() + sum(t * get_shift() for t in TABLE) / 99

    class Unrelated:
        value = 7
""")


@pytest.fixture
def write_modules(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write_and_import(old="", new=""):
        sources = {"user_units": SOURCE, "user_helpers": HELPERS, "user_lazy": "LIMIT = 80"}
        assert old in "".join(sources.values())
        for name, source in sources.items():
            Path(f"{name}.py").write_text(source.replace(old, new))
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("user_units").Custom

    return write_and_import


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("2.0, torch", "2.5, torch", False),
        ("[1.0, 2.0]", "[1.0, 2.5]", False),
        ("return 3", "return 30", False),
        ("return 4", "return 40", False),
        ("slope = 5", "slope = 50", False),
        ("power=6", "power=60", False),
        ("s.tanh()", "s.sigmoid()", False),
        ("s * s", "s * s * s", False),
        ("LIMIT = 80", "LIMIT = 81", False),
        ("value = 7", "value = 70", True),
        ("return 1", "return 10", True),
        ("class Custom(Base):", "# A comment.\n\nclass Custom(Base):\n    'A docstring.'", True),
        (
            "        if s.ndim",
            "        'A docstring.'\n        # A comment.\n        if s.ndim",
            True,
        ),
        ("(s) / LIMIT", "(\n s\n) / LIMIT", True),
    ],
)
def test_digest_changes_with_referenced_code_only(write_modules, old, new, is_same):
    expected = compute_code_digest(write_modules())
    assert (compute_code_digest(write_modules(old, new)) == expected) == is_same


def test_edited_code_is_a_new_run_and_never_loads_into_the_old_one(write_modules):
    Path("extra/activation").mkdir(parents=True)
    Path("extra/activation/custom.yaml").write_text("_target_: user_units.Custom")
    overrides = {"activation": "custom", "config_dir": "extra", "updates": 2, "engine": "autograd"}
    write_modules()
    original = train(**overrides)
    write_modules("s * s", "s * s * s")
    assert train(**overrides).path != original.path
    components._definitions.clear()  # as in a new process
    with pytest.raises(glorot.UserError, match=r"user_units\.Custom has changed"):
        _ = glorot.load(original.path).model
    write_modules()
    assert torch.equal(glorot.load(original.path).model[0].weight, original.model[0].weight)


def test_notebook_definitions_train_and_a_redefinition_is_a_new_run():
    def run_cell(value):
        namespace = {"__name__": "__main__", "torch": torch}
        exec(
            f"def fill(weight):\n    weight.fill_(get_value())\nget_value = lambda: {value}",
            namespace,
        )
        return train(init=namespace["fill"], activation=lambda s: s.sin(), updates=0)

    first, repeated, edited = run_cell(0.25), run_cell(0.25), run_cell(0.5)
    assert first.path == repeated.path != edited.path
    model = glorot.load(first.path).model
    assert (model[0].weight == 0.25).all() and (edited.model[0].weight == 0.5).all()
    assert model[1](torch.tensor(1.0)) == torch.tensor(1.0).sin()


@pytest.mark.parametrize(
    ("objects", "names"),
    [
        ({"activation": nn.GELU}, {"activation": "gelu"}),
        ({"activation": nn.ReLU()}, {"activation": "relu"}),
        ({"activation": nn.LeakyReLU}, {"activation": "leaky_relu"}),
        ({"init": initializations.standard}, {"init": "standard"}),
        ({"optimizer": torch.optim.Adam}, {"optimizer": "adam"}),
        ({"optimizer": partial(torch.optim.SGD, momentum=0.9)}, {"optimizer": "momentum"}),
        ({"activation": nn.Softplus(2)}, {"activation": partial(nn.Softplus, beta=2)}),
        (
            {"activation": nn.LeakyReLU(0.2)},
            {"activation": "leaky_relu", "activation.negative_slope": 0.2},
        ),
    ],
)
def test_equivalent_settings_have_one_identity(objects, names):
    assert compose_config(**objects) == compose_config(**names)


def test_different_objects_have_different_identities():
    activations = [
        *(nn.PReLU, "prelu", nn.PReLU(init=0.1), nn.PReLU(init=0.2), torch.tanh, torch.sin),
        *(partial(nn.Softplus, 2), partial(nn.Softplus, 3), lambda s: 2 * s, lambda s: 3 * s),
        *(nn.Sequential(nn.Tanh(), nn.ELU(alpha)) for alpha in (1.0, 2.0)),
    ]
    hashes = {compose_config(activation=each).compute_hash() for each in activations}
    assert len(hashes) == len(activations)

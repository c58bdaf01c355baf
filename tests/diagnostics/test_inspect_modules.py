"""`glorot.inspect` on unusual modules, inputs and outputs."""

import copy
import random
from collections import UserDict, namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import glorot
from glorot.diagnostics.columns import STATISTICS

COLUMNS = list(STATISTICS[:-1])
Pair = namedtuple("Pair", "first second")


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return torch.randn(40, 6), torch.randint(3, (40,))


class Wrapper(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.body = nn.Sequential(
            nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 3)
        )

    def forward(self, *args, **kwargs):
        return self.function(self.body, *args, **kwargs)


def assert_matches_plain_model(model, inputs, batch):
    expected = glorot.inspect(model.body, *batch).table[COLUMNS]
    inspection = glorot.inspect(model, inputs, batch[1])
    np.testing.assert_allclose(inspection.table[COLUMNS], expected, rtol=1e-4)
    assert inspection.findings == []


@pytest.mark.parametrize(
    ("function", "pack_inputs"),
    [
        (lambda body, a, b: body(a + b), lambda x: (x / 2, x / 2)),
        (lambda body, a, b: body(a + b), lambda x: Pair(x / 2, x / 2)),
        (lambda body, x, mask: body(x * mask), lambda x: UserDict(x=x, mask=x < 99)),
        (lambda body, x: {"hidden": x, "logits": body(x)}, lambda x: x),
        (lambda body, x: SimpleNamespace(logits=body(x)), lambda x: x),
        (lambda body, x: (body(x), x), lambda x: x),
        (lambda body, x: body[-1](checkpoint(body[:-1], x, use_reentrant=False)), lambda x: x),
    ],
)
def test_structured_calls_match_the_plain_model(batch, function, pack_inputs):
    assert_matches_plain_model(Wrapper(function), pack_inputs(batch[0]), batch)


def test_mapping_is_passed_whole_if_forward_takes_one_argument(batch):
    class BatchModel(Wrapper):
        def forward(self, example):
            return self.body(example["features"])

    assert_matches_plain_model(BatchModel(None), {"features": batch[0]}, batch)


@pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")
@pytest.mark.parametrize("wrap", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
def test_weight_norm_reports_the_gradient_of_the_effective_weight(batch, wrap):
    model = Wrapper(None).body
    functional.cross_entropy(model(batch[0]), batch[1]).backward()
    expected = model[0].weight.grad.std(correction=0).item()
    wrap(model[0])
    assert glorot.inspect(model, *batch).table["weight_grad_std"][0] == pytest.approx(
        expected, 1e-4
    )


def test_data_parallel_and_inference_mode(batch):
    model = Wrapper(None).body
    expected = glorot.inspect(model, *batch).table
    with torch.inference_mode():
        model, inputs, labels = copy.deepcopy(model), batch[0].clone(), batch[1].clone()
        assert glorot.inspect(nn.DataParallel(model), inputs, labels).table.equals(expected)


def test_sparse_gradients_and_integer_parameters(batch):
    model = nn.Sequential(nn.EmbeddingBag(9, 8, sparse=True), nn.Tanh(), nn.Linear(8, 3))
    model.codes = nn.Parameter(torch.ones(2, 2, dtype=torch.int8), requires_grad=False)
    tokens = torch.randint(9, (40, 5))
    functional.cross_entropy(model(tokens), batch[1]).backward()
    expected = model[0].weight.grad.to_dense().std(correction=0).item()
    table = glorot.inspect(model, tokens, batch[1]).table
    assert table["weight_grad_std"][0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("build_model", "message"),
    [
        (lambda: torch.jit.script(Wrapper(None).body), "TorchScript"),
        (lambda: nn.Sequential(nn.LazyLinear(3)), "Call the module once"),
        (lambda: Wrapper(lambda body, x: checkpoint(body, x, use_reentrant=True)), "use_reentrant"),
        (lambda: nn.Linear(6, 2), r"targets must be in 0\.\.1"),
        (lambda: print, "torch.nn.Module"),
    ],
)
def test_unsupported_model_is_rejected(batch, build_model, message):
    with pytest.raises(glorot.UserError, match=message):
        glorot.inspect(build_model(), *batch)


def test_without_targets_the_output_gradient_is_random_with_unit_norm(batch):
    table = glorot.inspect(nn.Sequential(nn.Linear(6, 400)), batch[0], layers="0").table
    assert table["backprop_std"][0] == pytest.approx(400**-0.5, rel=0.03)


class CausalLanguageModel(nn.Module):
    """Follows the calling convention of Hugging Face models."""

    def __init__(self):
        super().__init__()
        self.config = SimpleNamespace(problem_type=None)
        self.embedding, self.hidden = nn.Embedding(11, 8), nn.Linear(8, 8)

    def forward(self, input_ids, attention_mask=None, labels=None):
        self.config.problem_type = "causal"
        logits = functional.gelu(self.hidden(self.embedding(input_ids))) @ self.embedding.weight.T
        loss = functional.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten())
        return {"loss": loss, "logits": logits}


def test_model_with_a_labels_argument_computes_its_own_loss(batch):
    model, tokens = CausalLanguageModel(), torch.randint(11, (4, 7))
    calls = [
        (tokens, tokens),
        ({"input_ids": tokens}, tokens),
        ({"input_ids": tokens, "labels": tokens},),
    ]
    actual = [glorot.inspect(model, *arguments).table["weight_grad_std"][0] for arguments in calls]
    assert model.config.problem_type is None
    model(tokens, labels=tokens)["loss"].backward()
    assert actual == pytest.approx([model.hidden.weight.grad.std(correction=0).item()] * 3, 1e-4)


class StatefulModel(nn.Module):
    """Changes its parameters, buffers, attributes, inputs and three generators when called."""

    def __init__(self):
        super().__init__()
        self.embedding, self.recurrent = nn.Embedding(5, 6, max_norm=0.1), nn.GRU(6, 6)
        self.hidden, self.norm, self.dropout = nn.Linear(6, 3), nn.BatchNorm1d(3), nn.Dropout()
        self.call_count, self.history = 0, []

    def forward(self, x):
        self.call_count += 1
        self.history.append((random.random(), np.random.rand()))  # noqa: NPY002
        self.hidden.weight.data.clamp_(-0.1, 0.1)
        x = self.recurrent(x.add_(self.embedding(x[:, 0].gt(0).long())))[0]
        return self.dropout(self.norm(self.hidden(x)).relu_())


def capture_state(model, inputs):
    tensors = [*model.state_dict().values(), torch.get_rng_state(), inputs]
    return (
        [tensor.tolist() for tensor in tensors],
        [(id(p), p.requires_grad, p.grad, p._version) for p in model.parameters()],
        [(m.training, set(vars(m)), len(m._forward_hooks)) for m in model.modules()],
        (model.call_count, len(model.history), random.getstate()),
        np.random.get_state()[2],  # noqa: NPY002
    )


@pytest.mark.parametrize("loss", [None, lambda *_: 1 / 0])
def test_module_and_random_state_are_unchanged(batch, loss):
    model = StatefulModel()
    model.hidden.requires_grad_(False), model.norm.eval()
    expected = capture_state(model, batch[0])
    with torch.no_grad():
        if loss:
            with pytest.raises(ZeroDivisionError):
                glorot.inspect(model, *batch, loss)
        else:
            assert glorot.inspect(model, *batch).table["weight_grad_std"][0] > 0
    assert capture_state(model, batch[0]) == expected


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_dtypes_match_float32(batch, dtype):
    model = Wrapper(None).body
    expected = glorot.inspect(model, *batch).table["backprop_std"]
    inspection = glorot.inspect(model.to(dtype), batch[0].to(dtype), batch[1])
    np.testing.assert_allclose(inspection.table["backprop_std"], expected, rtol=0.03)
    assert inspection.findings == []


def test_html_representation_escapes_module_names(batch):
    model = nn.Sequential()
    model.add_module("<i>", nn.Linear(6, 3)), model.add_module("<b>", nn.Tanh())
    model[0].weight.data *= 1000
    html = glorot.inspect(model, *batch)._repr_html_()
    assert "<table" in html and "&lt;i&gt;" in html and "&lt;b&gt;" in html
    assert "<i>" not in html and "<b>" not in html

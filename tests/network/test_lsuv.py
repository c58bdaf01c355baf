import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

from glorot import UserError
from glorot.network.lsuv import rescale_weights


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def measure_output_stds(model, inputs):
    stds = []
    handles = [
        module.register_forward_hook(lambda _, __, output: stds.append(output.std().item()))
        for module in model.modules()
        if isinstance(module, nn.Linear | nn.Conv2d)
    ]
    model(inputs)
    for handle in handles:
        handle.remove()
    return stds


@pytest.mark.parametrize("factor", [1e-12, 1, 1e12])
def test_every_layer_gets_unit_variance(factor):
    model = nn.Sequential(
        *(nn.Conv2d(2, 8, 3), nn.ReLU(inplace=True), nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8)),
        *(nn.Flatten(), nn.Dropout(), parametrizations.weight_norm(nn.Linear(32, 16)), nn.Tanh()),
        nn.Linear(16, 4),
    )
    model[2].weight.data *= factor
    inputs, before = 50 * torch.randn(200, 2, 6, 6), copy.deepcopy(model.state_dict())
    random_state = torch.get_rng_state()
    rescale_weights(model, inputs)

    assert torch.equal(torch.get_rng_state(), random_state) and model[5].training
    changed = {name for name, x in model.state_dict().items() if not torch.equal(x, before[name])}
    assert {name.split(".")[0] for name in changed} == {"0", "2", "6", "8"}
    assert not any("bias" in name for name in changed)
    model[5].eval()
    assert measure_output_stds(model, inputs) == pytest.approx([1] * 4, rel=0.01)


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(30, 16)
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True)
        self.matrix = nn.Parameter(100 * torch.randn(16, 16))

    def compute_hidden(self, tokens):
        embedded = self.embedding(tokens)
        attended = self.attention(embedded, embedded, embedded)[0]
        return embedded, attended, attended @ self.matrix.T

    def forward(self, tokens):
        return self.compute_hidden(tokens)[-1] @ self.embedding.weight.T


def test_attention_and_functional_weights_are_scaled_and_tied_embeddings_are_not():
    model, tokens = LanguageModel(), torch.randint(30, (20, 7))
    embedding = model.embedding.weight.clone()
    rescale_weights(model, {"tokens": tokens})
    embedded, *outputs = model.compute_hidden(tokens)
    outputs.append(embedded @ model.attention.in_proj_weight.T)
    assert [output.std().item() for output in outputs] == pytest.approx([1] * 3, rel=0.01)
    assert torch.equal(model.embedding.weight, embedding)


def test_frozen_zero_and_spectrally_normalized_weights_are_unchanged():
    model = nn.Sequential(*(nn.Linear(8, 8) for _ in range(4)))
    model[0].requires_grad_(False)
    parametrizations.spectral_norm(model[1].eval())
    nn.init.zeros_(model[3].weight)
    inputs, before = torch.randn(50, 8), copy.deepcopy(model.state_dict())
    rescale_weights(model, inputs)
    changed = [name for name, x in model.state_dict().items() if not torch.equal(x, before[name])]
    assert changed == ["2.weight"]
    assert model[:3](inputs).std().item() == pytest.approx(1, rel=0.02)


def test_nonfinite_output_is_rejected_before_any_change():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    model[1].bias.data[0] = torch.nan
    first_weight = model[0].weight.clone()
    with pytest.raises(UserError, match=r"1\.weight"):
        rescale_weights(model, torch.randn(9, 4))
    assert torch.equal(model[0].weight, first_weight)

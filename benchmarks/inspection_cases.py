"""The models of benchmarks/inspection.py. Training labels them; nothing here does."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from benchmarks.inspection_models import (
    Initializer,
    apply_after,
    build_cnn,
    build_mlp,
    build_residual_mlp,
    build_resnet,
    build_transformer,
    fill_parameter,
    freeze_modules,
    he,
    scale_layers,
    xavier,
)


@dataclass(frozen=True)
class Case:
    name: str
    build_model: Callable[[], nn.Module]
    input_factor: float = 1


def create_normal(std: float) -> Initializer:
    return partial(nn.init.normal_, std=std)


def create_constant(value: float) -> Initializer:
    return partial(nn.init.constant_, val=value)


# One case per line.
# ruff: noqa: E501
# fmt: off
# Consecutive cases form a pair of similar models, of which a seeded coin holds out one.
PAIRED_CASES = [
    Case("mlp he relu 6", lambda: build_mlp([64] * 6)),
    Case("mlp he relu 14", lambda: build_mlp([64] * 14)),
    Case("mlp xavier tanh 5", lambda: build_mlp([64] * 5, nn.Tanh, xavier)),
    Case("mlp orthogonal tanh 20", lambda: build_mlp([48] * 20, nn.Tanh, nn.init.orthogonal_)),
    Case("mlp default relu 3", lambda: build_mlp([64] * 3, initializer=None)),
    Case("mlp default gelu 2", lambda: build_mlp([96] * 2, nn.GELU, None)),
    Case("mlp narrowing", lambda: build_mlp([512, 128, 32, 16], nn.LeakyReLU)),
    Case("mlp bottleneck", lambda: build_mlp([128, 8, 256], nn.ELU, xavier)),
    Case("mlp sigmoid 1", lambda: build_mlp([64], nn.Sigmoid, None)),
    Case("mlp sigmoid 2", lambda: build_mlp([64] * 2, nn.Sigmoid, xavier)),
    Case("mlp batch norm 8", lambda: build_mlp([64] * 8, nn.ReLU, None, nn.BatchNorm1d)),
    Case("mlp layer norm 8", lambda: build_mlp([64] * 8, nn.SiLU, None, nn.LayerNorm)),
    Case("mlp dropout relu", lambda: build_mlp([128] * 3, dropout=0.3)),
    Case("mlp dropout tanh", lambda: build_mlp([128] * 2, nn.Tanh, xavier, dropout=0.5)),
    Case("mlp zero head", lambda: scale_layers(build_mlp([64] * 4), {-1: 0})),
    Case("cnn small head", lambda: scale_layers(build_cnn([8, 16]), {-1: 1e-3})),
    Case("mlp frozen stem", lambda: freeze_modules(build_mlp([128] * 3), 5)),
    Case("cnn frozen stem", lambda: freeze_modules(build_cnn([16, 16, 32]), 4)),
    Case("cnn default 3", lambda: build_cnn([16, 32, 32], initializer=None)),
    Case("cnn he average pool 5", lambda: build_cnn([8, 16, 16, 16, 32], pool=nn.AvgPool2d)),
    Case("cnn batch norm 6", lambda: build_cnn([16] * 6, initializer=None, norm=nn.BatchNorm2d)),
    Case("cnn group norm 4", lambda: build_cnn([16] * 4, nn.GELU, None, partial(nn.GroupNorm, 2))),
    Case("cnn batch norm inputs ×255", lambda: build_cnn([16] * 2, norm=nn.BatchNorm2d), 255),
    Case("mlp layer norm inputs ×100", lambda: build_mlp([64] * 3, norm=nn.LayerNorm), 100),
    Case("resnet 4", lambda: build_resnet(4)),
    Case("resnet 2", lambda: build_resnet(2)),
    Case("resnet zero gamma", lambda: build_resnet(5, branch_gain=0)),
    Case("resnet no norm zero branch", lambda: build_resnet(4, nn.Identity, 0)),
    Case("residual mlp 12", lambda: build_residual_mlp(12)),
    Case("residual mlp no norm 8", lambda: build_residual_mlp(8, nn.Identity)),
    Case("residual mlp zero branch", lambda: build_residual_mlp(10, branch_gain=0)),
    Case("residual mlp branch ×1e-5", lambda: build_residual_mlp(6, branch_gain=1e-5)),
    Case("transformer pre-norm 4", lambda: build_transformer(4, True)),
    Case("transformer post-norm 2", lambda: build_transformer(2, False)),
    Case("transformer dropout", lambda: build_transformer(2, True, 0.1)),
    Case("transformer xavier", lambda: build_transformer(3, False, initializer=xavier)),

    Case("mlp sigmoid 8", lambda: build_mlp([64] * 8, nn.Sigmoid, xavier)),
    Case("cnn sigmoid 7", lambda: build_cnn([8] * 7, nn.Sigmoid, None)),
    Case("mlp default relu 12", lambda: build_mlp([64] * 12, initializer=None)),
    Case("cnn default relu 12", lambda: build_cnn([8] * 12, initializer=None)),
    Case("mlp default tanh 20", lambda: build_mlp([48] * 20, nn.Tanh, None)),
    Case("mlp xavier relu 30", lambda: build_mlp([32] * 30, initializer=xavier)),
    Case("mlp std 0.01", lambda: build_mlp([64] * 6, nn.Tanh, create_normal(0.01))),
    Case("cnn std 0.01", lambda: build_cnn([8] * 5, initializer=create_normal(0.01))),
    Case("mlp std 1 relu", lambda: build_mlp([64] * 6, initializer=create_normal(1))),
    Case("cnn std 1 relu", lambda: build_cnn([16] * 5, initializer=create_normal(1))),
    Case("mlp std 1 tanh", lambda: build_mlp([64] * 8, nn.Tanh, create_normal(1))),
    Case("cnn std 2 tanh", lambda: build_cnn([16] * 6, nn.Tanh, create_normal(2))),
    Case("mlp middle ×1e-4 ×1e4", lambda: scale_layers(build_mlp([64] * 6), {2: 1e-4, 4: 1e4})),
    Case("cnn middle ×1e4 ×1e-4", lambda: scale_layers(build_cnn([8] * 5), {1: 1e4, 3: 1e-4})),
    Case("mlp layer ×1e4", lambda: scale_layers(build_mlp([64] * 5), {1: 1e4})),
    Case("resnet no norm stem ×1e3", lambda: scale_layers(build_resnet(3, nn.Identity, 0.3), {0: 1e3})),
    Case("mlp inputs ×1000", lambda: build_mlp([64] * 4), 1000),
    Case("cnn inputs ×1000", lambda: build_cnn([8, 16, 16]), 1000),
    Case("mlp inputs ×1e-5", lambda: build_mlp([64] * 3, nn.Tanh, xavier), 1e-5),
    Case("transformer inputs ×1e-5", lambda: build_transformer(2, True), 1e-5),
    Case("mlp head ×1e4", lambda: scale_layers(build_mlp([64] * 4), {-1: 1e4})),
    Case("transformer head ×1e4", lambda: scale_layers(build_transformer(2, True), {-1: 1e4})),
    Case("mlp dead layer", lambda: fill_parameter(build_mlp([64] * 4), "9.bias", -20)),
    Case("cnn dead layer", lambda: fill_parameter(build_cnn([8] * 3, nn.GELU), "4.bias", -30)),
    Case("resnet dead stem", lambda: fill_parameter(build_resnet(2), "1.bias", -10)),
    Case("resnet dead block", lambda: fill_parameter(build_resnet(3), "5.4.bias", -50)),
    Case("mlp constant", lambda: build_mlp([64] * 3, nn.Tanh, create_constant(0.02))),
    Case("cnn constant", lambda: build_cnn([8] * 3, initializer=create_constant(0.05))),
    Case("mlp zeros", lambda: build_mlp([64] * 3, nn.Tanh, create_constant(0))),
    Case("residual mlp zeros", lambda: build_residual_mlp(3, initializer=create_constant(0))),
    Case("mlp detach", lambda: apply_after(build_mlp([64, 64, 6]), -2, Tensor.detach)),
    Case("transformer detach", lambda: apply_after(build_transformer(2, True), -2, Tensor.detach)),
    Case("mlp sign", lambda: apply_after(build_mlp([64, 8], nn.Tanh), -2, torch.sign)),
    Case("resnet round", lambda: apply_after(build_resnet(2), -2, torch.round)),
    Case("cnn NaN weight", lambda: scale_layers(build_cnn([8] * 3), {1: math.nan})),
    Case("transformer infinite weight", lambda: scale_layers(build_transformer(2, False), {2: math.inf})),
    Case("mlp NaN gradient", lambda: apply_after(build_mlp([64] * 3), 5, lambda s: (s * (s > 0)).sqrt())),
    Case("residual mlp log", lambda: apply_after(build_residual_mlp(3), 2, torch.log)),
    Case("mlp batch norm 50", lambda: build_mlp([32] * 50, norm=nn.BatchNorm1d)),
    Case("cnn batch norm 45", lambda: build_cnn([6] * 45, norm=nn.BatchNorm2d)),
    Case("resnet no norm 14", lambda: build_resnet(14, nn.Identity)),
    Case("residual mlp no norm he 24", lambda: build_residual_mlp(24, nn.Identity, initializer=he)),
    Case("transformer block ×1e4", lambda: scale_layers(build_transformer(2, False), {3: 1e4})),
    Case("transformer std 10", lambda: build_transformer(3, True, initializer=create_normal(10))),
]

# Defects that `inspect` reports on purpose, although training can overcome them.
RECOVERABLE_CASES = [
    Case("mlp default tanh 5", lambda: build_mlp([64] * 5, nn.Tanh, None)),
    Case("mlp one constant layer", lambda: fill_parameter(build_mlp([64] * 3), "5.weight", 0.02)),
    Case("mlp early detach", lambda: apply_after(build_mlp([128] * 3), 4, Tensor.detach)),
    Case("resnet dead branch", lambda: fill_parameter(build_resnet(3), "5.1.bias", -50)),
    Case("resnet branch ×1e4", lambda: scale_layers(build_resnet(3), {3: 1e4})),
    Case("transformer branch ×1e-4", lambda: scale_layers(build_transformer(2, True), {2: 1e-4})),
]
# fmt: on


def split_cases() -> dict[str, list[Case]]:
    """Return the calibration, held-out and recoverable cases."""
    generator = random.Random(0)
    pairs = [
        generator.sample(PAIRED_CASES[index : index + 2], 2)
        for index in range(0, len(PAIRED_CASES), 2)
    ]
    calibration, held_out = map(list, zip(*pairs, strict=True))
    return {"calibration": calibration, "held-out": held_out, "recoverable": RECOVERABLE_CASES}

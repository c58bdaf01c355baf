"""Small classifiers of 8×8 images, and ways to break them, for benchmarks/inspection.py."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

Initializer = Callable[[Tensor], object] | None  # None keeps torch's default
Activation = Callable[[], nn.Module]
IMAGE_SIZE, CLASS_COUNT = 8, 10
he, xavier = nn.init.kaiming_normal_, nn.init.xavier_uniform_


class Residual(nn.Sequential):
    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + super().forward(inputs)


class Apply(nn.Module):
    """Applies `function` to the output of `module`."""

    def __init__(self, module: nn.Module, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.module, self.function = module, function

    def forward(self, inputs: Tensor) -> Tensor:
        return self.function(self.module(inputs))


class PositionEmbedding(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(0.3 * torch.randn(IMAGE_SIZE, width))

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.positions


def list_weighted_layers(model: nn.Module) -> list[nn.Linear | nn.Conv2d]:
    return [module for module in model.modules() if isinstance(module, nn.Linear | nn.Conv2d)]


def initialize_layers(model: nn.Sequential, initializer: Initializer) -> nn.Sequential:
    for layer in list_weighted_layers(model) if initializer else ():
        initializer(layer.weight)
        nn.init.zeros_(layer.bias)
    return model


def build_mlp(
    widths: Sequence[int],
    activation: Activation = nn.ReLU,
    initializer: Initializer = he,
    norm: Callable[[int], nn.Module] = nn.Identity,
    dropout: float = 0,
) -> nn.Sequential:
    model = nn.Sequential(nn.Flatten())
    for input_size, width in pairwise([IMAGE_SIZE**2, *widths]):
        model.extend([nn.Linear(input_size, width), norm(width), activation(), nn.Dropout(dropout)])
    return initialize_layers(model.append(nn.Linear(widths[-1], CLASS_COUNT)), initializer)


def build_cnn(
    channels: Sequence[int],
    activation: Activation = nn.ReLU,
    initializer: Initializer = he,
    norm: Callable[[int], nn.Module] = nn.Identity,
    pool: Callable[[int], nn.Module] = nn.MaxPool2d,
) -> nn.Sequential:
    """Return 3×3 convolutions, with pooling after the first and the last."""
    model = nn.Sequential()
    for index, (input_count, count) in enumerate(pairwise([1, *channels])):
        model.extend([nn.Conv2d(input_count, count, 3, padding=1), norm(count), activation()])
        if index in (0, len(channels) - 1):
            model.append(pool(2))
    model.extend([nn.Flatten(), nn.Linear(4 * channels[-1], CLASS_COUNT)])
    return initialize_layers(model, initializer)


def build_resnet(
    block_count: int, norm: Callable[[int], nn.Module] = nn.BatchNorm2d, branch_gain: float = 1
) -> nn.Sequential:
    """Return a convolutional ResNet. `branch_gain` scales the last parameters of each branch."""
    width = 16
    model = nn.Sequential(nn.Conv2d(1, width, 3, stride=2, padding=1), norm(width), nn.ReLU())
    for _ in range(block_count):
        first, second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        model.extend([Residual(first, norm(width), nn.ReLU(), second, norm(width)), nn.ReLU()])
    model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, CLASS_COUNT)])
    for block in initialize_layers(model, he):
        if isinstance(block, Residual):
            list(block.parameters())[-2].data *= branch_gain
    return model


def build_residual_mlp(
    block_count: int,
    norm: Callable[[int], nn.Module] = nn.LayerNorm,
    branch_gain: float = 1,
    initializer: Initializer = None,
) -> nn.Sequential:
    width = 32
    blocks = [
        Residual(norm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        for _ in range(block_count)
    ]
    stem, head = nn.Linear(IMAGE_SIZE**2, width), nn.Linear(width, CLASS_COUNT)
    model = initialize_layers(nn.Sequential(nn.Flatten(), stem, *blocks, head), initializer)
    for block in blocks:
        block[-1].weight.data *= branch_gain
    return model


def build_transformer(
    block_count: int, norm_first: bool, dropout: float = 0, initializer: Initializer = None
) -> nn.Sequential:
    """Return a transformer whose tokens are the rows of the image."""
    width = 24
    blocks = [
        nn.TransformerEncoderLayer(width, 2, 48, dropout, batch_first=True, norm_first=norm_first)
        for _ in range(block_count)
    ]
    stem = [nn.Flatten(1, 2), nn.Linear(IMAGE_SIZE, width), PositionEmbedding(width)]
    pool = Apply(nn.LayerNorm(width), lambda tokens: tokens.mean(dim=1))
    model = nn.Sequential(*stem, *blocks, pool, nn.Linear(width, CLASS_COUNT))
    return initialize_layers(model, initializer)


def scale_layers(model: nn.Sequential, factors: dict[int, float]) -> nn.Sequential:
    """Multiply weights by `factors`, whose keys index the weighted layers."""
    for index, factor in factors.items():
        list_weighted_layers(model)[index].weight.data *= factor
    return model


def fill_parameter(model: nn.Sequential, name: str, value: float) -> nn.Sequential:
    model.get_parameter(name).data.fill_(value)
    return model


def apply_after(
    model: nn.Sequential, index: int, function: Callable[[Tensor], Tensor]
) -> nn.Sequential:
    model[index] = Apply(model[index], function)
    return model


def freeze_modules(model: nn.Sequential, count: int) -> nn.Sequential:
    model[:count].requires_grad_(False)
    return model

"""ResNet-v2 as a face recogniser (Hörmann, section 3.3 and table 3.4)."""

import math

from torch import Tensor, nn

from faceproof.nets.configs import ResNetConfig

_UNITS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 41: (3, 4, 6), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}
_CHANNELS = (64, 128, 256, 512)
_EXPANSION = 4
_MAX_BASIC_DEPTH = 34  # Deeper networks have bottleneck units.
EPSILON = 1e-3


class ResidualUnit(nn.Module):
    """A residual unit that normalises and activates before each convolution, and leaves its shortcut alone."""

    def __init__(self, inputs: int, channels: int, stride: int, *, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = channels * _EXPANSION if bottleneck else channels
        self.activate = norm_relu(inputs)
        if bottleneck:
            self.residual = nn.Sequential(_convolution(inputs, channels, 1))
            self.residual.extend([norm_relu(channels), _convolution(channels, channels, 3, stride)])
        else:
            self.residual = nn.Sequential(_convolution(inputs, channels, 3, stride))
        self.residual.extend([norm_relu(channels), _convolution(channels, self.outputs, 1 if bottleneck else 3)])
        reshapes = stride != 1 or inputs != self.outputs
        self.projection = _convolution(inputs, self.outputs, 1, stride) if reshapes else None

    def forward(self, maps: Tensor) -> Tensor:
        activated = self.activate(maps)
        return self.residual(activated) + (maps if self.projection is None else self.projection(activated))


class ResNet(nn.Module):
    """Maps crops (B, 3, size, size), from -1 to 1, to features (B, features)."""

    def __init__(self, config: ResNetConfig, size: int = 112) -> None:
        super().__init__()
        self.stem, self.blocks = trunk(config, len(_UNITS[config.depth]))
        inputs = block_outputs(config, len(self.blocks) - 1)
        positions = 1 if config.pooled else math.ceil(size / 2 ** (len(self.blocks) + 1)) ** 2
        self.embedding = nn.Sequential(
            norm_relu(inputs),
            nn.AdaptiveAvgPool2d(1) if config.pooled else nn.Identity(),
            nn.Flatten(),
            nn.Dropout(config.dropout),
            nn.Linear(inputs * positions, config.features, bias=False),
            nn.BatchNorm1d(config.features, EPSILON),
        )
        set_norm_decay(self, config.norm_decay)

    def forward(self, crops: Tensor) -> Tensor:
        return self.embedding(self.blocks(self.stem(crops)))


def trunk(config: ResNetConfig, count: int) -> tuple[nn.Sequential, nn.Sequential]:
    """Return the stem and the first `count` blocks."""
    inputs = scaled_channels(_CHANNELS[0], config.width)
    blocks = nn.Sequential()
    stem = nn.Sequential(_convolution(3, inputs, 7, 2), nn.MaxPool2d(3, 2, padding=1))
    for index in range(count):
        blocks.append(block(inputs, config, index, 2 if index else 1))
        inputs = block_outputs(config, index)
    return stem, blocks


def block(inputs: int, config: ResNetConfig, index: int, stride: int) -> nn.Sequential:
    """Build one of the table's conv2_x (index 0) to conv5_x. Only its first unit has the stride."""
    channels = scaled_channels(_CHANNELS[index], config.width)
    bottleneck = config.depth > _MAX_BASIC_DEPTH
    units = [ResidualUnit(inputs, channels, stride, bottleneck=bottleneck)]
    for _ in range(_UNITS[config.depth][index] - 1):
        units.append(ResidualUnit(units[0].outputs, channels, 1, bottleneck=bottleneck))
    return nn.Sequential(*units)


def block_outputs(config: ResNetConfig, index: int) -> int:
    """Return the number of channels that a block puts out."""
    return scaled_channels(_CHANNELS[index], config.width) * (_EXPANSION if config.depth > _MAX_BASIC_DEPTH else 1)


def norm_relu(channels: int) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm2d(channels, EPSILON), nn.ReLU(inplace=True))


def set_norm_decay(network: nn.Module, decay: float) -> None:
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1 - decay


def scaled_channels(channels: int, width: float) -> int:
    """Scale a layer's channels by `width`, to a multiple of 8."""
    return max(8, 8 * round(channels * width / 8))


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)

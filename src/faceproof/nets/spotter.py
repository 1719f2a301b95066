"""A network that finds thin covers in a small part of an embedding's time."""

from itertools import pairwise

from torch import Tensor, nn

_WIDTHS, _STRIDES = (3, 24, 32, 48, 48, 48), (3, 2, 2, 1, 1)


class Spotter(nn.Module):
    """From pictures (B, 3, S, S), from -1 to 1, to logits (B, 1, S / 12, S / 12)."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for widths, stride in zip(pairwise(_WIDTHS), _STRIDES, strict=True):
            side = max(3, 2 * stride - 1)
            convolution = nn.Conv2d(*widths, side, stride, side // 2, bias=False)
            self.layers.extend([convolution, nn.BatchNorm2d(widths[1]), nn.ReLU()])
        self.layers.append(nn.Conv2d(_WIDTHS[-1], 1, 1))

    def forward(self, pictures: Tensor) -> Tensor:
        return self.layers(pictures)

"""A network that detects thin occlusions, in a small part of the time that an embedding takes."""

from itertools import pairwise

from torch import Tensor, nn

_WIDTHS = (3, 24, 32, 48, 48, 48)
_STRIDES = (3, 2, 2, 1, 1)


class OcclusionDetector(nn.Module):
    """Maps pictures (B, 3, S, S), with values from -1 to 1, to logits of occlusion (B, 1, S / 12, S / 12)."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for (inputs, outputs), stride in zip(pairwise(_WIDTHS), _STRIDES, strict=True):
            kernel = max(3, 2 * stride - 1)
            convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
            self.layers.extend([convolution, nn.BatchNorm2d(outputs), nn.ReLU()])
        self.layers.append(nn.Conv2d(_WIDTHS[-1], 1, 1))

    def forward(self, pictures: Tensor) -> Tensor:
        return self.layers(pictures)

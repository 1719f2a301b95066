"""What a network would take hours on a CPU to learn. The thesis's has none of it."""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

_ONE_GREY_LEVEL = 2 / 255
_SMALLEST = 5
_PLACES = 13


class PositionalEmbedding(nn.Module):
    """Adds a learnt vector for each place. In an aligned crop, that alone says where an eye belongs."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.randn(_PLACES**2, channels) / 4)

    def forward(self, x: Tensor) -> Tensor:
        grid = self.vectors.T.reshape(1, -1, _PLACES, _PLACES)
        return x + functional.interpolate(grid, x.shape[2:], mode="bilinear").to(x.dtype)


def roughness(picture: Tensor) -> Tensor:
    """(B, 1, S, S), about -1 where a picture is flat as paint, and 1 on its sharpest edges."""
    with torch.autocast(picture.device.type, enabled=False):  # bf16 would lose a grey level
        padded = functional.pad(picture, (1,) * 4, mode="replicate")
        detail = (picture - functional.conv2d(padded, picture.new_full((3, 1, 3, 3), 1 / 9), groups=3)).abs()
    return (reduce(torch.add, detail.split(1, dim=1)) / (3 * _ONE_GREY_LEVEL) + 0.25).log() / 2 - 0.3


def seamless(occluded: Tensor, filled: Tensor, mask: Tensor) -> Tensor:
    """The filling, corrected by its errors on the pixels around the mask, which fade inwards as in Poisson blending."""
    trust = (1 - mask.detach().float()).square().square()
    return filled + _spread(torch.cat([(occluded - filled) * trust, trust], dim=1))


def _spread(weighted: Tensor) -> Tensor:
    """Gortler et al.'s pull and push: where the last channel's weight is low, values come from a smaller picture."""
    sums, weights = weighted[:, :-1], weighted[:, -1:]
    own = sums / (weights + 1e-4)
    if weighted.shape[-1] <= _SMALLEST:
        return own
    around = _spread(functional.avg_pool2d(weighted, 2, ceil_mode=True))
    around = functional.interpolate(around, weighted.shape[2:], mode="bilinear")
    return around + (2 * weights).clamp(max=1) * (own - around)

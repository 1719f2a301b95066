"""Priors that a network would take hours on a CPU to learn: positions, local contrast and seamless blending.

The recipe key `aids` switches them on. The thesis's network has none of them.
"""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

_ONE_GREY_LEVEL = 2 / 255
_COARSEST_SIDE = 5
_GRID_SIDE = 13


class PositionalEmbedding(nn.Module):
    """Adds a learnt vector for each position. In an aligned crop, that alone says where an eye belongs."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.randn(_GRID_SIDE**2, channels) / 4)

    def forward(self, x: Tensor) -> Tensor:
        grid = self.vectors.T.reshape(1, -1, _GRID_SIDE, _GRID_SIDE)
        return x + functional.interpolate(grid, x.shape[2:], mode="bilinear").to(x.dtype)


def local_contrast(picture: Tensor) -> Tensor:
    """Return a map (B, 1, S, S) that is about -1 where a picture is uniform, and 1 on its sharpest edges."""
    with torch.autocast(picture.device.type, enabled=False):  # bfloat16 would lose a grey level.
        padded = functional.pad(picture, (1,) * 4, mode="replicate")
        detail = (picture - functional.conv2d(padded, picture.new_full((3, 1, 3, 3), 1 / 9), groups=3)).abs()
    return (reduce(torch.add, detail.split(1, dim=1)) / (3 * _ONE_GREY_LEVEL) + 0.25).log() / 2 - 0.3


def blend_seamlessly(occluded: Tensor, filled: Tensor, mask: Tensor) -> Tensor:
    """Correct the inpainted picture by its errors around the mask, which fade inwards as in Poisson blending."""
    weights = (1 - mask.detach().float()).square().square()
    return filled + _pull_push(torch.cat([(occluded - filled) * weights, weights], dim=1))


def _pull_push(weighted: Tensor) -> Tensor:
    """Where the weight in the last channel is low, take the values from a coarser picture (Gortler et al.)."""
    sums, weights = weighted[:, :-1], weighted[:, -1:]
    values = sums / (weights + 1e-4)
    if weighted.shape[-1] <= _COARSEST_SIDE:
        return values
    coarser = _pull_push(functional.avg_pool2d(weighted, 2, ceil_mode=True))
    coarser = functional.interpolate(coarser, weighted.shape[2:], mode="bilinear")
    return coarser + (2 * weights).clamp(max=1) * (values - coarser)

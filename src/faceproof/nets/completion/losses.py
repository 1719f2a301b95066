"""The pixel and identity losses (Hörmann, sections 4.5.1 and 4.5.3)."""

import math
from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

_INVISIBLE_ERROR = 2e-4  # This is the squared error at a PSNR of 43 dB.


def masked_distance(picture: Tensor, truth: Tensor, mask: Tensor) -> Tensor:
    """Eq. 4.11 and 4.12: the L1 distance of RGB values, per pixel of the mask (B, 1, S, S)."""
    return ((picture.float() - truth).abs() * mask).sum() / mask.sum().clamp(min=1)


def log_squared_error(picture: Tensor, truth: Tensor) -> Tensor:
    """This loss falls as the mean PSNR rises, so thin occlusions count as much as large ones."""
    return (1 + (picture.float() - truth).square().mean(dim=(1, 2, 3)) / _INVISIBLE_ERROR).log().mean()


def perceptual_loss(maps: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
    """Eq. 4.16, for one picture's feature maps (B, C, H, W)."""
    return reduce(torch.add, ((a.float() - b).abs().mean() for a, b in zip(maps, targets, strict=True)))


def style_loss(maps: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
    """Eq. 4.17, averaged over the Gram matrix. As a sum, it would drown all else at the thesis's weight of 240."""
    with torch.autocast(maps[0].device.type, enabled=False):
        return perceptual_loss(list(map(_gram, maps)), list(map(_gram, targets)))


def with_smooth_gradient(picture: Tensor, deviation: float) -> Tensor:
    """Return the picture, and blur the gradient that flows back through it with a Gaussian of this deviation.

    A recogniser's gradient is mostly fine noise, from which a generator would learn to draw grids.
    """
    if not deviation:
        return picture
    radius = math.ceil(2 * deviation)
    weights = (-((torch.arange(-radius, radius + 1).to(picture) / deviation) ** 2) / 2).softmax(0).expand(3, 1, 1, -1)

    def blurred(gradient: Tensor) -> Tensor:
        for _ in range(2):  # On a CPU, an upright kernel is many times slower than turning the picture.
            gradient = functional.conv2d(gradient, weights, padding=(0, radius), groups=3).mT
        return gradient

    picture = picture.clone()
    picture.register_hook(blurred)
    return picture


def _gram(maps: Tensor) -> Tensor:
    rows = maps.float().flatten(2)
    return rows @ rows.mT / rows[0].numel()

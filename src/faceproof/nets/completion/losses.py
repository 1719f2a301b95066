"""The pixel and identity losses (Hörmann, sections 4.5.1 and 4.5.3)."""

from collections.abc import Sequence

import torch
from torch import Tensor


def masked_distance(picture: Tensor, truth: Tensor, mask: Tensor) -> Tensor:
    """Eq. 4.11 and 4.12: the L1 distance of RGB values, per pixel of the mask (B, 1, S, S)."""
    return ((picture.float() - truth).abs() * mask).sum() / mask.sum().clamp(min=1)


def perceptual_loss(maps: Sequence[Tensor], wanted: Sequence[Tensor]) -> Tensor:
    """Eq. 4.16, for one picture's feature maps (B, C, H, W)."""
    return sum((own.float() - other).abs().mean() for own, other in zip(maps, wanted, strict=True))


def style_loss(maps: Sequence[Tensor], wanted: Sequence[Tensor]) -> Tensor:
    """Eq. 4.17, averaged over the Gram matrix. As a sum, it would drown all else at the thesis's weight of 240."""
    with torch.autocast(maps[0].device.type, enabled=False):
        return perceptual_loss(*([_gram(one.float()) for one in side] for side in (maps, wanted)))


def _gram(maps: Tensor) -> Tensor:
    rows = maps.flatten(2)
    return rows @ rows.mT / rows[0].numel()

"""The attend and aggregate modules of partial face recognition, and their regulariser (Hörmann, sections 5.2, 5.3)."""

import torch
from torch import Tensor, nn

from faceproof.nets.configs import Recalibration


def recalibrate(attention: Tensor, how: Recalibration = "sigmoid") -> tuple[Tensor, Tensor]:
    """Scale each attention map by how present its face part is (eq. 5.2 to 5.4).

    Takes raw maps (B, K, H, W). Returns the scaled maps and their relevance (B, K), which sums to 1.
    """
    attention = attention.float()
    relevance = attention.mean(dim=(2, 3)).softmax(dim=1)
    if how == "none":
        return attention, relevance
    normalised = attention.sigmoid() if how == "sigmoid" else attention.flatten(2).softmax(dim=2).view_as(attention)
    return normalised * relevance[:, :, None, None], relevance


def attend(features: Tensor, attention: Tensor) -> Tensor:
    """Pool feature maps (B, C, H, W) where each of the maps (B, K, H, W) points, into (B, K, C) (eq. 5.5)."""
    return attention.flatten(2) @ features.flatten(2).mT


class Aggregate(nn.Module):
    """Maps the pooled vectors (B, K, C) into one joint space (B, K, D), each by its own linear layer (eq. 5.6)."""

    def __init__(self, maps: int, channels: int, features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(maps, channels, features) / channels**0.5)

    def forward(self, pooled: Tensor) -> Tensor:
        return (pooled.transpose(0, 1) @ self.weight).transpose(0, 1)


def diversity_loss(attention: Tensor) -> Tensor:
    """Return 0 for raw maps (B, K, H, W) that do not overlap, and up to 1 - 1/K for equal ones (eq. 5.11)."""
    weighted = recalibrate(attention, "softmax")[0]
    return 1 - weighted.amax(dim=1).sum(dim=(1, 2)).mean()

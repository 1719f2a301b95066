"""Losses on distances between features (Hörmann, section 3.4.1)."""

from typing import Literal

import torch
from torch import Tensor, distributed, nn

from faceproof.nets.margins import unit

Mining = Literal["semi-hard", "hard", "all"]

_OUT_OF_REACH = 5.0  # Squared distances of unit vectors end at 4.


def triplet_loss(features: Tensor, labels: Tensor, *, margin: float = 0.2, mining: Mining = "semi-hard") -> Tensor:
    """Eq. 3.8 on squared distances of unit vectors, over the triplets of a batch: features (B, D), labels (B,).

    "all" takes the mean over the triplets that violate the margin. "hard" gives each anchor its furthest positive and
    nearest negative. "semi-hard" gives each genuine pair the nearest negative beyond its positive, or else the
    furthest one (Schroff et al.). A batch without a triplet gives 0.
    """
    with torch.autocast(features.device.type, enabled=False):
        vectors = unit(features.float())
        distances = 2 - 2 * vectors @ vectors.T  # (B, B)
    negative = labels[:, None] != labels
    same_sample = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    positive = ~negative & negative.any(1, keepdim=True) & ~same_sample
    if mining == "hard":
        gaps = distances.where(positive, 0).amax(1) - distances.where(negative, _OUT_OF_REACH).amin(1)
        losses = (gaps + margin).relu()[positive.any(1)]
        return losses.sum() / max(len(losses), 1)

    anchors, positives = positive.nonzero(as_tuple=True)
    to_positive = distances[anchors, positives, None]
    to_others = distances[anchors]
    negative = negative[anchors]
    if mining == "all":
        losses = (to_positive - to_others + margin).relu() * negative  # (pairs, B)
        return losses.sum() / (losses > 0).sum().clamp(min=1)
    beyond = negative & (to_others > to_positive)
    nearest_beyond = to_others.where(beyond, _OUT_OF_REACH).amin(1)
    to_negative = nearest_beyond.where(beyond.any(1), to_others.where(negative, 0).amax(1))
    return (to_positive[:, 0] - to_negative + margin).relu().sum() / max(len(anchors), 1)


class CentreLoss(nn.Module):
    """Half the squared distance of features to their person's centre, which follows them (Wen et al., eq. 2 and 4)."""

    centres: Tensor

    def __init__(self, features: int, classes: int, *, rate: float = 0.5) -> None:
        super().__init__()
        self.rate = rate
        self.register_buffer("centres", torch.zeros(classes, features))

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        offsets = features.float() - self.centres[labels]  # (B, D)
        if self.training:
            self._update_centres(offsets.detach(), labels)
        return offsets.square().sum(1).mean() / 2

    def _update_centres(self, offsets: Tensor, labels: Tensor) -> None:
        if distributed.is_available() and distributed.is_initialized():
            parts: list = [None] * distributed.get_world_size()
            distributed.all_gather_object(parts, (offsets.cpu(), labels.cpu()))
            offsets, labels = (torch.cat(tensors).to(self.centres.device) for tensors in zip(*parts, strict=True))
        counts = labels.bincount()[labels]
        self.centres.index_add_(0, labels, self.rate * offsets / (1 + counts[:, None]))

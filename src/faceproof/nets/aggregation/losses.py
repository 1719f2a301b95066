"""The losses of Hörmann's section 6.3, on features (B, D) of the aggregate and (B, N, D) of its frames."""

import torch
from torch import Tensor, distributed, nn


def squared_distance(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).square().sum(dim=-1)


def discriminative_loss(
    aggregate: Tensor, frames: Tensor, positive: Tensor, strangers: Tensor, margin: float
) -> Tensor:
    """Eq. 6.10 and 6.11. The negative is the positive of the next clip that `strangers` (B, B) marks, if any."""
    nearest = squared_distance(frames, positive[:, None]).amin(dim=1)
    clips = torch.arange(len(aggregate), device=aggregate.device)
    negatives = torch.where(strangers, (clips - clips[:, None]) % len(clips), len(clips)).argmin(dim=1)
    too_close = (margin - squared_distance(aggregate, positive[negatives])).relu() * strangers.any(dim=1)
    return ((squared_distance(aggregate, positive) - nearest).relu() + too_close).mean()


def total_variation(faces: Tensor) -> Tensor:
    """Return the mean of eq. 6.17 over the faces (B, 3, S, S)."""
    return (faces.diff(dim=2).abs().sum() + faces.diff(dim=3).abs().sum()) / len(faces)


class MovingCentres(nn.Module):
    """A moving average of each person's features: eq. 6.14, with its sign corrected."""

    centres: Tensor

    def __init__(self, people: int, features: int, rate: float) -> None:
        super().__init__()
        self._rate = rate
        self.register_buffer("centres", torch.zeros(people, features))

    @torch.no_grad()
    def forward(self, people: list[int], means: Tensor) -> Tensor:
        """Move these people's centres towards `means` (B, D), and return them. A first mean is taken whole."""
        updates = [(people, means.cpu())]
        if distributed.is_initialized():
            updates *= distributed.get_world_size()
            distributed.all_gather_object(updates, updates[0])
        for update in updates:
            for person, mean in zip(*update, strict=True):
                centre = self.centres[person]
                centre.lerp_(mean.to(centre), self._rate if centre.any() else 1.0)
        return self.centres[people]

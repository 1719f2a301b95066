"""Softmax, SphereFace, CosFace and ArcFace as one head (Hörmann, section 3.4.2)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

_ALMOST_ONE = 1 - 1e-6  # The arc cosine's slope is infinite at 1.


class MarginHead(nn.Module):
    """Computes the logits `scale` × cos θ, and for the true class `scale` × (cos(m1 θ + m2) - m3).

    Without a scale nothing is normalised and there is no margin: plain softmax (eq. 3.9).
    """

    def __init__(self, features: int, classes: int, **margins: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(classes, features) / math.sqrt(features))
        self.use(**margins)

    def use(self, *, scale: float | None = None, m1: float = 1, m2: float = 0, m3: float = 0) -> None:
        """Change the loss, and keep the classes' weights."""
        self.scale, self.m1, self.m2, self.m3 = scale, m1, m2, m3

    def forward(self, features: Tensor, labels: Tensor, strength: float = 1) -> Tensor:
        """Return logits (B, classes) for features (B, D). `strength`, from 0 to 1, scales the margin."""
        # In 16 bits, a cosine near 1 cannot tell an angle of 0° from one of 4°.
        with torch.autocast(features.device.type, enabled=False):
            features = features.to(self.weight.dtype)
            if self.scale is None:
                return functional.linear(features, self.weight)
            cosines = functional.linear(unit(features), unit(self.weight))
            true_class = cosines.gather(1, labels[:, None])
            with_margin = true_class + strength * (self._with_margin(true_class) - true_class)
            return self.scale * cosines.scatter(1, labels[:, None], with_margin)

    def _with_margin(self, cosines: Tensor) -> Tensor:
        """Past each half turn the cosine would rise again, so it is mirrored and goes on falling (Liu et al.)."""
        if (self.m1, self.m2) == (1, 0):
            return cosines - self.m3
        angles = self.m1 * cosines.clamp(-_ALMOST_ONE, _ALMOST_ONE).acos() + self.m2
        turns = (angles.detach() / math.pi).floor()
        return (1 - 2 * (turns % 2)) * angles.cos() - 2 * turns - self.m3


def unit(vectors: Tensor) -> Tensor:
    """Scale the rows to length 1. The floor keeps the gradient of a zero vector within what 16 bits hold."""
    return functional.normalize(vectors, eps=1e-3)

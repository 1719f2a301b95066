"""The partial face recognition network (Hörmann, section 5.2 and table 5.1)."""

from torch import Tensor, nn

from faceproof.nets.attention import Aggregate, Recalibration, attend, recalibrate
from faceproof.nets.resnet import EPSILON, activation, block, set_norm_decay, trunk


class PFRN(nn.Module):
    """From crops (B, 3, S, S) in -1 to 1 to features (B, `features`), through maps of S / 8 a side.

    The thesis leaves two things open. The raw attention maps have no ReLU, as their sigmoid could then never fall
    below a half. The joint space is batch-normalised, as the plain network's features are.
    """

    def __init__(
        self,
        depth: int = 50,
        *,
        maps: int = 12,
        features: int = 256,
        width: float = 1,
        dropout: float = 0.2,
        norm_decay: float = 0.995,
        recalibration: Recalibration = "sigmoid",
        aggregate: bool = True,
    ) -> None:
        super().__init__()
        self.stem, self.blocks = trunk(depth, width, 2)
        self.features, self.attention = (block(self.blocks[-1][-1].outputs, depth, width, 2, 1) for _ in range(2))
        channels = self.features[-1].outputs
        self.features.append(activation(channels))
        self.attention.extend([activation(channels), nn.Conv2d(channels, maps, 1)])
        self._recalibration, self._is_split = recalibration, aggregate
        self.aggregate = nn.Sequential(nn.Dropout(dropout), Aggregate(maps if aggregate else 1, channels, features))
        self.norm = nn.BatchNorm1d(features, EPSILON)
        set_norm_decay(self, norm_decay)

    def attend(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each map's features (B, K, D), or those of their mean (B, 1, D); the relevance (B, K); the raw maps."""
        shared = self.blocks(self.stem(crops))
        raw = self.attention(shared)
        maps, relevance = recalibrate(raw, self._recalibration)
        parts = self.aggregate(attend(self.features(shared), maps if self._is_split else maps.mean(1, keepdim=True)))
        return self.norm(parts.flatten(0, 1)).view_as(parts), relevance, raw

    def forward(self, crops: Tensor) -> Tensor:
        return self.attend(crops)[0].mean(dim=1)

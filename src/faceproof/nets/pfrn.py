"""The partial face recognition network (Hörmann, section 5.2 and table 5.1)."""

from torch import Tensor, nn

from faceproof.nets.attention import Aggregate, Recalibration, attend, recalibrate
from faceproof.nets.resnet import EPSILON, block, block_outputs, norm_relu, set_norm_decay, trunk


class PFRN(nn.Module):
    """Maps crops (B, 3, S, S), from -1 to 1, to features (B, `features`), through attention maps of S / 8 a side.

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
        self.features = block(block_outputs(depth, width, 1), depth, width, 2, 1)
        self.attention = block(block_outputs(depth, width, 1), depth, width, 2, 1)
        channels = block_outputs(depth, width, 2)
        self.features.append(norm_relu(channels))
        self.attention.extend([norm_relu(channels), nn.Conv2d(channels, maps, 1)])
        self._recalibration = recalibration
        self._pools_each_map = aggregate
        self.aggregate = nn.Sequential(nn.Dropout(dropout), Aggregate(maps if aggregate else 1, channels, features))
        self.norm = nn.BatchNorm1d(features, EPSILON)
        set_norm_decay(self, norm_decay)

    def attend(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each map's features (B, K, D), the maps' relevance (B, K), and the raw maps (B, K, H, W).

        Without `aggregate`, the features are those of the maps' mean (B, 1, D).
        """
        shared = self.blocks(self.stem(crops))
        raw = self.attention(shared)
        maps, relevance = recalibrate(raw, self._recalibration)
        if not self._pools_each_map:
            maps = maps.mean(1, keepdim=True)
        parts = self.aggregate(attend(self.features(shared), maps))
        return self.norm(parts.flatten(0, 1)).view_as(parts), relevance, raw

    def forward(self, crops: Tensor) -> Tensor:
        return self.attend(crops)[0].mean(dim=1)

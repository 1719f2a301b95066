"""The partial face recognition network (Hörmann, section 5.2 and table 5.1)."""

from torch import Tensor, nn

from faceproof.nets.attention import Aggregate, attend, recalibrate
from faceproof.nets.configs import AttentionConfig, ResNetConfig
from faceproof.nets.resnet import EPSILON, block, block_outputs, norm_relu, set_norm_decay, trunk


class PFRN(nn.Module):
    """Maps crops (B, 3, S, S), from -1 to 1, to features (B, `features`), through attention maps of S / 8 a side.

    The thesis leaves two things open. The raw attention maps have no ReLU, as their sigmoid could then never fall
    below a half. The joint space is batch-normalised, as the plain network's features are.
    """

    def __init__(self, config: ResNetConfig, attention: AttentionConfig) -> None:
        super().__init__()
        self._switches = attention
        self.stem, self.blocks = trunk(config, 2)
        self.features = block(block_outputs(config, 1), config, 2, 1)
        self.attention = block(block_outputs(config, 1), config, 2, 1)
        channels = block_outputs(config, 2)
        self.features.append(norm_relu(channels))
        self.attention.extend([norm_relu(channels), nn.Conv2d(channels, attention.maps, 1)])
        aggregate = Aggregate(attention.maps if attention.aggregate else 1, channels, config.features)
        self.aggregate = nn.Sequential(nn.Dropout(config.dropout), aggregate)
        self.norm = nn.BatchNorm1d(config.features, EPSILON)
        set_norm_decay(self, config.norm_decay)

    def attend(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each map's features (B, K, D), the maps' relevance (B, K), and the raw maps (B, K, H, W).

        Without `aggregate`, the features are those of the maps' mean (B, 1, D).
        """
        shared = self.blocks(self.stem(crops))
        raw = self.attention(shared)
        maps, relevance = recalibrate(raw, self._switches.recalibration)
        if not self._switches.aggregate:
            maps = maps.mean(1, keepdim=True)
        parts = self.aggregate(attend(self.features(shared), maps))
        return self.norm(parts.flatten(0, 1)).view_as(parts), relevance, raw

    def forward(self, crops: Tensor) -> Tensor:
        return self.attend(crops)[0].mean(dim=1)

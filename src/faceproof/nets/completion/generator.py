"""The coarse and the fine network (Hörmann, section 4.4.2). Figure 4.8 is followed as far as the text describes it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.nets.completion import blocks
from faceproof.nets.completion.blocks import LEAKY, Activation, conv_stack, convolution, reconstructed, small_init
from faceproof.nets.completion.priors import PositionalEmbedding, blend_seamlessly, local_contrast
from faceproof.nets.configs import GeneratorConfig

_INITIAL_MASK_LOGIT = -2.5  # Few pixels are occluded.


@dataclass(frozen=True, eq=False)
class GeneratorOutput:
    """Pictures (B, 3, S, S) before the reconstruction block, and the mask's logits (B, 1, S, S)."""

    coarse: Tensor
    fine: Tensor | None
    logits: Tensor

    @property
    def last(self) -> Tensor:
        return self.coarse if self.fine is None else self.fine


class Generator(nn.Module):
    def __init__(self, config: GeneratorConfig) -> None:
        super().__init__()
        self.coarse = CoarseNetwork(config)
        self.fine = FineNetwork(config)
        self._multiple = 4 * config.fold

    @property
    def output_layers(self) -> list[nn.Module]:
        """The convolutions that draw the coarse picture, the mask and the fine picture."""
        return [head[-2] for head in (*self.coarse.ends, self.fine.end)]

    def forward(self, occluded: Tensor, *, refine: bool = True) -> GeneratorOutput:
        side = occluded.shape[-1]
        before, odd = divmod(-side % self._multiple, 2)
        padded = functional.pad(occluded, (before, before + odd) * 2, mode="replicate")
        coarse, logits, latent = self.coarse(padded)
        coarse = coarse.clamp(-1, 1)
        mask = logits.sigmoid()
        fine = self.fine(reconstructed(padded, coarse, mask), mask, latent).clamp(-1, 1) if refine else None
        unpadded = (..., slice(before, before + side), slice(before, before + side))
        return GeneratorOutput(coarse[unpadded], None if fine is None else fine[unpadded], logits[unpadded])


class CoarseNetwork(nn.Module):
    def __init__(self, config: GeneratorConfig) -> None:
        super().__init__()
        width = config.width
        self._has_priors = config.aids
        self.encoder = _Encoder(4 if config.aids else 3, width, config.fold, LEAKY)
        self.middle = nn.Sequential(blocks.MultiScaleFusion(4 * width), conv_stack([4 * width] * 2, LEAKY))
        self.halves, self.ends = nn.ModuleList(), nn.ModuleList()
        for decoder_width, channels, bias in ((width, 3, 0), (config.mask_width, 1, _INITIAL_MASK_LOGIT)):
            self.halves.append(conv_stack([6 * width, *[2 * decoder_width] * config.depth], nn.ReLU))
            self.ends.append(_output_head(2 * decoder_width + width, decoder_width, channels, config, nn.ReLU, bias))

    def forward(self, occluded: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the picture, the mask's logits, and the latent features at a quarter of the resolution."""
        inputs = torch.cat([occluded, local_contrast(occluded)], dim=1) if self._has_priors else occluded
        full, half, quarter = self.encoder(inputs)
        latent = self.middle(quarter)
        shared = _upsample_and_join(latent, half)
        picture = self.ends[0](_upsample_and_join(self.halves[0](shared), full))
        logits = self.ends[1](_upsample_and_join(self.halves[1](shared), full))
        if self._has_priors:
            picture = blend_seamlessly(occluded, picture, logits.sigmoid())
        return picture, logits, latent


class FineNetwork(nn.Module):
    def __init__(self, config: GeneratorConfig) -> None:
        super().__init__()
        width = config.fine_width
        self._config = config
        self.encoder = _Encoder(8 if config.mirror else 3, width, config.fold, nn.ELU)
        self.whole_face = nn.Sequential(
            convolution(4 * width + 4 * config.width, 4 * width, 1),
            nn.ELU(),
            blocks.SelfAttention(4 * width) if config.self_attention else nn.Identity(),
            blocks.MultiScaleFusion(4 * width),
        )
        self.places = PositionalEmbedding(4 * width) if config.aids else nn.Identity()
        self.cross_attention = blocks.CrossAttention(2 * width) if config.cross_attention else None
        self.textures = blocks.MultiScaleFusion(width) if config.cross_attention else None
        self.half_size = nn.Sequential(
            conv_stack([(7 if config.cross_attention else 6) * width, 2 * width], nn.ELU),
            blocks.MultiScaleFusion(2 * width),
            conv_stack([2 * width] * config.depth, nn.ELU),
        )
        self.end = _output_head(3 * width, width, 3, config, nn.ELU)
        if config.residual:  # With random weights here, the network learns to saturate its layers to silence them.
            nn.init.zeros_(self.end[-2].get_parameter("weight"))

    def forward(self, coarse: Tensor, mask: Tensor, latent: Tensor) -> Tensor:
        inputs = torch.cat([coarse, mask, coarse.flip(-1), mask.flip(-1)], dim=1) if self._config.mirror else coarse
        full, half, quarter = self.encoder(inputs)
        skips = [half]
        if self.cross_attention and self.textures:
            half_mask = functional.max_pool2d(mask, mask.shape[-1] // half.shape[-1])
            skips.append(self.textures(self.cross_attention(half, half_mask)))
        whole_face = self.whole_face(torch.cat([self.places(quarter), latent], dim=1))
        picture = self.end(_upsample_and_join(self.half_size(_upsample_and_join(whole_face, *skips)), full))
        return coarse + picture if self._config.residual else picture


class _Encoder(nn.Module):
    def __init__(self, channels: int, width: int, fold: int, activation: Activation) -> None:
        super().__init__()
        self._fold = fold
        self.levels = nn.ModuleList([conv_stack([channels * fold**2, width, width], activation)])
        for inputs in (width, 2 * width):
            self.levels.append(conv_stack([inputs, 2 * inputs, 2 * inputs], activation, stride=2))

    def forward(self, picture: Tensor) -> list[Tensor]:
        maps = [functional.pixel_unshuffle(picture, self._fold)]
        for level in self.levels:
            maps.append(level(maps[-1]))
        return maps[1:]


def _output_head(
    inputs: int, width: int, channels: int, config: GeneratorConfig, activation: Activation, bias: float = 0
) -> nn.Sequential:
    last = small_init(convolution(width, channels * config.fold**2))
    nn.init.constant_(last.get_parameter("bias"), bias)
    return nn.Sequential(*conv_stack([inputs, *[width] * config.depth], activation), last, nn.PixelShuffle(config.fold))


def _upsample_and_join(smaller: Tensor, *skips: Tensor) -> Tensor:
    return torch.cat([functional.interpolate(smaller, scale_factor=2), *skips], dim=1)

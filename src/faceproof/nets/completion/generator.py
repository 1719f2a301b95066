"""The coarse and the fine network (Hörmann, section 4.4.2). Figure 4.8 is followed as far as the text describes it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.nets.completion.blocks import (
    LEAKY,
    Activation,
    CrossAttention,
    MultiScaleFusion,
    SelfAttention,
    conv_stack,
    convolution,
    reconstructed,
    small_init,
)
from faceproof.nets.completion.priors import PositionalEmbedding, blend_seamlessly, local_contrast

_INITIAL_MASK_LOGIT = -2.5  # Few pixels are occluded.


@dataclass(frozen=True)
class GeneratorConfig:
    """The generator's settings. The defaults are the thesis's."""

    width: int = 64
    mask_width: int = 64
    fine_width: int = 64
    depth: int = 3  # A decoder has this many convolutions at each resolution.
    fold: int = 1  # Squares of this many pixels a side become channels, which spares the work at full resolution.
    self_attention: bool = True
    cross_attention: bool = True
    residual: bool = False  # The fine network learns a change to the coarse picture.
    mirror: bool = False  # The fine network also sees the mask, and the mirror images of both.
    aids: bool = False  # The networks use the priors of priors.py.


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
    def __init__(self, design: GeneratorConfig) -> None:
        super().__init__()
        self.coarse = CoarseNetwork(design)
        self.fine = FineNetwork(design)
        self._multiple = 4 * design.fold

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
    def __init__(self, design: GeneratorConfig) -> None:
        super().__init__()
        width = design.width
        self._has_priors = design.aids
        self.encoder = _Encoder(4 if design.aids else 3, width, design.fold, LEAKY)
        self.middle = nn.Sequential(MultiScaleFusion(4 * width), conv_stack([4 * width] * 2, LEAKY))
        self.halves, self.ends = nn.ModuleList(), nn.ModuleList()
        for decoder_width, channels, bias in ((width, 3, 0), (design.mask_width, 1, _INITIAL_MASK_LOGIT)):
            self.halves.append(conv_stack([6 * width, *[2 * decoder_width] * design.depth], nn.ReLU))
            self.ends.append(_output_head(2 * decoder_width + width, decoder_width, channels, design, nn.ReLU, bias))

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
    def __init__(self, design: GeneratorConfig) -> None:
        super().__init__()
        width = design.fine_width
        self._design = design
        self.encoder = _Encoder(8 if design.mirror else 3, width, design.fold, nn.ELU)
        self.whole_face = nn.Sequential(
            convolution(4 * width + 4 * design.width, 4 * width, 1),
            nn.ELU(),
            SelfAttention(4 * width) if design.self_attention else nn.Identity(),
            MultiScaleFusion(4 * width),
        )
        self.places = PositionalEmbedding(4 * width) if design.aids else nn.Identity()
        self.cross_attention = CrossAttention(2 * width) if design.cross_attention else None
        self.textures = MultiScaleFusion(width) if design.cross_attention else None
        self.half_size = nn.Sequential(
            conv_stack([(7 if design.cross_attention else 6) * width, 2 * width], nn.ELU),
            MultiScaleFusion(2 * width),
            conv_stack([2 * width] * design.depth, nn.ELU),
        )
        self.end = _output_head(3 * width, width, 3, design, nn.ELU)

    def forward(self, coarse: Tensor, mask: Tensor, latent: Tensor) -> Tensor:
        inputs = torch.cat([coarse, mask, coarse.flip(-1), mask.flip(-1)], dim=1) if self._design.mirror else coarse
        full, half, quarter = self.encoder(inputs)
        skips = [half]
        if self.cross_attention and self.textures:
            half_mask = functional.max_pool2d(mask, mask.shape[-1] // half.shape[-1])
            skips.append(self.textures(self.cross_attention(half, half_mask)))
        x = self.half_size(
            _upsample_and_join(self.whole_face(torch.cat([self.places(quarter), latent], dim=1)), *skips)
        )
        picture = self.end(_upsample_and_join(x, full))
        return coarse + picture if self._design.residual else picture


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
    inputs: int, width: int, channels: int, design: GeneratorConfig, activation: Activation, bias: float = 0
) -> nn.Sequential:
    last = small_init(convolution(width, channels * design.fold**2))
    assert last.bias is not None
    nn.init.constant_(last.bias, bias)
    return nn.Sequential(*conv_stack([inputs, *[width] * design.depth], activation), last, nn.PixelShuffle(design.fold))


def _upsample_and_join(smaller: Tensor, *skips: Tensor) -> Tensor:
    return torch.cat([functional.interpolate(smaller, scale_factor=2), *skips], dim=1)

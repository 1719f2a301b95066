"""The coarse and the fine network (Hörmann, section 4.4.2). Figure 4.8 is followed as far as the text describes it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.nets.completion.aids import PositionalEmbedding, roughness, seamless
from faceproof.nets.completion.blocks import (
    LEAKY,
    Activation,
    CrossAttention,
    MultiScaleFusion,
    SelfAttention,
    convolution,
    quiet,
    reconstructed,
    stack,
)

_RARELY_COVERED = -2.5  # the mask's logit at the start


@dataclass(frozen=True)
class Design:
    """The defaults are the thesis's."""

    width: int = 64
    mask_width: int = 64
    fine_width: int = 64
    depth: int = 3  # convolutions at each size of a decoder
    fold: int = 1  # so many pixels a side become channels, which spares the work at full size
    self_attention: bool = True
    cross_attention: bool = True
    residual: bool = False  # the fine network learns a change to the coarse picture
    mirror: bool = False  # the fine network also sees the mask, and the mirror image of both
    aids: bool = False  # the coarse network sees the roughness and ends seamless; the fine one knows its places


@dataclass(frozen=True, eq=False)
class Filling:
    """Pictures (B, 3, S, S) before the reconstruction block, and the mask's logits (B, 1, S, S)."""

    coarse: Tensor
    fine: Tensor | None
    logits: Tensor

    @property
    def last(self) -> Tensor:
        return self.coarse if self.fine is None else self.fine


class Generator(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.coarse, self.fine, self._multiple = Coarse(design), Fine(design), 4 * design.fold

    def forward(self, occluded: Tensor, *, refine: bool = True) -> Filling:
        side = occluded.shape[-1]
        before, odd = divmod(-side % self._multiple, 2)
        padded = functional.pad(occluded, (before, before + odd) * 2, mode="replicate")
        coarse, logits, latent = self.coarse(padded)
        coarse, mask = _clipped(coarse), logits.sigmoid()
        fine = _clipped(self.fine(reconstructed(padded, coarse, mask), mask, latent)) if refine else None
        whole = (..., *[slice(before, before + side)] * 2)
        return Filling(coarse[whole], None if fine is None else fine[whole], logits[whole])


class Coarse(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        width, self._aids = design.width, design.aids
        self.encoder = _Encoder(3 + design.aids, width, design.fold, LEAKY)
        self.middle = nn.Sequential(MultiScaleFusion(4 * width), stack([4 * width] * 2, LEAKY))
        self.halves, self.ends = nn.ModuleList(), nn.ModuleList()
        for own, channels in ((width, 3), (design.mask_width, 1)):
            self.halves.append(stack([6 * width, *[2 * own] * design.depth], nn.ReLU))
            self.ends.append(_end(2 * own + width, own, channels, design, nn.ReLU))
        nn.init.constant_(self.ends[1][-2].bias, _RARELY_COVERED)

    def forward(self, occluded: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The picture, the mask's logits, and the latent features at a quarter of the size."""
        full, half, quarter = self.encoder(
            torch.cat([occluded, roughness(occluded)], dim=1) if self._aids else occluded
        )
        latent = self.middle(quarter)
        shared = _joined(latent, half)
        picture, logits = (end(_joined(first(shared), full)) for first, end in zip(self.halves, self.ends, strict=True))
        return seamless(occluded, picture, logits.sigmoid()) if self._aids else picture, logits, latent


class Fine(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        width, self._residual, self._mirror = design.fine_width, design.residual, design.mirror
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
            stack([(6 + design.cross_attention) * width, 2 * width], nn.ELU),
            MultiScaleFusion(2 * width),
            stack([2 * width] * design.depth, nn.ELU),
        )
        self.end = _end(3 * width, width, 3, design, nn.ELU)

    def forward(self, coarse: Tensor, mask: Tensor, latent: Tensor) -> Tensor:
        seen = torch.cat([coarse, mask, coarse.flip(-1), mask.flip(-1)], dim=1) if self._mirror else coarse
        full, half, quarter = self.encoder(seen)
        beside = [half]
        if self.cross_attention and self.textures:
            small = functional.max_pool2d(mask, mask.shape[-1] // half.shape[-1])
            beside.append(self.textures(self.cross_attention(half, small)))
        x = self.half_size(_joined(self.whole_face(torch.cat([self.places(quarter), latent], dim=1)), *beside))
        picture = self.end(_joined(x, full))
        return coarse + picture if self._residual else picture


class _Encoder(nn.Module):
    def __init__(self, channels: int, width: int, fold: int, activation: Activation) -> None:
        super().__init__()
        self._fold = fold
        self.levels = nn.ModuleList([stack([channels * fold**2, width, width], activation)])
        self.levels.extend(stack([by * width, 2 * by * width, 2 * by * width], activation, stride=2) for by in (1, 2))

    def forward(self, picture: Tensor) -> list[Tensor]:
        maps = [functional.pixel_unshuffle(picture, self._fold)]
        for level in self.levels:
            maps.append(level(maps[-1]))
        return maps[1:]


def _end(inputs: int, width: int, channels: int, design: Design, activation: Activation) -> nn.Sequential:
    last = quiet(convolution(width, channels * design.fold**2))
    return nn.Sequential(*stack([inputs, *[width] * design.depth], activation), last, nn.PixelShuffle(design.fold))


def _joined(small: Tensor, *beside: Tensor) -> Tensor:
    return torch.cat([functional.interpolate(small, scale_factor=2), *beside], dim=1)


def _clipped(picture: Tensor) -> Tensor:
    return picture.clamp(-1, 1)

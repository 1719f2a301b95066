"""The permutation-invariant U-Net (Hörmann, section 6.2), with the remedies of section 6.6 as switches."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.nets.completion.blocks import convolution, quiet

Pooling = Literal["max", "mean", "relevance"]

_SHARPNESS = 4  # one good frame must be able to outweigh dozens
_SMALL = 0.25


@dataclass(frozen=True)
class Design:
    widths: tuple[int, ...] = (32, 64, 128, 256, 512)  # at each size, from the largest
    fold: int = 1  # so many pixels a side become channels
    pooling: Pooling = "max"
    dropped_skips: int = 0  # at the largest sizes
    blend: bool = False  # draw only a change to the frames' weighted mean
    head_width: int = 32
    head_depth: int = 0
    ordered: int = 0  # DAN: so many frames as the channels of one branch


class Pool(nn.Module):
    """Over the branches: from (B * N, C, H, W) to (B, C, H, W)."""

    def __init__(self, kind: Pooling, channels: int) -> None:
        super().__init__()
        self._is_max = kind == "max"
        self.relevance = quiet(convolution(channels, 1, 1)) if kind == "relevance" else None

    def forward(self, x: Tensor, clips: int) -> Tensor:
        if self.relevance is not None:
            return weighted_mean(x, self.relevance(x), clips)
        branches = _by_clip(x, clips)
        return (branches.amax(dim=1) if self._is_max else branches.mean(dim=1)).permute(0, 3, 1, 2)


class GlobalConcatenation(nn.Module):
    """Eq. 6.8 and the 1×1 convolution after it, which is linear: so the pooled half is convolved only once."""

    def __init__(self, channels: int, pooling: Pooling, *, skip: bool = False) -> None:
        super().__init__()
        self.pool = Pool(pooling, channels)
        self.own, self.shared = convolution(channels * (1 + skip), channels, 1), convolution(channels, channels, 1)
        self.own.weight.data *= 0.7
        self.shared.weight.data *= 0.3

    def forward(self, x: Tensor, clips: int, skip: Tensor | None = None) -> Tensor:
        own, shared = self.own(x if skip is None else torch.cat([x, skip], dim=1)), self.shared(self.pool(x, clips))
        if clips > 1:
            shared = shared.repeat_interleave(len(x) // clips, dim=0)
        return functional.elu(own + shared)


class Pifan(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design, widths, pixels = design, design.widths, 3 * design.fold**2
        steps = list(pairwise(widths))
        self.stem = convolution(pixels * (design.ordered or 1), widths[0])
        self.before_down = nn.ModuleList(GlobalConcatenation(width, design.pooling) for width in widths[:-1])
        self.down = nn.ModuleList(convolution(*step, stride=2) for step in steps)
        self.up = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 4, 2, 1) for narrow, wide in steps)
        self.after_up = nn.ModuleList(
            GlobalConcatenation(width, design.pooling, skip=at >= design.dropped_skips)
            for at, width in enumerate(widths[:-1])
        )
        self.pool = Pool(design.pooling, widths[0])
        self.shares = quiet(convolution(widths[0], 1, 1)) if design.blend else None
        self.gather = convolution(widths[0] + pixels * design.blend, design.head_width)
        self.head = nn.ModuleList(
            quiet(convolution(design.head_width, design.head_width)) for _ in range(design.head_depth)
        )
        self.draw = quiet(convolution(design.head_width, pixels))

    def forward(self, frames: Tensor) -> Tensor:
        """From clips (B, N, 3, S, S) to faces (B, 3, S, S), both from -1 to 1."""
        design, clips = self.design, len(frames)
        if design.ordered:  # as in table 6.1, frames are repeated until there are enough
            places = torch.arange(design.ordered, device=frames.device) * frames.shape[1] // design.ordered
            frames = frames.index_select(1, places).flatten(1, 2)[:, None]
        folded = functional.pixel_unshuffle(frames.flatten(0, 1), design.fold).contiguous(
            memory_format=torch.channels_last
        )
        x, skips = functional.elu(self.stem(folded)), []
        for merge, down in zip(self.before_down, self.down, strict=True):
            skips.append(merge(x, clips))
            x = functional.elu(down(skips[-1]))
        for at, skip in reversed(list(enumerate(skips))):
            x = functional.elu(self.up[at](x))[..., : skip.shape[2], : skip.shape[3]]
            x = self.after_up[at](x, clips, skip if at >= design.dropped_skips else None)
        blend = None if self.shares is None else weighted_mean(folded, _SHARPNESS * self.shares(x).float(), clips)
        x = self.pool(x, clips)
        x = functional.elu(self.gather(x if blend is None else torch.cat([x, blend.to(x.dtype)], dim=1)))
        for layer in self.head:
            x = x + functional.elu(layer(x))
        drawn = self.draw(x).float()
        return functional.pixel_shuffle(drawn if blend is None else blend + _SMALL * drawn, design.fold)


def weighted_mean(x: Tensor, logits: Tensor, clips: int) -> Tensor:
    """Eq. 6.6 at each place: branches (B * N, C, H, W) by the softmax of their logits (B * N, 1, H, W)."""
    return (_by_clip(x, clips) * _by_clip(logits, clips).softmax(dim=1)).sum(dim=1).permute(0, 3, 1, 2)


def _by_clip(x: Tensor, clips: int) -> Tensor:
    """(B, N, H, W, C), which is how the branches lie in memory."""
    return x.permute(0, 2, 3, 1).unflatten(0, (clips, -1))

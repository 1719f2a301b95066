"""The permutation-invariant U-Net (Hörmann, section 6.2), with the remedies of section 6.6 as switches."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.nets.completion.blocks import convolution, small_init

Pooling = Literal["max", "mean", "relevance"]

_SHARPNESS = 4  # One good frame must be able to outweigh dozens.
_RESIDUAL_SCALE = 0.25


@dataclass(frozen=True)
class PifanConfig:
    """The network's settings. The defaults are the thesis's."""

    widths: tuple[int, ...] = (32, 64, 128, 256, 512)  # the channels at each resolution, from the highest
    fold: int = 1  # Squares of this many pixels a side become channels (pixel unshuffle).
    pooling: Pooling = "max"
    dropped_skips: int = 0  # This many of the highest resolutions have no skip connection.
    blend: bool = False  # The network predicts only a residual to the frames' weighted mean.
    head_width: int = 32
    head_depth: int = 0
    ordered: int = 0  # As in DAN, this many frames are stacked as the channels of one branch.


class BranchPool(nn.Module):
    """Pools the N branches of each clip, from (B * N, C, H, W) to (B, C, H, W)."""

    def __init__(self, kind: Pooling, channels: int) -> None:
        super().__init__()
        self._is_max = kind == "max"
        self.relevance = small_init(convolution(channels, 1, 1)) if kind == "relevance" else None

    def forward(self, x: Tensor, clips: int) -> Tensor:
        if self.relevance is not None:
            return weighted_mean(x, self.relevance(x), clips)
        branches = _by_clip(x, clips)
        return (branches.amax(dim=1) if self._is_max else branches.mean(dim=1)).permute(0, 3, 1, 2)


class GlobalConcatenation(nn.Module):
    """Eq. 6.8 and the 1×1 convolution after it, which is linear, so the pooled half is convolved only once."""

    def __init__(self, channels: int, pooling: Pooling, *, skip: bool = False) -> None:
        super().__init__()
        self.pool = BranchPool(pooling, channels)
        self.own = convolution(2 * channels if skip else channels, channels, 1)
        self.shared = convolution(channels, channels, 1)
        self.own.weight.data *= 0.7
        self.shared.weight.data *= 0.3

    def forward(self, x: Tensor, clips: int, skip: Tensor | None = None) -> Tensor:
        per_branch = self.own(x if skip is None else torch.cat([x, skip], dim=1))
        shared = self.shared(self.pool(x, clips))
        if clips > 1:
            shared = shared.repeat_interleave(len(x) // clips, dim=0)
        return functional.elu(per_branch + shared)


class Pifan(nn.Module):
    def __init__(self, design: PifanConfig) -> None:
        super().__init__()
        self.design = design
        widths = design.widths
        pixels = 3 * design.fold**2
        steps = list(pairwise(widths))
        self.stem = convolution(pixels * (design.ordered or 1), widths[0])
        self.before_down = nn.ModuleList(GlobalConcatenation(width, design.pooling) for width in widths[:-1])
        self.down = nn.ModuleList(convolution(*step, stride=2) for step in steps)
        self.up = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 4, 2, 1) for narrow, wide in steps)
        self.after_up = nn.ModuleList(
            GlobalConcatenation(width, design.pooling, skip=level >= design.dropped_skips)
            for level, width in enumerate(widths[:-1])
        )
        self.pool = BranchPool(design.pooling, widths[0])
        self.shares = small_init(convolution(widths[0], 1, 1)) if design.blend else None
        self.gather = convolution(widths[0] + pixels if design.blend else widths[0], design.head_width)
        self.head = nn.ModuleList(
            small_init(convolution(design.head_width, design.head_width)) for _ in range(design.head_depth)
        )
        self.draw = small_init(convolution(design.head_width, pixels))

    def forward(self, frames: Tensor) -> Tensor:
        """Turn clips (B, N, 3, S, S) into faces (B, 3, S, S). Both have values from -1 to 1."""
        design = self.design
        clips = len(frames)
        if design.ordered:  # As in table 6.1, frames are repeated until there are enough.
            indices = torch.arange(design.ordered, device=frames.device) * frames.shape[1] // design.ordered
            frames = frames.index_select(1, indices).flatten(1, 2)[:, None]
        folded = functional.pixel_unshuffle(frames.flatten(0, 1), design.fold)
        folded = folded.contiguous(memory_format=torch.channels_last)
        x = functional.elu(self.stem(folded))
        skips = []
        for merge, down in zip(self.before_down, self.down, strict=True):
            skips.append(merge(x, clips))
            x = functional.elu(down(skips[-1]))
        for level, skip in reversed(list(enumerate(skips))):
            x = functional.elu(self.up[level](x))[..., : skip.shape[2], : skip.shape[3]]
            x = self.after_up[level](x, clips, skip if level >= design.dropped_skips else None)
        blend = None if self.shares is None else weighted_mean(folded, _SHARPNESS * self.shares(x).float(), clips)
        x = self.pool(x, clips)
        x = functional.elu(self.gather(x if blend is None else torch.cat([x, blend.to(x.dtype)], dim=1)))
        for layer in self.head:
            x = x + functional.elu(layer(x))
        output = self.draw(x).float()
        return functional.pixel_shuffle(output if blend is None else blend + _RESIDUAL_SCALE * output, design.fold)


def weighted_mean(x: Tensor, logits: Tensor, clips: int) -> Tensor:
    """Average branches (B * N, C, H, W), weighted by the softmax of their logits (B * N, 1, H, W) (eq. 6.6)."""
    return (_by_clip(x, clips) * _by_clip(logits, clips).softmax(dim=1)).sum(dim=1).permute(0, 3, 1, 2)


def _by_clip(x: Tensor, clips: int) -> Tensor:
    """Return a view (B, N, H, W, C), which is how the branches lie in memory."""
    return x.permute(0, 2, 3, 1).unflatten(0, (clips, -1))

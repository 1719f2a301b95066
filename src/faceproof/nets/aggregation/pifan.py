"""The permutation-invariant U-Net (Hörmann, section 6.2), with the remedies of section 6.6 as switches."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from faceproof.nets.completion.blocks import convolution, small_init
from faceproof.nets.configs import PifanConfig, Pooling

_SHARPNESS = 4  # One good frame must be able to outweigh dozens.
_RESIDUAL_SCALE = 0.25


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
    """Fuses any number of frames. An `ordered` network repeats or drops some, to have `stacked_frames`."""

    def __init__(self, config: PifanConfig, stacked_frames: int = 1) -> None:
        super().__init__()
        self._config = config
        self._stacked = stacked_frames if config.ordered else 1
        widths = config.widths
        pixels = 3 * config.fold**2
        steps = list(pairwise(widths))
        self.stem = convolution(pixels * self._stacked, widths[0])
        self.before_down = nn.ModuleList(GlobalConcatenation(width, config.pooling) for width in widths[:-1])
        self.down = nn.ModuleList(convolution(*step, stride=2) for step in steps)
        self.up = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 4, 2, 1) for narrow, wide in steps)
        self.after_up = nn.ModuleList(
            GlobalConcatenation(width, config.pooling, skip=level >= config.dropped_skips)
            for level, width in enumerate(widths[:-1])
        )
        self.pool = BranchPool(config.pooling, widths[0])
        self.shares = small_init(convolution(widths[0], 1, 1)) if config.blend else None
        self.gather = convolution(widths[0] + pixels if config.blend else widths[0], config.head_width)
        self.head = nn.ModuleList(
            small_init(convolution(config.head_width, config.head_width)) for _ in range(config.head_depth)
        )
        self.draw = small_init(convolution(config.head_width, pixels))

    def forward(self, frames: Tensor) -> Tensor:
        """Turn clips (B, N, 3, S, S) into faces (B, 3, S, S). Both have values from -1 to 1."""
        config = self._config
        clips = len(frames)
        if config.ordered:  # As in table 6.1, frames are repeated until there are enough.
            indices = torch.arange(self._stacked, device=frames.device) * frames.shape[1] // self._stacked
            frames = frames.index_select(1, indices).flatten(1, 2)[:, None]
        folded = functional.pixel_unshuffle(frames.flatten(0, 1), config.fold)
        folded = folded.contiguous(memory_format=torch.channels_last)
        x = functional.elu(self.stem(folded))
        skips = []
        for merge, down in zip(self.before_down, self.down, strict=True):
            skips.append(merge(x, clips))
            x = functional.elu(down(skips[-1]))
        for level, skip in reversed(list(enumerate(skips))):
            x = functional.elu(self.up[level](x))[..., : skip.shape[2], : skip.shape[3]]
            x = self.after_up[level](x, clips, skip if level >= config.dropped_skips else None)
        blend = None if self.shares is None else weighted_mean(folded, _SHARPNESS * self.shares(x).float(), clips)
        x = self.pool(x, clips)
        x = functional.elu(self.gather(x if blend is None else torch.cat([x, blend.to(x.dtype)], dim=1)))
        for layer in self.head:
            x = x + functional.elu(layer(x))
        output = self.draw(x).float()
        return functional.pixel_shuffle(output if blend is None else blend + _RESIDUAL_SCALE * output, config.fold)


def weighted_mean(x: Tensor, logits: Tensor, clips: int) -> Tensor:
    """Average branches (B * N, C, H, W), weighted by the softmax of their logits (B * N, 1, H, W) (eq. 6.6)."""
    return (_by_clip(x, clips) * _by_clip(logits, clips).softmax(dim=1)).sum(dim=1).permute(0, 3, 1, 2)


def _by_clip(x: Tensor, clips: int) -> Tensor:
    """Return a view (B, N, H, W, C), which is how the branches lie in memory."""
    return x.permute(0, 2, 3, 1).unflatten(0, (clips, -1))

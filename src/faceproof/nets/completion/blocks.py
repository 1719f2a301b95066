"""The blocks of Hörmann's section 4.4.1."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

Activation = Callable[[], nn.Module]
LEAKY: Activation = partial(nn.LeakyReLU, 0.2)

_DILATIONS = (1, 2, 4, 8)
_SHARPNESS = 10  # This scales the softmax that stands in for the argmax in the backward pass.
_OCCLUSION_PENALTY = 4  # No two similarities differ by this much.


def reconstructed(occluded: Tensor, filled: Tensor, mask: Tensor) -> Tensor:
    """Take `filled` where the mask (B, 1, H, W) is 1, and `occluded` where it is 0 (eq. 4.3)."""
    return (1 - mask) * occluded + mask * filled


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    """Without normalisation, only He's initialisation carries a signal through twenty layers."""
    layer = nn.Conv2d(inputs, outputs, size, stride, dilation * (size // 2), dilation)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    nn.init.zeros_(layer.get_parameter("bias"))
    return layer


def small_init(layer: nn.Conv2d) -> nn.Conv2d:
    """Shrink the weights of a branch's or a network's last layer, whose output should start near 0."""
    layer.weight.data *= 0.1
    return layer


def conv_stack(widths: list[int], activation: Activation, stride: int = 1) -> nn.Sequential:
    """Chain 3×3 convolutions from each width to the next, of which the first has the stride."""
    layers = [convolution(*pair, stride=stride if index == 0 else 1) for index, pair in enumerate(pairwise(widths))]
    return nn.Sequential(*(part for layer in layers for part in (layer, activation())))


class MultiScaleFusion(nn.Module):
    """Hui et al.'s dense multi-scale fusion block: four dilations, summed up one by one."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        part = channels // len(_DILATIONS)
        self.reduce = conv_stack([channels, part], LEAKY)
        dilated = [convolution(part, part, dilation=dilation) for dilation in _DILATIONS]
        self.dilated = nn.ModuleList(nn.Sequential(layer, LEAKY()) for layer in dilated)
        self.dense = nn.ModuleList([nn.Identity(), *(conv_stack([part, part], LEAKY) for _ in _DILATIONS[1:])])
        self.fuse = nn.Sequential(small_init(convolution(part * len(_DILATIONS), channels, 1)), LEAKY())

    def forward(self, x: Tensor) -> Tensor:
        reduced = self.reduce(x)
        sums = accumulate(branch(reduced) for branch in self.dilated)
        return x + self.fuse(torch.cat([layer(total) for layer, total in zip(self.dense, sums, strict=True)], dim=1))


class SelfAttention(nn.Module):
    """Eq. 4.6 and 4.7: each position attends to all others."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = nn.Conv2d(channels, channels // 8, 1, bias=False)
        self.key = nn.Conv2d(channels, channels // 8, 1, bias=False)
        self.value = nn.Conv2d(channels, channels // 2, 1, bias=False)
        self.restore = small_init(convolution(channels // 2, channels, 1))

    def forward(self, x: Tensor) -> Tensor:
        keys, values = (functional.max_pool2d(layer(x), 2).flatten(2) for layer in (self.key, self.value))
        attention = (self.query(x).flatten(2).mT @ keys).softmax(dim=-1)  # (B, HW, HW / 4)
        return x + self.restore((values @ attention.mT).unflatten(2, x.shape[2:]))


class CrossAttention(nn.Module):
    """Eq. 4.8 and 4.9: replaces each occluded 2×2 patch by the most similar visible one, in half the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Conv2d(channels, channels // 2, 1) for _ in range(3))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """The mask (B, 1, H, W) has the size of `x`."""
        values = self.value(x)
        similarity = self.similarity(x, mask)
        sources = _patches(values, 1)
        best = similarity.argmax(dim=-1)
        copied = sources.gather(2, best[:, None].expand(-1, sources.shape[1], -1))
        if self.training:  # An argmax would give the queries and keys no gradient.
            blended = sources.detach() @ (similarity * _SHARPNESS).softmax(dim=-1).mT
            copied = copied + (blended - blended.detach())
        patches = copied.unflatten(2, (x.shape[2] // 2, x.shape[3] // 2))
        return reconstructed(values, functional.pixel_shuffle(patches, 2), mask)

    def similarity(self, x: Tensor, mask: Tensor) -> Tensor:
        """Compare each patch of the grid with every patch, (B, HW / 4, (H - 1)(W - 1)). Occluded ones score lowest."""
        queries = _patches(functional.normalize(self.query(x), dim=1), 2) / 2
        keys = functional.normalize(_patches(self.key(x) * (1 - mask), 1), dim=1)
        return queries.mT @ keys - _OCCLUSION_PENALTY * (functional.max_pool2d(mask, 2, 1) > 0.5).flatten(2)


def _patches(x: Tensor, stride: int) -> Tensor:
    """Return the 2×2 patches (B, 4C, N), ordered as by `pixel_unshuffle`. Slices export better than `unfold`."""
    height, width = x.shape[2:]
    corners = [x[:, :, i : height - 1 + i : stride, j : width - 1 + j : stride] for i in (0, 1) for j in (0, 1)]
    return torch.stack(corners, dim=2).flatten(1, 2).flatten(2)

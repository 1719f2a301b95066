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
_SHARPNESS = 10  # of the softmax that stands in for the argmax when gradients pass
_NEVER = 4  # more than any two similarities differ


def reconstructed(occluded: Tensor, filled: Tensor, mask: Tensor) -> Tensor:
    """Eq. 4.3: only what the mask (B, 1, H, W) marks may change."""
    return (1 - mask) * occluded + mask * filled


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    """Without normalisation, only He's initialisation carries a signal through twenty layers."""
    layer = nn.Conv2d(inputs, outputs, size, stride, dilation * (size // 2), dilation)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    nn.init.zeros_(layer.bias)
    return layer


def quiet(layer: nn.Conv2d) -> nn.Conv2d:
    """For the end of a branch or a network, which should start near 0."""
    layer.weight.data *= 0.1
    return layer


def stack(widths: list[int], activation: Activation, stride: int = 1) -> nn.Sequential:
    """3×3 convolutions from each width to the next, of which the first has the stride."""
    layers = [convolution(*pair, stride=1 if at else stride) for at, pair in enumerate(pairwise(widths))]
    return nn.Sequential(*(part for layer in layers for part in (layer, activation())))


class MultiScaleFusion(nn.Module):
    """Hui et al.'s dense multi-scale fusion block: four dilations, summed up one by one."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        part = channels // len(_DILATIONS)
        self.reduce = stack([channels, part], LEAKY)
        self.dilated = nn.ModuleList(nn.Sequential(convolution(part, part, dilation=by), LEAKY()) for by in _DILATIONS)
        self.dense = nn.ModuleList([nn.Identity(), *(stack([part, part], LEAKY) for _ in _DILATIONS[1:])])
        self.fuse = nn.Sequential(quiet(convolution(part * len(_DILATIONS), channels, 1)), LEAKY())

    def forward(self, x: Tensor) -> Tensor:
        reduced = self.reduce(x)
        sums = accumulate(branch(reduced) for branch in self.dilated)
        return x + self.fuse(torch.cat([layer(one) for layer, one in zip(self.dense, sums, strict=True)], dim=1))


class SelfAttention(nn.Module):
    """Eq. 4.6 and 4.7: each place may take from all others."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Conv2d(channels, channels // by, 1, bias=False) for by in (8, 8, 2))
        self.restore = quiet(convolution(channels // 2, channels, 1))

    def forward(self, x: Tensor) -> Tensor:
        keys, values = (functional.max_pool2d(layer(x), 2).flatten(2) for layer in (self.key, self.value))
        attention = (self.query(x).flatten(2).mT @ keys).softmax(dim=-1)  # (B, HW, HW / 4)
        return x + self.restore((values @ attention.mT).unflatten(2, x.shape[2:]))


class CrossAttention(nn.Module):
    """Eq. 4.8 and 4.9: each covered patch of 2×2 is replaced by the most similar visible one, in half the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Conv2d(channels, channels // 2, 1) for _ in range(3))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """The mask (B, 1, H, W) has the size of `x`."""
        values, similarity = self.value(x), self.similarity(x, mask)
        sources, best = _patches(values, 1), similarity.argmax(dim=-1)
        copied = sources.gather(2, best[:, None].expand(-1, sources.shape[1], -1))
        if self.training:  # an argmax would give the queries and keys no gradient
            blended = sources.detach() @ (similarity * _SHARPNESS).softmax(dim=-1).mT
            copied = copied + (blended - blended.detach())
        patches = copied.unflatten(2, (x.shape[2] // 2, x.shape[3] // 2))
        return reconstructed(values, functional.pixel_shuffle(patches, 2), mask)

    def similarity(self, x: Tensor, mask: Tensor) -> Tensor:
        """(B, HW / 4, (H - 1)(W - 1)): of each patch of the grid to every patch. One that is partly covered loses."""
        queries = _patches(functional.normalize(self.query(x), dim=1), 2) / 2
        keys = functional.normalize(_patches(self.key(x) * (1 - mask), 1), dim=1)
        return queries.mT @ keys - _NEVER * (functional.max_pool2d(mask, 2, 1) > 0.5).flatten(2)


def _patches(x: Tensor, stride: int) -> Tensor:
    """(B, 4C, N), in the order of `pixel_unshuffle`. Slices export more plainly than `unfold` does."""
    height, width = x.shape[2:]
    corners = [x[:, :, y : height - 1 + y : stride, at : width - 1 + at : stride] for y in (0, 1) for at in (0, 1)]
    return torch.stack(corners, dim=2).flatten(1, 2).flatten(2)

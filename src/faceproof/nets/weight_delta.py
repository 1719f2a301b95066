"""A pretrained weight plus a learnt change, in units in which one learning rate suits every layer."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_DAMPING = 0.03  # This share of the inputs' mean variance is added to each variance.
_MAX_PATCHES = 20_000


class WeightDelta(nn.Module):
    """Returns the original weight plus a change that is relative to the weight's magnitude.

    Exporters fold normalisation into the weights, whose magnitudes then differ a thousandfold between layers and
    between channels.
    """

    original: Tensor
    size: Tensor  # the root mean square of the weight, or of each of a kernel's filters
    across: Tensor  # whitens across the input channels, or across a matrix's inputs
    within: Tensor  # whitens across the kernel's taps

    def __init__(self, values: Tensor) -> None:
        super().__init__()
        size = values.square().mean().sqrt().clamp(min=1e-2 if values.ndim < 2 else 1e-6)
        if values.ndim == 4 and values[0].numel() > 1:
            size = values.square().mean((1, 2, 3), keepdim=True).sqrt().clamp(min=size / 10)
        self.register_buffer("original", values, persistent=False)
        self.register_buffer("size", size, persistent=False)
        self.change = nn.Parameter(torch.zeros_like(values))
        self._is_whitened = False
        self._input_axis: int | None = None  # Only a whitened matrix has one.

    def whiten(self, inputs: Tensor) -> None:
        """Let a convolution's kernel change as if its inputs (B, C, H, W) were uncorrelated.

        Without normalisation, a layer's inputs share a large mean, and neighbours are alike. A plain step then
        mostly shifts the output, and the rate must be so low that little else is learnt.
        """
        _, channels, height, width = self.original.shape
        patches = functional.unfold(inputs, (height, width), padding=(height // 2, width // 2), stride=2)
        patches = patches.mT.reshape(-1, channels, height * width)
        patches = patches[:: len(patches) // _MAX_PATCHES + 1]
        across = _inverse_root(patches.mT.flatten(0, 1))
        self.register_buffer("across", across)
        self.register_buffer("within", _inverse_root((across @ patches).flatten(0, 1)))
        self._is_whitened = True

    def whiten_linear(self, inputs: Tensor, axis: int) -> None:
        """Let a matrix change as if its inputs (..., C) were uncorrelated. Its `axis` is the one of length C."""
        rows = inputs.reshape(-1, inputs.shape[-1])
        self.register_buffer("across", _inverse_root(rows[:: len(rows) // _MAX_PATCHES + 1].float()))
        self._input_axis = axis

    def forward(self) -> Tensor:
        change: Tensor = self.change
        if self._is_whitened:
            taps = change.permute(0, 2, 3, 1)  # This is the order in memory.
            change = (self.within @ (taps @ self.across).flatten(1, 2)).view(taps.shape).permute(0, 3, 1, 2)
        elif self._input_axis is not None:
            change = self.across @ change if self._input_axis == 0 else change @ self.across
        return torch.addcmul(self.original, change, self.size)


def _inverse_root(rows: Tensor) -> Tensor:
    """Return the inverse square root of the rows' second moments, scaled to a mean square of 1."""
    variances, axes = torch.linalg.eigh((rows.T @ rows).double())
    scales = (variances.clamp(min=0) + _DAMPING * variances.mean() + 1e-12).rsqrt()
    return (axes * (scales / scales.square().mean().sqrt()) @ axes.T).float()

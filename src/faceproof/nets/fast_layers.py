"""Two layers whose own gradients PyTorch computes slowly on a CPU, where they took half of a MobileFaceNet's time."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_LARGEST_FAST_KERNEL = 5


def prelu(x: Tensor, slope: Tensor) -> Tensor:
    """Apply PReLU to `x` (B, C, ...), with one slope or with one for each channel."""
    slope = slope.flatten().to(x.dtype)
    return _VectorisedPRelu.apply(x, slope) if x.is_cpu and x.ndim > 1 else functional.prelu(x, slope)


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: Sequence[int],
    padding: Sequence[int],
    dilations: Sequence[int],
    groups: int,
) -> Tensor:
    """Convolve as PyTorch does. In bf16, a strided or large grouped kernel's gradient is faster by way of float32."""
    settings = (strides, padding, dilations, groups)
    is_slow = groups > 1 and ((max(strides) > 1 and x.requires_grad) or max(weight.shape[2:]) > _LARGEST_FAST_KERNEL)
    if not (is_slow and x.is_cpu and torch.is_autocast_enabled("cpu")):
        return functional.conv2d(x, weight, bias, *settings)
    with torch.autocast("cpu", enabled=False):
        result = functional.conv2d(x.float(), weight.float(), None if bias is None else bias.float(), *settings)
    return result.to(torch.get_autocast_dtype("cpu"))


class _VectorisedPRelu(torch.autograd.Function):
    """PyTorch's own backward pass goes element by element, and this one is made of operations that use SIMD."""

    @staticmethod
    def forward(context: Any, x: Tensor, slope: Tensor) -> Tensor:
        context.save_for_backward(x, slope)
        return functional.prelu(x, slope)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        x, slope = context.saved_tensors
        gradient = gradient.to(x.dtype)
        slopes = slope.view(-1, *[1] * (x.ndim - 2))
        for_x = torch.ops.aten.threshold_backward(gradient, x, 0).lerp_(gradient, slopes)
        if not context.needs_input_grad[1]:
            return for_x, None
        return for_x, x.clamp(max=0).mul_(gradient).sum_to_size(slopes.shape).flatten()

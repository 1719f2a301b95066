"""ONNX's Resize and Upsample. PyTorch's `interpolate` lacks most of their rules for coordinates, and channels last."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

# Each maps positions in the result to positions in the input, given the scale and the old and new length.
COORDINATES: dict[bytes, Callable[[Tensor, float, int, int], Tensor]] = {
    b"align_corners": lambda at, scale, old, new: at * (old - 1) / max(new - 1, 1),
    b"asymmetric": lambda at, scale, old, new: at / scale,
    b"half_pixel": lambda at, scale, old, new: (at + 0.5) / scale - 0.5,
    b"pytorch_half_pixel": lambda at, scale, old, new: (at + 0.5) / scale - 0.5 if new > 1 else at,
    b"tf_half_pixel_for_nn": lambda at, scale, old, new: (at + 0.5) / scale,
}
ROUNDINGS: dict[bytes, Callable[[Tensor], Tensor]] = {
    b"ceil": torch.ceil,
    b"floor": torch.floor,
    b"round_prefer_ceil": lambda at: (at + 0.5).floor(),
    b"round_prefer_floor": lambda at: (at - 0.5).ceil(),
}


def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    mode: bytes = b"nearest",
    coordinate_transformation_mode: bytes = b"half_pixel",
    nearest_mode: bytes = b"round_prefer_floor",
    axes: Sequence[int] = (),
    antialias: int = 0,
    keep_aspect_ratio_policy: bytes = b"stretch",
    cubic_coeff_a: float = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
) -> Tensor:
    """Resize one axis after another. The parameters that are not read matter only in forms that are refused."""
    axes = axes or range(x.ndim)
    lengths = torch.tensor([x.shape[axis] for axis in axes])
    # The arithmetic is in float32, as onnxruntime's is, because rounding decides which pixel is the nearest.
    if sizes is not None and sizes.numel():
        sizes = sizes.cpu()
        scales = sizes / lengths
    elif scales is not None:
        scales = scales.float().cpu()
        sizes = (scales * lengths).long()
    else:
        raise ValueError("it has neither scales nor sizes")
    if sizes.equal(lengths):
        return x
    for axis, scale, old, new in zip(axes, scales.tolist(), lengths.tolist(), sizes.tolist(), strict=True):
        if scale == 1:
            continue
        positions = torch.arange(new, dtype=torch.float32)
        positions = COORDINATES[coordinate_transformation_mode](positions, scale, old, new).clamp(0, old - 1)
        if mode == b"nearest":
            x = x.index_select(axis, ROUNDINGS[nearest_mode](positions).long().to(x.device))
        else:
            x = _interpolate(x, axis % x.ndim, positions.to(x.device))
    return x


def upsample(x: Tensor, scales: Tensor | Sequence[float], *, mode: bytes = b"nearest") -> Tensor:
    """This is also the Resize of opset 10, whose rounding is not specified for shrinking."""
    scales = torch.as_tensor(scales)
    if mode == b"nearest" and scales.min() < 1:
        raise ValueError("shrinking to the nearest pixel is not supported before opset 11")
    return resize(x, None, scales, mode=mode, coordinate_transformation_mode=b"asymmetric", nearest_mode=b"floor")


def _interpolate(x: Tensor, axis: int, positions: Tensor) -> Tensor:
    before, after = (x.index_select(axis, index.long()) for index in (positions.floor(), positions.ceil()))
    return before.lerp(after, positions.frac().to(x.dtype).view(-1, *[1] * (x.ndim - 1 - axis)))

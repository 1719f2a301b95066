"""The ONNX operators that face recognisers' exports use, in PyTorch.

Each takes the node's inputs, and its attributes by name. Where a later opset moved an attribute to the inputs, the
parameter takes both. An attribute that has no parameter here is refused, unless it is in `UNUSED_ATTRIBUTES`.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional

Integers: TypeAlias = Tensor | Sequence[int] | None

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
# These concern training mode, further outputs, empty tensors and 8-bit floats, none of which occur here.
UNUSED_ATTRIBUTES = {"allowzero", "momentum", "saturate", "seed", "spatial", "storage_order", "training_mode"}
# PyTorch has these under the same name in lower case. They take no attributes.
_UNARY = ("Abs", "Neg", "Reciprocal", "Relu", "Round", "Sigmoid", "Sign", "Sqrt", "Tanh")
_BINARY = ("Add", "Greater", "Less", "MatMul", "Mul", "Pow", "Sub")


def _as_list(numbers: Integers) -> list[int]:
    return numbers.flatten().tolist() if isinstance(numbers, Tensor) else list(numbers or ())


def _padded(
    x: Tensor, spans: Sequence[int], strides: Sequence[int], pads: Sequence[int], auto_pad: bytes, value: float
) -> tuple[Tensor, list[int]]:
    """Return the input and the padding to give a PyTorch layer, which can only pad both sides alike."""
    if auto_pad.startswith(b"SAME"):
        sides = zip(x.shape[2:], spans, strides, strict=True)
        totals = [max(0, (math.ceil(side / stride) - 1) * stride + span - side) for side, span, stride in sides]
        less = [total // 2 for total in totals]
        more = [total - total // 2 for total in totals]
        pads = less + more if auto_pad == b"SAME_UPPER" else more + less
    if list(pads[:2]) == list(pads[2:]):
        return x, list(pads[:2])
    return functional.pad(x, (pads[1], pads[3], pads[0], pads[2]), value=value), [0, 0]


def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel_shape: Integers = None,
    strides: Sequence[int] = (1, 1),
    dilations: Sequence[int] = (1, 1),
    pads: Sequence[int] = (0, 0, 0, 0),
    auto_pad: bytes = b"",
    group: int = 1,
) -> Tensor:
    spans = [(side - 1) * dilation + 1 for side, dilation in zip(weight.shape[2:], dilations, strict=True)]
    x, padding = _padded(x, spans, strides, pads, auto_pad, 0)
    return functional.conv2d(x, weight, bias, strides, padding, dilations, group)


def _pool(
    x: Tensor,
    *,
    is_max: bool,
    kernel_shape: list[int],
    strides: Sequence[int] = (1, 1),
    dilations: Sequence[int] = (1, 1),
    pads: Sequence[int] = (0, 0, 0, 0),
    auto_pad: bytes = b"",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Tensor:
    padded, padding = _padded(x, kernel_shape, strides, pads, auto_pad, -math.inf if is_max else 0)
    if is_max:
        return functional.max_pool2d(padded, kernel_shape, list(strides), padding, list(dilations), bool(ceil_mode))
    settings = (kernel_shape, list(strides), padding, bool(ceil_mode), bool(count_include_pad))
    means = functional.avg_pool2d(padded, *settings)
    if padded is x or count_include_pad:
        return means
    inside = _padded(torch.ones_like(x[:1, :1]), kernel_shape, strides, pads, auto_pad, 0)[0]
    return means / functional.avg_pool2d(inside, *settings)


def _batch_norm(x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, var: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    """Use the stored statistics, as those of a batch of degraded faces would move the embedding space."""
    return functional.batch_norm(x, mean, var, scale, shift, False, 0, epsilon)


def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    by_channel = x.ndim > 1 and slope.ndim >= x.ndim - 1 and slope.shape[1 - x.ndim] == slope.numel()
    if by_channel or slope.numel() == 1:
        return functional.prelu(x, slope.flatten().to(x.dtype))
    return x.where(x >= 0, x * slope)


def _gemm(
    a: Tensor, b: Tensor, c: Tensor | None = None, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0
) -> Tensor:
    product = alpha * ((a.T if transA else a) @ (b.T if transB else b))
    return product if c is None else product + beta * c


def _pad(x: Tensor, pads: Integers, value: Tensor | float | None = None, *, mode: bytes = b"constant") -> Tensor:
    sizes = _as_list(pads)
    pairs = [size for axis in reversed(range(x.ndim)) for size in (sizes[axis], sizes[axis + x.ndim])]
    if mode == b"constant":
        return functional.pad(x, pairs, value=float(value or 0))
    return functional.pad(x, pairs[:4], "replicate" if mode == b"edge" else "reflect")


def _slice(x: Tensor, starts: Integers, ends: Integers, axes: Integers = None, steps: Integers = None) -> Tensor:
    count = len(_as_list(starts))
    for start, end, axis, step in zip(
        _as_list(starts), _as_list(ends), _as_list(axes) or range(count), _as_list(steps) or [1] * count, strict=True
    ):
        x = x.index_select(axis, torch.tensor(range(x.shape[axis])[start:end:step], dtype=torch.long, device=x.device))
    return x


def _reduce(
    reduction: Callable[..., Tensor], x: Tensor, axes: Integers = None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    if noop_with_empty_axes and not _as_list(axes):
        return x
    return reduction(x, dim=_as_list(axes) or list(range(x.ndim)), keepdim=bool(keepdims))


def _unsqueeze(x: Tensor, axes: Integers) -> Tensor:
    for axis in sorted(axis % (x.ndim + len(_as_list(axes))) for axis in _as_list(axes)):
        x = x.unsqueeze(axis)
    return x


def _reshape(x: Tensor, shape: Tensor) -> Tensor:
    return x.reshape([side or x.shape[axis] for axis, side in enumerate(_as_list(shape))])


def _gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x[(slice(None),) * (axis % x.ndim) + (indices,)]


def _clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    return x.clamp(-math.inf if min is None else float(min), None if max is None else float(max))


def _apply(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """PyTorch's own functions have no signature against which a node could be checked."""
    return function(*inputs)


OPERATORS: dict[str, Callable[..., Tensor]] = {
    **{name: partial(_apply, getattr(torch, name.lower())) for name in _UNARY + _BINARY},
    "AveragePool": partial(_pool, is_max=False),
    "BatchNormalization": _batch_norm,
    "Cast": lambda x, to: x.float() if to in _FLOATS else x.long(),  # Training is in float32.
    "Clip": _clip,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _conv,
    "Div": lambda a, b: a / b if a.is_floating_point() else a.div(b, rounding_mode="trunc"),
    "Dropout": lambda x, ratio=0, training_mode=None: x,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, _as_list(shape))),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": _gather,
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "HardSwish": lambda x: functional.hardswish(x),
    "Identity": lambda x: x,
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "LpNormalization": lambda x, axis=-1, p=2: functional.normalize(x, p, axis),
    "Max": lambda a, b: torch.maximum(a, b),
    "MaxPool": partial(_pool, is_max=True),
    "PRelu": _prelu,
    "Pad": _pad,
    "ReduceL2": partial(_reduce, torch.linalg.vector_norm),
    "ReduceMean": partial(_reduce, torch.mean),
    "ReduceSum": partial(_reduce, torch.sum),
    "Reshape": _reshape,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end]),
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Squeeze": lambda x, axes=None: x.squeeze(_as_list(axes)) if _as_list(axes) else x.squeeze(),
    "Transpose": lambda x, perm=None: x.permute(perm or list(reversed(range(x.ndim)))),
    "Unsqueeze": _unsqueeze,
}

"""The ONNX operators that face recognisers' exports use, in PyTorch.

Each takes the node's inputs, and its attributes by name. Where a later opset moved an attribute to the inputs, the
parameter takes both. An attribute that has no parameter here is refused, unless it is in `UNUSED_ATTRIBUTES`.
Each returns one tensor, so a Split is called once for each of its outputs.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import torch
from onnx import NodeProto, TensorProto, helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from faceproof.nets.fast_layers import conv2d, prelu
from faceproof.nets.onnx_resize import COORDINATES, ROUNDINGS, resize, upsample

Integers: TypeAlias = Tensor | Sequence[int] | None

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
# These concern training mode, further outputs, empty tensors and 8-bit floats, none of which occur here.
UNUSED_ATTRIBUTES = {"allowzero", "momentum", "saturate", "seed", "spatial", "storage_order", "training_mode"}
# PyTorch has these under the same name in lower case. They take no attributes.
_UNARY = (
    *("Abs", "Ceil", "Cos", "Erf", "Exp", "Floor", "Log", "Neg", "Reciprocal", "Relu", "Round", "Sigmoid", "Sign"),
    *("Sin", "Sqrt", "Tanh"),
)
_BINARY = ("Add", "Greater", "Less", "MatMul", "Mul", "Pow", "Sub")
# Of these attributes, only these values are supported.
CHOICES: dict[tuple[str, str], Sequence[object]] = {
    ("AveragePool", "dilations"): ([1, 1],),
    ("Gelu", "approximate"): (b"none", b"tanh"),
    ("Pad", "mode"): (b"constant", b"edge", b"reflect"),
    ("Resize", "antialias"): (0,),
    ("Resize", "coordinate_transformation_mode"): tuple(COORDINATES),
    ("Resize", "keep_aspect_ratio_policy"): (b"stretch",),
    ("Resize", "mode"): (b"nearest", b"linear"),
    ("Resize", "nearest_mode"): tuple(ROUNDINGS),
    ("Upsample", "mode"): (b"nearest", b"linear"),
}
# These read their further inputs as Python numbers or indices, for which a copy to a GPU would only cost time.
_ONE_OPERAND = frozenset(
    (
        *("CastLike", "Clip", "CumSum", "Expand", "Gather", "Pad", "Range", "Reshape", "Resize", "Slice", "Split"),
        *("SplitAt", "Squeeze", "Tile", "Unsqueeze", "Upsample"),
    )
)


def on_one_device(operator: str, inputs: list[Any]) -> list[Any]:
    """Shapes, and the masks and tables made from them, begin on the CPU. Move them once they meet a GPU's tensor."""
    devices = [x.device for x in inputs if x is not None and not x.is_cpu]
    if not devices or operator in _ONE_OPERAND or operator.startswith("Reduce"):
        return inputs
    return [x if x is None else x.to(devices[0]) for x in inputs]


def without_sequences(nodes: list[NodeProto]) -> Iterator[NodeProto]:
    """Fuse a SplitToSequence into each SequenceAt that reads it, as our own SplitAt, so that all values are tensors."""
    other_inputs = {key for node in nodes if node.op_type != "SequenceAt" for key in node.input}
    splits = {}
    for node in nodes:
        if node.op_type == "SplitToSequence" and node.output[0] not in other_inputs:
            splits[node.output[0]] = node
        elif node.op_type == "SequenceAt" and node.input[0] in splits:
            split = splits[node.input[0]]
            fused = helper.make_node("SplitAt", [split.input[0], node.input[1], *split.input[1:]], node.output)
            fused.attribute.extend(split.attribute)
            yield fused
        else:
            yield node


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
    return conv2d(x, weight, bias, strides, padding, dilations, group)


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
        return prelu(x, slope)
    return x.where(x >= 0, x * slope)


def _gemm(
    a: Tensor, b: Tensor, c: Tensor | None = None, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0
) -> Tensor:
    product = alpha * ((a.T if transA else a) @ (b.T if transB else b))
    return product if c is None else product + beta * c


def _pad(
    x: Tensor, pads: Integers, value: Tensor | float | None = None, axes: Integers = None, *, mode: bytes = b"constant"
) -> Tensor:
    sizes, padded = _as_list(pads), _as_list(axes) or range(x.ndim)
    by_axis = {axis % x.ndim: (sizes[at], sizes[at + len(padded)]) for at, axis in enumerate(padded)}
    pairs = [size for axis in reversed(range(x.ndim)) for size in by_axis.get(axis, (0, 0))]
    if mode == b"constant":
        return functional.pad(x, pairs, value=float(value or 0))
    if any(pairs[4:]):
        raise ValueError(f"{mode.decode()} padding is supported only on the last two axes")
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
    return x[(slice(None),) * (axis % x.ndim) + (indices.cpu() if x.is_cpu else indices,)]


def _clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    if not x.is_floating_point():  # Float bounds would turn a shape into floats.
        limits = torch.iinfo(x.dtype)
        return x.clamp(limits.min if min is None else int(min), None if max is None else int(max))
    return x.clamp(-math.inf if min is None else float(min), None if max is None else float(max))


def _cast(x: Tensor, *, to: int) -> Tensor:
    """Training is in float32, whatever floats the graph uses."""
    if to == TensorProto.BOOL:
        return x.bool()
    return x.float() if to in _FLOATS else x.long()


def _constant_of_shape(shape: Tensor, *, value: TensorProto | None = None) -> Tensor:
    return torch.full(_as_list(shape), 0.0 if value is None else numpy_helper.to_array(value).item())


def _cumsum(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    along = int(axis)
    sums = x.flip(along).cumsum(along).flip(along) if reverse else x.cumsum(along)
    return sums - x if exclusive else sums


def _layer_norm(
    x: Tensor, scale: Tensor, shift: Tensor | None = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    shape = x.shape[axis:]
    if scale.shape == shape and (shift is None or shift.shape == shape):
        return functional.layer_norm(x.float(), shape, scale, shift, epsilon)
    scaled = functional.layer_norm(x.float(), shape, eps=epsilon) * scale
    return scaled if shift is None else scaled + shift


def _product(x: Tensor, dim: list[int], keepdim: bool) -> Tensor:
    for axis in dim:
        x = x.prod(axis, keepdim=True)
    return x if keepdim else x.squeeze(dim)


def _softmax(x: Tensor, *, axis: int = -1, flatten: bool = False) -> Tensor:
    """Before opset 13, the softmax is over all axes from `axis` on."""
    return x.flatten(axis).softmax(-1).reshape(x.shape) if flatten else x.softmax(axis)


def _split(x: Tensor, split: Integers = None, *, axis: int = 0, num_outputs: int, part: int) -> Tensor:
    return x.split(_as_list(split) or math.ceil(x.shape[axis] / num_outputs), axis)[part]


def _split_at(x: Tensor, part: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1) -> Tensor:
    if split is None:
        return (x.split(1, axis) if keepdims else x.unbind(axis))[int(part)]
    return x.split(split.tolist(), axis)[int(part)]


def _apply(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """PyTorch's own functions have no signature against which a node could be checked."""
    return function(*inputs)


OPERATORS: dict[str, Callable[..., Tensor]] = {
    **{name: partial(_apply, getattr(torch, name.lower())) for name in _UNARY + _BINARY},
    "And": lambda a, b: a & b,
    "AveragePool": partial(_pool, is_max=False),
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "CastLike": lambda x, like: x.float() if like.is_floating_point() else x.to(like.dtype),
    "Clip": _clip,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "ConstantOfShape": _constant_of_shape,
    "Conv": _conv,
    "CumSum": _cumsum,
    "Div": lambda a, b: a / b if a.is_floating_point() else a.div(b, rounding_mode="trunc"),
    "Dropout": lambda x, ratio=0, training_mode=None: x,
    "Einsum": lambda *operands, equation: torch.einsum(equation.decode(), *operands),
    "Equal": lambda a, b: a == b,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, _as_list(shape))),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": _gather,
    "Gelu": lambda x, approximate=b"none": functional.gelu(x, approximate=approximate.decode()),
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "GlobalMaxPool": lambda x: x.amax((2, 3), keepdim=True),
    "GreaterOrEqual": lambda a, b: a >= b,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "HardSwish": lambda x: functional.hardswish(x),
    "Identity": lambda x: x,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "LessOrEqual": lambda a, b: a <= b,
    "LpNormalization": lambda x, axis=-1, p=2: functional.normalize(x, p, axis),
    "Max": lambda *operands: reduce(torch.maximum, operands),
    "MaxPool": partial(_pool, is_max=True),
    "Min": lambda *operands: reduce(torch.minimum, operands),
    "Mod": lambda a, b, fmod=0: a.fmod(b) if fmod else a.remainder(b),
    "Not": lambda x: ~x,
    "Or": lambda a, b: a | b,
    "PRelu": _prelu,
    "Pad": _pad,
    "Range": lambda start, limit, delta: torch.arange(start.item(), limit.item(), delta.item()),
    "ReduceL2": partial(_reduce, torch.linalg.vector_norm),
    "ReduceMax": partial(_reduce, torch.amax),
    "ReduceMean": partial(_reduce, torch.mean),
    "ReduceProd": partial(_reduce, _product),
    "ReduceSum": partial(_reduce, torch.sum),
    "ReduceSumSquare": lambda x, axes=None, keepdims=1, noop_with_empty_axes=0: _reduce(
        torch.sum, x.square(), axes, keepdims, noop_with_empty_axes
    ),
    "Reshape": _reshape,
    "Resize": resize,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end], dtype=torch.long),
    "Size": lambda x: torch.tensor(x.numel()),
    "Slice": _slice,
    "Softmax": _softmax,
    "Split": _split,
    "SplitAt": _split_at,
    "Squeeze": lambda x, axes=None: x.squeeze(_as_list(axes)) if _as_list(axes) else x.squeeze(),
    "Sum": lambda *operands: reduce(torch.add, operands),
    "Tile": lambda x, repeats: x.repeat(_as_list(repeats)),
    "Transpose": lambda x, perm=None: x.permute(perm or list(reversed(range(x.ndim)))),
    "Unsqueeze": _unsqueeze,
    "Upsample": upsample,
    "Where": lambda condition, a, b: torch.where(condition, a, b),
}

"""Convolutions in 8-bit integers, in the quantise and dequantise form that engines turn into integer kernels."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from faceproof.runtime.convert.graph import Graph, is_head

# Without VNNI, a processor adds pairs of products in 16 bits, which full 8-bit weights would overflow.
_WEIGHT_STEPS = 63
# Finer steps for the input make those of the kernel coarser. With 1, each channel would fill all levels.
_EQUALISATION = 0.6
_NARROWEST_SPAN = 0.02  # This is a share of the widest channel's.
_FEW_CHANNELS = 32
_DLIB_MEAN = np.array([122.782, 117.001, 104.298], np.float32) / 256


def ranges_file(name: str) -> Path:
    """Return the JSON file that tools/measure_ranges.py wrote for a network.

    It lists the least and largest input of each convolution, or null for one that stays in float32. For a 1×1
    convolution, each of the two may be a list with a number for each channel.
    """
    return Path(__file__).with_name(f"{name}_ranges.json")


def quantize_int8(name: str, source: bytes) -> bytes:
    """Quantise the convolutions of the named graph `name`, whose weights may be stored in 16 bits."""
    model = onnx.load_from_string(source)
    ranges = iter(json.loads(ranges_file(name).read_text()))
    old = model.graph
    input_type = helper.tensor_dtype_to_np_dtype(old.input[0].type.tensor_type.elem_type)
    graph = Graph(_shape(old.input[0]), input_type.type)
    # This maps each name in the old graph to a constant's array, or to the tensor's name in the new graph.
    known: dict[str, Any] = {tensor.name: numpy_helper.to_array(tensor) for tensor in old.initializer}
    known |= {old.input[0].name: graph.input, "": ""}  # An operand that is left out has an empty name.
    for node in old.node:
        operands = [known[key] for key in node.input]
        attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        if node.op_type == "Cast" and not isinstance(operands[0], str):
            known[node.output[0]] = operands[0].astype(np.float32)
            continue
        if node.op_type == "Conv" and not is_head(node) and (limits := next(ranges)):
            quantise = _by_channel if isinstance(limits[0], list) else _by_tensor
            operands = quantise(graph, limits, *operands)
        results = graph.add_several(len(node.output), node.op_type, *operands, **attributes)
        if not is_head(node) and (node.op_type == "DepthToSpace" or 1 < attributes.get("group", 1) < _FEW_CHANNELS):
            results = [_in_planes(graph, results[0])]
        known |= zip(node.output, results, strict=True)
    outputs = {old.output[0].name: (known[old.output[0].name], _shape(old.output[0]))}
    return graph.serialize(name, outputs, model.opset_import[0].version)


def _by_tensor(graph: Graph, limits: list[float], x: str, kernel: np.ndarray, *bias: np.ndarray) -> list[Any]:
    """Return a convolution's operands, with one step for all channels of its input."""
    quantised, rounded = _quantised_kernel(graph, kernel)
    if kernel.shape[1] == 3:  # The picture is shifted so that each pixel value falls on a level, and loses nothing.
        shift = _DLIB_MEAN if limits[0] == 0 else np.full(3, 1 / 255, np.float32)
        x = graph.add("Add", x, shift[:, None, None])
        bias = (bias[0] - rounded.sum(axis=(2, 3)) @ shift,)
    return [_quantised_input(graph, x, *limits), quantised, *bias]


def _by_channel(graph: Graph, limits: list[list[float]], x: str, kernel: np.ndarray, *bias: np.ndarray) -> list[Any]:
    """Return a 1×1 convolution's operands, with a step and a zero for each channel of its input.

    A MobileFaceNet's channels differ too much for one step. The convolution gets the bare levels from 0 to 255, which
    is also the fastest form, and its kernel and bias make up for that.
    """
    low, high = np.array(limits)
    spans = np.maximum(high - low, _NARROWEST_SPAN * (high - low).max())
    spans = spans**_EQUALISATION * spans.max() ** (1 - _EQUALISATION)
    steps = (spans / 255).astype(np.float32)
    zeros = np.rint((spans - high - low) / 2 / steps).clip(0, 255).astype(np.uint8)
    levels = graph.add("QuantizeLinear", x, steps, zeros, axis=1)
    quantised, rounded = _quantised_kernel(graph, kernel * steps[:, None, None])
    shifted_bias = (sum(bias) - rounded[:, :, 0, 0] @ zeros).astype(np.float32)
    return [
        graph.add("DequantizeLinear", levels, np.array(1, np.float32), np.array(0, np.uint8)),
        quantised,
        shifted_bias,
    ]


def _shape(value: onnx.ValueInfoProto) -> list[int | str]:
    return [side.dim_param or side.dim_value for side in value.type.tensor_type.shape.dim]


def _in_planes(graph: Graph, picture: str) -> str:
    """Change no value, but stop OpenVINO from keeping a picture's few channels last and summing pixel by pixel."""
    return graph.add("Gather", graph.add("Unsqueeze", picture, np.array([0], np.int64)), np.array(0, np.int64))


def _quantised_input(graph: Graph, x: str, low: float, high: float) -> str:
    """Round a tensor that runs from `low` to `high` to 256 levels, of which one is exactly 0."""
    step = np.array((high - low) / 255, np.float32)
    zero = np.array(np.rint(-low / step), np.uint8)
    return graph.add("DequantizeLinear", graph.add("QuantizeLinear", x, step, zero), step, zero)


def _quantised_kernel(graph: Graph, kernel: np.ndarray) -> tuple[str, np.ndarray]:
    """Round a kernel (out, in, h, w) with a step for each output channel. Return its node and its rounded values.

    Each tap's rounding error is passed on to the next. Neighbouring pixels are alike, so the errors cancel.
    """
    steps = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)), 1e-12).astype(np.float32) / _WEIGHT_STEPS
    taps = kernel.reshape(*kernel.shape[:2], -1) / steps[:, None, None].astype(np.float64)
    whole = np.diff(np.rint(taps.cumsum(axis=2)), prepend=0).clip(-_WEIGHT_STEPS, _WEIGHT_STEPS).reshape(kernel.shape)
    node = graph.add("DequantizeLinear", whole.astype(np.int8), steps, np.zeros(len(steps), np.int8), axis=0)
    return node, (whole * steps[:, None, None, None]).astype(np.float32)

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
_MEAN = np.array([122.782, 117.001, 104.298], np.float32) / 256


def ranges_file(name: str) -> Path:
    """From tools/measure_ranges.py: each convolution's least and largest input, or null if it stays in float32."""
    return Path(__file__).with_name(f"{name}_ranges.json")


def quantize_int8(name: str, source: bytes) -> bytes:
    """A built-in graph, whose weights may be stored in 16 bits."""
    model, ranges = onnx.load_from_string(source), iter(json.loads(ranges_file(name).read_text()))
    old = model.graph
    taken, given = (one[0].type.tensor_type for one in (old.input, old.output))
    shapes = [[side.dim_param or side.dim_value for side in one.shape.dim] for one in (taken, given)]
    graph = Graph(shapes[0], helper.tensor_dtype_to_np_dtype(taken.elem_type).type)
    known: dict[str, Any] = {tensor.name: numpy_helper.to_array(tensor) for tensor in old.initializer}
    known |= {old.input[0].name: graph.input, "": ""}  # an operand that is left out has no name
    for node in old.node:
        operands = [known[key] for key in node.input]
        attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
        if node.op_type == "Cast" and not isinstance(operands[0], str):
            known[node.output[0]] = operands[0].astype(np.float32)
            continue
        if node.op_type == "Conv" and not is_head(node) and (limits := next(ranges)):
            x, (kernel, rounded), bias = operands[0], quantised_kernel(graph, operands[1]), operands[2:]
            if operands[1].shape[1] == 3:  # with the mean put back, dlib's input is whole pixels and loses nothing
                x, bias = graph.add("Add", x, _MEAN[:, None, None]), [bias[0] - rounded.sum(axis=(2, 3)) @ _MEAN]
            operands = [quantised_input(graph, x, *limits), kernel, *bias]
        results = graph.add_several(len(node.output), node.op_type, *operands, **attributes)
        if not is_head(node) and (node.op_type == "DepthToSpace" or attributes.get("group", 1) > 1):
            results = [_in_planes(graph, results[0])]
        known |= zip(node.output, results, strict=True)
    outputs = {old.output[0].name: (known[old.output[0].name], shapes[1])}
    return graph.serialize(name, outputs, model.opset_import[0].version)


def _in_planes(graph: Graph, picture: str) -> str:
    """The same values. OpenVINO would else keep a picture's few channels last, and do its sums a pixel at a time."""
    return graph.add("Gather", graph.add("Unsqueeze", picture, np.array([0], np.int64)), np.array(0, np.int64))


def quantised_input(graph: Graph, x: str, low: float, high: float) -> str:
    """A tensor of `low` to `high`, in 255 steps, of which one is exactly 0."""
    step = np.array((high - low) / 255, np.float32)
    zero = np.array(np.rint(-low / step), np.uint8)
    return graph.add("DequantizeLinear", graph.add("QuantizeLinear", x, step, zero), step, zero)


def quantised_kernel(graph: Graph, kernel: np.ndarray) -> tuple[str, np.ndarray]:
    """A kernel (out, in, h, w) with a step for each output channel, and the values that it now has.

    Each tap's rounding error is passed on to the next. Neighbouring pixels are alike, so the errors cancel.
    """
    steps = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)), 1e-12).astype(np.float32) / _WEIGHT_STEPS
    taps = kernel.reshape(*kernel.shape[:2], -1) / steps[:, None, None].astype(np.float64)
    whole = np.diff(np.rint(taps.cumsum(axis=2)), prepend=0).clip(-_WEIGHT_STEPS, _WEIGHT_STEPS).reshape(kernel.shape)
    node = graph.add("DequantizeLinear", whole.astype(np.int8), steps, np.zeros(len(steps), np.int8), axis=0)
    return node, (whole * steps[:, None, None, None]).astype(np.float32)

"""Convolutions in 8-bit integers, in the quantise and dequantise form that engines turn into integer kernels."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from faceproof.runtime.convert.graph import Graph, is_head

# Without VNNI, a processor adds pairs of products in 16 bits, which full 8-bit weights would overflow.
_WEIGHT_STEPS = 63
_MEAN = np.array([122.782, 117.001, 104.298], np.float32) / 256
_FLOAT_AT_THE_END = 2  # convolutions that cost nothing, and whose rounding would shift all similarities


def ranges_file(name: str) -> Path:
    """The largest input of each convolution but the first, from tools/measure_dlib_ranges.py."""
    return Path(__file__).with_name(f"{name}_ranges.json")


def in_integers(name: str, source: bytes) -> bytes:
    """dlib's graph, or one that was hardened from it, whose weights may be stored in 16 bits."""
    old = onnx.load_from_string(source).graph
    tops = iter([255 / 256, *json.loads(ranges_file(name).read_text())[:-_FLOAT_AT_THE_END]])
    shapes = [
        [side.dim_param or side.dim_value for side in one[0].type.tensor_type.shape.dim]
        for one in (old.input, old.output)
    ]
    graph = Graph(shapes[0], np.float32)
    known: dict[str, Any] = {tensor.name: numpy_helper.to_array(tensor) for tensor in old.initializer}
    known[old.input[0].name] = graph.input
    for node in old.node:
        operands = [known[key] for key in node.input]
        if node.op_type == "Cast":
            known[node.output[0]] = operands[0].astype(np.float32)
            continue
        if node.op_type == "Conv" and not is_head(node) and (top := next(tops, None)) is not None:
            x, (kernel, rounded), bias = operands[0], quantised_kernel(graph, operands[1]), operands[2]
            if operands[1].shape[1] == 3:  # with the mean put back, the input is whole pixels again and loses nothing
                x, bias = graph.add("Add", x, _MEAN[:, None, None]), bias - rounded.sum(axis=(2, 3)) @ _MEAN
            operands = [quantised_input(graph, x, top), kernel, bias]
        attributes = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
        known[node.output[0]] = graph.add(node.op_type, *operands, **attributes)
    return graph.serialize(name, {old.output[0].name: (known[old.output[0].name], shapes[1])})


def quantised_input(graph: Graph, x: str, top: float) -> str:
    """A tensor of 0 to `top`, in 255 steps."""
    step, zero = np.array(top / 255, np.float32), np.array(0, np.uint8)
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

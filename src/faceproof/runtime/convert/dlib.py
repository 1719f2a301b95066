"""Davis King's face ResNet as an ONNX graph, read from dlib's own serialisation."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from faceproof.runtime.convert.graph import Graph
from faceproof.runtime.convert.integers import quantised_input, quantised_kernel

# The largest input of each convolution but the first, from tools/measure_dlib_ranges.py.
RANGES_FILE = Path(__file__).with_name("dlib_ranges.json")

_SIDE = 150
_MEAN = np.array([122.782, 117.001, 104.298], np.float32) / 256
_FLOAT_AT_THE_END = 2  # convolutions that cost nothing, and whose rounding would shift all similarities
_GROUPS = ((3, 32), (4, 64), (3, 128), (3, 256), (1, 256))  # blocks, channels
_LAYER_NAME = re.compile(rb"\x01\x05con_\d|\x01\x07affine_|\x01\x04fc_2")


def build(weights_file: Path, *, int8: bool) -> bytes:
    """A graph from scaled crops (B, 3, 150, 150) to embeddings (B, 128). Affine layers are folded in."""
    parameters = _parameters(weights_file.read_bytes())
    graph = Graph(["batch", 3, _SIDE, _SIDE], np.float32)
    tops = iter([255 / 256, *json.loads(RANGES_FILE.read_text())[:-_FLOAT_AT_THE_END]] if int8 else [])

    def convolve(x: str, channels: int, size: int, stride: int) -> str:
        flat, (scale, shift) = next(parameters), next(parameters).reshape(2, channels)
        kernel = flat[:-channels].reshape(channels, -1, size, size) * scale[:, None, None, None]
        bias = flat[-channels:] * scale + shift
        if (top := next(tops, None)) is not None:
            kernel, rounded = quantised_kernel(graph, kernel)
            if x == graph.input:  # with the mean put back, the input is whole pixels again and loses nothing
                x, bias = graph.add("Add", x, _MEAN[:, None, None]), bias - rounded.sum(axis=(2, 3)) @ _MEAN
            x = quantised_input(graph, x, top)
        return graph.add("Conv", x, kernel, bias, strides=[stride] * 2, pads=[int(stride == 1)] * 4)

    def pad(x: str, channels: int, pixels: int) -> str:
        if channels == pixels == 0:
            return x
        return graph.add("Pad", x, np.array([0, 0, 0, 0, 0, channels, pixels, pixels], np.int64))

    x = graph.add("Relu", convolve(graph.input, 32, 7, 2))
    x = graph.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2])
    side, width = 35, 32
    for group, (blocks, channels) in enumerate(_GROUPS):
        for block in range(blocks):
            shrinks = group > 0 and block == 0
            branch = graph.add("Relu", convolve(x, channels, 3, 2 if shrinks else 1))
            branch = convolve(branch, channels, 3, 1)
            if shrinks:
                x = pad(graph.add("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2]), channels - width, 0)
                branch = pad(branch, 0, side // 2 - (side - 1) // 2)
                side, width = side // 2, channels
            x = graph.add("Relu", graph.add("Add", branch, x))
    x = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    x = graph.add("MatMul", x, next(parameters).reshape(width, 128))
    return graph.serialize("dlib", {"embedding": (x, ["batch", 128])})


def _parameters(data: bytes) -> Iterator[np.ndarray]:
    """The flat parameter tensor of each convolution, affine and dense layer, input first."""
    position = 0
    while name := _LAYER_NAME.search(data, position):
        position = name.end()
        integers = []
        for _ in range(7 if name.group().endswith(b"fc_2") else 5):
            length = data[position] & 0x0F
            integers.append(int.from_bytes(data[position + 1 : position + 1 + length], "little"))
            position += 1 + length
        count = int(np.prod(integers[-4:]))
        yield np.frombuffer(data, "<f4", count, position)
        position += 4 * count

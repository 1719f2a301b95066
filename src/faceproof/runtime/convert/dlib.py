"""Davis King's face ResNet as an ONNX graph, read from dlib's own serialisation."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from faceproof.runtime.convert.graph import Graph

_SIDE = 150
_GROUPS = ((3, 32), (4, 64), (3, 128), (3, 256), (1, 256))  # Each has its number of blocks and of channels.
_LAYER_NAME = re.compile(rb"\x01\x05con_\d|\x01\x07affine_|\x01\x04fc_2")


def build(weights_file: Path) -> bytes:
    """Build a graph from scaled crops (B, 3, 150, 150) to embeddings (B, 128), with the affine layers folded in."""
    parameters = _parameters(weights_file.read_bytes())
    graph = Graph(["batch", 3, _SIDE, _SIDE], np.float32)

    def convolve(x: str, channels: int, size: int, stride: int) -> str:
        flat = next(parameters)
        scale, shift = next(parameters).reshape(2, channels)
        kernel = flat[:-channels].reshape(channels, -1, size, size) * scale[:, None, None, None]
        bias = flat[-channels:] * scale + shift
        padding = 1 if stride == 1 else 0
        return graph.add("Conv", x, kernel, bias, strides=[stride] * 2, pads=[padding] * 4)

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
    """Yield the flat parameter tensor of each convolution, affine and dense layer, in order from the input.

    A layer's name is followed by integers, each after a byte with its length. The last four are the tensor's shape.
    """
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

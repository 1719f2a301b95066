"""Espressif's MobileFaceNets as ONNX graphs, read from ESP-DL's own format.

Such a file is a FlatBuffer that mirrors ONNX, with 8-bit weights that are arranged for a microcontroller. The numbers
in the calls below are the positions of fields in its schema.
"""

from typing import Any

import numpy as np
from flatbuffers import encode, number_types, packer
from flatbuffers.table import Table

from faceproof.runtime.convert.graph import Graph

_SIDE, _DIMENSIONS = 112, 512
_HEADER_BYTES = 16
_BLOCK = 16  # Raw data comes in blocks of this many bytes, and kernels in blocks of this many output channels.
_ELEMENT_TYPES = {3: "<i1", 6: "<i4"}
_INTEGER, _INTEGERS = 2, 7  # These are the types of the attributes that a convolution needs.


def build(file: bytes) -> bytes:
    """Build a float32 graph from scaled crops (B, 3, 112, 112) to embeddings (B, 512)."""
    buffer = file[_HEADER_BYTES:]
    source = _Fields(buffer, encode.Get(packer.uoffset, buffer, 0)).table(7)
    constants = {tensor.text(6): _values(tensor) for tensor in source.tables(2)}
    graph = Graph(["batch", 3, _SIDE, _SIDE], np.float32)
    tensors = {source.tables(4)[0].text(0): graph.input}
    for node in source.tables(0):
        operator, operands = node.text(3), node.texts(0)
        inputs = [tensors[name] for name in operands if name in tensors]
        weights = [constants[name] for name in operands if name in constants]
        # The file's graph keeps channels last, and ours first, which its Transpose would bring about.
        if operator == "Conv":
            settings = _attributes(node)
            result = graph.add("Conv", *inputs, _kernel(weights[0], settings["group"]), *weights[1:], **settings)
        elif operator == "Gemm":
            matrix = _kernel(weights[0].reshape(1, 1, -1, _DIMENSIONS), groups=1).reshape(_DIMENSIONS, -1)
            result = graph.add("Gemm", *inputs, matrix, *weights[1:], transB=1)
        elif operator == "PRelu":
            result = graph.add("PRelu", *inputs, weights[0].reshape(-1, 1, 1))
        elif operator == "Concat":
            result = graph.add("Concat", *inputs, axis=1)
        elif operator == "Transpose":
            (result,) = inputs
        else:
            result = graph.add(operator, *inputs)
        tensors[node.texts(1)[0]] = result
    embedding = graph.add("Flatten", tensors[source.tables(5)[0].text(0)])
    return graph.serialize("mobileface", {"embedding": (embedding, ["batch", _DIMENSIONS])})


def _values(tensor: "_Fields") -> np.ndarray:
    """Return a tensor in float32. Its values are whole numbers times one power of two."""
    shape, (exponent,) = tensor.numbers(0, "<i8"), tensor.numbers(13, "<i8")
    element = np.dtype(_ELEMENT_TYPES[tensor.scalar(1, number_types.Int32Flags)])
    whole = tensor.numbers(8, f"V{_BLOCK}").view(element)[: shape.prod()]
    return (whole * 2.0**exponent).astype(np.float32).reshape(shape)


def _kernel(stored: np.ndarray, groups: int) -> np.ndarray:
    """Return (out, in, H, W). The shape says (H, W, in, out), but the values lie as (out / 16, H, W, in, 16)."""
    height, width, inputs, outputs = stored.shape
    if groups > 1:  # A depthwise kernel's shape says (H, W, channels, 1).
        inputs, outputs = outputs, inputs
    blocks = stored.reshape(outputs // _BLOCK, height, width, inputs, _BLOCK)
    return blocks.transpose(0, 4, 3, 1, 2).reshape(outputs, inputs, height, width)


def _attributes(node: "_Fields") -> dict[str, Any]:
    settings: dict[str, Any] = {"group": 1}
    for attribute in node.tables(5):
        name, kind = attribute.text(0), attribute.scalar(3, number_types.Int32Flags)
        if kind == _INTEGER and name == "group":
            settings[name] = attribute.scalar(5, number_types.Int64Flags)
        elif kind == _INTEGERS:
            settings[name] = attribute.numbers(11, "<i8").tolist()
    return settings


class _Fields:
    """A table of a FlatBuffer, whose fields are read by their positions in the schema."""

    def __init__(self, buffer: bytes, position: int) -> None:
        self._table = Table(buffer, position)

    def scalar(self, field: int, flags: Any) -> int:
        return int(self._table.GetSlot(self._slot(field), 0, flags))

    def text(self, field: int) -> str:
        return str(self._table.String(self._position(field)), "utf-8")

    def table(self, field: int) -> "_Fields":
        return _Fields(self._table.Bytes, self._table.Indirect(self._position(field)))

    def numbers(self, field: int, element: str) -> np.ndarray:
        start, count = self._vector(field)
        return np.frombuffer(self._table.Bytes, element, count, start)

    def texts(self, field: int) -> list[str]:
        return [str(self._table.String(position), "utf-8") for position in self._references(field)]

    def tables(self, field: int) -> list["_Fields"]:
        return [_Fields(self._table.Bytes, self._table.Indirect(position)) for position in self._references(field)]

    def _references(self, field: int) -> range:
        start, count = self._vector(field)
        return range(start, start + 4 * count, 4)

    def _vector(self, field: int) -> tuple[int, int]:
        """Return the position of a vector's first element, and the number of its elements."""
        offset = self._table.Offset(self._slot(field))
        return (self._table.Vector(offset), self._table.VectorLen(offset)) if offset else (0, 0)

    def _position(self, field: int) -> int:
        return int(self._table.Pos + self._table.Offset(self._slot(field)))

    @staticmethod
    def _slot(field: int) -> int:
        return 4 + 2 * field

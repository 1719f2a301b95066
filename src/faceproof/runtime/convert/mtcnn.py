"""MTCNN's three networks (Zhang et al. 2016) as ONNX graphs, from the arrays in the `mtcnn` package.

Each graph takes RGB uint8 (B, H, W, 3) and gives one tensor whose channels are the logit of "face", four box
offsets and, for O-Net, five x and five y of the landmarks.
"""

import io
from collections.abc import Iterator
from pathlib import Path

import joblib
import lz4.frame
import numpy as np
from onnx import TensorProto

from faceproof.runtime.convert.graph import Graph, Shape

# For each network, this gives the input's side and the size of the max pooling after each convolution.
_LAYOUTS: dict[str, tuple[int | None, tuple[int | None, ...]]] = {
    "pnet": (None, (2, None, None)),
    "rnet": (24, (3, 3, None)),
    "onet": (48, (3, 3, 2, None)),
}


def build(network: str, weights_file: Path) -> bytes:
    """Convert "pnet", "rnet" or "onet". The file is a pickle: the caller has checked its SHA-256."""
    # joblib leaves its own decompressor unclosed, for which Python 3.13 and later print a traceback.
    pickled = io.BytesIO(lz4.frame.decompress(weights_file.read_bytes()))
    arrays = (np.asarray(array, np.float32) for array in joblib.load(pickled))
    side, pools = _LAYOUTS[network]
    graph = Graph(["batch", side or "height", side or "width", 3], np.uint8)
    x = graph.add("Transpose", graph.add("Cast", graph.input, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    x = graph.add("Sub", x, np.array(127.5, np.float32))
    for index, pool in enumerate(pools):
        kernel, bias, slope = next(arrays).transpose(3, 2, 0, 1), next(arrays), next(arrays)
        x = graph.add("Conv", x, kernel / 128 if index == 0 else kernel, bias)
        x = graph.add("PRelu", x, slope.reshape(-1, 1, 1))
        if pool:
            x = graph.add("MaxPool", x, kernel_shape=[pool, pool], strides=[2, 2], ceil_mode=1)

    shape: Shape
    if side is None:
        kernel, bias = _merge_heads(arrays)
        x = graph.add("Conv", x, kernel.transpose(3, 2, 0, 1), bias)
        shape = ["batch", len(bias), "rows", "columns"]
    else:
        dense, bias, slope = next(arrays), next(arrays), next(arrays)
        # The weights expect width, height, channel; ONNX flattens channel, height, width.
        dense = dense.reshape(3, 3, -1, len(bias)).transpose(2, 1, 0, 3).reshape(dense.shape)
        x = graph.add("PRelu", graph.add("Gemm", graph.add("Flatten", x), dense, bias), slope)
        kernel, bias = _merge_heads(arrays)
        x = graph.add("Gemm", x, kernel, bias)
        shape = ["batch", len(bias)]
    return graph.serialize(network, {"output": (x, shape)})


def _merge_heads(arrays: Iterator[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Merge all heads into one layer. A softmax over two classes is the sigmoid of their difference."""
    rest = list(arrays)

    def merge(heads: list[np.ndarray]) -> np.ndarray:
        *regressions, classes = heads
        return np.concatenate([classes[..., 1:] - classes[..., :1], *regressions], axis=-1)

    return merge(rest[0::2]), merge(rest[1::2])

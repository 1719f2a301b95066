"""Convolutions in 8-bit integers, in the quantise and dequantise form that engines turn into integer kernels."""

import numpy as np

from faceproof.runtime.convert.graph import Graph

# Without VNNI, a processor adds pairs of products in 16 bits, which full 8-bit weights would overflow.
_WEIGHT_STEPS = 63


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

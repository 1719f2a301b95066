"""Choose which of a network's weights learn, from the time that there is, and how much each one changes."""

import math
from collections.abc import Callable

import numpy as np
from torch import nn

from faceproof.errors import warn
from faceproof.nets.onnx_graph import OnnxGraph

_FROZEN_SHARES = (0.1, 0.4, 0.7, 0.85)  # The first layers have the largest feature maps, and so cost the most time.
_ENOUGH_SAMPLES = 15_000  # Beyond these, more layers gain more than more samples do.
_FEWEST_STEPS = 100


def freeze(graph: OnnxGraph, layers: int, *, only_dense: bool) -> None:
    """Freeze the first `layers` layers, and with `only_dense` all weights that do not mix channels.

    Those are biases, slopes, scales and depthwise kernels. Their gradients take a CPU up to a fifth of its time, and
    add nothing in a short run. They do learn if the layers that are left have no other weights.
    """
    later = {change for change, layer in graph.layers_of_changes().items() if layer >= layers}
    dense = {change for change in later if change.ndim > 1 and min(change.shape[:2]) > 1}
    for change in graph.parameters():
        change.requires_grad_(change in (dense if only_dense and dense else later))


def shares_by_depth(graph: OnnxGraph, frozen: int, first: float, last: float) -> dict[nn.Parameter, float]:
    """Return a factor for each weight's change, from `first` after the frozen layers to `last` in the last one."""
    ends = (frozen, graph.depth - 1)
    layers = graph.layers_of_changes()
    shares = (first, last) if frozen < graph.depth - 1 else (first, first)
    return {change: float(np.interp(layer, ends, shares)) for change, layer in layers.items()}


def frozen_layers(depth: int, seconds: float, seconds_per_face: Callable[[int], float]) -> int:
    """Freeze as few of `depth` layers as lets enough samples pass. The function times a step with so many frozen."""
    counts = sorted({min(max(1, round(share * depth)), depth - 1) for share in _FROZEN_SHARES})
    if math.isinf(seconds):
        return counts[0]
    return next((count for count in counts[:-1] if seconds / seconds_per_face(count) >= _ENOUGH_SAMPLES), counts[-1])


def warn_of_few_steps(seconds: float, seconds_per_step: float) -> None:
    if (steps := seconds / seconds_per_step) < _FEWEST_STEPS:
        more = math.ceil((_FEWEST_STEPS - steps) * seconds_per_step / 60)
        warn(
            f"On this machine the time allows only about {math.ceil(steps)} steps, which will hardly change the model. "
            f"It takes {_FEWEST_STEPS} to matter, and thousands to do well. Raise --minutes by {more} or more, or use "
            "a GPU."
        )

"""An ONNX recogniser as a PyTorch module, to fine-tune it or to pass a loss's gradient through it."""

from collections.abc import Callable

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from faceproof.errors import ModelError
from faceproof.geometry.alignment import central_window
from faceproof.nets.onnx_graph import OnnxGraph
from faceproof.parallel.workers import chunked
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.loading import load_model
from faceproof.runtime.models import Model, unit_vectors
from faceproof.runtime.spec import ModelSpec
from faceproof.training.export import tolerance_for

_CROPS_PER_PASS = 32


class DifferentiableRecognizer(nn.Module):
    """Maps RGB crops (B, H, W, 3) from 0 to 255 to features (B, D), with the pre-processing of `spec`."""

    mean: Tensor
    std: Tensor

    def __init__(self, graph: OnnxGraph, spec: ModelSpec) -> None:
        super().__init__()
        self.graph = graph
        self.spec = spec
        for name in ("mean", "std"):
            row = torch.tensor(getattr(spec, name)).repeat(spec.shape[1], 1)  # Broadcasting only three values is slow.
            self.register_buffer(name, row, persistent=False)

    def forward(self, crops: Tensor) -> Tensor:
        return self.tensors(crops)[self.graph.output].flatten(1)

    def tensors(self, crops: Tensor) -> dict[str, Tensor]:
        """Return every tensor that the graph computes, by name."""
        return self.graph.tensors(self.preprocess(crops))

    def preprocess(self, crops: Tensor) -> Tensor:
        crops = central_window(crops, self.spec.shape)
        pixels = crops if self.spec.channel_order == "rgb" else crops.flip(-1)
        pixels = (pixels.float() - self.mean) / self.std
        return pixels.permute(0, 3, 1, 2) if self.spec.layout == "nchw" else pixels

    def embed(self, crops: list[np.ndarray], head: Callable[[Tensor], Tensor] | None = None) -> np.ndarray:
        """Return unit embeddings (N, D) of RGB uint8 crops, which pass through `head` first if one is given."""
        # Exports are checked against these vectors, and TF32 on a GPU would be too coarse for that.
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            stacks = (np.stack(chunk) for chunk in chunked(crops, _CROPS_PER_PASS))
            batches = (torch.from_numpy(stack).to(self.mean.device) for stack in stacks)
            return unit_vectors(torch.cat([self(head(batch) if head else batch).cpu() for batch in batches]).numpy())


def load_differentiable(model: str, spec: str | None, frozen_layers: int = 0) -> tuple[Model, DifferentiableRecognizer]:
    """Return a recogniser and its copy in PyTorch, which is checked to give the same embeddings."""
    original = load_model(model, spec, Engine())
    name = f'"{original.spec.name}"'
    if not isinstance(original.network, Network):
        raise ModelError(f"{name} is code, and only an ONNX graph can be used in training. Export it to one.")
    source = original.network.graph()
    proto = onnx.load_from_string(source) if isinstance(source, bytes) else onnx.load(source, format="protobuf")
    network = DifferentiableRecognizer(OnnxGraph(proto, name, frozen=frozen_layers), original.spec)

    # The test pictures are three mosaics of 8×8 random colours.
    colours = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)
    rows, columns = (np.arange(side) * 8 // side for side in original.spec.shape)
    crops = list(colours[:, rows][:, :, columns])
    features = load_model(model, original.spec.model_dump() | {"mirror": False}, Engine("onnxruntime")).features(crops)
    if features.shape[1] < 8 or ((features >= 0).all() and np.allclose(features.sum(axis=1), 1, atol=1e-2)):
        raise ModelError(f"{name} is no recogniser: it gives {features.shape[1]} class scores and not an embedding.")
    if np.ptp(unit_vectors(features), axis=0).max() < 1e-6:
        preprocessing = original.spec.preprocessing
        raise ModelError(f"{name} is no recogniser: it gives one embedding for all pictures ({preprocessing}).")
    if not (gap := np.abs(network.embed(crops) - unit_vectors(features)).max()) <= tolerance_for(proto):
        raise ModelError(f"{name} cannot be trained: in PyTorch its embeddings differ by {gap:.2g}.")
    return original, network

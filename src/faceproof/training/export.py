"""Write a trained network as an ONNX file, once it is shown to compute what PyTorch does."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from faceproof.errors import TrainingError
from faceproof.nets.onnx_export import to_onnx
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.runtime.crop_networks import CropNetworkKind
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.export import serialized_with_spec
from faceproof.runtime.spec import ModelSpec
from faceproof.storage.files import write_bytes

# These are the largest distances allowed between unit embeddings. Rounding in float32 gives about 2e-6.
_FLOAT32_TOLERANCE = 2e-3
_FLOAT16_TOLERANCE = 0.05
_MAX_PIXEL_GAP = 0.05  # The mean difference allowed between pictures, in grey levels.


def tolerance_for(model: onnx.ModelProto) -> float:
    """Return how far the graph's unit embeddings may lie from those of its float32 copy in PyTorch."""
    has_float16 = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in model.graph.initializer)
    return _FLOAT16_TOLERANCE if has_float16 else _FLOAT32_TOLERANCE


@contextmanager
def checked_recognizer(
    model: onnx.ModelProto, spec: ModelSpec, crops: list[np.ndarray], expected: np.ndarray
) -> Iterator[tuple[Recognizer, np.ndarray]]:
    """Yield the graph as a recogniser, with its embeddings (N, D) of the crops, if those match `expected`."""
    with tempfile.TemporaryDirectory() as folder:
        write_bytes(file := Path(folder, "model.onnx"), model.SerializeToString(), private=False)
        recognizer = Recognizer(file, spec=spec.model_dump(exclude={"sha256"}) | {"detector": ""}, engine="onnxruntime")
        embeddings, alone = map(backend_of(recognizer).model.embed_crops, (crops, crops[:1]))
        gap = max(np.linalg.norm(embeddings - expected, axis=1).max(), np.linalg.norm(alone - expected[:1]))
        if not gap <= tolerance_for(model):
            raise TrainingError(
                f"The ONNX graph's embeddings differ from PyTorch's by {gap:.2g}, so it is not written. The checkpoint "
                "is kept: take what is random or depends on the batch out of the network's evaluation mode."
            )
        yield recognizer, embeddings


def write_crop_network(path: Path, network: nn.Module, crops: np.ndarray, kind: CropNetworkKind, template: str) -> None:
    """Export a network that maps RGB uint8 crops (B, S, S, 3) to the pictures that this `kind` of file gives."""
    crops = np.resize(crops, (3, *crops.shape[-3:]))  # It is traced on two crops and checked on three.
    network = network.cpu().eval()
    model = kind.with_metadata(to_onnx(network, torch.from_numpy(crops[:2]), "crops", "pictures"), template)
    exported = Network(f"The {kind.noun}", model.SerializeToString, Engine("onnxruntime"))(crops)
    with torch.no_grad():  # The mean counts, as attention may break a near tie between two patches either way.
        gap = np.abs(exported - network(torch.from_numpy(crops)).numpy()).mean()
    if not gap < _MAX_PIXEL_GAP:
        raise TrainingError(f"The ONNX graph differs from PyTorch's by {gap:.2g} grey levels, so it is not written.")
    write_bytes(path, model.SerializeToString(), private=False)


def write_with_spec(path: Path, model: onnx.ModelProto, spec: ModelSpec) -> None:
    write_bytes(path, serialized_with_spec(model, spec.stored_in(path.parent)), private=False)

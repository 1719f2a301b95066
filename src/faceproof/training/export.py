"""From a PyTorch module to an ONNX file that holds its own spec."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from faceproof.errors import TrainingError
from faceproof.recognition.recognizer import Recognizer, backend_of
from faceproof.runtime.crop_networks import CropNetworkKind
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.onnx_files import METADATA_KEY, graph_sha256
from faceproof.runtime.spec import ModelSpec
from faceproof.storage.files import write_bytes

_OPSET = 18
TOLERANCE = 2e-3  # between unit vectors; float32 alone gives about a thousandth of it


@contextmanager
def checked(
    model: onnx.ModelProto, spec: ModelSpec, crops: list[np.ndarray], expected: np.ndarray, within: float = TOLERANCE
) -> Iterator[tuple[Recognizer, np.ndarray]]:
    """The graph as a recogniser, and its embeddings of the crops, once they prove to be PyTorch's."""
    with tempfile.TemporaryDirectory() as folder:
        write_bytes(bare := Path(folder, "model.onnx"), model.SerializeToString(), private=False)
        recognizer = Recognizer(bare, spec=spec.model_dump(exclude={"sha256"}), engine="onnxruntime")
        embeddings, alone = (backend_of(recognizer).model.embed_crops(some) for some in (crops, crops[:1]))
        gap = max(np.linalg.norm(embeddings - expected, axis=1).max(), np.linalg.norm(alone - expected[:1]))
        if not gap <= within:
            raise TrainingError(
                f"The ONNX graph's embeddings differ from PyTorch's by {gap:.2g}, so it is not written. The checkpoint "
                "is kept: take what is random or depends on the batch out of the network's evaluation mode."
            )
        yield recognizer, embeddings


def write_crop_network(path: Path, network: nn.Module, crops: np.ndarray, kind: CropNetworkKind, template: str) -> None:
    """`network` is as the `kind` of file has it. It is traced on two of the three `crops`, and checked on all."""
    network = network.cpu().eval()
    model = kind.with_metadata(to_onnx(network, torch.from_numpy(crops[:2]), "crops", "pictures"), template)
    given = Network(f"The {kind.noun}", model.SerializeToString, Engine("onnxruntime"))(crops)
    with torch.no_grad():  # on average, as a near tie between two patches may fall either way
        gap = np.abs(given - network(torch.from_numpy(crops)).numpy()).mean()
    if not gap < 0.05:
        raise TrainingError(f"The ONNX graph differs from PyTorch's by {gap:.2g} grey levels, so it is not written.")
    write_bytes(path, model.SerializeToString(), private=False)


def write_with_spec(path: Path, model: onnx.ModelProto, spec: ModelSpec) -> None:
    """The spec's calibration is taken to be this graph's. Other metadata stays."""
    spec = spec.model_copy(update={"source": "", "sha256": ""})
    if spec.calibration:
        fingerprint = spec.model_copy(update={"sha256": graph_sha256(model)}).fingerprint
        spec = spec.model_copy(update={"calibration": spec.calibration.model_copy(update={"fingerprint": fingerprint})})
    others = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, others | {METADATA_KEY: spec.to_toml()})
    write_bytes(path, model.SerializeToString(), private=False)


def to_onnx(network: nn.Module, example: torch.Tensor, input_name: str, output_name: str) -> onnx.ModelProto:
    """With a batch of any size, and without the exporter's notes, which name this machine's files."""
    logger = logging.getLogger("torch.onnx")  # it reports each operator of torchvision that it passes over
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            model = torch.onnx.export(
                network,
                (example,),
                dynamo=True,
                dynamic_shapes=({0: "batch"},),
                input_names=[input_name],
                output_names=[output_name],
                opset_version=_OPSET,
                verbose=False,
            ).model_proto
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise TrainingError(f"The network cannot be exported to ONNX: {cause}") from error
    finally:
        logger.setLevel(level)
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    return model

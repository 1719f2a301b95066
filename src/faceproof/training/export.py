"""From a PyTorch module to an ONNX file that holds its own spec and thresholds."""

import copy
import logging
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from faceproof.errors import DatasetError, FaceproofWarning, TrainingError
from faceproof.evaluation.calibration import measure
from faceproof.media.files import write_bytes
from faceproof.recognition.recognizer import Recognizer
from faceproof.runtime.onnx_files import METADATA_KEY, graph_sha256
from faceproof.runtime.spec import ModelSpec
from faceproof.training.verification import HeldOut

_OPSET = 18
_TOLERANCE = 2e-3  # between unit vectors; float32 alone gives about a thousandth of it


def export_recognizer(network: nn.Module, spec: ModelSpec, held_out: HeldOut, path: Path) -> None:
    """Nothing is written unless onnxruntime gives PyTorch's embeddings. The thresholds are those of the ONNX graph."""
    network = copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format).eval()
    model = to_onnx(network, torch.zeros(2, 3, spec.size, spec.size), "crops", "embeddings")
    with tempfile.TemporaryDirectory() as folder:
        write_bytes(bare := Path(folder, "model.onnx"), model.SerializeToString())
        recognizer = Recognizer(bare, spec=spec, engine="onnxruntime")
        embeddings = recognizer.embed_crops(held_out.pixels)
        alone = recognizer.embed_crops(held_out.pixels[:1])
    expected = held_out.embeddings(network, spec)
    gap = max(np.linalg.norm(embeddings - expected, axis=1).max(), np.linalg.norm(alone - expected[:1]))
    if not gap <= _TOLERANCE:
        raise TrainingError(
            f"The ONNX graph's embeddings differ from PyTorch's by {gap:.2g}, so it is not written. The checkpoint is "
            "kept: take what is random or depends on the batch out of the network's evaluation mode, and run again."
        )
    spec = spec.model_copy(
        update={"figures": {f"held-out {k}": round(v, 4) for k, v in held_out.figures(embeddings).items()}}
    )
    try:
        calibration = measure(recognizer, embeddings, held_out.people, held_out.name)
    except DatasetError as error:
        message = f"The model has no thresholds; `faceproof calibrate` can add them. In the held-out part: {error}"
        warnings.warn(message, FaceproofWarning, stacklevel=2)
    else:
        fingerprint = spec.model_copy(update={"sha256": graph_sha256(model)}).fingerprint
        calibration = calibration.model_copy(update={"fingerprint": fingerprint, "detector": held_out.detector})
        spec = spec.model_copy(update={"calibration": calibration})
    onnx.helper.set_model_props(model, {METADATA_KEY: spec.to_toml()})
    write_bytes(path, model.SerializeToString())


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

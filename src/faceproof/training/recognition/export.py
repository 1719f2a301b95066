"""A trained recogniser as an ONNX file that holds its own spec and thresholds."""

import copy
import warnings
from pathlib import Path

import torch
from torch import nn

from faceproof.errors import DatasetError, FaceproofWarning
from faceproof.evaluation.calibration import measure
from faceproof.runtime.spec import ModelSpec
from faceproof.training.export import checked, to_onnx, write_with_spec
from faceproof.training.recognition.verification import HeldOut


def export_recognizer(network: nn.Module, spec: ModelSpec, held_out: HeldOut, path: Path) -> None:
    """The thresholds are those of the ONNX graph."""
    network = copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format).eval()
    model = to_onnx(network, torch.zeros(2, 3, spec.size, spec.size), "crops", "embeddings")
    with checked(model, spec, held_out.pixels, held_out.embeddings(network, spec)) as (recognizer, embeddings):
        figures = {f"held-out {name}": round(value, 4) for name, value in held_out.figures(embeddings).items()}
        try:
            calibration = measure(recognizer, embeddings, held_out.people, held_out.name)
            calibration = calibration.model_copy(update={"detector": held_out.detector})
        except DatasetError as error:
            message = f"The model has no thresholds; `faceproof calibrate` can add them. In the held-out part: {error}"
            warnings.warn(message, FaceproofWarning, stacklevel=2)
            calibration = None
    write_with_spec(path, model, spec.model_copy(update={"figures": figures, "calibration": calibration}))

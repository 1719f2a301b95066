"""The detectors that have a name. To add one, write a class that follows `Detector`, and enter it in `DETECTORS`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.errors import ModelError
from faceproof.recognition.detection.custom import CustomDetector
from faceproof.recognition.detection.interface import Detector
from faceproof.recognition.detection.mtcnn import Mtcnn
from faceproof.recognition.detection.yunet import YuNet
from faceproof.runtime.catalog import RESEARCH_ONLY, Weights
from faceproof.runtime.engines import Engine
from faceproof.runtime.user_code import UserCode, is_reference
from faceproof.storage.files import PathLike, file_sha256

DetectorArgument = PathLike | Callable[[np.ndarray], Any]


@dataclass(frozen=True)
class DetectorEntry:
    build: Callable[[Weights, Engine], Detector]
    weights: Weights


DETECTORS = {
    "mtcnn": DetectorEntry(
        lambda _, engine: Mtcnn(engine),
        Weights("built-in", "mtcnn/assets/weights", "", "MIT"),  # `mtcnn_graph` checks each of its three files.
    ),
    "mtcnn-robust": DetectorEntry(
        Mtcnn.from_weights,
        Weights(
            "built-in",
            "faceproof/runtime/shipped/mtcnn-robust.onnx",
            "fdd24e05f8ff8f9504b6b5edeee354c9d3fc06c6f915103a2d24e599ea0931f9",
            RESEARCH_ONLY,
        ),
    ),
    "yunet": DetectorEntry(
        YuNet.from_weights,
        Weights(
            "hub",
            "opencv/face_detection_yunet/face_detection_yunet_2023mar.onnx",
            "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
            "MIT",
            revision="3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
        ),
    ),
}
DEFAULT_DETECTOR = "mtcnn"
ROBUST_DETECTORS = {"mtcnn": "mtcnn-robust"}  # --robust replaces each key by its value.


@dataclass(frozen=True)
class LoadedDetector:
    name: str
    detector: Detector
    checksum: str = ""  # Only a user's file has one, as it may change under its name.


def load_detector(source: DetectorArgument, engine: Engine) -> LoadedDetector:
    """Load a detector from its name, a function, "module:function" or a file."""
    if isinstance(source, str) and source in DETECTORS:
        entry = DETECTORS[source]
        return LoadedDetector(source, entry.build(entry.weights, engine))
    if callable(source) or is_reference(source):
        code = UserCode(source if callable(source) else os.fspath(source))
        return LoadedDetector(code.name, CustomDetector(code))
    if os.path.isfile(source):  # noqa: PTH113 (unlike Path.is_file, it never raises)
        return LoadedDetector(os.fspath(source), Mtcnn.from_file(Path(source), engine), file_sha256(Path(source)))
    raise ModelError(
        f'There is no detector "{source}". Choose {", ".join(DETECTORS)}, a trained one or module:function.'
    )

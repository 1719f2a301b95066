"""The detectors that have a name. To add one, write a class that follows `Detector`, and enter it in `DETECTORS`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.errors import ModelError
from faceproof.recognition.detection.custom import CustomDetector
from faceproof.recognition.detection.interface import Detector
from faceproof.recognition.detection.mtcnn import Mtcnn
from faceproof.recognition.detection.robust_yunet import RobustYuNet
from faceproof.recognition.detection.scrfd import Scrfd
from faceproof.recognition.detection.yunet import YuNet
from faceproof.runtime.catalog import Weights, shipped
from faceproof.runtime.detector_files import MTCNN_NETWORKS, detector_family, extract_network
from faceproof.runtime.downloads import downloaded_file
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.onnx_files import declared_shape, graph_inputs, read_onnx
from faceproof.runtime.user_code import UserCode, is_reference
from faceproof.runtime.weights import shipped_detector_graph, yunet_graph
from faceproof.storage.files import PathLike, file_sha256

DetectorArgument = PathLike | Callable[[np.ndarray], Any]


@dataclass(frozen=True)
class DetectorEntry:
    build: Callable[[Weights, Engine], Detector]
    weights: Weights


def _named_yunet(weights: Weights, engine: Engine) -> YuNet:
    # The file is small, so it travels with a job and workers need no copy.
    return YuNet("YuNet", partial(yunet_graph, weights, downloaded_file(weights.base or weights).read_bytes()), engine)


_YUNET_LARGE = Weights(
    "github",
    "ShiqiYu/libfacedetection.train/onnx/yunet_n_dynamic.onnx",
    "104ee26c71d5c270ce79a6b3dced91c91013260d29a6bf18f9296c5b8c4c2b12",
    "Apache-2.0",
    revision="0047ac24afb1a50a0c6105001c89d1b5b805dbf1",
)
DETECTORS = {
    "mtcnn": DetectorEntry(
        lambda _, engine: Mtcnn(engine),
        Weights("built-in", "mtcnn/assets/weights", "", "MIT"),  # `mtcnn_graph` checks each of its three files.
    ),
    "mtcnn-robust": DetectorEntry(
        lambda weights, engine: Mtcnn(engine, partial(shipped_detector_graph, weights)),
        shipped(
            "mtcnn-robust", "1d3b7c1519279518a20028312c5c09172b67bbce4bdcc7a6c94bb9de9e5553a4", "MIT AND CC-BY-4.0"
        ),
    ),
    "yunet": DetectorEntry(
        _named_yunet,
        Weights(
            "hub",
            "opencv/face_detection_yunet/face_detection_yunet_2023mar.onnx",
            "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
            "MIT",
            revision="3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
        ),
    ),
    "yunet-large": DetectorEntry(_named_yunet, _YUNET_LARGE),
    "yunet-robust": DetectorEntry(
        lambda weights, engine: RobustYuNet(_named_yunet(_YUNET_LARGE, engine), _named_yunet(weights, engine)),
        shipped(
            "yunet-robust",
            "75af561e604dd32137afdec66c484a7fb8029019ce4e43fe2b404cf8efa7ccbf",
            "Apache-2.0 AND CC-BY-4.0",
            base=_YUNET_LARGE,
        ),
    ),
}
DEFAULT_DETECTOR = "mtcnn"
# --robust replaces each key by its value.
ROBUST_DETECTORS = {"mtcnn": "mtcnn-robust", "yunet-large": "yunet-robust"}


def load_detector(source: DetectorArgument, engine: Engine) -> tuple[Detector, str, str]:
    """Load a detector from its name, a function, "module:function" or a file. Return it, its name and a checksum.

    The checksum is empty except for a user's file, which may change under its name.
    """
    if isinstance(source, str) and source in DETECTORS:
        return DETECTORS[source].build(DETECTORS[source].weights, engine), source, ""
    if callable(source) or is_reference(source):
        code = UserCode(source if callable(source) else os.fspath(source))
        return CustomDetector(code), code.name, ""
    if os.path.isfile(source):  # noqa: PTH113 (unlike Path.is_file, it never raises)
        return _from_file(Path(source), engine), os.fspath(source), file_sha256(Path(source))
    raise ModelError(
        f'There is no detector "{source}". Choose {", ".join(DETECTORS)}, an ONNX file or module:function.'
    )


def _from_file(path: Path, engine: Engine) -> Detector:
    from faceproof.runtime.convert.single_shot import wrap

    model = read_onnx(path)
    family = detector_family(model)
    if family is None:
        raise ModelError(
            f"{path} is not a detector that faceproof can run: a YuNet of 2023 or later, an SCRFD with landmarks, "
            "or one that `faceproof train` made. Pass a recogniser as --model, and wrap any other detector in a "
            "module:function."
        )
    if family == "mtcnn":
        graphs = {name: extract_network(path, name) for name in MTCNN_NETWORKS}
        return Mtcnn(engine, graphs.__getitem__)
    if any(tensor.external_data for tensor in model.graph.initializer):
        raise ModelError(f"{path} keeps its weights in another file. Export it as one file.")
    name, graph = f"The detector {path}", partial(bytes, wrap(model, family))
    if family == "yunet":
        return YuNet(name, graph, engine)
    height, width = [None, None, *declared_shape(graph_inputs(model.graph)[0])][-2:]
    return Scrfd(Network(name, graph, engine), (height, width) if height and width else None)

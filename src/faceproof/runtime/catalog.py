"""The models that have names."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from faceproof.runtime.spec import read_settings

SHIPPED = Path(__file__).with_name("shipped")
_SPECS = Path(__file__).with_name("specs")
_RESEARCH = "Non-commercial research only"  # the terms of UTKFace, which they were trained on


@dataclass(frozen=True)
class Weights:
    """Where a named model's weights are: "package/path" in an installed package, or "owner/repository/file"."""

    origin: Literal["built-in", "hub"]
    location: str
    sha256: str
    licence: str


RECOGNIZERS = {
    "dlib": Weights(
        "built-in",
        "face_recognition_models/models/dlib_face_recognition_resnet_model_v1.dat",
        "55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30",
        "CC0-1.0",
    ),
    "dlib-robust": Weights(
        "built-in",
        "faceproof/runtime/shipped/dlib-robust.onnx",
        "813bce4e1d331b92f3d539a7e4d75a88f3a7b210f2eb1dada111907bff043b52",
        _RESEARCH,
    ),
    "sface": Weights(
        "hub",
        "opencv/face_recognition_sface/face_recognition_sface_2021dec.onnx",
        "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
        "Apache-2.0",
    ),
    "auraface": Weights(
        "hub",
        "fal/AuraFace-v1/glintr100.onnx",
        "a7933ea5330113b01c9b60351d8f4c33003f145d8470ac5f0e52ee2effe25c60",
        "Apache-2.0",
    ),
}

DETECTORS = {
    "mtcnn": Weights("built-in", "mtcnn/assets/weights", "", "MIT"),  # three files, each with its own checksum
    "mtcnn-robust": Weights(
        "built-in",
        "faceproof/runtime/shipped/mtcnn-robust.onnx",
        "fdd24e05f8ff8f9504b6b5edeee354c9d3fc06c6f915103a2d24e599ea0931f9",
        _RESEARCH,
    ),
    "yunet": Weights(
        "hub",
        "opencv/face_detection_yunet/face_detection_yunet_2023mar.onnx",
        "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
        "MIT",
    ),
}

# The commit of each repository on the hub that holds the files with the checksums above.
HUB_REVISIONS = {
    "opencv/face_recognition_sface": "3d7082438a6e4551e840c9b2bb60b71e8da4b524",
    "fal/AuraFace-v1": "af6d057c9b0ec4071d4c49c80e3539258798b609",
    "opencv/face_detection_yunet": "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
}

COMPLETER = "c2f-dan-cpu"
COMPLETERS = {
    COMPLETER: Weights(
        "built-in",
        "faceproof/runtime/shipped/c2f-dan-cpu.onnx",
        "fd14b2a0a0bb57b3270ddc3a17a9b5d81a21d6af8b59abb50d884bce9636c372",
        _RESEARCH,
    ),
}

SPOTTER = "spotter"
SPOTTERS = {
    SPOTTER: Weights(
        "built-in",
        "faceproof/runtime/shipped/spotter.onnx",
        "59b13c77a32431f95557401cb6d043f53af7c9b1c306f264aa6169021d399b7c",
        _RESEARCH,
    ),
}

AGGREGATOR = "pifan-cpu"
AGGREGATORS = {
    AGGREGATOR: Weights(
        "built-in",
        "faceproof/runtime/shipped/pifan-cpu.onnx",
        "350f478f5b555261f0c6c93dc44e758e4414268bad694af3af385d7e5d6c42de",
        _RESEARCH,
    ),
}

# What `--robust` puts in the place of each default.
ROBUST = {"dlib": "dlib-robust", "mtcnn": "mtcnn-robust"}


def spec_file(name: str) -> Path:
    return _SPECS / f"{name}.toml"


def named_settings(name: str) -> dict[str, Any]:
    """The spec of a named recogniser, without loading it."""
    weights = RECOGNIZERS[name]
    identity = {"name": name, "source": name, "sha256": weights.sha256, "licence": weights.licence}
    return read_settings(spec_file(name)) | identity


def models() -> list[dict[str, Any]]:
    """The named networks, with their licences and measured figures. Loads none of them."""
    rows: list[dict[str, Any]] = []
    tables = {"recognizer": RECOGNIZERS, "detector": DETECTORS, "completer": COMPLETERS, "aggregator": AGGREGATORS}
    for kind, table in (tables | {"spotter": SPOTTERS}).items():
        for name, weights in table.items():
            settings = named_settings(name) if kind == "recognizer" else {}
            measured = {"calibrated": "calibration" in settings, "figures": settings.get("figures", {})}
            rows.append({"name": name, "kind": kind} | vars(weights) | measured)
    return rows

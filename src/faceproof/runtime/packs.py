"""Find the recogniser and the detector in an InsightFace pack: a folder of ONNX files, such as buffalo_l.

Files are told apart by their graphs, as their names differ from pack to pack. Newer packs list them in a manifest.
"""

import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from faceproof.errors import ModelError
from faceproof.runtime.detector_files import detector_family
from faceproof.runtime.onnx_files import OnnxFile, declared_shape, graph_inputs, inspect_onnx, read_onnx
from faceproof.storage.settings import MAX_SETTINGS_BYTES, validated
from faceproof.storage.text import read_text

_MANIFEST_VERSION = 2  # InsightFace itself ignores a manifest of any other version.
_LANDMARK_SIDE = 192
_MIN_FEATURES = 8  # The network for gender and age gives three numbers.
_MIN_DETECTOR_OUTPUTS = 5


class _Scaling(BaseModel):
    mean: float
    std: float


class _Task(BaseModel):
    file: str
    sha256: str = ""
    preprocessing: Literal["embedded"] | _Scaling | None = None


class _Tasks(BaseModel):
    recognition: _Task
    detection: _Task | None = None


class _Manifest(BaseModel):
    tasks: _Tasks


_SCRFD_SCALING = _Scaling(mean=127.5, std=128)


@dataclass(frozen=True)
class Pack:
    recognizer: Path
    file: OnnxFile  # This describes the recogniser, which is large and so is read only once.
    detectors: list[Path]
    scaling: dict[str, float]  # These are the spec's `mean` and `std`, if a manifest gives them.
    name: str

    @property
    def settings(self) -> dict[str, Any]:
        """The keys of the spec that follow from the pack."""
        detector = str(self.detectors[0].absolute()) if len(self.detectors) == 1 else ""
        return {"name": self.name, "detector": detector} | self.scaling


def read_pack(folder: Path) -> Pack:
    name = Path(os.path.abspath(folder)).name  # noqa: PTH100 (unlike Path.resolve, it keeps the name of a link)
    if name and (folder / name).is_dir() and not _onnx_files(folder):  # The zip of antelopev2 unpacks like this.
        folder = folder / name
    if tasks := _manifest_tasks(folder / "manifest.json"):
        return _listed_pack(folder, tasks, name)

    paths = _onnx_files(folder)
    if not paths:
        inner = next((path.parent for path in _onnx_files(folder, "*/*")), None)
        remedy = f"Did you mean {inner}?" if inner else "Name a model, an ONNX file, or an unpacked InsightFace pack."
        raise ModelError(f"{folder} is a folder without ONNX files, so it is no model. {remedy}")
    recognizers, detectors = {}, []
    for path in paths:
        model = read_onnx(path)
        if detector_family(model):
            detectors.append(path)
        elif _is_recognizer(model.graph):
            recognizers[path] = inspect_onnx(path, model)
        del model  # Otherwise two large graphs would be in memory at once.
    if not recognizers:
        raise ModelError(
            f"{folder} holds no recogniser, only {_names(paths)}. Copy the pack's recogniser there, or name one with "
            "--model and a detector with --detector."
        )
    (path, file), *others = recognizers.items()
    if others:
        detector = f" --detector {detectors[0]}" if detectors else ""
        raise ModelError(
            f"{folder} holds {len(recognizers)} recognisers: {_names(list(recognizers))}. Keep one, or name it: "
            f"--model {path}{detector}"
        )
    return Pack(path, file, detectors, {}, name)


def _onnx_files(folder: Path, pattern: str = "*") -> list[Path]:
    """macOS puts a hidden file of the same ending beside each one that it archives."""
    return sorted(path for path in folder.glob(pattern) if path.suffix.lower() == ".onnx" and path.name[0] != ".")


def _names(paths: list[Path]) -> str:
    return ", ".join(path.name for path in paths)


def _is_recognizer(graph: Any) -> bool:
    """Whether a graph maps one picture to a vector, and is none of InsightFace's networks for other tasks."""
    inputs = [declared_shape(value) for value in graph_inputs(graph)]
    if len(inputs) != 1 or inputs[0].count(_LANDMARK_SIDE) == 2 or not 0 < len(graph.output) < _MIN_DETECTOR_OUTPUTS:
        return False
    widths = [side for side in declared_shape(graph.output[0])[1:] if side != 1]
    return len(widths) <= 1 and all((width or math.inf) >= _MIN_FEATURES for width in widths)


def _manifest_tasks(path: Path) -> _Tasks | None:
    if not path.is_file():
        return None
    try:
        document = json.loads(read_text(path, limit=MAX_SETTINGS_BYTES, error=ModelError))
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not valid JSON, or it is cut off ({error}). Unpack the pack again.") from error
    if not isinstance(document, dict) or document.get("manifest_version") != _MANIFEST_VERSION:
        return None
    return validated(_Manifest, document, f"{path} is not the manifest of a pack with a recogniser", ModelError).tasks


def _listed_pack(folder: Path, tasks: _Tasks, name: str) -> Pack:
    recognition, detection = tasks.recognition, tasks.detection
    path = folder / recognition.file
    file = inspect_onnx(path, read_onnx(path))
    if recognition.sha256 not in ("", file.sha256):
        raise ModelError(f"{path} does not have the SHA-256 that manifest.json gives for it. Unpack the pack again.")
    scaling = _Scaling(mean=0, std=1) if recognition.preprocessing == "embedded" else recognition.preprocessing
    # A detector that needs another scaling than SCRFD's would run, and find nonsense.
    detectors = [folder / detection.file] if detection and detection.preprocessing in (None, _SCRFD_SCALING) else []
    return Pack(path, file, detectors, scaling.model_dump() if scaling else {}, name)

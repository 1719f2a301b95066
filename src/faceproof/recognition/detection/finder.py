"""The search that all detectors share: quarter turns, and the order of prominence."""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from faceproof.errors import ModelError, UsageError
from faceproof.geometry.faces import Face, by_prominence, turn_back
from faceproof.media.files import PathLike, file_sha256
from faceproof.recognition.detection.custom import CustomDetector
from faceproof.recognition.detection.mtcnn import Mtcnn
from faceproof.recognition.detection.pyramid import WINDOW
from faceproof.recognition.detection.yunet import YuNet
from faceproof.runtime.catalog import DETECTORS
from faceproof.runtime.detector_files import NETWORKS, network_of
from faceproof.runtime.engines import Engine
from faceproof.runtime.user_code import UserCode, is_reference
from faceproof.runtime.weights import hub_file, shipped_detector_graph

DEFAULT_MIN_FACE = 32
_CLEARLY_SURER = 5  # times less doubt, where doubt is 1 - score
_LEAST_TURNED_SCORE = 0.9  # three more searches are three more chances to see a face in a texture

DetectorArgument = PathLike | Callable[[np.ndarray], Any]


class Detector(Protocol):
    @property
    def sure_score(self) -> float | None:
        """Below this score a face may be one that lies on its side. None: never try turns."""

    def __call__(
        self, images: Sequence[np.ndarray], min_faces: Sequence[float], *, prominent_only: bool
    ) -> list[list[Face]]:
        """The faces of each image. Both options only allow a detector to save work."""


class FaceFinder:
    def __init__(self, detector: DetectorArgument, engine: Engine, min_face: int = DEFAULT_MIN_FACE) -> None:
        if min_face < WINDOW:
            raise UsageError(f"The smallest face must be at least {WINDOW} pixels, not {min_face}.")
        self.min_face = min_face
        self._detector: Detector
        self.checksum = ""  # of a file, which may change under its name
        if detector == "mtcnn":
            self.name, self._detector = "mtcnn", Mtcnn(engine)
        elif detector == "mtcnn-robust":
            weights = DETECTORS["mtcnn-robust"]
            graph = partial(shipped_detector_graph, weights.location, weights.sha256)
            self.name, self._detector = "mtcnn-robust", Mtcnn(engine, graph, refines=True)
        elif detector == "yunet":
            weights = DETECTORS["yunet"]
            self.name, self._detector = "yunet", YuNet(hub_file(weights.location, weights.sha256))
        elif callable(detector) or is_reference(detector):
            code = UserCode(detector if callable(detector) else os.fspath(detector))
            self.name, self._detector = code.name, CustomDetector(code)
        elif os.path.isfile(detector):  # noqa: PTH113 (never raises)
            graphs = {name: network_of(Path(detector), name) for name in NETWORKS}
            self.name, self._detector = os.fspath(detector), Mtcnn(engine, graphs.__getitem__, refines=True)
            self.checksum = file_sha256(Path(detector))
        else:
            raise ModelError(
                f'There is no detector "{detector}". Choose {", ".join(DETECTORS)}, a trained one or module:function.'
            )

    @property
    def is_custom(self) -> bool:
        return isinstance(self._detector, CustomDetector)

    def find(
        self, images: Sequence[np.ndarray], *, prominent_only: bool = False, turns: bool = True
    ) -> list[list[Face]]:
        """The faces of each RGB image, the most prominent first.

        With `prominent_only` the first face is the same, but smaller ones may be missing.
        """
        found = self._detector(images, [self.min_face] * len(images), prominent_only=prominent_only)
        if turns and (sure := self._detector.sure_score) is not None:
            found = [
                faces if _best_score(faces) >= sure else self._turned(image, faces, sure)
                for image, faces in zip(images, found, strict=True)
            ]
        return [by_prominence(faces, image.shape) for image, faces in zip(images, found, strict=True)]

    def _turned(self, image: np.ndarray, upright: list[Face], sure: float) -> list[Face]:
        """The faces of the quarter turn that is clearly better than upright, if there is one.

        It is not enough to turn photos without a face: MTCNN sees four in ten faces that lie on their side, with a
        lower score and with landmarks that give a meaningless embedding.
        """
        doubt = 1 - _best_score(upright)
        needed = min(sure, max(1 - doubt / _CLEARLY_SURER, _LEAST_TURNED_SCORE))
        # A face that was half seen is about as large when turned, so smaller windows can be spared.
        min_face = max(self.min_face, math.sqrt(max((face.area for face in upright), default=0)) / 2)
        best = upright
        for turns in (1, 3, 2):
            turned = np.ascontiguousarray(np.rot90(image, turns))
            (faces,) = self._detector([turned], [min_face], prominent_only=False)
            if _best_score(faces) >= needed:
                best_turn, needed = (turned, turns), _best_score(faces)
                best = faces
                if needed >= sure:
                    break
        if best is upright:
            return upright
        turned, turns = best_turn
        if min_face > self.min_face:
            best = self._detector([turned], [self.min_face], prominent_only=False)[0] or best
        return [turn_back(face, turns, turned.shape) for face in best]


def _best_score(faces: list[Face]) -> float:
    return max((face.score for face in faces), default=0.0)

"""YuNet (Wu et al. 2023), run by OpenCV."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from faceproof.geometry.faces import Face, suppress_overlaps

# YuNet finds faces of about 10 to 300 pixels, so each photo is searched with its longer side at both these lengths.
_LENGTHS = (320, 2048)
_SCORE_THRESHOLD = 0.7


class YuNet:
    min_score = min_poor_score = 0.8
    min_turned_score = 0.86
    sure_score = 0.92

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        graph = np.fromfile(path, np.uint8)  # On Windows, OpenCV itself opens only ASCII paths.
        self._network = cv2.FaceDetectorYN.create("onnx", graph, graph[:0], (_LENGTHS[0],) * 2, _SCORE_THRESHOLD)

    def __reduce__(self) -> tuple[Any, ...]:
        return YuNet, (self._path,)

    def __call__(
        self, images: Sequence[np.ndarray], min_faces: Sequence[float], *, prominent_only: bool
    ) -> list[list[Face]]:
        return [self._detect(image) for image in images]

    def _detect(self, image: np.ndarray) -> list[Face]:
        full_size = np.array(image.shape[1::-1])
        faces = []
        for length in {min(length, full_size.max()) for length in _LENGTHS}:
            size = np.maximum(1, np.rint(full_size * length / full_size.max())).astype(int)
            small = cv2.cvtColor(cv2.resize(image, size.tolist(), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2BGR)
            with self._lock:
                self._network.setInputSize(size.tolist())
                _, rows = self._network.detect(small)
            if rows is None:
                continue
            # OpenCV's rows hold the box's corner and sides, five landmarks and the score.
            for *coordinates, score in rows:
                corner, sides, *landmarks = np.reshape(coordinates, (7, 2)) * (full_size / size)
                faces.append(Face(np.concatenate([corner, corner + sides]), np.array(landmarks), float(score)))
        return suppress_overlaps(sorted(faces, key=lambda face: -face.score))

"""SCRFD (Guo et al. 2022), the detector of InsightFace's packs."""

from collections.abc import Sequence

import cv2
import numpy as np

from faceproof.geometry.faces import Face, suppress_overlaps
from faceproof.recognition.detection.pyramid import Pyramid
from faceproof.recognition.detection.single_shot import Candidates, SingleShotNetwork, is_large_enough, smallest_wanted
from faceproof.runtime.engines import Network

# These are InsightFace's defaults, so that its users get the landmarks and the embeddings that they have stored.
_SHAPES = ((128, 128), (640, 640))
_MAX_OVERLAP = 0.4
_CANDIDATE_SCORE = 0.3
_SMALLEST = 12  # The network finds faces from this side, in pixels.


class Scrfd:
    """Searches as InsightFace does, and then more finely if that is needed to find the smallest wanted face.

    `fixed_shape` is the only (height, width) that the graph takes, if it was exported for one.
    """

    min_score = 0.5
    min_poor_score = 0.6
    # It scores a face that is upside down as high as a hard upright one, and each search is costly. So, as in
    # InsightFace, no quarter turns are tried.
    min_turned_score = 1.0
    sure_score = None

    def __init__(self, network: Network, fixed_shape: tuple[int, int] | None = None) -> None:
        self._network = SingleShotNetwork(network, _corners, _CANDIDATE_SCORE)
        self._fixed_shape = fixed_shape

    def __call__(
        self, images: Sequence[np.ndarray], min_faces: Sequence[float], *, prominent_only: bool
    ) -> list[list[Face]]:
        return [
            self._detect(image, smallest_wanted(image, min_face))
            for image, min_face in zip(images, min_faces, strict=True)
        ]

    def _detect(self, image: np.ndarray, min_face: float) -> list[Face]:
        shapes = [self._fixed_shape] if self._fixed_shape else _SHAPES
        faces = _faces(Candidates.joined([self._fitted_into(shape, image) for shape in shapes]))
        needed_scale = _SMALLEST / min_face
        if not self._fixed_shape and needed_scale > max(shapes[-1]) / max(image.shape[:2]):
            finer = _faces(self._network.at_scale(Pyramid(image), needed_scale))
            faces = suppress_overlaps(sorted(faces + finer, key=lambda face: -min(face.score, self.min_score)))
        return [face for face in faces if is_large_enough(face, min_face)]

    def _fitted_into(self, shape: tuple[int, int], image: np.ndarray) -> Candidates:
        height, width = image.shape[:2]
        if height * shape[1] > width * shape[0]:
            size = max(1, shape[0] * width // height), shape[0]
        else:
            size = shape[1], max(1, shape[1] * height // width)
        found = self._network(cv2.resize(image, size), shape)
        return Candidates(found.scores, found.points * height / size[1])


def _faces(candidates: Candidates) -> list[Face]:
    return [candidates.face(index) for index in candidates.best(_MAX_OVERLAP)]


def _corners(distances: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return np.hstack([cells - distances[:, :2], cells + distances[:, 2:]])

"""YuNet, with a second look by a copy of it that was fine-tuned on occluded and partial faces."""

from collections.abc import Sequence

import numpy as np

from faceproof.geometry.faces import Face, by_prominence, suppress_overlaps
from faceproof.recognition.detection.yunet import BEYOND_DOUBT, YuNet

_MIN_TUNED_SCORE = 0.75  # The copy is surer of hard faces, and also of some things that are none.


class RobustYuNet:
    """Faces that the original is sure of keep its landmarks, and so match the crops that enrolled a gallery."""

    min_score, min_poor_score = YuNet.min_score, YuNet.min_poor_score
    min_turned_score, sure_score = YuNet.min_turned_score, YuNet.sure_score

    def __init__(self, original: YuNet, tuned: YuNet) -> None:
        self._original, self._tuned = original, tuned

    def __call__(
        self, images: Sequence[np.ndarray], min_faces: Sequence[float], *, prominent_only: bool
    ) -> list[list[Face]]:
        return [self._detect(*pair, prominent_only) for pair in zip(images, min_faces, strict=True)]

    def _detect(self, image: np.ndarray, min_face: float, prominent_only: bool) -> list[Face]:
        (faces,) = self._original([image], [min_face], prominent_only=prominent_only)
        if prominent_only and faces and _is_clear_portrait(by_prominence(faces, image.shape)[0], image):
            return faces
        (more,) = self._tuned([image], [min_face], prominent_only=prominent_only)
        sure = [face for face in faces if face.score >= BEYOND_DOUBT]
        doubtful = [face for face in faces if face.score < BEYOND_DOUBT]
        return suppress_overlaps([*sure, *(face for face in more if face.score >= _MIN_TUNED_SCORE), *doubtful])


def _is_clear_portrait(face: Face, image: np.ndarray) -> bool:
    """Whether a sure face covers the photo's centre, so that a face that was missed is hardly more prominent."""
    centre = np.array(image.shape[1::-1]) / 2
    return face.score >= BEYOND_DOUBT and bool(((face.box[:2] < centre) & (centre < face.box[2:])).all())

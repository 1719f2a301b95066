"""A user's own detector: a function from one RGB photo to its faces."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from faceproof.errors import ModelError
from faceproof.geometry.faces import Face
from faceproof.runtime.user_code import UserCode


class CustomDetector:
    # Its scores have a scale of their own, and it has already chosen which faces to return.
    min_score = min_poor_score = min_turned_score = 0.0
    # Its misses are part of the user's system, so no quarter turns are tried to make up for them.
    sure_score = None

    def __init__(self, code: UserCode) -> None:
        self._code = code

    def __call__(
        self, images: Sequence[np.ndarray], min_faces: Sequence[float], *, prominent_only: bool
    ) -> list[list[Face]]:
        return [self._faces(self._code(image.copy())) for image in images]

    def _faces(self, found: Any) -> list[Face]:
        try:
            return [] if found is None else [_as_face(item) for item in found]
        except (TypeError, ValueError) as error:
            raise ModelError(
                f"The detector {self._code.name} must return a list of faceproof.Face, or of dicts with `box` (4 "
                f"numbers), `landmarks` (5×2) and optionally `score`: {error}"
            ) from error


def _as_face(item: Any) -> Face:
    if isinstance(item, Mapping):
        item = Face(item.get("box"), item.get("landmarks"), item.get("score", 1.0))  # type: ignore[arg-type]
    elif not isinstance(item, Face):
        item = Face(*item)
    face = Face(np.asarray(item.box, float).reshape(4), np.asarray(item.landmarks, float), float(item.score))
    if face.landmarks.shape != (5, 2):
        raise ValueError(f"the landmarks have shape {face.landmarks.shape}")
    if not (np.isfinite(face.box).all() and np.isfinite(face.landmarks).all() and np.ptp(face.landmarks, axis=0).any()):
        raise ValueError("the landmarks coincide, or a value is not finite")
    return face

"""A detected face, and functions that rank, compare and rotate faces."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Face:
    """A face in a photo. Coordinates are in pixels of the upright picture, from its top left, with x before y.

    Attributes:
        box: The bounding box (4,) as x1, y1, x2, y2. It may reach beyond the picture.
        landmarks: Five points (5, 2): the eye on the picture's left, the eye on its right, the nose tip, and the
            mouth corners on its left and right.
        score: The detector's confidence, from 0 to 1.
        quality: How well the face is expected to be recognised, from 0 to 1. `Recognizer.detect` sets it, and it
            is None where it was not estimated.

    Example:
        >>> face = faceproof.Recognizer().detect("portrait.jpg")[0]
        >>> x1, y1, x2, y2 = face.box
    """

    box: np.ndarray
    landmarks: np.ndarray
    score: float = 1.0
    quality: float | None = None

    @property
    def area(self) -> float:
        """The area of the box in square pixels."""
        return float((self.box[2] - self.box[0]) * (self.box[3] - self.box[1]))

    def to_dict(self) -> dict[str, object]:
        """Return `box`, `landmarks`, `score` and, if it is known, `quality`, rounded and ready for JSON."""
        fields: dict[str, object] = {
            "box": np.round(np.asarray(self.box, float), 2).tolist(),
            "landmarks": np.round(np.asarray(self.landmarks, float), 2).tolist(),
            "score": round(self.score, 5),
        }
        if self.quality is not None:
            fields["quality"] = round(self.quality, 3)
        return fields


def prominence(face: Face, shape: tuple[int, ...]) -> float:
    """Return the face's area less twice its squared distance from the image's centre (Hörmann, section 3.2)."""
    x1, y1, x2, y2 = face.box.tolist()
    return face.area - ((x1 + x2 - shape[1]) ** 2 + (y1 + y2 - shape[0]) ** 2) / 2


def by_prominence(faces: Iterable[Face], shape: tuple[int, ...]) -> list[Face]:
    """Sort the faces of an image of this shape, the most prominent first."""
    return sorted(faces, key=lambda face: -prominence(face, shape))


def overlap(box: np.ndarray, others: np.ndarray, *, of_smaller: bool = False) -> np.ndarray:
    """Return the intersection of a box (4,) with each of others (N, 4), over their union or over the smaller box."""
    sides = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(min=0)
    intersection = sides[:, 0] * sides[:, 1]
    area = (box[2] - box[0]) * (box[3] - box[1])
    areas = (others[:, 2] - others[:, 0]) * (others[:, 3] - others[:, 1])
    return intersection / np.maximum(np.minimum(area, areas) if of_smaller else area + areas - intersection, 1e-9)


def suppress_overlaps(faces: list[Face]) -> list[Face]:
    """Suppress each face whose box mostly contains, or mostly lies in, that of an earlier face in the list."""
    if len(faces) < 2:
        return faces
    boxes = np.array([face.box for face in faces])
    kept = np.ones(len(faces), bool)
    for index in range(len(faces) - 1):
        if kept[index]:
            kept[index + 1 :] &= overlap(boxes[index], boxes[index + 1 :], of_smaller=True) <= 0.7
    return [face for face, keep in zip(faces, kept, strict=True) if keep]


def unrotate_face(face: Face, turns: int, shape: tuple[int, ...]) -> Face:
    """Map a face found in `np.rot90(image, turns)`, whose shape is `shape`, to the coordinates of the image."""
    height, width = shape[:2]
    corners, landmarks = face.box.reshape(2, 2), face.landmarks
    for _ in range(turns % 4):
        corners = np.stack([height - corners[:, 1], corners[:, 0]], axis=1)
        landmarks = np.stack([height - 1 - landmarks[:, 1], landmarks[:, 0]], axis=1)
        height, width = width, height
    return Face(np.concatenate([corners.min(axis=0), corners.max(axis=0)]), landmarks, face.score)

"""Where a face is, and which of several is the most prominent."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Face:
    """A face in a photo, in pixels of the upright picture, x before y.

    `box` is (x1, y1, x2, y2). `landmarks` (5, 2) are the image-left eye, the image-right eye, the nose tip and the
    left and right mouth corner. `score` is the detector's confidence, from 0 to 1. `quality`, from 0 to 1, says how
    well the face will be recognised; `detect` gives it.
    """

    box: np.ndarray
    landmarks: np.ndarray
    score: float = 1.0
    quality: float | None = None

    @property
    def area(self) -> float:
        return float((self.box[2] - self.box[0]) * (self.box[3] - self.box[1]))

    def to_dict(self) -> dict[str, object]:
        return {
            "box": np.round(np.asarray(self.box, float), 2).tolist(),
            "landmarks": np.round(np.asarray(self.landmarks, float), 2).tolist(),
            "score": round(self.score, 5),
        } | ({} if self.quality is None else {"quality": round(self.quality, 3)})


def prominence(face: Face, shape: tuple[int, ...]) -> float:
    """Area, less twice the squared distance from the centre of an image of this shape (Hörmann, section 3.2)."""
    x1, y1, x2, y2 = face.box.tolist()
    return face.area - ((x1 + x2 - shape[1]) ** 2 + (y1 + y2 - shape[0]) ** 2) / 2


def by_prominence(faces: Iterable[Face], shape: tuple[int, ...]) -> list[Face]:
    return sorted(faces, key=lambda face: -prominence(face, shape))


def overlap(box: np.ndarray, others: np.ndarray, *, of_smaller: bool = False) -> np.ndarray:
    """Intersection of a box (4,) with others (N, 4), as a share of their union or of the smaller one."""
    sides = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(min=0)
    shared = sides[:, 0] * sides[:, 1]
    area = (box[2] - box[0]) * (box[3] - box[1])
    areas = (others[:, 2] - others[:, 0]) * (others[:, 3] - others[:, 1])
    return shared / np.maximum(np.minimum(area, areas) if of_smaller else area + areas - shared, 1e-9)


def without_repeats(faces: list[Face]) -> list[Face]:
    """Drop each face that mostly lies in, or around, an earlier one of the list."""
    if len(faces) < 2:
        return faces
    boxes = np.array([face.box for face in faces])
    kept = np.ones(len(faces), bool)
    for index in range(len(faces) - 1):
        if kept[index]:
            kept[index + 1 :] &= overlap(boxes[index], boxes[index + 1 :], of_smaller=True) <= 0.7
    return [face for face, keep in zip(faces, kept, strict=True) if keep]


def turn_back(face: Face, turns: int, shape: tuple[int, ...]) -> Face:
    """Carry a face found in `np.rot90(image, turns)`, whose shape is `shape`, back into the image."""
    height, width = shape[:2]
    corners, landmarks = face.box.reshape(2, 2), face.landmarks
    for _ in range(turns % 4):
        corners = np.stack([height - corners[:, 1], corners[:, 0]], axis=1)
        landmarks = np.stack([height - 1 - landmarks[:, 1], landmarks[:, 0]], axis=1)
        height, width = width, height
    return Face(np.concatenate([corners.min(axis=0), corners.max(axis=0)]), landmarks, face.score)

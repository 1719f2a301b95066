"""The frame in which degradations are defined: a face aligned to 160 px by the thesis's custom policy.

A degradation is carried from there into any photo or crop by the face's landmarks, so that it covers the same part
of the face whatever the photo's size or the model's template.
"""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from faceproof.geometry.alignment import TEMPLATES, alignment_matrix, moved

SIDE = TEMPLATES["custom"].size
# PartialLFW's centres.
CENTRES = {"left_eye": (51.94, 63.71), "right_eye": (107.47, 63.71), "nose": (79.71, 98.37), "mouth": (79.71, 121.33)}


@dataclass(frozen=True, eq=False)
class FaceFrame:
    to_image: np.ndarray  # (2, 3)
    landmarks: np.ndarray  # (5, 2): this face's own, in the frame
    covers: list[np.ndarray] = field(default_factory=list)  # how far each `paint` hid the image, from 0 to 1

    @classmethod
    def of(cls, landmarks: np.ndarray) -> "FaceFrame":
        to_frame = alignment_matrix(landmarks, TEMPLATES["custom"])
        return cls(cv2.invertAffineTransform(to_frame), moved(landmarks, to_frame))

    @property
    def scale(self) -> float:
        """Pixels of the image per pixel of the frame."""
        return math.hypot(*self.to_image[:, 0])

    def paint(
        self, image: np.ndarray, cover: np.ndarray, colour: np.ndarray, corner: tuple[float, float], zoom: float = 1
    ) -> np.ndarray:
        """A copy of the image, covered with `colour` (one RGB value, or a picture) as far as `cover` (0 to 255) says.

        `cover` has `zoom` pixels per pixel of the frame, and its first pixel starts where the frame's `corner` does.
        """
        origin = np.array(corner) + (1 / zoom - 1) / 2
        matrix = np.column_stack([self.to_image[:, :2] / zoom, self.to_image @ [*origin, 1]])
        size = image.shape[1::-1]
        alpha = cv2.warpAffine(cover, matrix, size).astype(np.float32) / 255
        self.covers.append(alpha)
        if colour.ndim == 1:
            layer = cv2.merge([np.full(alpha.shape, value, np.uint8) for value in colour])
        else:
            layer = cv2.warpAffine(colour, matrix, size, borderMode=cv2.BORDER_REPLICATE)
        return cv2.blendLinear(layer, image, alpha, 1 - alpha)

"""The frame in which degradations are defined: a face aligned to 160 px by the thesis's custom policy.

A degradation is carried from there into any photo or crop by the face's landmarks, so that it hides the same part
of the face whatever the photo's size or the model's template.
"""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from faceproof.geometry.alignment import TEMPLATES, alignment_matrix, transform_points

SIDE = TEMPLATES["custom"].size
# The centres of PartialLFW's patches, as (x, y) in the frame.
CENTRES = {"left_eye": (51.94, 63.71), "right_eye": (107.47, 63.71), "nose": (79.71, 98.37), "mouth": (79.71, 121.33)}


@dataclass(frozen=True, eq=False)
class FaceFrame:
    """The place of one face in an image."""

    to_image: np.ndarray  # (2, 3): the affine map from the frame to the image
    landmarks: np.ndarray  # (5, 2): this face's landmarks, in the frame
    occlusion_masks: list[np.ndarray] = field(default_factory=list)  # each `paint` adds its opacity (H, W), from 0 to 1

    @classmethod
    def of(cls, landmarks: np.ndarray) -> "FaceFrame":
        """Return the frame of the face with these landmarks (5, 2), in the image's pixels."""
        to_frame = alignment_matrix(landmarks, TEMPLATES["custom"])
        return cls(cv2.invertAffineTransform(to_frame), transform_points(landmarks, to_frame))

    @property
    def scale(self) -> float:
        """The number of the image's pixels per pixel of the frame."""
        return math.hypot(*self.to_image[:, 0])

    def paint(
        self, image: np.ndarray, opacity: np.ndarray, colour: np.ndarray, corner: tuple[float, float], zoom: float = 1
    ) -> np.ndarray:
        """Return a copy of the image with an occluder painted on it.

        Args:
            image: An RGB uint8 image (H, W, 3).
            opacity: The occluder's shape, as uint8 (h, w) from 0 to 255.
            colour: One RGB value (3,), or an RGB uint8 texture (h, w, 3).
            corner: The (x, y) of the occluder's top left corner in the frame.
            zoom: The number of the occluder's pixels per pixel of the frame.
        """
        origin = np.array(corner) + (1 / zoom - 1) / 2
        matrix = np.column_stack([self.to_image[:, :2] / zoom, self.to_image @ [*origin, 1]])
        size = image.shape[1::-1]
        alpha = cv2.warpAffine(opacity, matrix, size).astype(np.float32) / 255
        self.occlusion_masks.append(alpha)
        if colour.ndim == 1:
            layer = cv2.merge([np.full(alpha.shape, value, np.uint8) for value in colour])
        else:
            layer = cv2.warpAffine(colour, matrix, size, borderMode=cv2.BORDER_REPLICATE)
        return cv2.blendLinear(layer, image, alpha, 1 - alpha)

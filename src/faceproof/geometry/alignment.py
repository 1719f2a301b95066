"""Warp a face onto a landmark template (Hörmann, section 3.2 and appendix B)."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from faceproof.errors import UsageError

Point = tuple[float, float]
Shape = tuple[int, int]  # These are a height and a width.


@dataclass(frozen=True)
class Template:
    """An alignment policy: where the five landmarks go in a square crop.

    Attributes:
        size: The side of the crop in pixels.
        points: The (x, y) of each landmark in the crop, in the order of `Face.landmarks`.
        border: The grey level, from 0 to 255, of the parts of a crop that lie outside the photo.
        eye_centre: If set, `points` give only the scale and angle, and the midpoint of the eyes goes to this (x, y).
        window: The (height, width) of the central part that a model sees, if that is not square. All stages work on the
            whole square. Only the model, and the crops that users get or give, have this shape.
    """

    size: int
    points: tuple[Point, ...]
    border: int = 0
    eye_centre: Point | None = None
    window: Shape | None = field(default=None, repr=False, compare=False)  # The square crop does not depend on it.

    def resized(self, size: int) -> "Template":
        """Return the same framing for a crop of another size."""

        def scale(point: Point) -> Point:
            return point[0] * size / self.size, point[1] * size / self.size

        if size == self.size:
            return self
        eye_centre = None if self.eye_centre is None else scale(self.eye_centre)
        height, width = (max(1, round(side)) for side in scale(self.shape))
        window = None if self.window is None else (height, width)
        return replace(self, size=size, points=tuple(map(scale, self.points)), eye_centre=eye_centre, window=window)

    @property
    def shape(self) -> Shape:
        return self.window or (self.size, self.size)

    def is_window(self, crop: np.ndarray) -> bool:
        """Whether a crop has the proportions of `window`, at any size."""
        return self.window is not None and self.resized(max(crop.shape[:2])).shape == crop.shape[:2]

    def squared(self, crop: np.ndarray) -> np.ndarray:
        """Extend a crop of the window to the whole square, and return any other as it is.

        The edges are repeated, as plain bars would be taken for an occlusion.
        """
        if not self.is_window(crop):
            return crop
        gaps = [max(crop.shape[:2]) - side for side in crop.shape[:2]]
        return np.pad(crop, [(gap // 2, gap - gap // 2) for gap in gaps] + [(0, 0)] * (crop.ndim - 2), mode="edge")

    @property
    def landmarks(self) -> np.ndarray:
        """The (x, y) positions (5, 2) of a typical face's landmarks in the crop."""
        points = np.array(self.points)
        return points if self.eye_centre is None else points + self.eye_centre - points[:2].mean(axis=0)


TEMPLATES = {
    "arcface": Template(
        112, ((38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041))
    ),
    "custom": Template(
        160,
        ((51.94, 48.71), (107.47, 48.71), (79.71, 83.37), (62.07, 106.33), (97.35, 106.33)),
        border=128,
        eye_centre=(80.0, 64.0),
    ),
    "dlib": Template(150, ((47.4, 45.2), (101.6, 45.2), (74.5, 77.3), (50.7, 104.4), (98.3, 104.4))),
}


def named_template(name: str) -> Template:
    if name not in TEMPLATES:
        raise UsageError(f'There is no template "{name}". Choose from {", ".join(TEMPLATES)}.')
    return TEMPLATES[name]


def central_window(crops: Any, shape: Shape) -> Any:
    """Return a view of the central (height, width) pixels of an array or a tensor of crops (..., H, W, C)."""
    top, left = (crops.shape[-3] - shape[0]) // 2, (crops.shape[-2] - shape[1]) // 2
    return crops[..., top : top + shape[0], left : left + shape[1], :]


def similarity_transform(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return Umeyama's least-squares similarity transform (2, 3) from the points `source` to `target`, both (N, 2).

    In the plane his solution needs no SVD: with points as complex numbers, scale and rotation are one complex
    factor, which cannot mirror.
    """
    x, y = (points[:, 0] + 1j * points[:, 1] for points in (np.asarray(source, float), np.asarray(target, float)))
    x_mean, y_mean = x.mean(), y.mean()
    spread = np.vdot(x - x_mean, x - x_mean).real
    factor = np.vdot(x - x_mean, y - y_mean) / spread if spread > 0 else 0j
    if not abs(factor) > 0:
        raise UsageError("The landmarks coincide or are not finite, so they define no alignment.")
    shift = y_mean - factor * x_mean
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])


def alignment_matrix(landmarks: np.ndarray, template: Template) -> np.ndarray:
    """Return the transform (2, 3) from a photo's pixels to the crop's, for a face's landmarks (5, 2)."""
    matrix = similarity_transform(landmarks, np.array(template.points))
    if template.eye_centre is not None:
        matrix[:, 2] = template.eye_centre - matrix[:, :2] @ np.mean(landmarks[:2], axis=0)
    return matrix


def align(image: np.ndarray, landmarks: np.ndarray, template: Template, *, antialias: bool = True) -> np.ndarray:
    """Return the aligned crop (size, size, 3) of the face with these landmarks (5, 2) in an RGB image."""
    return warp(
        image, alignment_matrix(landmarks, template), template.size, border=template.border, antialias=antialias
    )


def refit(crop: np.ndarray, crop_template: Template, template: Template) -> np.ndarray:
    """Warp a crop of any size that follows `crop_template` into `template`."""
    crop = template.squared(crop)
    height, width = crop.shape[:2]
    if crop_template != template:
        return align(crop, crop_template.resized(width).landmarks + np.array([0, (height - width) / 2]), template)
    if height == width == template.size:
        return crop
    return warp(crop, centring_matrix(crop, template.size), template.size, border=template.border)


def centring_matrix(crop: np.ndarray, size: int) -> np.ndarray:
    """Return the transform (2, 3) that scales a crop to the width `size` and centres it in a square of that side."""
    scale = size / crop.shape[1]
    return np.column_stack([np.eye(2) * scale, (size - 1) / 2 - scale * (np.array(crop.shape[1::-1]) - 1) / 2])


def warp(
    image: np.ndarray, matrix: np.ndarray, size: int, *, border: int | None = 0, antialias: bool = True
) -> np.ndarray:
    """Warp an image into a square of side `size` by a similarity transform (2, 3).

    `border` is the grey level of what lies outside the image. With None, the image's edge is repeated.
    """
    scale = math.hypot(matrix[0, 0], matrix[1, 0])
    if antialias and scale < 0.9:
        low, high = source_box(image.shape, matrix, size, margin=6 / scale)  # Only this part needs to be smoothed.
        image = image[low[1] : high[1], low[0] : high[0]]
        matrix = np.column_stack([matrix[:, :2], matrix[:, 2] + matrix[:, :2] @ low])
        while scale < 0.5:
            image, matrix, scale = cv2.pyrDown(image), matrix * (2, 2, 1), scale * 2
        if scale < 0.9:
            image = cv2.GaussianBlur(image, (5, 5), math.sqrt(1 / scale**2 - 1) / 2)
    mode = cv2.BORDER_REPLICATE if border is None else cv2.BORDER_CONSTANT
    return cv2.warpAffine(image, matrix, (size, size), borderMode=mode, borderValue=(border or 0,) * 3)


def source_box(shape: tuple[int, ...], matrix: np.ndarray, size: int, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the part of an image of this shape that `warp` reads, with a margin in pixels around it.

    The result is the (x, y) of its first pixel, and the (x, y) just past its last.
    """
    corners = np.array([[0, 0, 1], [size, 0, 1], [0, size, 1], [size, size, 1]]) @ cv2.invertAffineTransform(matrix).T
    limit = np.array(shape[1::-1])
    low = np.clip(corners.min(axis=0) - margin, 0, limit - 1).astype(int)
    return low, np.clip(corners.max(axis=0) + margin, low + 1, limit).astype(int)


def transform_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply an affine transform (2, 3) to (x, y) points (N, 2)."""
    return points @ matrix[:, :2].T + matrix[:, 2]

"""Pose and pinhole camera. Lengths are in mm; x is right, y is up, and the camera looks along -z."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Pose:
    """The head is scaled, then turned by pitch, yaw and roll in degrees, and then translated.

    Positive yaw turns the nose to the image's right, positive pitch turns it down, positive roll is anticlockwise.
    """

    yaw: float = 0
    pitch: float = 0
    roll: float = 0
    translation: tuple[float, float, float] = (0, 0, -1000)
    scale: float = 1

    @cached_property
    def rotation(self) -> np.ndarray:
        angles = map(math.radians, (self.yaw, self.pitch, self.roll))
        (sy, cy), (sp, cp), (sr, cr) = ((math.sin(angle), math.cos(angle)) for angle in angles)
        pitch = np.array([[1, 0, 0], [0, cp, -sp], [0, sp, cp]])
        yaw = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
        return np.array([[cr, -sr, 0], [sr, cr, 0], [0, 0, 1]]) @ yaw @ pitch

    @cached_property
    def matrix(self) -> np.ndarray:
        """The matrix (3, 4) from the model's space to the camera's."""
        return np.column_stack([self.scale * self.rotation, self.translation])


@dataclass(frozen=True)
class Camera:
    """Pixel (0, 0) is the centre of the top left pixel. `shift` moves the picture right and down, in pixels."""

    size: tuple[int, int] = (227, 227)  # width, height
    focal_length: float = 50
    sensor: tuple[float, float] = (15, 15)
    shift: tuple[float, float] = (0, 0)

    @property
    def focal_pixels(self) -> np.ndarray:
        return self.focal_length * np.array(self.size) / self.sensor

    def enlarged(self, factor: int) -> "Camera":
        """Return the same view with each pixel split into factor × factor pixels."""
        (width, height), (x, y) = self.size, self.shift
        return replace(self, size=(factor * width, factor * height), shift=(factor * x, factor * y))

    def projection(self, pose: Pose) -> np.ndarray:
        """Return the matrix (3, 4) from the model's space to (x × depth, y × depth, depth)."""
        (fx, fy), (cx, cy) = self.focal_pixels, (np.array(self.size) - 1) / 2 + self.shift
        return np.array([[fx, 0, -cx], [0, -fy, -cy], [0, 0, -1]]) @ pose.matrix

    def project(self, points: np.ndarray, pose: Pose) -> np.ndarray:
        """Return the pixel positions (N, 2) of the model's points (N, 3)."""
        matrix = self.projection(pose)
        projected = points @ matrix[:, :3].T + matrix[:, 3]
        return projected[:, :2] / projected[:, 2:]

"""Frames from a still: small motions of the head, and the jitter of landmarks."""

import cv2
import numpy as np

_SHIFT, _TURN, _ZOOM, _SHEAR, _FLICKER = 0.012, 0.025, 0.015, 0.012, 0.02  # deviations; lengths are shares of the crop


def shaken(still: np.ndarray, matrix: np.ndarray, size: int, rng: np.random.Generator, amount: float = 1) -> np.ndarray:
    """A crop near the one that `matrix` (2, 3) cuts. No similarity undoes the shear."""
    x, y, turn, zoom, shear, squash, flicker = amount * rng.standard_normal(7)
    linear = np.eye(2) * (1 + _ZOOM * zoom) + _TURN * turn * np.array([[0, -1], [1, 0]])
    linear += _SHEAR * np.array([[squash, shear], [shear, -squash]])
    moved = linear @ matrix
    moved[:, 2] += size / 2 * (1 - linear.sum(axis=1)) + _SHIFT * size * np.array([x, y])
    crop = cv2.warpAffine(still, moved, (size, size), borderMode=cv2.BORDER_REPLICATE)
    return cv2.convertScaleAbs(crop, alpha=1 + _FLICKER * flicker)

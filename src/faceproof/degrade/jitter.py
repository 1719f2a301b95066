"""Simulate video frames from a still photo, with small motions of the head and the jitter of landmarks."""

import cv2
import numpy as np

# These are standard deviations. The shift is a share of the crop, and the turn is in radians.
_SHIFT, _TURN, _ZOOM, _SHEAR, _FLICKER = 0.012, 0.025, 0.015, 0.012, 0.02


def jittered_crop(
    still: np.ndarray, matrix: np.ndarray, size: int, rng: np.random.Generator, amount: float = 1
) -> np.ndarray:
    """Return an RGB uint8 crop (size, size, 3) that differs a little from the one that `matrix` (2, 3) cuts.

    `amount` scales the jitter. It includes a shear, which aligning the crop again cannot undo.
    """
    x, y, turn, zoom, shear, squash, flicker = amount * rng.standard_normal(7)
    linear = np.eye(2) * (1 + _ZOOM * zoom) + _TURN * turn * np.array([[0, -1], [1, 0]])
    linear += _SHEAR * np.array([[squash, shear], [shear, -squash]])
    jittered = linear @ matrix
    jittered[:, 2] += size / 2 * (1 - linear.sum(axis=1)) + _SHIFT * size * np.array([x, y])
    crop = cv2.warpAffine(still, jittered, (size, size), borderMode=cv2.BORDER_REPLICATE)
    return cv2.convertScaleAbs(crop, alpha=1 + _FLICKER * flicker)

"""How close a picture is to its original. Both are uint8, (H, W) or (H, W, 3)."""

import math

import cv2
import numpy as np

from faceproof.errors import UsageError

_WINDOW, _SIGMA = 11, 1.5


def psnr(original: np.ndarray, other: np.ndarray) -> float:
    """Peak signal-to-noise ratio in dB (Hörmann, eq. 4.20, with the mean squared error); infinite if equal."""
    x, y = _as_floats(original, other, 1)
    error = float(np.mean((x - y) ** 2))
    return -10 * math.log10(error) if error else math.inf


def ssim(original: np.ndarray, other: np.ndarray) -> float:
    """Structural similarity with the Gaussian window of Wang et al., averaged over channels."""
    x, y = _as_floats(original, other, _WINDOW)

    def local_mean(values: np.ndarray) -> np.ndarray:
        inner = slice(_WINDOW // 2, -(_WINDOW // 2))
        return cv2.GaussianBlur(values, (_WINDOW, _WINDOW), _SIGMA)[inner, inner]

    mean_x, mean_y = local_mean(x), local_mean(y)
    squares, product = mean_x**2 + mean_y**2, mean_x * mean_y
    luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * (local_mean(x * y) - product) + 0.03**2) / (local_mean(x**2 + y**2) - squares + 0.03**2)
    return float(np.mean(luminance * structure))


def _as_floats(original: np.ndarray, other: np.ndarray, least_side: int) -> tuple[np.ndarray, np.ndarray]:
    if original.shape != other.shape or not original.dtype == other.dtype == np.uint8:
        raise UsageError(f"Expected two uint8 images of one shape, not {original.shape} and {other.shape}.")
    if min(original.shape[:2]) < least_side:
        raise UsageError(f"The images need at least {least_side} pixels a side.")
    return original / 255, other / 255

"""Measure how close a picture is to its original."""

import math

import cv2
import numpy as np

from faceproof.errors import UsageError

_WINDOW, _SIGMA = 11, 1.5


def psnr(original: np.ndarray, other: np.ndarray) -> float:
    """Compute the peak signal-to-noise ratio (Hörmann, eq. 4.20, with the mean squared error).

    Args:
        original: The reference picture, a uint8 array (H, W) or (H, W, 3).
        other: The picture to judge, a uint8 array of the same shape.

    Returns:
        The ratio in decibels. Higher is closer, and equal pictures give infinity.

    Raises:
        UsageError: The arrays differ in shape, are not uint8, or are empty.

    Example:
        >>> black = np.zeros((8, 8), np.uint8)
        >>> round(faceproof.psnr(black, black + 1), 2)
        48.13
    """
    x, y = _as_floats(original, other, 1)
    error = float(np.mean((x - y) ** 2))
    return -10 * math.log10(error) if error else math.inf


def ssim(original: np.ndarray, other: np.ndarray) -> float:
    """Compute the structural similarity, with the 11 × 11 Gaussian window of Wang et al. (2004).

    Args:
        original: The reference picture, a uint8 array (H, W) or (H, W, 3) with at least 11 pixels a side.
        other: The picture to judge, a uint8 array of the same shape.

    Returns:
        The mean over all windows and channels, from -1 to 1. Equal pictures give 1.

    Raises:
        UsageError: The arrays differ in shape, are not uint8, or are too small.
    """
    x, y = _as_floats(original, other, _WINDOW)

    def local_mean(values: np.ndarray) -> np.ndarray:
        inner = slice(_WINDOW // 2, -(_WINDOW // 2))
        return cv2.GaussianBlur(values, (_WINDOW, _WINDOW), _SIGMA)[inner, inner]

    mean_x, mean_y = local_mean(x), local_mean(y)
    squares, product = mean_x**2 + mean_y**2, mean_x * mean_y
    luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * (local_mean(x * y) - product) + 0.03**2) / (local_mean(x**2 + y**2) - squares + 0.03**2)
    return float(np.mean(luminance * structure))


def _as_floats(original: np.ndarray, other: np.ndarray, min_side: int) -> tuple[np.ndarray, np.ndarray]:
    if original.shape != other.shape or not original.dtype == other.dtype == np.uint8:
        given = f"{original.dtype} {original.shape} and {other.dtype} {other.shape}"
        raise UsageError(f"Expected two uint8 images of one shape, not {given}.")
    if min(original.shape[:2]) < min_side:
        raise UsageError(f"The images need at least {min_side} pixels a side.")
    return original / 255, other / 255

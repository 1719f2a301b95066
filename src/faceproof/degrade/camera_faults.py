"""Faults of the camera and of alignment. Lengths are pixels of a 112 px face crop, whatever the image's scale."""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from faceproof.degrade.face_frame import SIDE, FaceFrame

_CROP = 112
_GAMMA = 2.2
_SUPERSAMPLING = 8  # kernels are drawn this much larger, as their sizes are not whole pixels


def motion_blur(image: np.ndarray, frame: FaceFrame, length: float, _region: str, rng: Generator) -> np.ndarray:
    """Blur along a straight line at a random angle."""
    angle, half_length = rng.uniform(0, math.pi), _image_pixels(frame, length) / 2
    return _convolve(image, half_length, lambda x, y: _on_line(x, y, angle, half_length))


def defocus(image: np.ndarray, frame: FaceFrame, radius: float, _region: str, _rng: Generator) -> np.ndarray:
    image_radius = _image_pixels(frame, radius)
    return _convolve(image, image_radius, lambda x, y: np.hypot(x, y) <= max(image_radius, 0.5))


def low_resolution(image: np.ndarray, frame: FaceFrame, width: float, _region: str, _rng: Generator) -> np.ndarray:
    """Shrink the image until the face crop is `width` pixels wide, and enlarge it again."""
    factor = width / (SIDE * frame.scale)
    if factor >= 1:
        return image.copy()
    size = image.shape[1::-1]
    small = cv2.resize(image, [max(1, round(side * factor)) for side in size], interpolation=cv2.INTER_AREA)
    return cv2.resize(small, size, interpolation=cv2.INTER_LINEAR)


def jpeg(image: np.ndarray, _frame: FaceFrame, quality: float, _region: str, _rng: Generator) -> np.ndarray:
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    decoded = cv2.imdecode(cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, round(quality)])[1], cv2.IMREAD_COLOR)
    assert decoded is not None
    return cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB)


def noise(image: np.ndarray, _frame: FaceFrame, deviation: float, _region: str, rng: Generator) -> np.ndarray:
    return cv2.add(image, rng.standard_normal(image.shape, np.float32) * np.float32(deviation), dtype=cv2.CV_8U)


def overexposure(image: np.ndarray, _frame: FaceFrame, stops: float, _region: str, _rng: Generator) -> np.ndarray:
    """Multiply the light by 2 ** stops, which is a smaller gain in the image's gamma-coded values."""
    return cv2.convertScaleAbs(image, alpha=2 ** (stops / _GAMMA))


def underexposure(image: np.ndarray, frame: FaceFrame, stops: float, region: str, rng: Generator) -> np.ndarray:
    return overexposure(image, frame, -stops, region, rng)


def misalignment(image: np.ndarray, frame: FaceFrame, error: float, _region: str, rng: Generator) -> np.ndarray:
    """Shift by `error` of the crop in a random direction, and rotate and scale by up to twice that."""
    direction, (rotation, zoom) = rng.uniform(0, 2 * math.pi), rng.uniform(-2, 2, 2) * error
    centre = frame.to_image @ [SIDE / 2, SIDE / 2, 1]
    matrix = cv2.getRotationMatrix2D(centre.tolist(), math.degrees(rotation), math.exp(zoom))
    matrix[:, 2] += error * SIDE * frame.scale * np.array([math.cos(direction), math.sin(direction)])
    return cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def _image_pixels(frame: FaceFrame, length: float) -> float:
    return length * SIDE / _CROP * frame.scale


def _on_line(x: np.ndarray, y: np.ndarray, angle: float, half_length: float) -> np.ndarray:
    along, across = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    return (np.abs(along) <= max(half_length, 0.5)) & (np.abs(across) <= 0.5)


def _convolve(image: np.ndarray, radius: float, inside: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """Blur with a uniform kernel over the offsets (x, y) for which `inside` is true."""
    side = 2 * math.ceil(radius) + 1
    steps = (np.arange(side * _SUPERSAMPLING, dtype=np.float32) + 0.5) / _SUPERSAMPLING - side / 2
    fine_kernel = inside(steps[None], steps[:, None]).astype(np.float32)
    kernel = cv2.resize(fine_kernel, (side, side), interpolation=cv2.INTER_AREA)
    return cv2.filter2D(image, -1, kernel / kernel.sum())

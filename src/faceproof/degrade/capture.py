"""Faults of the camera and of alignment. Lengths are pixels of a face crop of 112, whatever the image's own scale."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from faceproof.degrade.frame import SIDE, FaceFrame

_CROP = 112
_GAMMA = 2.2
_FINE = 8  # kernels are drawn this much larger, as their sizes are not whole pixels


def motion_blur(image: np.ndarray, frame: FaceFrame, length: float, _: str, rng: np.random.Generator) -> np.ndarray:
    """Along a straight line at a random angle."""
    angle, reach = rng.uniform(0, math.pi), _pixels(frame, length) / 2
    return _convolve(image, reach, lambda x, y: _on_line(x, y, angle, reach))


def defocus(image: np.ndarray, frame: FaceFrame, radius: float, _: str, __: np.random.Generator) -> np.ndarray:
    reach = _pixels(frame, radius)
    return _convolve(image, reach, lambda x, y: np.hypot(x, y) <= max(reach, 0.5))


def low_resolution(image: np.ndarray, frame: FaceFrame, width: float, _: str, __: np.random.Generator) -> np.ndarray:
    """Shrunk until the face crop is `width` pixels wide, and enlarged again."""
    factor = width / (SIDE * frame.scale)
    if factor >= 1:
        return image.copy()
    size = image.shape[1::-1]
    small = cv2.resize(image, [max(1, round(side * factor)) for side in size], interpolation=cv2.INTER_AREA)
    return cv2.resize(small, size, interpolation=cv2.INTER_LINEAR)


def jpeg(image: np.ndarray, _: FaceFrame, quality: float, __: str, ___: np.random.Generator) -> np.ndarray:
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    decoded = cv2.imdecode(cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, round(quality)])[1], cv2.IMREAD_COLOR)
    assert decoded is not None
    return cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB)


def noise(image: np.ndarray, _: FaceFrame, deviation: float, __: str, rng: np.random.Generator) -> np.ndarray:
    return cv2.add(image, rng.standard_normal(image.shape, np.float32) * np.float32(deviation), dtype=cv2.CV_8U)


def overexposure(image: np.ndarray, _: FaceFrame, stops: float, __: str, ___: np.random.Generator) -> np.ndarray:
    """A gain in linear light is a smaller gain in gamma-coded values."""
    return cv2.convertScaleAbs(image, alpha=2 ** (stops / _GAMMA))


def underexposure(
    image: np.ndarray, frame: FaceFrame, stops: float, region: str, rng: np.random.Generator
) -> np.ndarray:
    return overexposure(image, frame, -stops, region, rng)


def misalignment(image: np.ndarray, frame: FaceFrame, error: float, _: str, rng: np.random.Generator) -> np.ndarray:
    """Shifted by `error` of the crop in a random direction, and turned and scaled by up to twice that."""
    direction, (turn, zoom) = rng.uniform(0, 2 * math.pi), rng.uniform(-2, 2, 2) * error
    centre = frame.to_image @ [SIDE / 2, SIDE / 2, 1]
    matrix = cv2.getRotationMatrix2D(centre.tolist(), math.degrees(turn), math.exp(zoom))
    matrix[:, 2] += error * SIDE * frame.scale * np.array([math.cos(direction), math.sin(direction)])
    return cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def _pixels(frame: FaceFrame, length: float) -> float:
    return length * SIDE / _CROP * frame.scale


def _on_line(x: np.ndarray, y: np.ndarray, angle: float, reach: float) -> np.ndarray:
    along, across = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    return (np.abs(along) <= max(reach, 0.5)) & (np.abs(across) <= 0.5)


def _convolve(image: np.ndarray, reach: float, inside: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    side = 2 * math.ceil(reach) + 1
    steps = (np.arange(side * _FINE, dtype=np.float32) + 0.5) / _FINE - side / 2
    kernel = cv2.resize(
        inside(steps[None], steps[:, None]).astype(np.float32), (side, side), interpolation=cv2.INTER_AREA
    )
    return cv2.filter2D(image, -1, kernel / kernel.sum())

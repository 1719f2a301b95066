"""Occluders of random shape.

`cloth`, `blob` and `scribble` are for training. `fence` and `confetti` test a model on shapes that it has not seen.
"""

import math

import cv2
import numpy as np
from numpy.random import Generator

from faceproof.degrade.face_frame import SIDE, FaceFrame
from faceproof.degrade.materials import material

_MARGIN = 32  # a scarf reaches below the frame
_CANVAS = SIDE + 2 * _MARGIN
_FRACTION_BITS = 4


def cloth(image: np.ndarray, frame: FaceFrame, height: float, _region: str, rng: Generator) -> np.ndarray:
    """Paint a mask or scarf of any cut and fabric, up to `height` of the way from the mouth to the eyes."""
    eyes, nose, mouth = frame.landmarks[:2].mean(axis=0), frame.landmarks[2], frame.landmarks[3:].mean(axis=0)
    peak, half_width = nose[0] + rng.normal(0, 3), rng.uniform(44, 66)
    middle = eyes[0] - rng.uniform(0.2, 0.8) * (nose[0] - eyes[0])
    top = mouth[1] + height * (eyes[1] - mouth[1])
    drop, tilt, chin = rng.uniform(-4, 26), rng.normal(0, 3), mouth[1] + rng.uniform(32, 56)
    x = np.linspace(-1, 1, 21)
    bend = np.cos(x * math.pi / 2).clip(0) ** rng.uniform(0.8, 4)
    upper = np.column_stack([middle + x * half_width + bend * (peak - middle), top + drop * (1 - bend) + tilt * x])
    angles = np.linspace(0, math.pi, 19)
    depth = np.abs(np.sin(angles)) ** rng.uniform(0.3, 1)
    lower = np.column_stack([middle + half_width * np.cos(angles), top + drop + (chin - top - drop) * depth])
    if rng.random() < 0.15:  # a scarf
        lower = np.array([[middle + side * (half_width + 10), SIDE + _MARGIN] for side in (1, -1)])
    opacity, fabric = _filled_polygon(np.vstack([upper, lower])), material(_CANVAS, rng)
    for side, corner in ((-1, upper[0]), (1, upper[-1])):  # straps
        _stroke(opacity, np.array([corner, [middle + side * 68, eyes[1] + rng.uniform(0, 14)]]), rng.uniform(1, 4))
    for share in rng.uniform(0.1, 0.7, rng.integers(4)):  # pleats
        _stroke(fabric, upper[2:-2] + np.array([0, share * (chin - top)]), 1, fabric[::8, ::8].mean(axis=(0, 1)) * 0.8)
    # The cloth bulges over the nose, so the light falls off towards its sides and below.
    coordinates = np.arange(_CANVAS, dtype=np.float32) - _MARGIN
    columns, rows = coordinates - peak, coordinates - (top + rng.uniform(10, 30))
    slopes = rng.uniform(0, 0.4, 3).astype(np.float32) / 60
    light = 1 - np.abs(columns) * np.where(columns < 0, *slopes[:2]) - rows[:, None].clip(0) * slopes[2]
    fabric = cv2.multiply(fabric, cv2.merge([light] * 3), dtype=cv2.CV_8U)
    return _paint_with_soft_edge(image, frame, opacity, fabric, rng)


def blob(image: np.ndarray, frame: FaceFrame, area: float, _region: str, rng: Generator) -> np.ndarray:
    """Paint one to three round or angular shapes, which together hide about `area` of the frame."""
    opacity = np.zeros((_CANVAS, _CANVAS), np.uint8)
    count = rng.choice([1, 1, 2, 3])
    for _ in range(count):
        angles = np.linspace(0, 2 * math.pi, rng.choice([4, 5, 7, 40, 40]), endpoint=False)
        waves = sum(rng.normal(0, 0.25 / order) * np.cos(order * angles + rng.uniform(0, 7)) for order in range(1, 6))
        outline, stretch = np.exp(waves + 1j * angles), math.exp(rng.uniform(0, 0.7))
        outline = (outline.real * stretch + 1j * outline.imag / stretch) * np.exp(1j * rng.uniform(0, 7))
        points = np.column_stack([outline.real, outline.imag])
        points *= SIDE * math.sqrt(area / count / cv2.contourArea(points.astype(np.float32)))
        opacity |= _filled_polygon(points + rng.uniform(0.2 * SIDE, 0.85 * SIDE, 2))
    return _paint_with_soft_edge(image, frame, opacity, material(_CANVAS, rng), rng)


def scribble(image: np.ndarray, frame: FaceFrame, width: float, _region: str, rng: Generator) -> np.ndarray:
    """Paint Bézier curves that are `width` of the frame wide. Thinner curves come in greater numbers."""
    opacity = np.zeros((_CANVAS, _CANVAS), np.uint8)
    steps = np.linspace(0, 1, 24)[:, None]
    weights = np.hstack([math.comb(3, k) * steps**k * (1 - steps) ** (3 - k) for k in range(4)])
    for _ in range(1 + int(rng.random() * min(9, 0.2 / width))):
        _stroke(opacity, weights @ rng.uniform(0, SIDE, (4, 2)), width * SIDE)
    return _paint_with_soft_edge(image, frame, opacity, material(_CANVAS, rng), rng)


def fence(image: np.ndarray, frame: FaceFrame, share: float, _region: str, rng: Generator) -> np.ndarray:
    """Paint a lattice of one colour that hides `share` of what lies behind it."""
    angle, period = rng.uniform(0, math.pi), rng.uniform(30, 50)
    y, x = np.ogrid[:_CANVAS, :_CANVAS]
    phases = [(x * math.cos(a) + y * math.sin(a)) / period + rng.random() for a in (angle, angle + math.pi / 2)]
    bars = np.minimum(phases[0] % 1, phases[1] % 1) < 1 - math.sqrt(1 - share)
    return frame.paint(image, 255 * bars.astype(np.uint8), rng.integers(0, 256, 3, np.uint8), (-_MARGIN, -_MARGIN))


def confetti(image: np.ndarray, frame: FaceFrame, share: float, _region: str, rng: Generator) -> np.ndarray:
    """Paint discs of all colours, which hide about `share` of what lies behind them."""
    radius = int(rng.integers(5, 10))
    rgba = np.zeros((_CANVAS, _CANVAS, 4), np.uint8)
    for _ in range(round(-math.log(1 - share) * _CANVAS**2 / (math.pi * radius**2))):
        cv2.circle(rgba, rng.integers(0, _CANVAS, 2).tolist(), radius, [*rng.integers(0, 256, 3).tolist(), 255], -1)
    return frame.paint(image, rgba[..., 3].copy(), rgba[..., :3].copy(), (-_MARGIN, -_MARGIN))


def _filled_polygon(points: np.ndarray) -> np.ndarray:
    opacity = np.zeros((_CANVAS, _CANVAS), np.uint8)
    return cv2.fillPoly(opacity, [_fixed_point(points)], [255], cv2.LINE_AA, _FRACTION_BITS)


def _stroke(canvas: np.ndarray, points: np.ndarray, width: float, colour: np.ndarray | None = None) -> None:
    value = [255] if colour is None else colour.tolist()
    cv2.polylines(canvas, [_fixed_point(points)], False, value, max(1, round(width)), cv2.LINE_AA, _FRACTION_BITS)


def _fixed_point(points: np.ndarray) -> np.ndarray:
    return np.rint((points + _MARGIN) * 2**_FRACTION_BITS).astype(np.int32)


def _paint_with_soft_edge(
    image: np.ndarray, frame: FaceFrame, opacity: np.ndarray, picture: np.ndarray, rng: Generator
) -> np.ndarray:
    return frame.paint(image, cv2.GaussianBlur(opacity, (7, 7), rng.uniform(0.3, 1.5)), picture, (-_MARGIN, -_MARGIN))

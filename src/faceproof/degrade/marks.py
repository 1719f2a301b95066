"""Occluders of no fixed form: the first three to train on, and the others to test a model on what it has not seen."""

import math

import cv2
import numpy as np

from faceproof.degrade.frame import SIDE, FaceFrame
from faceproof.degrade.materials import material

_MARGIN = 32  # a scarf reaches below the frame
_CANVAS = SIDE + 2 * _MARGIN
_FRACTION_BITS = 4


def cloth(image: np.ndarray, frame: FaceFrame, height: float, _: str, rng: np.random.Generator) -> np.ndarray:
    """A mask or a scarf of any cut and fabric, up to `height` of the way from the mouth to the eyes."""
    eyes, nose, mouth = frame.landmarks[:2].mean(axis=0), frame.landmarks[2], frame.landmarks[3:].mean(axis=0)
    peak, half = nose[0] + rng.normal(0, 3), rng.uniform(44, 66)
    middle, top = eyes[0] - rng.uniform(0.2, 0.8) * (nose[0] - eyes[0]), mouth[1] + height * (eyes[1] - mouth[1])
    drop, tilt, chin = rng.uniform(-4, 26), rng.normal(0, 3), mouth[1] + rng.uniform(32, 56)
    x = np.linspace(-1, 1, 21)
    bend = np.cos(x * math.pi / 2).clip(0) ** rng.uniform(0.8, 4)
    upper = np.column_stack([middle + x * half + bend * (peak - middle), top + drop * (1 - bend) + tilt * x])
    angles = np.linspace(0, math.pi, 19)
    depth = np.abs(np.sin(angles)) ** rng.uniform(0.3, 1)
    lower = np.column_stack([middle + half * np.cos(angles), top + drop + (chin - top - drop) * depth])
    if rng.random() < 0.15:
        lower = np.array([[middle + side * (half + 10), SIDE + _MARGIN] for side in (1, -1)])
    cover, fabric = _filled(np.vstack([upper, lower])), material(_CANVAS, rng)
    for side, corner in ((-1, upper[0]), (1, upper[-1])):
        _stroke(cover, np.array([corner, [middle + side * 68, eyes[1] + rng.uniform(0, 14)]]), rng.uniform(1, 4))
    for share in rng.uniform(0.1, 0.7, rng.integers(4)):  # pleats
        _stroke(fabric, upper[2:-2] + np.array([0, share * (chin - top)]), 1, fabric[::8, ::8].mean(axis=(0, 1)) * 0.8)
    # It bulges over the nose, so the light falls off towards its sides and below.
    columns, rows = (np.arange(_CANVAS, dtype=np.float32) - _MARGIN - at for at in (peak, top + rng.uniform(10, 30)))
    slopes = rng.uniform(0, 0.4, 3).astype(np.float32) / 60
    light = 1 - np.abs(columns) * np.where(columns < 0, *slopes[:2]) - rows[:, None].clip(0) * slopes[2]
    return _painted(image, frame, cover, cv2.multiply(fabric, cv2.merge([light] * 3), dtype=cv2.CV_8U), rng)


def blob(image: np.ndarray, frame: FaceFrame, area: float, _: str, rng: np.random.Generator) -> np.ndarray:
    """One to three round or angular shapes, which together cover about `area` of the frame."""
    cover, count = np.zeros((_CANVAS, _CANVAS), np.uint8), rng.choice([1, 1, 2, 3])
    for _shape in range(count):
        angles = np.linspace(0, 2 * math.pi, rng.choice([4, 5, 7, 40, 40]), endpoint=False)
        waves = sum(rng.normal(0, 0.25 / order) * np.cos(order * angles + rng.uniform(0, 7)) for order in range(1, 6))
        outline, stretch = np.exp(waves + 1j * angles), math.exp(rng.uniform(0, 0.7))
        outline = (outline.real * stretch + 1j * outline.imag / stretch) * np.exp(1j * rng.uniform(0, 7))
        points = np.column_stack([outline.real, outline.imag])
        points *= SIDE * math.sqrt(area / count / cv2.contourArea(points.astype(np.float32)))
        cover |= _filled(points + rng.uniform(0.2 * SIDE, 0.85 * SIDE, 2))
    return _painted(image, frame, cover, material(_CANVAS, rng), rng)


def scribble(image: np.ndarray, frame: FaceFrame, width: float, _: str, rng: np.random.Generator) -> np.ndarray:
    """Curves `width` of the frame wide: the thinner, the more of them."""
    cover, steps = np.zeros((_CANVAS, _CANVAS), np.uint8), np.linspace(0, 1, 24)[:, None]
    weights = np.hstack([math.comb(3, k) * steps**k * (1 - steps) ** (3 - k) for k in range(4)])
    for _curve in range(1 + int(rng.random() * min(9, 0.2 / width))):
        _stroke(cover, weights @ rng.uniform(0, SIDE, (4, 2)), width * SIDE)
    return _painted(image, frame, cover, material(_CANVAS, rng), rng)


def fence(image: np.ndarray, frame: FaceFrame, share: float, _: str, rng: np.random.Generator) -> np.ndarray:
    """A lattice of one colour that hides `share` of what lies behind it."""
    angle, period, (y, x) = rng.uniform(0, math.pi), rng.uniform(30, 50), np.ogrid[:_CANVAS, :_CANVAS]
    phases = [(x * math.cos(a) + y * math.sin(a)) / period + rng.random() for a in (angle, angle + math.pi / 2)]
    bars = np.minimum(phases[0] % 1, phases[1] % 1) < 1 - math.sqrt(1 - share)
    return frame.paint(image, bars * np.uint8(255), rng.integers(0, 256, 3, np.uint8), (-_MARGIN, -_MARGIN))


def confetti(image: np.ndarray, frame: FaceFrame, share: float, _: str, rng: np.random.Generator) -> np.ndarray:
    """Discs of all colours, which hide about `share` of what lies behind them."""
    radius, layers = int(rng.integers(5, 10)), np.zeros((_CANVAS, _CANVAS, 4), np.uint8)
    for _disc in range(round(-math.log(1 - share) * _CANVAS**2 / (math.pi * radius**2))):
        cv2.circle(layers, rng.integers(0, _CANVAS, 2).tolist(), radius, [*rng.integers(0, 256, 3).tolist(), 255], -1)
    return frame.paint(image, layers[..., 3].copy(), layers[..., :3].copy(), (-_MARGIN, -_MARGIN))


def _filled(points: np.ndarray) -> np.ndarray:
    cover = np.zeros((_CANVAS, _CANVAS), np.uint8)
    return cv2.fillPoly(cover, [_pixels(points)], [255], cv2.LINE_AA, _FRACTION_BITS)


def _stroke(canvas: np.ndarray, points: np.ndarray, width: float, colour: np.ndarray | None = None) -> None:
    value = [255] if colour is None else colour.tolist()
    cv2.polylines(canvas, [_pixels(points)], False, value, max(1, round(width)), cv2.LINE_AA, _FRACTION_BITS)


def _pixels(points: np.ndarray) -> np.ndarray:
    return np.rint((points + _MARGIN) * 2**_FRACTION_BITS).astype(np.int32)


def _painted(
    image: np.ndarray, frame: FaceFrame, cover: np.ndarray, picture: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """With an edge that may be out of focus."""
    return frame.paint(image, cv2.GaussianBlur(cover, (7, 7), rng.uniform(0.3, 1.5)), picture, (-_MARGIN, -_MARGIN))

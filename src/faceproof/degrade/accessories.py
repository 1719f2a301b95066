"""Medical masks, sunglasses and stickers, fitted to the face's landmarks."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from faceproof.degrade.face_frame import SIDE, FaceFrame

_ZOOM = 2
_MARGIN = 20  # a chin reaches below the frame
_CANVAS = (SIDE + 2 * _MARGIN) * _ZOOM
_MASK_COLOURS = ((150, 195, 225), (150, 195, 225), (235, 236, 238), (32, 32, 36), (150, 205, 185), (45, 60, 105))


class _Drawing:
    """A canvas of colours and opacity, on which shapes are drawn in the frame's coordinates."""

    def __init__(self, background: np.ndarray) -> None:
        self.colours = cv2.merge([np.full((_CANVAS, _CANVAS), value, np.uint8) for value in background])
        self.opacity = np.zeros((_CANVAS, _CANVAS), np.uint8)

    def fill(self, points: np.ndarray, colour: np.ndarray, opacity: float = 1) -> None:
        cv2.fillPoly(self.colours, [self._pixels(points)], colour.tolist(), cv2.LINE_AA)
        cv2.fillPoly(self.opacity, [self._pixels(points)], [255 * opacity], cv2.LINE_AA)

    def line(self, points: np.ndarray, colour: np.ndarray, width: float) -> None:
        for canvas, value in ((self.colours, colour.tolist()), (self.opacity, [255])):
            cv2.polylines(canvas, [self._pixels(points)], False, value, max(1, round(width * _ZOOM)), cv2.LINE_AA)

    def paint_on(self, image: np.ndarray, frame: FaceFrame) -> np.ndarray:
        return frame.paint(image, self.opacity, self.colours, (-_MARGIN, -_MARGIN), _ZOOM)

    @staticmethod
    def _pixels(points: np.ndarray) -> np.ndarray:
        return np.rint((points + _MARGIN) * _ZOOM).astype(np.int32)


def medical_mask(image: np.ndarray, frame: FaceFrame, height: float, _region: str, rng: Generator) -> np.ndarray:
    """Paint a mask from the chin up to `height` of the way from mouth to eyes. 0.5 just hides the nose's tip."""
    eyes, nose, mouth = frame.landmarks[:2].mean(axis=0), frame.landmarks[2], frame.landmarks[3:].mean(axis=0)
    colour = np.clip(_MASK_COLOURS[rng.integers(len(_MASK_COLOURS))] + rng.normal(0, 6, 3), 0, 255)
    # In a turned head the nose moves to one side, and the cheeks' outline to the other.
    middle, half_width = eyes[0] - 0.6 * (nose[0] - eyes[0]), rng.uniform(54, 60)
    top, chin = mouth[1] + height * (eyes[1] - mouth[1]), mouth[1] + rng.uniform(40, 46)
    edge = top + 5 + 8 * height

    def arc(centre: float, sides: float, width: float) -> np.ndarray:
        x = np.linspace(-1, 1, 15)
        bend = np.cos(x * math.pi / 2) ** 1.5
        return np.column_stack([middle + x * width + bend * (nose[0] - middle), sides + bend * (centre - sides)])

    angles = np.linspace(0, math.pi, 17)
    jaw = np.column_stack([middle + half_width * np.cos(angles), edge + (chin - edge) * np.abs(np.sin(angles)) ** 0.75])
    drawing = _Drawing(colour)
    drawing.fill(np.vstack([arc(top, edge, half_width), jaw]), colour)
    for share in (0.25, 0.42, 0.59):  # pleats
        y = edge + share * (chin - edge)
        drawing.line(arc(y + 8 * share, y - 3, half_width * (1 - 0.45 * share**2) - 3), colour * 0.84, 1.2)
    for side in (-1, 1):
        strap = np.array([[middle + side * half_width, edge], [middle + side * (half_width + 6), eyes[1] + 6]])
        drawing.line(strap, colour, 1.2)
    return drawing.paint_on(image, frame)


def sunglasses(image: np.ndarray, frame: FaceFrame, opacity: float, _region: str, rng: Generator) -> np.ndarray:
    left, right = frame.landmarks[:2]
    eye_distance = float(np.clip(right[0] - left[0], 30, 70))
    half_size = np.array([eye_distance * rng.uniform(0.42, 0.46), rng.uniform(16, 20)])
    squareness, tint, rim = rng.uniform(0.55, 0.9), rng.uniform(5, 30) + rng.uniform(0, 14, 3), rng.uniform(10, 45, 3)
    angles = np.linspace(0, 2 * math.pi, 41)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    outline = np.sign(circle) * np.abs(circle) ** squareness * half_size + (0, 3)
    drawing = _Drawing(rim)
    for eye, side in ((left, -1), (right, 1)):
        drawing.fill(eye + outline, tint, opacity)
        drawing.line(eye + outline, rim, 2.5)
        drawing.line(eye + np.array([[side * half_size[0], -4], [side * (half_size[0] + 10), -6]]), rim, 3)
    drawing.line(np.array([left + np.array([half_size[0], -4]), right - np.array([half_size[0], 4])]), rim, 3)
    return drawing.paint_on(image, frame)


def sticker(image: np.ndarray, frame: FaceFrame, area: float, _region: str, rng: Generator) -> np.ndarray:
    """Paint a disc, star or flower that hides `area` of the frame, near one of the five landmarks."""
    centre = frame.landmarks[rng.integers(5)] + rng.uniform(-10, 10, 2)
    lobes, depth = [(1, 0.0), (5, 0.3), (8, 0.12)][rng.integers(3)]
    colour, inner = rng.integers(0, 256, (2, 3)).astype(float)
    angles = np.linspace(0, 2 * math.pi, 81)
    radii = (1 + depth * np.cos(lobes * angles + rng.uniform(0, 2 * math.pi))) / math.sqrt(1 + depth**2 / 2)
    outline = (radii * [np.cos(angles), np.sin(angles)]).T * SIDE * math.sqrt(area / math.pi)
    drawing = _Drawing(np.full(3, 250))
    for share, fill in ((1, np.full(3, 250.0)), (0.9, colour), (0.4, inner)):
        drawing.fill(centre + share * outline, fill)
    return drawing.paint_on(image, frame)

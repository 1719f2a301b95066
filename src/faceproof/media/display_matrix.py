"""Convert a video frame to what a player shows: square pixels, rotated and flipped by its display matrix."""

import math
import struct
from fractions import Fraction
from typing import TYPE_CHECKING

import cv2
import numpy as np

if TYPE_CHECKING:
    from av import VideoFrame


def displayed(frame: "VideoFrame", pixel_aspect: Fraction | None) -> np.ndarray:
    """Return the frame as RGB uint8 (H, W, 3), oriented as FFmpeg's autorotation would."""
    image: np.ndarray = frame.to_ndarray(format="rgb24")
    aspect = float(pixel_aspect or 1)
    if abs(aspect - 1) > 0.1:  # anamorphic, as on DVDs and camcorders
        image = cv2.resize(image, (round(frame.width * min(max(aspect, 0.25), 4)), frame.height))
    return np.ascontiguousarray(_transformed(image, *_matrix(frame)))


def _matrix(frame: "VideoFrame") -> tuple[float, float, float, float]:
    """Return the entries a, b, c, d of the matrix that shows the stored pixel (x, y) at (ax + cy, bx + dy)."""
    from av.sidedata.sidedata import SideDataContainer

    try:
        # In older PyAV, `frame.side_data` makes a reference cycle that keeps the frame's pixels alive.
        side_data = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    except ValueError:  # older PyAV fails on any kind of side data that it does not know, but still gives the angle
        angle = math.radians(frame.rotation)
        return math.cos(angle), -math.sin(angle), math.sin(angle), math.cos(angle)
    if side_data is None:
        return 1, 0, 0, 1
    a, b, _, c, d = struct.unpack_from("=5i", bytes(side_data))
    return a, b, c, d


def _transformed(image: np.ndarray, a: float, b: float, c: float, d: float) -> np.ndarray:
    x_scale, y_scale = math.hypot(a, c), math.hypot(b, d)
    if not x_scale or not y_scale:
        return image
    clockwise = round(math.degrees(math.atan2(b / y_scale, a / x_scale)))
    if clockwise % 90:  # the frame keeps its size, and its corners are black
        height, width = image.shape[:2]
        turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), -clockwise, 1)
        return cv2.warpAffine(image, turn, (width, height))
    if clockwise % 180:
        image, a, d = image.swapaxes(0, 1), c, b
    if d < 0:
        image = image[::-1]
    return image[:, ::-1] if a < 0 else image

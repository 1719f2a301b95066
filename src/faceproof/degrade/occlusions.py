"""The thesis's rectangles and words (Hörmann, section 4.1), and its face patches (section 5.4.2).

Form, colour and offset are drawn before anything that depends on size or region, so that one seed gives the same
occlusion at every size and in every region.
"""

import math
from functools import cache, lru_cache

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from faceproof.degrade.face_frame import CENTRES, SIDE, FaceFrame
from faceproof.media.matplotlib_files import font_file

GREY = np.full(3, 128, np.uint8)
GRID = 7  # cells a side in the occlusion sensitivity map

_ANCHORS = {
    "eyes": [CENTRES["left_eye"], CENTRES["right_eye"]],
    "nose": [CENTRES["nose"]],
    "mouth": [CENTRES["mouth"]],
    "outside": [(x * SIDE, y * SIDE) for x in (0.1, 0.9) for y in (0.1, 0.9)],
}
OCCLUSION_REGIONS = tuple(_ANCHORS)
ANYWHERE = "anywhere"  # the region that the thesis trains on
_DEVIATION = 0.04 * SIDE


def rectangle(image: np.ndarray, frame: FaceFrame, area: float, region: str, rng: Generator) -> np.ndarray:
    """Paint a rectangle of a random colour and aspect that hides `area` of the frame."""
    aspect = rng.uniform(0.5, 2)
    width = max(1, round(SIDE * math.sqrt(area * aspect)))
    height = max(1, round(area * SIDE**2 / width))
    return _occlude(image, frame, np.full((height, width), 255, np.uint8), region, rng)


def word(image: np.ndarray, frame: FaceFrame, height: float, region: str, rng: Generator) -> np.ndarray:
    """Paint a random word whose ink, from its highest to its lowest point, spans `height` of the frame."""
    ink = _rendered_word(words()[rng.integers(len(words()))])
    rows = max(1, round(height * SIDE))
    size = (max(1, round(ink.shape[1] * rows / ink.shape[0])), rows)
    return _occlude(image, frame, cv2.resize(ink, size, interpolation=cv2.INTER_AREA), region, rng)


def patch(image: np.ndarray, frame: FaceFrame, size: float, region: str, _rng: Generator) -> np.ndarray:
    """Make all grey except PartialLFW's patch, of half-width 15 + 120 × size and half-height 10 + 105 × size."""
    return _grey_outside(image, frame, np.array(CENTRES[region]), np.array([15 + 120 * size, 10 + 105 * size]))


def centred_patch(image: np.ndarray, frame: FaceFrame, size: float, region: str, rng: Generator) -> np.ndarray:
    """Cut out the same patch as `patch`, and move it to the frame's centre."""
    return _move_to_centre(patch(image, frame, size, region, rng), frame, np.array(CENTRES[region]))


def fragment(image: np.ndarray, frame: FaceFrame, hidden: float, region: str, rng: Generator) -> np.ndarray:
    """Keep only a patch of random aspect and place, cut off by the frame, as the thesis trains (section 5.4.1)."""
    aspect, centre = rng.uniform(0.5, 2), rng.uniform(0.15 * SIDE, 0.85 * SIDE, 2)
    visible = _grey_outside(image, frame, centre, SIDE / 2 * np.sqrt((1 - hidden) * np.array([aspect, 1 / aspect])))
    return _move_to_centre(visible, frame, centre) if region == "centred" else visible


def _grey_outside(image: np.ndarray, frame: FaceFrame, centre: np.ndarray, half_size: np.ndarray) -> np.ndarray:
    low, high = (np.clip(centre + side * half_size, 0, SIDE - 1).astype(int) for side in (-1, 1))
    window = np.full((high - low + 1)[::-1], 255, np.uint8)
    matrix = np.column_stack([frame.to_image[:, :2], frame.to_image @ [*low, 1]])
    visible = cv2.warpAffine(window, matrix, image.shape[1::-1], flags=cv2.INTER_NEAREST)
    return cv2.copyTo(image, visible, np.full_like(image, GREY[0]))


def _move_to_centre(image: np.ndarray, frame: FaceFrame, centre: np.ndarray) -> np.ndarray:
    shift = np.column_stack([np.eye(2), np.rint(frame.to_image[:, :2] @ (SIDE / 2 - centre))])
    return cv2.warpAffine(image, shift, image.shape[1::-1], borderValue=GREY.tolist())


def square(image: np.ndarray, frame: FaceFrame, side: float, region: str, _rng: Generator) -> np.ndarray:
    """Paint a grey square, `side` of the frame wide, on a cell of the grid. "r2c5" is row 2, column 5."""
    row, column = map(int, region.removeprefix("r").split("c"))
    centre = (np.array([column, row]) + 0.5) * SIDE / GRID
    pixels = max(1, round(side * SIDE))
    return frame.paint(image, np.full((pixels, pixels), 255, np.uint8), GREY, tuple(np.rint(centre - pixels / 2)))


def _occlude(image: np.ndarray, frame: FaceFrame, opacity: np.ndarray, region: str, rng: Generator) -> np.ndarray:
    """Paint a shape in a random colour, near a random anchor of the region."""
    colour, choice = rng.integers(0, 256, 3, np.uint8), rng.random()
    offset = rng.standard_normal(2)  # a Gaussian that is cut off at two standard deviations
    while (np.abs(offset) > 2).any():
        offset = np.where(np.abs(offset) > 2, rng.standard_normal(2), offset)
    if region == ANYWHERE:
        centre = rng.uniform(0.1 * SIDE, 0.9 * SIDE, 2)
    else:
        centre = _ANCHORS[region][int(choice * len(_ANCHORS[region]))] + offset * _DEVIATION
    return frame.paint(image, opacity, colour, tuple(np.rint(centre - (np.array(opacity.shape[::-1]) - 1) / 2)))


@cache
def words() -> list[str]:
    from mnemonic import Mnemonic

    return list(Mnemonic("english").wordlist)


@lru_cache(maxsize=1024)
def load_font(name: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_file(name), size, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=64)
def _rendered_word(text: str) -> np.ndarray:
    canvas = Image.new("L", (110 * len(text) + 20, 150))
    ImageDraw.Draw(canvas).text((10, 5), text, 255, load_font("DejaVuSans", 110))
    return np.asarray(canvas.crop(canvas.getbbox()))

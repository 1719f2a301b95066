"""Text as people put it on photos: in many fonts, smooth, perhaps slanted, outlined, shadowed or on a bar."""

import math
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from faceproof.degrade.frame import SIDE, FaceFrame
from faceproof.degrade.occlusions import words
from faceproof.media.bundled import font_file

OTHER_FONTS = "other_fonts"  # kept out of training
_FONTS = {
    "": [
        *(f"DejaVuSans{mono}{style}" for mono in ("", "Mono") for style in ("", "-Bold", "-Oblique", "-BoldOblique")),
        *(f"DejaVuSerif{style}" for style in ("", "-Bold", "-Italic", "-BoldItalic")),
        *(f"STIXGeneral{style}" for style in ("", "Bol", "Italic", "BolIta")),
    ],
    OTHER_FONTS: ["cmss10", "cmtt10", "cmb10", "cmti10"],
}
_CANVAS = SIDE * 3 // 2
_CORNER = ((SIDE - _CANVAS) // 2,) * 2


def caption(image: np.ndarray, frame: FaceFrame, height: float, fonts: str, rng: np.random.Generator) -> np.ndarray:
    size = max(4, round(height * SIDE))
    font = _font(_FONTS[fonts][rng.integers(len(_FONTS[fonts]))], size)
    text = "\n".join(_line(rng) for _ in range(1 + rng.integers(max(1, min(4, 50 // size)))))
    centre = (np.array([rng.uniform(0.25, 0.75), rng.uniform(0.2, 0.9)]) * SIDE - _CORNER).tolist()
    canvas = Image.new("L", (_CANVAS, _CANVAS))
    ImageDraw.Draw(canvas).text(centre, text, 255, font, anchor="mm", align="center")
    ink, any_colour = np.asarray(canvas), rng.integers(0, 256, 3)
    colour = np.array([any_colour, any_colour, (255,) * 3, (255,) * 3, (0,) * 3, (255, 230, 0)])[rng.integers(6)]
    layers = [(ink, np.array(colour, np.uint8))]
    behind, reach = np.full(3, 255 * (np.mean(colour) < 100), np.uint8), 1 + math.floor(rng.random() * size / 12)
    backing = rng.choice(["none", "outline", "shadow", "bar"], p=[0.62, 0.2, 0.12, 0.06])
    if backing == "outline":
        layers.insert(0, (cv2.dilate(ink, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)), behind))
    elif backing == "shadow":
        layers.insert(0, (np.roll(ink, (reach, reach), (0, 1)), behind))
    elif backing == "bar" and size * (1 + text.count("\n")) < SIDE / 5:
        layers.insert(0, (cv2.dilate(ink, np.ones((size // 2, size), np.uint8)), behind))
    turn = cv2.getRotationMatrix2D(centre, rng.normal(0, rng.choice([4, 4, 30])), 1)
    for cover, paint in layers:
        image = frame.paint(image, cv2.warpAffine(cover, turn, cover.shape), paint, _CORNER)
    return image


def _line(rng: np.random.Generator) -> str:
    chosen = [words()[at] if at % 8 else str(at) for at in rng.integers(len(words()), size=rng.integers(1, 4))]
    return [str.lower, str.upper, str.title][rng.integers(3)](" ".join(chosen))


@lru_cache(maxsize=1024)
def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_file(name), size, layout_engine=ImageFont.Layout.BASIC)

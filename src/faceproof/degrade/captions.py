"""Captions as people put them on photos: in many fonts, perhaps slanted, outlined, shadowed or on a bar."""

import math

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from faceproof.degrade.face_frame import SIDE, FaceFrame
from faceproof.degrade.occlusions import load_font, words

OTHER_FONTS = "other_fonts"  # the region that selects fonts which training never uses
_FONTS = {
    "": [
        *(f"DejaVuSans{mono}{style}" for mono in ("", "Mono") for style in ("", "-Bold", "-Oblique", "-BoldOblique")),
        *(f"DejaVuSerif{style}" for style in ("", "-Bold", "-Italic", "-BoldItalic")),
        *(f"STIXGeneral{style}" for style in ("", "Bol", "Italic", "BolIta")),
    ],
    OTHER_FONTS: ["cmss10", "cmtt10", "cmb10", "cmti10"],
}
_WHITE, _BLACK, _YELLOW = (255, 255, 255), (0, 0, 0), (255, 230, 0)
_CANVAS = SIDE * 3 // 2
_CORNER = ((SIDE - _CANVAS) // 2,) * 2


def caption(image: np.ndarray, frame: FaceFrame, height: float, fonts: str, rng: Generator) -> np.ndarray:
    size = max(4, round(height * SIDE))
    font = load_font(_FONTS[fonts][rng.integers(len(_FONTS[fonts]))], size)
    text = "\n".join(_random_line(rng) for _ in range(1 + rng.integers(max(1, min(4, 50 // size)))))
    centre = (np.array([rng.uniform(0.25, 0.75), rng.uniform(0.2, 0.9)]) * SIDE - _CORNER).tolist()
    canvas = Image.new("L", (_CANVAS, _CANVAS))
    ImageDraw.Draw(canvas).text(centre, text, 255, font, anchor="mm", align="center")
    ink = np.asarray(canvas)
    random_colour = rng.integers(0, 256, 3)
    palette = np.array([random_colour, random_colour, _WHITE, _WHITE, _BLACK, _YELLOW], np.uint8)
    colour = palette[rng.integers(len(palette))]
    layers = [(ink, colour)]
    backing_colour = np.array(_WHITE if np.mean(colour) < 100 else _BLACK, np.uint8)
    thickness = 1 + math.floor(rng.random() * size / 12)
    backing = rng.choice(["none", "outline", "shadow", "bar"], p=[0.62, 0.2, 0.12, 0.06])
    if backing == "outline":
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * thickness + 1,) * 2)
        layers.insert(0, (cv2.dilate(ink, disc), backing_colour))
    elif backing == "shadow":
        layers.insert(0, (np.roll(ink, (thickness, thickness), (0, 1)), backing_colour))
    elif backing == "bar" and size * (1 + text.count("\n")) < SIDE / 5:
        layers.insert(0, (cv2.dilate(ink, np.ones((size // 2, size), np.uint8)), backing_colour))
    rotation = cv2.getRotationMatrix2D(centre, rng.normal(0, rng.choice([4, 4, 30])), 1)
    for opacity, layer_colour in layers:
        image = frame.paint(image, cv2.warpAffine(opacity, rotation, opacity.shape), layer_colour, _CORNER)
    return image


def _random_line(rng: Generator) -> str:
    """Return one to three words, of which about one in eight is a number."""
    indices = rng.integers(len(words()), size=rng.integers(1, 4))
    chosen = [words()[index] if index % 8 else str(index) for index in indices]
    return [str.lower, str.upper, str.title][rng.integers(3)](" ".join(chosen))

"""Draw boxes, landmarks and names on a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from faceproof.media.matplotlib_files import font_file

_KNOWN, _UNKNOWN = (0, 114, 178), (200, 80, 0)  # blue and vermilion, which colour-blind readers tell apart


@dataclass(frozen=True, eq=False)
class Mark:
    """A face to draw: its box (x1, y1, x2, y2), its label, whether the person is known, and any landmarks (5, 2)."""

    box: np.ndarray
    label: str
    known: bool = True
    landmarks: np.ndarray | None = None


def draw_marks(image: np.ndarray, marks: Sequence[Mark]) -> np.ndarray:
    """Return a copy of an RGB uint8 image with the marks, in lines whose width suits the image's size."""
    canvas = Image.fromarray(image)
    pen = ImageDraw.Draw(canvas)
    line_width = max(2, round(max(canvas.size) / 400))
    for mark in marks:
        x1, y1, x2, y2 = mark.box.tolist()
        pen.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=_KNOWN if mark.known else _UNKNOWN, width=line_width)
        if mark.landmarks is not None:
            for x, y in mark.landmarks.tolist():
                pen.circle((x, y), max(1, (x2 - x1) / 50), fill="white", outline=_KNOWN)
    for mark in reversed(marks):  # Labels lie above all boxes, and that of the first mark lies on top.
        x1, y1, x2, _ = mark.box.tolist()
        label_font = font(round(max(6 * line_width, min((x2 - x1) / 8, 12 * line_width))), mark.label)
        width, height = pen.textlength(mark.label, label_font) + 2 * line_width, label_font.size * 1.35
        left, top = max(0, min(x1, canvas.width - width)), max(0, y1 - height)
        pen.rectangle((left, top, left + width, top + height), fill=_KNOWN if mark.known else _UNKNOWN)
        pen.text((left + line_width, top + height / 2), mark.label, "white", label_font, anchor="lm")
    return np.asarray(canvas)


@lru_cache(maxsize=256)
def font(size: int, text: str = "") -> ImageFont.FreeTypeFont:
    """Return DejaVu Sans at this size in pixels, or another installed font if DejaVu lacks a character of `text`."""
    return ImageFont.truetype(font_file() if text.isascii() else _font_file_for(text), size)


@lru_cache(maxsize=256)
def _font_file_for(text: str) -> Path:
    from matplotlib import font_manager

    installed = (Path(entry.fname) for entry in font_manager.fontManager.ttflist if "Last Resort" not in entry.name)
    for path in (font_file(), *installed):
        if path.exists() and all(font_manager.get_font(path).get_char_index(ord(letter)) for letter in text):
            return path
    return font_file()

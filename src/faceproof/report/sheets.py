"""Lay out captioned pictures as a contact sheet."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from faceproof.report.drawing import font

_GAP = 4
_LINE_HEIGHT = 15


def contact_sheet(rows: Sequence[Sequence[tuple[np.ndarray, str]]], side: int) -> np.ndarray:
    """Return one RGB image of rows of (picture, caption). Each picture is fitted into a square of `side` pixels."""
    lines = max(len(caption.splitlines()) for row in rows for _, caption in row)
    width, height = side + _GAP, side + _GAP + lines * _LINE_HEIGHT
    sheet = Image.new("RGB", (width * max(map(len, rows)) + _GAP, height * len(rows) + _GAP), "white")
    for row_number, row in enumerate(rows):
        for column_number, (picture, caption) in enumerate(row):
            left, top = _GAP + column_number * width, _GAP + row_number * height
            sheet.paste(ImageOps.pad(Image.fromarray(picture), (side, side), color="white"), (left, top))
            place = (left + side / 2, top + side + 1)
            ImageDraw.Draw(sheet).text(place, caption, "#333333", font(11), anchor="ma", align="center", spacing=3)
    return np.asarray(sheet)

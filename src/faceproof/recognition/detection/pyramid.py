"""Image pyramids. For MTCNN's sliding window, their levels are cut and packed into sheets of bounded size."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

WINDOW = 12
STRIDE = 2

_SHEET = 256  # With sides this short, a layer's activations stay in the processor's cache.
_SHEET_STEP = 16  # Engines plan anew for each input shape, so a sheet's sides are rounded up to this.
_OVERHANG = 2  # A window may reach this far past the edge, to find a face that fills the frame.


class Pyramid:
    """A photo and its halvings, from which levels and patches are read without going back to all its pixels."""

    def __init__(self, image: np.ndarray) -> None:
        self.height, self.width = image.shape[:2]
        self._octaves = [image]

    def level(self, window: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the photo scaled so that `window` pixels fill a window, and the size (x, y) of a scaled pixel."""
        return self.scaled(WINDOW, window)

    def scaled(self, new_length: float, old_length: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return the photo scaled by the ratio of these lengths, and the size (x, y) of a scaled pixel."""
        source, factor = self._octave(old_length / new_length)
        size = [max(1, round(side * new_length / old_length)) for side in (self.width, self.height)]
        level = cv2.resize(source, size, interpolation=cv2.INTER_LINEAR)
        return level, np.array(source.shape[1::-1]) * factor / size

    def patches(self, squares: np.ndarray, size: int) -> np.ndarray:
        """Cut square boxes (N, 4) out as patches (N, size, size, 3), which are black outside the photo."""
        patches = np.empty((len(squares), size, size, 3), np.uint8)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        for patch, (x1, y1, x2, _) in zip(patches, squares.tolist(), strict=True):
            source, factor = self._octave((x2 - x1) / size)
            step = (x2 - x1) / size / factor
            centre = step / 2 - 0.5
            matrix = np.array([[step, 0, x1 / factor + centre], [0, step, y1 / factor + centre]])
            cv2.warpAffine(source, matrix, (size, size), patch, flags)
        return patches

    def _octave(self, shrink: float) -> tuple[np.ndarray, int]:
        """Return the smallest halving that is shrunk by no more than `shrink`, and the factor it is shrunk by."""
        wanted = max(0, math.floor(math.log2(shrink)))
        while len(self._octaves) <= wanted and min(self._octaves[-1].shape[:2]) >= 2:
            last = self._octaves[-1]
            height, width = last.shape[0] // 2, last.shape[1] // 2
            self._octaves.append(cv2.resize(last[: 2 * height, : 2 * width], (width, height)))
        index = min(wanted, len(self._octaves) - 1)
        return self._octaves[index], 2**index


@dataclass(frozen=True)
class Tile:
    """A part of one pyramid level of the photo with the index `photo`."""

    photo: int
    pixels: np.ndarray
    origin: tuple[int, int]  # The x and y of the tile's first pixel in the level.
    pixel_size: np.ndarray


@dataclass(frozen=True)
class Sheet:
    """Tiles side by side, so that one call of the network serves many levels and photos."""

    pixels: np.ndarray
    places: list[tuple[Tile, int, int]]  # Each tile comes with its x and y on the sheet.


def tiles(photo: int, pyramid: Pyramid, window: float) -> Iterator[Tile]:
    """Cut one level into tiles with even sides, which overlap so that each window lies whole in exactly one."""
    level, pixel_size = pyramid.level(window)
    below, right = (_OVERHANG + side % 2 for side in level.shape[:2])
    level = cv2.copyMakeBorder(level, _OVERHANG, below, _OVERHANG, right, cv2.BORDER_CONSTANT)
    step = _SHEET - WINDOW + STRIDE
    for y in range(0, level.shape[0] - WINDOW + 1, step):
        for x in range(0, level.shape[1] - WINDOW + 1, step):
            yield Tile(photo, level[y : y + _SHEET, x : x + _SHEET], (x - _OVERHANG, y - _OVERHANG), pixel_size)


def pack(pieces: Iterable[Tile]) -> Iterator[Sheet]:
    """Lay the tiles on sheets in rows, the tallest first."""
    places: list[tuple[Tile, int, int]] = []
    x = y = row_height = 0
    for tile in sorted(pieces, key=lambda tile: -tile.pixels.shape[0]):
        height, width = tile.pixels.shape[:2]
        if x + width > _SHEET:
            y += row_height
            x = row_height = 0
        if y + height > _SHEET:
            yield _sheet(places)
            places = []
            x = y = row_height = 0
        places.append((tile, x, y))
        x += width
        row_height = max(row_height, height)
    if places:
        yield _sheet(places)


def _sheet(places: list[tuple[Tile, int, int]]) -> Sheet:
    height = max(y + tile.pixels.shape[0] for tile, _, y in places)
    width = max(x + tile.pixels.shape[1] for tile, x, _ in places)
    pixels = np.zeros((height + -height % _SHEET_STEP, width + -width % _SHEET_STEP, 3), np.uint8)
    for tile, x, y in places:
        pixels[y : y + tile.pixels.shape[0], x : x + tile.pixels.shape[1]] = tile.pixels
    return Sheet(pixels, places)

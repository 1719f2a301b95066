"""What YuNet and SCRFD share. Each is one network that gives a scored box and landmarks for every cell of a picture."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import cv2
import numpy as np

from faceproof.geometry.faces import Face
from faceproof.recognition.detection.pyramid import WINDOW, Pyramid
from faceproof.runtime.detector_files import STRIDES
from faceproof.runtime.engines import Network

_TILE = 1024  # A larger picture is searched in tiles, so that memory does not grow with it.
_TILE_OVERLAP = 224  # Faces of up to this side lie whole in some tile. Larger ones are left to a coarser search.
_SIZE_TOLERANCE = 0.8  # A box is an estimate, so a face is too small only below this share of the smallest wanted one.

# This takes the rows (N, 4) that a network gives for boxes, and the cells' (x, y). It returns corners, in cells.
BoxDecoder = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Candidates:
    """The outputs of single cells, of which several usually see the same face."""

    scores: np.ndarray  # (N,)
    points: np.ndarray  # (N, 7, 2): the (x, y) of the box's two corners, and of the five landmarks.

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(np.concatenate([part.scores for part in parts]), np.concatenate([part.points for part in parts]))

    @property
    def boxes(self) -> np.ndarray:
        return self.points[:, :2].reshape(-1, 4)

    def face(self, index: int) -> Face:
        return Face(self.boxes[index], self.points[index, 2:], float(self.scores[index]))

    def mirrored(self, width: int) -> "Candidates":
        """Return the candidates of a picture, given that these are those of its mirror image."""
        points = self.points[:, [0, 1, 3, 2, 4, 6, 5]] * (-1, 1) + (width - 1, 0)
        points[:, [0, 1], 0] = points[:, [1, 0], 0]
        return Candidates(self.scores, points)

    def best(self, max_overlap: float) -> list[int]:
        """Return the indices that non-maximum suppression keeps, the surest first."""
        rectangles = np.hstack([self.points[:, 0], self.points[:, 1] - self.points[:, 0]])
        return list(cv2.dnn.NMSBoxes(rectangles.tolist(), self.scores.tolist(), 0.0, max_overlap))


@dataclass(frozen=True)
class SingleShotNetwork:
    """Runs a graph that `runtime.convert.single_shot.wrap` made, and decodes the cells that reach `min_score`."""

    network: Network
    decode_boxes: BoxDecoder
    min_score: float

    def __call__(self, picture: np.ndarray, shape: tuple[int, int] | None = None) -> Candidates:
        """Search an RGB uint8 picture at its own scale, padded with black to `shape` or as little as is needed."""
        height, width = shape or (side + -side % STRIDES[-1] for side in picture.shape[:2])
        padded = np.zeros((1, height, width, 3), np.uint8)
        padded[0, : picture.shape[0], : picture.shape[1]] = picture
        rows = self.network(padded)
        cells = _cells(height, width)
        kept, anchors_per_cell = np.flatnonzero(rows[:, 0] >= self.min_score), len(rows) // len(cells)
        rows, cells = rows[kept].astype(float), cells[kept // anchors_per_cell]
        corners = self.decode_boxes(rows[:, 1:5], cells[:, :2]).reshape(-1, 2, 2)
        landmarks = rows[:, 5:].reshape(-1, 5, 2) + cells[:, None, :2]
        return Candidates(rows[:, 0], np.hstack([corners, landmarks]) * cells[:, 2:, None])

    def at_scale(self, pyramid: Pyramid, scale: float) -> Candidates:
        """Search a photo of any size at this scale. The result is in the photo's own pixels."""
        level, pixel_size = pyramid.scaled(scale)
        parts = []
        for (top, bottom), (left, right) in itertools.product(*map(_tile_spans, level.shape[:2])):
            found = self(level[top:bottom, left:right])
            points = found.points + np.array([left, top])
            # A face that an edge between tiles cuts is seen whole in the next tile.
            is_cut = (points[:, 0] < (left, top)) & (np.array([left, top]) > 0)
            is_cut |= (points[:, 1] > (right, bottom)) & (np.array([right, bottom]) < level.shape[1::-1])
            is_whole = ~is_cut.any(axis=1)
            parts.append(Candidates(found.scores[is_whole], (points[is_whole] + 0.5) * pixel_size - 0.5))
        return Candidates.joined(parts)


def smallest_wanted(image: np.ndarray, min_face: float) -> float:
    """Return the side of the smallest face to look for. A face that fills a tiny picture is always wanted."""
    return float(max(WINDOW, min(min_face, min(image.shape[:2]) / 2)))


def is_large_enough(face: Face, min_face: float) -> bool:
    return side_of(face) >= _SIZE_TOLERANCE * min_face


def side_of(face: Face) -> float:
    return float(max(face.box[2:] - face.box[:2]))


def _tile_spans(length: int) -> Iterator[tuple[int, int]]:
    for start in range(0, max(length - _TILE_OVERLAP, 1), _TILE - _TILE_OVERLAP):
        yield start, min(start + _TILE, length)


@lru_cache(16)
def _cells(height: int, width: int) -> np.ndarray:
    """Return the x, y and stride of each cell, in the order of the network's rows."""
    maps = []
    for stride in STRIDES:
        y, x = np.indices((height // stride, width // stride), np.int16).reshape(2, -1)
        maps.append(np.column_stack([x, y, np.full_like(x, stride)]))
    return np.concatenate(maps)

"""MTCNN (Zhang et al. 2016), batched over photos and searched from large faces to small ones."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import cv2
import numpy as np

from faceproof.geometry.faces import Face, by_prominence, prominence, suppress_overlaps
from faceproof.parallel.workers import chunked
from faceproof.recognition.detection.pyramid import STRIDE, WINDOW, Pyramid, pack, tiles
from faceproof.runtime.detector_files import MTCNN_NETWORKS
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.weights import mtcnn_graph

_PYRAMID_FACTOR = 0.709
_OUTPUT_SCORE = 0.7
_PROPOSAL_LOGIT, _REFINE_LOGIT, _OUTPUT_LOGIT = (math.log(p / (1 - p)) for p in (0.6, 0.7, _OUTPUT_SCORE))
_FIRST_BAND = 0.3  # The first band has the windows above this share of the shorter side. They cost next to nothing.
_LEVELS_PER_BAND = 2
_REACH = 1.5  # A window finds faces of up to this many times its side.
_PATCHES_PER_CALL = 64
_BEYOND_DOUBT = 0.9995  # A face with this score is not checked for lying on its side.
_TIGHTER = 0.15  # The second box of a doubtful face is smaller by this share.
# If a fine-tuned MTCNN finds nothing, it searches the large windows again with P-Net's and R-Net's limits this many
# logits lower. It can afford that because its O-Net checks each face twice.
_LENIENCY = 4.0

# These turn O-Net's output for a mirrored patch into that for the patch itself: left and right trade places.
_MIRRORED = [0, 3, 2, 1, 4, 6, 5, 7, 9, 8, 11, 10, 12, 14, 13]
_MIRROR_SIGNS = np.array([1, -1, 1, -1, 1] + 5 * [-1] + 5 * [1])
_MIRROR_SHIFTS = np.array(5 * [0] + 5 * [1] + 5 * [0])

# Candidates are rows of x1, y1, x2, y2 and the logit of "face".
_NO_CANDIDATES = np.empty((0, 5))


class Mtcnn:
    """Finds faces band by band. A band is a few pyramid levels, which go through all three networks together.

    A face belongs to the first band that is sure of it. So a search that stops early, because no smaller face
    could be more prominent, gives exactly the landmarks of a full search.

    `fine_tuned_graph` gives the ONNX graph of "pnet", "rnet" or "onet" with weights for occluded faces, in place of
    the original ones. Such weights get a second pass of O-Net, and a lenient last search.
    """

    min_turned_score = 0.975
    sure_score = 0.99

    def __init__(self, engine: Engine, fine_tuned_graph: Callable[[str], bytes] | None = None) -> None:
        self._fine_tuned = fine_tuned_graph is not None
        # A fine-tuned MTCNN sees fewer false faces, and is there to find occluded ones, which score lower.
        self.min_score = 0.9 if self._fine_tuned else 0.93
        self.min_poor_score = self.min_score if self._fine_tuned else self.sure_score
        self._pnet, self._rnet, self._onet = (
            Network(f"MTCNN's {name}", partial(fine_tuned_graph or mtcnn_graph, name), engine)
            for name in MTCNN_NETWORKS
        )

    def __call__(
        self, images: Sequence[np.ndarray], min_faces: Sequence[float], *, prominent_only: bool
    ) -> list[list[Face]]:
        pyramids = [Pyramid(image) for image in images]
        bands = [_bands(min(image.shape[:2]), min_face) for image, min_face in zip(images, min_faces, strict=True)]
        faces: list[list[Face]] = [[] for _ in images]
        second_looks = [_second_look(photo_bands) for photo_bands in bands]
        while searching := [index for index, remaining in enumerate(bands) if remaining]:
            found = self._search([pyramids[index] for index in searching], [bands[index].pop(0) for index in searching])
            for index, new in zip(searching, found, strict=True):
                surest_first = sorted(faces[index] + new, key=lambda face: -min(face.score, self.sure_score))
                faces[index] = suppress_overlaps(surest_first)
                if not bands[index] and all(face.score < self.sure_score for face in faces[index]):
                    bands[index], second_looks[index] = second_looks[index], []
                elif prominent_only and bands[index] and faces[index]:
                    shape = images[index].shape
                    first = by_prominence(faces[index], shape)[0]
                    largest_area_to_come = (_REACH * bands[index][0][0]) ** 2
                    if first.score >= self.sure_score and prominence(first, shape) >= largest_area_to_come:
                        bands[index] = []
        for index, image in enumerate(images):
            if self._fine_tuned and not faces[index]:
                large = [window for band in _bands(min(image.shape[:2]), min_faces[index])[:1] for window in band]
                (faces[index],) = self._search([pyramids[index]], [large], _LENIENCY)
        return [
            [face if face.score >= self.sure_score else self._scored_again(pyramid, face) for face in photo_faces]
            for pyramid, photo_faces in zip(pyramids, faces, strict=True)
        ]

    def _scored_again(self, pyramid: Pyramid, face: Face) -> Face:
        """Score a doubtful face by several views, as the one window that found it was picked for its high score.

        R-Net and O-Net see its box, a tighter box and their mirror images. O-Net also sees the box in the other
        quarter turns, which counts against it: a texture looks like a face in any direction, a face only upright.
        """
        square = _squared(face.box[None])
        inset = (square[0, 2] - square[0, 0]) * _TIGHTER / 2 * np.array([1, 1, -1, -1])
        squares = np.concatenate([square, square + inset])
        small, large = (pyramid.patches(squares, size) for size in (24, 48))
        small, large = (np.concatenate([patches, patches[:, :, ::-1]]) for patches in (small, large))
        turned = [np.rot90(large[::2], turns, axes=(1, 2)) for turns in (1, 2, 3)]
        upright, turned_output = np.split(self._onet(np.concatenate([large, *turned])), [len(large)])
        upright_logit, turned_logits = upright[:, 0].mean(), turned_output[:, 0].reshape(3, -1).mean(axis=1)
        if turned_logits.max() > upright_logit:  # It may be a face, but it is not an upright one.
            return replace(face, score=1 / (1 + math.exp(turned_logits.max() - upright_logit)))
        logit = (self._rnet(small)[:, 0].mean() + upright_logit - turned_logits.mean()) / 2
        if not self._fine_tuned:  # The mean of all views gives better landmarks than the one window that found it.
            views = _landmarks(squares, _mean_with_mirror(*np.split(upright, 2)))
            face = replace(face, landmarks=np.mean([face.landmarks, *views], axis=0))
        return replace(face, score=1 / (1 + math.exp(-logit)))

    def _search(self, pyramids: list[Pyramid], bands: list[list[float]], leniency: float = 0) -> list[list[Face]]:
        proposals = self._propose(pyramids, bands, leniency)
        refined = [
            _suppress(_regress(squares, output), 0.5)  # The paper's 0.7 takes a sixth longer, for little gain.
            for squares, output in self._classify(self._rnet, 24, _REFINE_LOGIT - leniency, pyramids, proposals)
        ]
        faces = [_faces(*accepted) for accepted in self._classify(self._onet, 48, _OUTPUT_LOGIT, pyramids, refined)]
        if self._fine_tuned:
            faces = [self._refined(pyramid, found) for pyramid, found in zip(pyramids, faces, strict=True)]
        return self._doubt_turned(pyramids, faces)

    def proposals(self, pyramid: Pyramid, min_face: float) -> np.ndarray:
        """Return the square boxes (N, 4) that P-Net proposes to R-Net, as x1, y1, x2, y2 in the photo's pixels."""
        windows = [window for band in _bands(min(pyramid.height, pyramid.width), min_face) for window in band]
        return _squared(self._propose([pyramid], [windows])[0])

    def estimate_face(self, image: np.ndarray, box: np.ndarray) -> Face:
        """Return O-Net's landmarks and score for a box, however low that score is."""
        square = _squared(box[None].astype(np.float32))
        (face,) = _faces(square, self._onet(Pyramid(image).patches(square, 48)))
        return Face(box, face.landmarks, face.score)

    def _refined(self, pyramid: Pyramid, faces: list[Face]) -> list[Face]:
        """Run O-Net again, on the box that it gave and on that box's mirror image.

        R-Net frames an occluded face too loosely for good landmarks, and few false faces pass O-Net twice.
        """
        if not faces:
            return faces
        squares = _squared(np.array([face.box for face in faces]))
        patches = pyramid.patches(squares, 48)
        plain, mirrored = np.split(self._onet(np.concatenate([patches, patches[:, :, ::-1]])), 2)
        output = _mean_with_mirror(plain, mirrored)
        accepted = output[:, 0] > _OUTPUT_LOGIT
        return _faces(squares[accepted], output[accepted])

    def _doubt_turned(self, pyramids: list[Pyramid], faces: list[list[Face]]) -> list[list[Face]]:
        """Make faces doubtful whose patch looks more like a face when it is turned, so that they are scored again.

        O-Net is sure of about one in a hundred faces that lie on their side, and puts their landmarks upright.
        R-Net is asked first, as it clears most faces for a sixth of the cost.
        """
        suspects = [(photo, face) for photo, found in enumerate(faces) for face in found if face.score < _BEYOND_DOUBT]
        for network, size, logit_margin in ((self._rnet, 24, -2), (self._onet, 48, 0)):
            remaining: list[tuple[int, Face]] = []
            for group in chunked(suspects, _PATCHES_PER_CALL // 4):
                upright = [pyramids[photo].patches(_squared(face.box[None]), size) for photo, face in group]
                turned = [np.rot90(np.concatenate(upright), turns, axes=(1, 2)) for turns in range(4)]
                logits = network(np.concatenate(turned))[:, 0].reshape(4, -1)
                remaining += compress(group, logits[1:].max(axis=0) > logits[0] + logit_margin)
            suspects = remaining
        doubted = {face for _, face in suspects}
        return [[replace(face, score=_OUTPUT_SCORE) if face in doubted else face for face in found] for found in faces]

    def _propose(self, pyramids: list[Pyramid], bands: list[list[float]], leniency: float = 0) -> list[np.ndarray]:
        found: list[list[np.ndarray]] = [[_NO_CANDIDATES] for _ in pyramids]
        pieces = (
            tile
            for photo, band in enumerate(bands)
            for window in band
            for tile in tiles(photo, pyramids[photo], window)
        )
        for sheet in pack(pieces):
            maps = self._pnet(sheet.pixels[None])[0]  # The shape is (5, rows, columns).
            for tile, x, y in sheet.places:
                rows, columns = ((side - WINDOW) // STRIDE + 1 for side in tile.pixels.shape[:2])
                cells = maps[:, y // STRIDE : y // STRIDE + rows, x // STRIDE : x // STRIDE + columns]
                row, column = np.nonzero(cells[0] > _PROPOSAL_LOGIT - leniency)
                if len(row):
                    corner = np.column_stack([column, row]) * STRIDE + tile.origin
                    windows = np.hstack([corner * tile.pixel_size, (corner + WINDOW) * tile.pixel_size])
                    output = cells[:, row, column].T
                    kept = _nms_indices(windows, output[:, 0], 0.5)
                    found[tile.photo].append(_regress(windows[kept], output[kept]))
        return [_suppress(np.concatenate(candidates), 0.7) for candidates in found]

    @staticmethod
    def _classify(
        network: Network, size: int, min_logit: float, pyramids: list[Pyramid], candidates: list[np.ndarray]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return, for each photo, the squared boxes that the network accepts and its output for them."""
        squares = _squared(np.concatenate(candidates))
        photos = np.repeat(np.arange(len(pyramids)), [len(rows) for rows in candidates])
        outputs = []
        for start in range(0, len(squares), _PATCHES_PER_CALL):
            boxes, owners = squares[start : start + _PATCHES_PER_CALL], photos[start : start + _PATCHES_PER_CALL]
            patches = [pyramids[photo].patches(boxes[owners == photo], size) for photo in np.unique(owners)]
            outputs.append(network(np.concatenate(patches)))
        output = np.concatenate(outputs or [_NO_CANDIDATES])
        accepted = output[:, 0] > min_logit
        masks = (accepted & (photos == photo) for photo in range(len(pyramids)))
        return [(squares[mask], output[mask]) for mask in masks]


def _bands(short_side: int, min_face: float) -> list[list[float]]:
    """Return the sides of the windows in the photo's pixels, the largest first, grouped into bands."""
    if short_side < WINDOW:
        return []
    windows = [max(WINDOW, min(min_face, short_side / 2))]
    while windows[0] / _PYRAMID_FACTOR <= short_side * 1.3:
        windows.insert(0, windows[0] / _PYRAMID_FACTOR)
    first = [window for window in windows if window >= short_side * _FIRST_BAND]
    starts = range(len(first), len(windows), _LEVELS_PER_BAND)
    return [first] + [windows[start : start + _LEVELS_PER_BAND] for start in starts]


def _second_look(bands: list[list[float]]) -> list[list[float]]:
    """Return a band of levels between those of the first two bands, for a photo that showed no sure face.

    They find a quarter of the masked faces that the first search missed.
    """
    return [[window * math.sqrt(_PYRAMID_FACTOR) for band in bands[:2] for window in band]] if bands else []


def _mean_with_mirror(plain: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """Return the mean of O-Net's outputs for patches and for their mirror images."""
    return (plain + mirrored[:, _MIRRORED] * _MIRROR_SIGNS + _MIRROR_SHIFTS) / 2


def _regress(boxes: np.ndarray, output: np.ndarray) -> np.ndarray:
    """Move boxes by a network's offsets, which are fractions of the box, and return them as candidates."""
    sides = boxes[:, 2:4] - boxes[:, :2]
    return np.hstack([boxes[:, :2] + output[:, 1:3] * sides, boxes[:, 2:4] + output[:, 3:5] * sides, output[:, :1]])


def _squared(candidates: np.ndarray) -> np.ndarray:
    centre = (candidates[:, :2] + candidates[:, 2:4]) / 2
    half = (candidates[:, 2:4] - candidates[:, :2]).max(axis=1, keepdims=True, initial=2) / 2
    return np.hstack([centre - half, centre + half])


def _nms_indices(boxes: np.ndarray, logits: np.ndarray, iou: float) -> np.ndarray:
    """Return the indices that non-maximum suppression keeps."""
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:4] - boxes[:, :2]])
    return np.asarray(cv2.dnn.NMSBoxes(rectangles.tolist(), (logits + _LENIENCY).tolist(), 0.0, iou), int)


def _suppress(candidates: np.ndarray, iou: float) -> np.ndarray:
    return candidates[_nms_indices(candidates, candidates[:, 4], iou)] if len(candidates) > 1 else candidates


def _landmarks(squares: np.ndarray, output: np.ndarray) -> np.ndarray:
    """Return O-Net's landmarks (N, 5, 2) in the photo's pixels."""
    fractions = output[:, 5:].reshape(-1, 2, 5).transpose(0, 2, 1)
    # Boxes run along pixel edges, and landmarks count from pixel centres.
    return squares[:, None, :2] + fractions * (squares[:, None, 2:] - squares[:, None, :2]) - 0.5


def _faces(squares: np.ndarray, output: np.ndarray) -> list[Face]:
    """Turn O-Net's output into faces, the surest first."""
    if not len(squares):
        return []
    boxes = _regress(squares, output)[:, :4]
    landmarks = _landmarks(squares, output)
    scores = 1 / (1 + np.exp(-output[:, 0].astype(float)))
    order = np.argsort(-scores, kind="stable")
    return suppress_overlaps([Face(boxes[index], landmarks[index], float(scores[index])) for index in order])

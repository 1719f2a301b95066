"""The search that all detectors share: quarter turns, the lowest score that counts, and the order of prominence."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faceproof.errors import UsageError
from faceproof.geometry.faces import Face, by_prominence, overlap, suppress_overlaps, unrotate_face
from faceproof.recognition.detection.custom import CustomDetector
from faceproof.recognition.detection.mtcnn import Mtcnn
from faceproof.recognition.detection.pyramid import WINDOW
from faceproof.recognition.detection.registry import DETECTORS, DetectorArgument, load_detector
from faceproof.recognition.detection.scrfd import Scrfd
from faceproof.runtime.engines import Engine

DEFAULT_MIN_FACE = 32

_SEARCH_VERSION = 2  # Raise it when the search finds other faces, so that cached results are made again.
_OTHER_TURNS = (1, 3, 2)  # These quarter turns are tried in order, the most common first.
_SURROUNDINGS = 1.2  # A doubtful face is searched again within this many box lengths of its centre.
_FRAMES_BETWEEN_TURNS = 10  # Most frames of a camera show nobody, so only some are searched in all four turns.


@dataclass
class _VideoState:
    turns: int = 0  # The video last showed a face after this many quarter turns.
    frames_without_sure_face: int = 0


class FaceFinder:
    """The detection stage. It finds faces of `min_face` pixels or more, whichever way up they lie."""

    def __init__(
        self, source: DetectorArgument, engine: Engine, min_face: int = DEFAULT_MIN_FACE, min_score: float | None = None
    ) -> None:
        if min_face < WINDOW:
            raise UsageError(f"The smallest face must be at least {WINDOW} pixels, not {min_face}.")
        if min_score is not None and not 0 <= min_score <= 1:
            raise UsageError(f"A detector's score runs from 0 to 1, so the lowest one cannot be {min_score:g}.")
        self._detector, self.name, self.checksum = load_detector(source, engine)
        self._engine = engine
        self.is_custom = isinstance(self._detector, CustomDetector)
        # InsightFace shrinks a large face without smoothing it, and its users' stored embeddings rest on that.
        self.antialias = not isinstance(self._detector, Scrfd)
        self.sure_score = self._detector.sure_score or 0.0
        self._video: _VideoState | None = None
        self.min_face = min_face
        self.min_score = self._detector.min_score if min_score is None else min_score
        self.min_poor_score = self._detector.min_poor_score if min_score is None else min_score

    @property
    def settings_key(self) -> str | None:
        """A key of all that the results depend on. It is None for a user's code, which may change unnoticed."""
        if self.is_custom:
            return None
        detector = self.checksum or (self.name, DETECTORS[self.name].weights.sha256)
        return repr((_SEARCH_VERSION, detector, self.min_face, self.min_score))

    def for_video(self) -> "FaceFinder":
        """Return a finder for the frames of one video, in their order. It remembers which way up the video is."""
        finder = copy.copy(self)
        finder._video = _VideoState()
        return finder

    def find(
        self, images: Sequence[np.ndarray], *, prominent_only: bool = False, turns: bool = True
    ) -> list[list[Face]]:
        """Return the faces of each RGB uint8 image (H, W, 3), the most prominent first.

        With `prominent_only` the first face is the same, but smaller ones may be missing. Without `turns`, only
        upright faces are looked for.
        """
        if turns and self._detector.sure_score is not None:
            found = self._find_in_any_turn(images, prominent_only)
        else:
            found = self._detector(images, [self.min_face] * len(images), prominent_only=prominent_only)
        return [
            by_prominence((face for face in faces if face.score >= self.min_score), image.shape)
            for image, faces in zip(images, found, strict=True)
        ]

    def estimate_face(self, image: np.ndarray, box: np.ndarray) -> Face:
        """Place landmarks in a box where no face was found. Only MTCNN can, so it is used whatever the detector."""
        return self._mtcnn.estimate_face(image, box)

    @cached_property
    def _mtcnn(self) -> Mtcnn:
        return self._detector if isinstance(self._detector, Mtcnn) else Mtcnn(self._engine)

    def _find_in_any_turn(self, images: Sequence[np.ndarray], prominent_only: bool) -> list[list[Face]]:
        video = self._video
        first_turns = video.turns if video else 0
        views = [_turned(image, first_turns) for image in images]
        found = self._detector(views, [self.min_face] * len(views), prominent_only=prominent_only)
        results = []
        for image, view, faces in zip(images, views, found, strict=True):
            turns = first_turns
            if video and video.turns != first_turns:  # An earlier frame of this batch has shown a better turn.
                turns, view = video.turns, _turned(image, video.turns)
                (faces,) = self._detector([view], [self.min_face], prominent_only=prominent_only)
            if _best_score(faces) >= self.sure_score or not self._is_due_for_turns():
                faces = self._with_doubtful_faces_turned(view, faces)
            elif better := self._better_turn(view, faces):
                more_turns, turned_faces = better
                turns = (turns + more_turns) % 4
                view = _turned(image, turns)
                faces = self._detector([view], [self.min_face], prominent_only=False)[0] or turned_faces
                faces = self._with_doubtful_faces_turned(view, faces)
                if video:
                    video.turns = turns
            results.append([unrotate_face(face, turns, view.shape) for face in faces] if turns else faces)
        return results

    def _is_due_for_turns(self) -> bool:
        """Whether the next picture without a sure face is searched whole in the other turns."""
        if self._video is None:
            return True
        self._video.frames_without_sure_face += 1
        return self._video.frames_without_sure_face % _FRAMES_BETWEEN_TURNS == 1

    def _better_turn(self, image: np.ndarray, upright: list[Face]) -> tuple[int, list[Face]] | None:
        """Return the quarter turns that show a better face than the upright image does, and the faces they show.

        It is not enough to turn photos without a face: a detector sees many faces that lie on their side, with a
        lower score and with landmarks that give a meaningless embedding.
        """
        needed = max(_best_score(upright), self._detector.min_turned_score)
        # A doubtful face is about as large when it is turned, so much smaller windows need not be searched.
        min_face = max(self.min_face, math.sqrt(max((face.area for face in upright), default=0)) / 2)
        best = None
        for turns in _OTHER_TURNS:
            (faces,) = self._detector([_turned(image, turns)], [min_face], prominent_only=False)
            if _best_score(faces) >= needed:
                best, needed = (turns, faces), _best_score(faces)
                if needed >= self.sure_score:
                    break
        return best

    def _with_doubtful_faces_turned(self, image: np.ndarray, faces: list[Face]) -> list[Face]:
        """Search the surroundings of each doubtful face in the other turns, for faces that lie another way up."""
        checked = [face if face.score >= self.sure_score else self._in_its_own_turn(image, face) for face in faces]
        return suppress_overlaps(sorted(checked, key=lambda face: -face.score))

    def _in_its_own_turn(self, image: np.ndarray, face: Face) -> Face:
        centre = (face.box[:2] + face.box[2:]) / 2
        reach = _SURROUNDINGS * max(face.box[2:] - face.box[:2])
        left, top = corner = np.maximum(centre - reach, 0).astype(int)
        right, bottom = np.maximum(centre + reach, 0).astype(int)
        region = image[top:bottom, left:right]
        if not region.size or (better := self._better_turn(region, [face])) is None:
            return face
        turns, turned_faces = better
        best = unrotate_face(max(turned_faces, key=lambda other: other.score), turns, np.rot90(region, turns).shape)
        best = Face(best.box + np.tile(corner, 2), best.landmarks + corner, best.score)
        return best if overlap(face.box, best.box[None], of_smaller=True)[0] > 0.5 else face


def _turned(image: np.ndarray, turns: int) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(image, turns)) if turns else image


def _best_score(faces: list[Face]) -> float:
    return max((face.score for face in faces), default=0.0)

"""The search that all detectors share: quarter turns, the lowest score that counts, and the order of prominence."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faceproof.errors import UsageError
from faceproof.geometry.faces import Face, by_prominence, overlap, turn_back, without_repeats
from faceproof.recognition.detection.custom import CustomDetector
from faceproof.recognition.detection.pyramid import WINDOW
from faceproof.recognition.detection.registry import DetectorArgument, load_detector
from faceproof.runtime.engines import Engine

DEFAULT_MIN_FACE = 32

_SEARCH_VERSION = 2  # Raise it when the search finds other faces, so that cached results are made again.
_OTHER_TURNS = (1, 3, 2)  # Quarter turns, the most common first.
_SURROUNDINGS = 1.2  # How far from a face's centre it is searched again, in lengths of its longer side.
_FRAMES_BETWEEN_TURNS = 10  # Most frames of a camera show nobody, so only some are searched in all four turns.


@dataclass
class _VideoState:
    turns: int = 0  # The quarter turns in which the video last showed a face.
    frames_without_sure_face: int = 0


class FaceFinder:
    def __init__(
        self,
        detector: DetectorArgument,
        engine: Engine,
        min_face: int = DEFAULT_MIN_FACE,
        min_score: float | None = None,
    ) -> None:
        if min_face < WINDOW:
            raise UsageError(f"The smallest face must be at least {WINDOW} pixels, not {min_face}.")
        if min_score is not None and not 0 <= min_score <= 1:
            raise UsageError(f"A detector's score runs from 0 to 1, so the lowest one cannot be {min_score:g}.")
        loaded = load_detector(detector, engine)
        self.name, self.checksum, self._detector = loaded.name, loaded.checksum, loaded.detector
        self._video: _VideoState | None = None
        self.min_face = min_face
        self.min_score = self._detector.min_score if min_score is None else min_score

    @property
    def is_custom(self) -> bool:
        return isinstance(self._detector, CustomDetector)

    @property
    def settings_key(self) -> str | None:
        """All that the faces found depend on. None for a user's code, which may change unseen."""
        if self.is_custom:
            return None
        return repr((_SEARCH_VERSION, self.checksum or self.name, self.min_face, self.min_score))

    def for_video(self) -> "FaceFinder":
        """A finder for the frames of one video, in their order. It remembers which way up the video is."""
        finder = copy.copy(self)
        finder._video = _VideoState()
        return finder

    def find(
        self, images: Sequence[np.ndarray], *, prominent_only: bool = False, turns: bool = True
    ) -> list[list[Face]]:
        """The faces of each RGB image, the most prominent first.

        With `prominent_only` the first face is the same, but smaller ones may be missing. Without `turns`, only
        upright faces are looked for.
        """
        if turns and self._detector.sure_score is not None:
            found = self._find_in_any_turn(images, self._detector.sure_score, prominent_only)
        else:
            found = self._detector(images, [self.min_face] * len(images), prominent_only=prominent_only)
        return [
            by_prominence((face for face in faces if face.score >= self.min_score), image.shape)
            for image, faces in zip(images, found, strict=True)
        ]

    def _find_in_any_turn(self, images: Sequence[np.ndarray], sure: float, prominent_only: bool) -> list[list[Face]]:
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
            if _best_score(faces) >= sure or not self._is_due_for_turns():
                faces = self._with_doubtful_faces_turned(view, faces, sure)
            elif better := self._better_turn(view, faces, sure):
                turns = (turns + better[0]) % 4
                view = _turned(image, turns)
                faces = self._detector([view], [self.min_face], prominent_only=False)[0] or better[1]
                faces = self._with_doubtful_faces_turned(view, faces, sure)
                if video:
                    video.turns = turns
            results.append([turn_back(face, turns, view.shape) for face in faces] if turns else faces)
        return results

    def _is_due_for_turns(self) -> bool:
        """Whether the next picture without a sure face is searched whole in the other turns."""
        if self._video is None:
            return True
        self._video.frames_without_sure_face += 1
        return self._video.frames_without_sure_face % _FRAMES_BETWEEN_TURNS == 1

    def _better_turn(self, image: np.ndarray, upright: list[Face], sure: float) -> tuple[int, list[Face]] | None:
        """The quarter turns in which the image shows a better face than upright, and the faces of that view.

        It is not enough to turn photos without a face: a detector sees many faces that lie on their side, with a
        lower score and with landmarks that give a meaningless embedding.
        """
        needed = max(_best_score(upright), self._detector.min_turned_score)
        # A face that was half seen is about as large when turned, so smaller windows can be spared.
        min_face = max(self.min_face, math.sqrt(max((face.area for face in upright), default=0)) / 2)
        best = None
        for turns in _OTHER_TURNS:
            (faces,) = self._detector([_turned(image, turns)], [min_face], prominent_only=False)
            if _best_score(faces) >= needed:
                best, needed = (turns, faces), _best_score(faces)
                if needed >= sure:
                    break
        return best

    def _with_doubtful_faces_turned(self, image: np.ndarray, faces: list[Face], sure: float) -> list[Face]:
        """Search the surroundings of each doubtful face in the other turns, for faces that lie another way up."""
        checked = [face if face.score >= sure else self._in_its_own_turn(image, face, sure) for face in faces]
        return without_repeats(sorted(checked, key=lambda face: -face.score))

    def _in_its_own_turn(self, image: np.ndarray, face: Face, sure: float) -> Face:
        centre, reach = (face.box[:2] + face.box[2:]) / 2, _SURROUNDINGS * max(face.box[2:] - face.box[:2])
        (left, top), (right, bottom) = (np.maximum(centre + step, 0).astype(int) for step in (-reach, reach))
        region = image[top:bottom, left:right]
        if not region.size or (better := self._better_turn(region, [face], sure)) is None:
            return face
        best = max(better[1], key=lambda other: other.score)
        best = turn_back(best, better[0], np.rot90(region, better[0]).shape)
        best = Face(best.box + np.array([left, top, left, top]), best.landmarks + np.array([left, top]), best.score)
        return best if overlap(face.box, best.box[None], of_smaller=True)[0] > 0.5 else face


def _turned(image: np.ndarray, turns: int) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(image, turns)) if turns else image


def _best_score(faces: list[Face]) -> float:
    return max((face.score for face in faces), default=0.0)

"""YuNet (Wu et al. 2023), searched from coarse to fine.

The network finds small faces, but places their landmarks badly, and it underestimates how far a head is tilted. So a
photo is searched at the lowest scale that shows the wanted faces, and each such face is then cut out at a good size,
turned upright, and detected again. All limits here were chosen on validation data.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from faceproof.geometry.alignment import transform_points, warp
from faceproof.geometry.faces import Face, by_prominence, overlap, prominence, suppress_overlaps
from faceproof.recognition.detection.pyramid import Pyramid
from faceproof.recognition.detection.single_shot import (
    Candidates,
    SingleShotNetwork,
    is_large_enough,
    side_of,
    smallest_wanted,
)
from faceproof.runtime.engines import Engine, GraphSource, Network

# These lengths are in pixels of what the network sees.
COARSEST_LENGTH = 128  # The first search sees the whole photo with this longer side.
SMALLEST = 18  # The finest search sees the smallest wanted face with this side.
_ALWAYS_FOUND = 32  # A face with this side is hardly ever missed.
_WELL_PLACED = 48  # From this side on, a face's landmarks are as good as they get.
VIEW_SIDE, FACE_IN_VIEW = 96, 64

_SCALE_STEP = 8  # Each search finds faces over this range of sizes, and more.
_CANDIDATE_SCORE = 0.3
_SAME_FACE_OVERLAP = 0.3
_VOTER_OVERLAP, _VOTER_SCORE = 0.5, 0.85  # Cells vote if they overlap the best one and have this share of its score.
_MAX_TILT, _MAX_TURNED_VIEWS = 6, 2  # A face that is tilted by more degrees is turned upright and detected again.
_TILT_GAIN = 1.5  # The network sees only a part of a tilt, so a face is turned by this many times what it sees.
_TRIAL_TILT, _TRIAL_MARGIN = 25, 0.003
_STRONG_TILT = 30  # A face that lies on its side may seem to be tilted by only this much.
_SCORE_NOISE = 0.005
BEYOND_DOUBT = 0.915  # No face that is upside down scores this high.


class YuNet:
    """A face belongs to the coarsest search that finds it, so stopping early gives the landmarks of a full search."""

    min_score = 0.6
    min_poor_score = 0.8
    min_turned_score = 0.8
    sure_score = 0.87

    def __init__(self, name: str, graph: GraphSource, engine: Engine) -> None:
        # OpenVINO plans anew whenever the picture's shape changes, which here takes as long as the network does. And
        # the network is so small that more threads would mostly wait, and hold up the decoder and the recogniser.
        fastest = Engine("onnxruntime" if engine.name == "auto" else engine.name, engine.threads or 1)
        self._network = SingleShotNetwork(Network(name, graph, fastest), _corners, _CANDIDATE_SCORE)

    def __call__(
        self, images: Sequence[np.ndarray], min_faces: Sequence[float], *, prominent_only: bool
    ) -> list[list[Face]]:
        return [
            self._detect(image, smallest_wanted(image, min_face), prominent_only)
            for image, min_face in zip(images, min_faces, strict=True)
        ]

    def _detect(self, image: np.ndarray, min_face: float, prominent_only: bool) -> list[Face]:
        pyramid = Pyramid(image)
        faces: list[Face] = []

        def to_beat() -> float:
            """Return the prominence below which a further face is of no interest."""
            sure = (face for face in faces if prominent_only and face.score >= self.sure_score)
            return max((prominence(face, image.shape) for face in sure), default=-math.inf)

        for scale in _scales(image, min_face):
            candidates = self._network.at_scale(pyramid, scale)
            known = np.array([face.box for face in faces if face.score >= self.min_score]).reshape(-1, 4)
            for face in by_prominence(map(candidates.face, candidates.best(_SAME_FACE_OVERLAP)), image.shape):
                # Its box may still double in area when it is seen again.
                may_count = prominence(face, image.shape) + face.area >= to_beat() and is_large_enough(
                    face, min_face / 2
                )
                if may_count and not (overlap(face.box, known) > _SAME_FACE_OVERLAP).any():
                    checked = self._checked(image, _voted(face, candidates), scale)
                    faces += [checked] if checked and is_large_enough(checked, min_face) else []
            faces = suppress_overlaps(sorted(faces, key=lambda face: -min(face.score, self.sure_score)))
            if to_beat() >= (_ALWAYS_FOUND / scale) ** 2:
                break
        return faces

    def _checked(self, image: np.ndarray, face: Face, scale: float) -> Face | None:
        """Return a face that was found at this scale with its final landmarks and score, or None if it is no face."""
        is_well_placed = side_of(face) * scale >= _WELL_PLACED
        if not is_well_placed or face.score < BEYOND_DOUBT:
            closer = self._in_view(image, face, 0)
            if closer and (not is_well_placed or closer.score > face.score - _SCORE_NOISE):
                face = closer
            elif not is_well_placed:
                return None
        if face.score < BEYOND_DOUBT:
            # The network is sure of many faces that are upside down, and puts their landmarks upright.
            inverted = self._in_view(image, face, 180)
            if inverted and inverted.score > max(face.score, self.sure_score):
                return self._doubted(face)
        upright, angle = self._seen_upright(image, face)
        # The landmarks of a hard face, such as a masked one, get better when those of its mirror image are added.
        if upright.score < BEYOND_DOUBT and (mirrored := self._in_view(image, upright, angle, mirror=True)):
            upright = replace(upright, landmarks=(upright.landmarks + mirrored.landmarks) / 2)
        may_lie_on_its_side = abs(angle) > _STRONG_TILT or face.score < self.sure_score
        return self._doubted(upright) if may_lie_on_its_side else upright

    def _doubted(self, face: Face) -> Face:
        """Bring a score below the sure one, so that the face is searched in all four turns, and the best one counts."""
        is_barely_sure = self.sure_score <= face.score < BEYOND_DOUBT
        return replace(face, score=face.score * self.sure_score / BEYOND_DOUBT) if is_barely_sure else face

    def _seen_upright(self, image: np.ndarray, face: Face) -> tuple[Face, float]:
        """Return a face as the network sees it when the view follows its tilt, and that view's angle."""
        angle, first = 0.0, face
        # A tilt that the network overlooks lowers its score, so such a face is tried leaning either way.
        for trial in (-_TRIAL_TILT, _TRIAL_TILT) if first.score < BEYOND_DOUBT else ():
            leaning = self._in_view(image, first, trial)
            if leaning and leaning.score > face.score + _TRIAL_MARGIN:
                face, angle = leaning, trial
        for _ in range(_MAX_TURNED_VIEWS):
            further = angle + _TILT_GAIN * (_tilt(face) - angle)
            turned = self._in_view(image, face, further) if abs(_tilt(face) - angle) > _MAX_TILT else None
            if turned is None or turned.score < face.score - _SCORE_NOISE:
                break
            face, angle = turned, further
        return face, angle

    def _in_view(self, image: np.ndarray, face: Face, angle: float, *, mirror: bool = False) -> Face | None:
        """Detect a face again in a small picture of it, which is turned clockwise by `angle` degrees."""
        centre, scale = (face.box[:2] + face.box[2:]) / 2, FACE_IN_VIEW / side_of(face)
        to_view = cv2.getRotationMatrix2D(centre.tolist(), -angle, scale)
        to_view[:, 2] += VIEW_SIDE / 2 - centre
        view = warp(image, to_view, VIEW_SIDE)
        found = self._network(view[:, ::-1]).mirrored(VIEW_SIDE) if mirror else self._network(view)
        is_central = (np.abs(found.points[:, :2].mean(axis=1) - VIEW_SIDE / 2) < FACE_IN_VIEW / 3).all(axis=1)
        if not is_central.any():
            return None
        seen = _voted(found.face(int(np.argmax(found.scores * is_central))), found)
        to_photo = cv2.invertAffineTransform(to_view)
        centre = transform_points(seen.box.reshape(2, 2), to_photo).mean(axis=0)
        half = (seen.box[2:] - seen.box[:2]) / scale / 2
        return Face(
            np.concatenate([centre - half, centre + half]), transform_points(seen.landmarks, to_photo), seen.score
        )


def _scales(image: np.ndarray, min_face: float) -> list[float]:
    """Return the scales at which a photo is searched, the coarsest first."""
    coarsest, finest = COARSEST_LENGTH / max(image.shape[:2]), SMALLEST / min_face
    if finest <= 1.15 * coarsest:
        return [coarsest]
    steps = math.ceil(math.log(finest / coarsest, _SCALE_STEP))
    return [coarsest * (finest / coarsest) ** (step / steps) for step in range(steps + 1)]


def _voted(face: Face, candidates: Candidates) -> Face:
    """Return one candidate with the mean landmarks of the cells that agree with it, which are better than its own."""
    agrees = overlap(face.box, candidates.boxes) > _VOTER_OVERLAP
    agrees &= candidates.scores >= _VOTER_SCORE * face.score
    return replace(face, landmarks=candidates.points[agrees, 2:].mean(axis=0)) if agrees.any() else face


def _tilt(face: Face) -> float:
    """Return the degrees by which a face leans anticlockwise. Unlike the eyes' line, this also holds in profile."""
    x, y = face.landmarks[3:].mean(axis=0) - face.landmarks[:2].mean(axis=0)
    return math.degrees(math.atan2(x, y))


def _corners(rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
    centres, halves = cells + rows[:, :2], np.exp(rows[:, 2:]) / 2
    return np.hstack([centres - halves, centres + halves])

"""Windows of a photo, each clean and degraded: around the face, anywhere, and where P-Net sees one."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from faceproof.datasets.crops import Crop
from faceproof.geometry.alignment import TEMPLATES, moved
from faceproof.geometry.faces import overlap
from faceproof.media.images import read_image
from faceproof.recognition.detection.mtcnn import Mtcnn
from faceproof.recognition.detection.pyramid import Pyramid
from faceproof.runtime.spec import ModelSpec
from faceproof.training.augment import degraded, in_other_colours
from faceproof.training.batches import Batch, BatchJob
from faceproof.training.sampling import random_for

SIDES = {"pnet": 12, "rnet": 24, "onet": 48}
_SCENE, _FACE, _LEAST_WINDOW = 144, 72, 20
_POINTS = (TEMPLATES["arcface"].landmarks - (56, 66)) * 0.68 + _SCENE / 2
SCENE_SPEC = ModelSpec(size=_SCENE, template=tuple(map(tuple, _POINTS.round(2).tolist())))  # type: ignore[arg-type]
_FACE_BOX = (_SCENE + _FACE * np.array([-1, -1, 1, 1])) / 2
_TURNED = 0.08  # the search tries quarter turns, and relies on such faces scoring lower
_TIGHT = 0.15  # photos that end right beside the face; the search pads them with black
_MAX_BACKGROUND = 512


@dataclass(frozen=True, eq=False)
class Windows(Batch):
    """`pixels` are the degraded scenes. The rest goes window by window."""

    patches: dict[str, tuple[np.ndarray, np.ndarray]]  # for each network, clean and degraded
    overlaps: np.ndarray  # with the face, or -1 in a scene that has none


@dataclass(frozen=True, eq=False)
class WindowJob(BatchJob):
    proposer: Mtcnn
    backgrounds: list[str]
    faceless: float
    windows: int

    def batch(self, step: int, faces: list[tuple[int, int]]) -> Windows:
        crops, samples, failed = self.read(faces)
        rngs = (random_for("augment", self.seed, step, place) for place, _ in faces)
        scenes, clean, spoilt, overlaps = zip(*map(self._scene, crops, rngs), strict=True)
        patches = {
            name: (np.concatenate([one[name] for one in clean]), np.concatenate([one[name] for one in spoilt]))
            for name in SIDES
        }
        return Windows(np.stack(scenes), samples, failed, patches, np.concatenate(overlaps))

    def _scene(self, crop: Crop, rng: np.random.Generator) -> tuple[np.ndarray, dict, dict, np.ndarray]:
        has_face, pixels, landmarks = rng.random() >= self.faceless, crop.pixels, crop.landmarks
        if has_face:
            angle = rng.normal(0, 9) + 90 * rng.integers(1, 4) * (rng.random() < _TURNED)
            matrix = cv2.getRotationMatrix2D((_SCENE / 2, _SCENE / 2), angle, 1)
            landmarks = moved(landmarks, matrix)
        else:
            pixels = _background(self.backgrounds[rng.integers(len(self.backgrounds))])
            centre, zoom = rng.random(2) * pixels.shape[1::-1], np.exp(rng.uniform(-0.9, 0.5))
            matrix = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(0, 360), zoom)
            matrix[:, 2] = matrix[:, 2] + _SCENE / 2 - centre
        pixels = cv2.warpAffine(pixels, matrix, (_SCENE, _SCENE), borderMode=cv2.BORDER_REFLECT)
        clean = in_other_colours(pixels, self.augment, rng)
        spoilt = degraded(Crop(clean, landmarks), self.augment, rng)
        if has_face and rng.random() < _TIGHT:
            left, top, right, bottom = (_FACE_BOX + rng.uniform(-6, 22, 4) * (-1, -1, 1, 1)).astype(int)
            inside = np.zeros((_SCENE, _SCENE, 1), np.uint8)
            inside[top:bottom, left:right] = 1
            clean, spoilt = clean * inside, spoilt * inside
        side = -1 if rng.random() < self.augment.flip else 1
        pyramids = [Pyramid(np.ascontiguousarray(one[:, ::side])) for one in (clean, spoilt)]

        proposed = list(rng.permutation(self.proposer.proposals(pyramids[1], _LEAST_WINDOW)))
        kinds = ("tight", "loose", "proposed", "any") if has_face else ("proposed", "proposed", "proposed", "any")
        squares = np.array([_square(kinds[at % 4], proposed, rng) for at in range(self.windows)])
        both = [{name: pyramid.patches(squares, size) for name, size in SIDES.items()} for pyramid in pyramids]
        return spoilt, both[0], both[1], overlap(_FACE_BOX, squares) if has_face else np.full(len(squares), -1.0)


def _square(kind: str, proposed: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    if kind == "proposed" and proposed:
        return proposed.pop()
    if kind in ("tight", "loose"):
        spread = 0.05 if kind == "tight" else 0.12
        centre, side = _SCENE / 2 + _FACE * rng.normal(0, spread, 2), _FACE * np.exp(rng.normal(0, 1.6 * spread))
    else:
        centre, side = rng.uniform(0.15, 0.85, 2) * _SCENE, np.exp(rng.uniform(np.log(_LEAST_WINDOW), np.log(120)))
    return np.r_[centre - side / 2, centre + side / 2]


@lru_cache(maxsize=256)
def _background(path: str) -> np.ndarray:
    image = read_image(path)
    scale = min(1, _MAX_BACKGROUND / max(image.shape))
    return cv2.resize(image, [max(1, round(side * scale)) for side in image.shape[1::-1]], interpolation=cv2.INTER_AREA)

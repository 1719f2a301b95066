"""Batches of square windows, each clean and degraded: around a face, at random, and where P-Net proposes one."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from faceproof.datasets.crops import Crop
from faceproof.geometry.alignment import TEMPLATES, transform_points
from faceproof.geometry.faces import overlap
from faceproof.media.images import read_image
from faceproof.recognition.detection.mtcnn import Mtcnn
from faceproof.recognition.detection.pyramid import Pyramid
from faceproof.training.augment import colour_jittered, degraded
from faceproof.training.batches import Batch, BatchJob, Faces
from faceproof.training.detection.recipe import DetectionRecipe
from faceproof.training.framing import spec_of_points

_SIDES = {"pnet": 12, "rnet": 24, "onet": 48}  # The input size of each network.
_SCENE, _FACE, _MIN_WINDOW = 144, 72, 20  # These are sides in pixels. A scene has its face in the middle.
SCENE_SPEC = spec_of_points((TEMPLATES["arcface"].landmarks - (56, 66)) * 0.68 + _SCENE / 2, _SCENE)
_FACE_BOX = (_SCENE + _FACE * np.array([-1, -1, 1, 1])) / 2
_TURNED_SHARE = 0.08  # The detector tries quarter turns of a photo, and relies on turned faces scoring lower.
_TIGHT_SHARE = 0.15  # Some photos end right beside the face, and the detector pads them with black.
_MAX_BACKGROUND = 512

Patches = dict[str, np.ndarray]  # The windows at the input size of each network, by the network's name.


@dataclass(frozen=True, eq=False)
class WindowBatch(Batch):
    """`pixels` holds the degraded scenes. The other arrays have a row for each window."""

    clean: Patches
    degraded: Patches
    overlaps: np.ndarray  # The intersection over union with the face, or -1 in a scene without a face.


@dataclass(frozen=True, eq=False)
class WindowJob(BatchJob):
    recipe: DetectionRecipe
    proposer: Mtcnn
    backgrounds: list[str]

    def batch(self, step: int, faces: Faces) -> WindowBatch:
        crops, samples, failed = self.read(faces)
        scenes, clean, corrupted, overlaps = zip(*map(self._scene, crops, self.rngs(step, faces)), strict=True)
        windows = _joined(clean), _joined(corrupted), np.concatenate(overlaps)
        return WindowBatch(np.stack(scenes), samples, failed, *windows)

    def _scene(self, crop: Crop, rng: np.random.Generator) -> tuple[np.ndarray, Patches, Patches, np.ndarray]:
        pixels, landmarks = crop.pixels, crop.landmarks
        has_face = rng.random() >= self.recipe.faceless
        if has_face:
            angle, quarter_turns = rng.normal(0, 9), rng.integers(1, 4)
            if rng.random() < _TURNED_SHARE:
                angle += 90 * int(quarter_turns)
            matrix = cv2.getRotationMatrix2D((_SCENE / 2, _SCENE / 2), angle, 1)
            landmarks = transform_points(landmarks, matrix)
        else:
            pixels = _background(self.backgrounds[rng.integers(len(self.backgrounds))])
            centre, zoom = rng.random(2) * pixels.shape[1::-1], np.exp(rng.uniform(-0.9, 0.5))
            matrix = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(0, 360), zoom)
            matrix[:, 2] = matrix[:, 2] + _SCENE / 2 - centre
        pixels = cv2.warpAffine(pixels, matrix, (_SCENE, _SCENE), borderMode=cv2.BORDER_REFLECT)
        clean = colour_jittered(pixels, self.augment, rng)
        corrupted = degraded(Crop(clean, landmarks), self.augment, rng)
        if has_face and rng.random() < _TIGHT_SHARE:
            left, top, right, bottom = (_FACE_BOX + rng.uniform(-6, 22, 4) * (-1, -1, 1, 1)).astype(int)
            inside = np.zeros((_SCENE, _SCENE, 1), np.uint8)
            inside[top:bottom, left:right] = 1
            clean, corrupted = clean * inside, corrupted * inside
        flip = rng.random() < self.augment.flip
        pyramids = [Pyramid(cv2.flip(image, 1) if flip else image) for image in (clean, corrupted)]

        proposed = list(rng.permutation(self.proposer.proposals(pyramids[1], _MIN_WINDOW)))
        kinds = ("tight", "loose", "proposed", "any") if has_face else ("proposed", "proposed", "proposed", "any")
        squares = np.array([_square(kinds[index % 4], proposed, rng) for index in range(self.recipe.windows)])
        patches = [{name: pyramid.patches(squares, side) for name, side in _SIDES.items()} for pyramid in pyramids]
        overlaps = overlap(_FACE_BOX, squares) if has_face else np.full(len(squares), -1.0)
        return corrupted, patches[0], patches[1], overlaps


def _joined(scenes: tuple[Patches, ...]) -> Patches:
    return {name: np.concatenate([patches[name] for patches in scenes]) for name in _SIDES}


def _square(kind: str, proposed: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Draw a window as (left, top, right, bottom). If no proposal is left, it may lie anywhere."""
    if kind == "proposed" and proposed:
        return proposed.pop()
    if kind in ("tight", "loose"):
        spread = 0.05 if kind == "tight" else 0.12
        centre, side = _SCENE / 2 + _FACE * rng.normal(0, spread, 2), _FACE * np.exp(rng.normal(0, 1.6 * spread))
    else:
        centre, side = rng.uniform(0.15, 0.85, 2) * _SCENE, np.exp(rng.uniform(np.log(_MIN_WINDOW), np.log(120)))
    return np.r_[centre - side / 2, centre + side / 2]


@lru_cache(maxsize=256)
def _background(path: str) -> np.ndarray:
    image = read_image(path)
    scale = min(1, _MAX_BACKGROUND / max(image.shape))
    return cv2.resize(image, [max(1, round(side * scale)) for side in image.shape[1::-1]], interpolation=cv2.INTER_AREA)

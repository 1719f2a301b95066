"""Scenes for a detector to learn from: a face or a background, each clean and degraded. It imports no PyTorch."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from faceproof.datasets.crops import Crop
from faceproof.geometry.alignment import TEMPLATES, transform_points
from faceproof.media.images import read_image
from faceproof.training.augment import colour_jittered, degraded
from faceproof.training.batches import BatchJob
from faceproof.training.detection.recipe import DetectionRecipe
from faceproof.training.framing import spec_of_points

SCENE, FACE = 144, 72  # These are sides in pixels. A scene has its face in the middle.
SCENE_SPEC = spec_of_points((TEMPLATES["arcface"].landmarks - (56, 66)) * 0.68 + SCENE / 2, SCENE)
FACE_BOX = (SCENE + FACE * np.array([-1, -1, 1, 1])) / 2
_TURNED_SHARE = 0.08  # The detector tries quarter turns of a photo, and relies on turned faces scoring lower.
_TIGHT_SHARE = 0.15  # Some photos end right beside the face, and the detector pads them with black.
_MAX_BACKGROUND = 384


class Scene(NamedTuple):
    clean: np.ndarray  # RGB uint8 (SCENE, SCENE, 3)
    degraded: np.ndarray
    has_face: bool


@dataclass(frozen=True, eq=False)
class SceneJob(BatchJob):
    """Each detector's job makes its own batches from these scenes."""

    recipe: DetectionRecipe
    backgrounds: list[str]

    def scene(self, crop: Crop, rng: np.random.Generator) -> Scene:
        """Backgrounds get the same occluders as faces, so that an occluder alone is never taken for a face."""
        pixels, landmarks = crop.pixels, crop.landmarks
        has_face = rng.random() >= self.recipe.faceless
        if has_face:
            angle, quarter_turns = rng.normal(0, 9), rng.integers(1, 4)
            if rng.random() < _TURNED_SHARE:
                angle += 90 * int(quarter_turns)
            matrix = cv2.getRotationMatrix2D((SCENE / 2, SCENE / 2), angle, 1)
            landmarks = transform_points(landmarks, matrix)
            pixels = cv2.warpAffine(pixels, matrix, (SCENE, SCENE), borderMode=cv2.BORDER_REFLECT)
        else:
            pixels = self.background(SCENE, rng)
        clean = colour_jittered(pixels, self.augment, rng)
        corrupted = degraded(Crop(clean, landmarks), self.augment, rng)
        if has_face and rng.random() < _TIGHT_SHARE:
            left, top, right, bottom = (FACE_BOX + rng.uniform(-6, 22, 4) * (-1, -1, 1, 1)).astype(int)
            inside = np.zeros((SCENE, SCENE, 1), np.uint8)
            inside[top:bottom, left:right] = 1
            clean, corrupted = clean * inside, corrupted * inside
        if rng.random() < self.augment.flip:
            clean, corrupted = cv2.flip(clean, 1), cv2.flip(corrupted, 1)
        return Scene(clean, corrupted, has_face)

    def background(self, side: int, rng: np.random.Generator) -> np.ndarray:
        """Cut a square from one of the backgrounds, at any place, size and angle."""
        pixels = _read_background(self.backgrounds[rng.integers(len(self.backgrounds))])
        centre, zoom = rng.random(2) * pixels.shape[1::-1], np.exp(rng.uniform(-0.9, 0.5))
        matrix = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(0, 360), zoom)
        matrix[:, 2] = matrix[:, 2] + side / 2 - centre
        return cv2.warpAffine(pixels, matrix, (side, side), borderMode=cv2.BORDER_REFLECT)


@lru_cache(maxsize=1024)
def _read_background(path: str) -> np.ndarray:
    image = read_image(path)
    scale = min(1, _MAX_BACKGROUND / max(image.shape))
    return cv2.resize(image, [max(1, round(side * scale)) for side in image.shape[1::-1]], interpolation=cv2.INTER_AREA)

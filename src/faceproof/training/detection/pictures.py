"""YuNet's batches: whole pictures, each clean and degraded, with faces of the sizes at which it searches photos."""

from dataclasses import dataclass

import cv2
import numpy as np

from faceproof.datasets.crops import Crop
from faceproof.recognition.detection.yunet import COARSEST_LENGTH, FACE_IN_VIEW, SMALLEST, VIEW_SIDE
from faceproof.training.batches import Batch, Faces
from faceproof.training.detection.scenes import FACE, SCENE, SceneJob

_TILTED_SHARE, _TILT = 0.25, 18  # The search also tries a face leaning either way.
_CUT_DEPTH = (-0.1, 0.3)  # A cut-off photo ends this share of the face's side beyond the face's centre.


@dataclass(frozen=True, eq=False)
class PictureBatch(Batch):
    """`pixels` holds the degraded pictures."""

    clean: np.ndarray
    has_face: np.ndarray  # (B,)


@dataclass(frozen=True, eq=False)
class PictureJob(SceneJob):
    """Even steps show close views, in which the search places the landmarks. Odd steps show faces of any size."""

    def batch(self, step: int, faces: Faces) -> PictureBatch:
        crops, samples, failed = self.read(faces)
        pairs = zip(crops, self.rngs(step, faces), strict=True)
        clean, corrupted, has_face = zip(*(self._picture(*pair, is_close=step % 2 == 0) for pair in pairs), strict=True)
        return PictureBatch(np.stack(corrupted), samples, failed, np.stack(clean), np.array(has_face))

    def _picture(self, crop: Crop, rng: np.random.Generator, *, is_close: bool) -> tuple[np.ndarray, np.ndarray, bool]:
        clean, corrupted, has_face = self.scene(crop, rng)
        if has_face and rng.random() < self.recipe.neighbours:
            (other,), _, _ = self.read([(0, int(rng.integers(len(self.rows))))])
            pixels, alpha = _neighbour(other.pixels, rng)
            clean, corrupted = (cv2.blendLinear(pixels, scene, alpha, 1 - alpha) for scene in (clean, corrupted))
        if rng.random() < self.recipe.cut_off:
            corrupted = _cut_off(corrupted, rng)
        if is_close:
            side, face, shift = VIEW_SIDE, FACE_IN_VIEW * np.exp(rng.normal(0, 0.13)), rng.normal(0, 5, 2)
        else:
            side, face = COARSEST_LENGTH, np.exp(rng.uniform(np.log(SMALLEST), np.log(COARSEST_LENGTH)))
            shift = rng.uniform(-1, 1, 2) * (side - 0.8 * face) / 2
        shrunk = min(SCENE, round(SCENE * face / FACE))  # A warp alone would not smooth what it shrinks.
        tilt = rng.normal(0, _TILT) * (rng.random() < _TILTED_SHARE)
        matrix = cv2.getRotationMatrix2D((shrunk / 2, shrunk / 2), tilt, face / FACE * SCENE / shrunk)
        matrix[:, 2] = matrix[:, 2] + (side - shrunk) / 2 + shift
        background = self.background(side, rng)

        def placed(scene: np.ndarray) -> np.ndarray:
            small = cv2.resize(scene, (shrunk, shrunk), interpolation=cv2.INTER_AREA)
            return cv2.warpAffine(small, matrix, (side, side), background.copy(), borderMode=cv2.BORDER_TRANSPARENT)

        return placed(clean), placed(corrupted), has_face


def _neighbour(scene: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Move another scene's head beside the middle, in front of the face there or behind it. Return it and its alpha.

    A network that only ever saw occluders beside a face would draw one box around two faces that touch.
    """
    head: np.ndarray = np.zeros((SCENE, SCENE), np.float32)
    cv2.ellipse(head, ((SCENE / 2, SCENE / 2), (1.05 * FACE, 1.4 * FACE), 0), 1, -1)
    matrix = cv2.getRotationMatrix2D((SCENE / 2, SCENE / 2), rng.normal(0, 9), rng.uniform(0.8, 1.15))
    matrix[:, 2] = matrix[:, 2] + FACE * np.array([rng.choice([-1, 1]) * rng.uniform(0.55, 0.95), rng.normal(0, 0.15)])
    pixels, alpha = (cv2.warpAffine(image, matrix, (SCENE, SCENE)) for image in (scene, head))
    return pixels, cv2.blur(alpha * (1 - head) if rng.random() < 0.5 else alpha, (3, 3))


def _cut_off(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Let the photo end within the face, on one of the four sides. The detector sees black beyond a photo's edge."""
    cut = scene.copy()
    np.rot90(cut, int(rng.integers(4)))[round(SCENE / 2 + FACE * rng.uniform(*_CUT_DEPTH)) :] = 0
    return cut

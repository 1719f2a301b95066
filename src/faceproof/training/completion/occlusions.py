"""Batches of faces, clean and occluded, with their masks. It imports no PyTorch, so that workers start fast."""

from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from faceproof.datasets.crops import Crop
from faceproof.geometry.alignment import Template, transform_points
from faceproof.runtime.spec import ModelSpec
from faceproof.training.augment import colour_jittered, draw_afterwards, draw_condition, draw_levels
from faceproof.training.batches import Batch, BatchJob, Faces
from faceproof.training.completion.recipe import OcclusionRecipe, Scenes
from faceproof.training.framing import framing, with_surroundings

_MIN_OPACITY = 0.04  # A pixel that is hidden less than this is not worth inventing.
_MAX_OCCLUSIONS = 4
_CUT_OFF_SHARE = 0.15  # In this share of the reframed crops, the photo ends inside the crop.
_MIRRORED_LANDMARKS = [1, 0, 2, 4, 3]


@dataclass(frozen=True, eq=False)
class OccludedBatch(Batch):
    """`pixels` holds the occluded crops, and `clean` the same crops without their occlusions."""

    clean: np.ndarray
    masks: np.ndarray  # bool (B, S, S)
    landmarks: np.ndarray  # (B, 5, 2)


def source_spec(recipe: OcclusionRecipe) -> ModelSpec:
    """Return the spec of the crops that `OcclusionJob` starts from. Photographic scenes need their surroundings."""
    if not recipe.scenes.photographic:
        return ModelSpec(template=recipe.template, size=recipe.size)
    return with_surroundings(recipe.alignment)


@dataclass(frozen=True, eq=False)
class OcclusionJob(BatchJob):
    template: Template
    scenes: Scenes

    def batch(self, step: int, faces: Faces) -> OccludedBatch:
        crops, samples, failed = self.read(faces)
        examples = map(self._example, crops, self.rngs(step, faces))
        occluded, clean, masks, landmarks = map(np.stack, zip(*examples, strict=True))
        return OccludedBatch(occluded, samples, failed, clean, masks, landmarks.astype(np.float32))

    def _example(self, crop: Crop, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        clean, landmarks = colour_jittered(crop.pixels, self.augment, rng), crop.landmarks
        if rng.random() < self.augment.flip:  # The flip comes first, so that letters are not mirrored.
            clean = cv2.flip(clean, 1)
            landmarks = landmarks[_MIRRORED_LANDMARKS] * (-1, 1) + (len(clean) - 1, 0)
        occluded, hidden = self._occluded(clean, landmarks, rng)
        for degradation, seed in draw_levels(draw_afterwards(self.augment, rng), rng):
            occluded, clean = (degradation(image, landmarks, seed=seed) for image in (occluded, clean))
        if not self.scenes.photographic:
            return occluded, clean, hidden > 0.5, landmarks
        matrix = framing(len(clean), self.template.size, self.scenes.reframed, rng)
        is_reframed = matrix[0, 1] != 0
        if is_reframed and rng.random() < _CUT_OFF_SHARE:
            bottom = rng.integers(len(clean) * 3 // 4, len(clean))
            occluded, clean, hidden = occluded[:bottom], clean[:bottom], hidden[:bottom]
        size = (self.template.size, self.template.size)
        occluded, clean, hidden = (cv2.warpAffine(image, matrix, size) for image in (occluded, clean, hidden))
        return occluded, clean, hidden > _MIN_OPACITY, transform_points(landmarks, matrix)

    def _occluded(self, clean: np.ndarray, landmarks: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return the occluded crop, and how much of each pixel is hidden, from 0 to 1."""
        occluded, hidden = clean, np.zeros(clean.shape[:2], np.float32)
        count = min(_MAX_OCCLUSIONS, rng.geometric(1 - self.scenes.overlap))
        if rng.random() >= self.augment.degraded:
            count = 0
        for degradation, seed in draw_levels([draw_condition(self.augment, rng) for _ in range(count)], rng):
            painted, masks = degradation.with_occlusion_masks(occluded, landmarks, seed)
            opacity = rng.uniform(0.3, 0.9) if rng.random() < self.scenes.transparent else 1
            occluded = cv2.addWeighted(painted, opacity, occluded, 1 - opacity, 0)
            hidden = reduce(np.maximum, masks, hidden)
        if self.scenes.photographic:
            return occluded, hidden
        # The thesis's occlusions have hard edges, so the blending is undone where they hide more than half.
        share = np.maximum(hidden, 0.5)[..., None]
        opaque = ((occluded - (1 - share) * clean) / share).round().clip(0, 255).astype(np.uint8)
        return np.where(hidden[..., None] > 0.5, opaque, clean), hidden

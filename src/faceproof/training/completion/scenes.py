"""Faces, clean and covered, with the mask of the cover. No PyTorch here, so that workers start fast."""

from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from faceproof.datasets.crops import Crop
from faceproof.geometry.alignment import Template, moved
from faceproof.runtime.spec import ModelSpec
from faceproof.training.augment import at_random, framing, in_other_colours, later, one_of, with_surroundings
from faceproof.training.batches import Batch, BatchJob
from faceproof.training.completion.recipe import SceneRecipe, Scenes
from faceproof.training.sampling import random_for

_FAINT = 0.04  # a pixel that is hidden less is not worth inventing
_MAX_COVERS = 4
_CUT_OFF = 0.15  # of the reframed ones: the photo ends inside the crop


@dataclass(frozen=True, eq=False)
class Covered(Batch):
    """`pixels` are the covered crops."""

    clean: np.ndarray
    masks: np.ndarray  # bool (B, S, S)
    landmarks: np.ndarray  # (B, 5, 2)


def scene_spec(recipe: SceneRecipe) -> ModelSpec:
    """The crop with its surroundings, if it is to be cut anew."""
    if not recipe.scenes.photographic:
        return ModelSpec(template=recipe.template, size=recipe.size)
    return with_surroundings(recipe.alignment)


@dataclass(frozen=True, eq=False)
class CoverJob(BatchJob):
    template: Template
    scenes: Scenes

    def batch(self, step: int, faces: list[tuple[int, int]]) -> Covered:
        crops, samples, failed = self.read(faces)
        rngs = (random_for("augment", self.seed, step, place) for place, _ in faces)
        covered, clean, masks, landmarks = map(np.stack, zip(*map(self._example, crops, rngs), strict=True))
        return Covered(covered, samples, failed, clean, masks, landmarks.astype(np.float32))

    def _example(self, crop: Crop, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        clean, landmarks = in_other_colours(crop.pixels, self.augment, rng), crop.landmarks
        if rng.random() < self.augment.flip:  # first, so that letters are not mirrored
            clean, landmarks = cv2.flip(clean, 1), landmarks[[1, 0, 2, 4, 3]] * (-1, 1) + (len(clean) - 1, 0)
        covered, hidden = self._covered(clean, landmarks, rng)
        for degradation, seed in at_random(later(self.augment, rng), rng):
            covered, clean = (degradation(one, landmarks, seed=seed) for one in (covered, clean))
        if not self.scenes.photographic:
            return covered, clean, hidden > 0.5, landmarks
        matrix = framing(len(clean), self.template.size, self.scenes.reframed, rng)
        size, rows = (self.template.size,) * 2, slice(None)
        if matrix[0, 1] and rng.random() < _CUT_OFF:
            rows = slice(rng.integers(len(clean) * 3 // 4, len(clean)))
        covered, clean, hidden = (cv2.warpAffine(one[rows], matrix, size) for one in (covered, clean, hidden))
        return covered, clean, hidden > _FAINT, moved(landmarks, matrix)

    def _covered(self, clean: np.ndarray, landmarks: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        covered, covers = clean, [np.zeros(clean.shape[:2], np.float32)]
        count = min(_MAX_COVERS, rng.geometric(1 - self.scenes.overlap)) * (rng.random() < self.augment.degraded)
        for degradation, seed in at_random([one_of(self.augment, rng) for _ in range(count)], rng):
            painted, own = degradation.with_covers(covered, landmarks, seed)
            opacity = rng.uniform(0.3, 0.9) if rng.random() < self.scenes.transparent else 1
            covered = cv2.addWeighted(painted, opacity, covered, 1 - opacity, 0)
            covers += own
        hidden = reduce(np.maximum, covers)
        if self.scenes.photographic:
            return covered, hidden
        # The thesis's covers have hard edges: undo the blending where they hide more than half.
        share = np.maximum(hidden, 0.5)[..., None]
        opaque = ((covered - (1 - share) * clean) / share).round().clip(0, 255).astype(np.uint8)
        return np.where(hidden[..., None] > 0.5, opaque, clean), hidden

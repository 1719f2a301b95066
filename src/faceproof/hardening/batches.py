"""Batches of degraded crops with the teacher's features. It imports no PyTorch, so that workers start fast."""

from dataclasses import dataclass

import cv2
import numpy as np

from faceproof.datasets.crops import Crop
from faceproof.hardening.good_faces import GoodFaces
from faceproof.hardening.patch_pairs import patch_pair
from faceproof.runtime.models import Model, unit_vectors
from faceproof.training.augment import augmented
from faceproof.training.batches import Batch, BatchJob, Faces

_CANDIDATES, _LOOKALIKES = 400, 8  # The 8 most alike of 400 faces have about the same sex, age and skin.
_WARP = 0.012  # The standard deviation of the reshaping, as a share of the crop's side.
_INNER_FACE = np.pad(np.ones((12, 10), np.float32), ((1, 1), (2, 2)))


@dataclass(frozen=True, eq=False)
class DistillationBatch(Batch):
    targets: np.ndarray  # (B, D), the teacher's features of the clean faces
    partners: np.ndarray  # (B,), the sample that each face was blended with, or else its own
    pairs: int  # The batch begins with this many pairs of patches, each of one face.


@dataclass(frozen=True, eq=False)
class DistillationJob(BatchJob):
    """The share `invented` of the faces is blended with a lookalike, so that the student cannot memorise the data."""

    teacher: Model
    targets: np.ndarray  # (N, D), for the training rows
    invented: float
    patch_pairs: float
    good_faces: GoodFaces

    def batch(self, step: int, faces: Faces) -> DistillationBatch:
        pairs = int(self.patch_pairs * len(faces) / 2)
        faces = faces[: len(faces) - pairs]  # The face of a pair fills two places.
        rngs, augments = self.rngs(step, faces), [self.augment] * len(faces)
        for index, (position, sample) in enumerate(faces[pairs:], pairs):
            sample, augments[index] = self.good_faces.draw(sample, self.augment, rngs[index])
            faces[index] = position, sample
        crops, samples, failed = self.read(faces)
        targets, partners = self.targets[samples], samples.copy()
        invented = [index for index, rng in enumerate(rngs) if rng.random() < self.invented]
        for index in invented:
            partners[index], other = self._partner(samples[index], crops[index], rngs[index])
            crops[index] = invented_face(crops[index], other, rngs[index])
        if invented:
            targets[invented] = self.teacher.features([crops[index].pixels for index in invented])
        pixels = [patch for index in range(pairs) for patch in patch_pair(crops[index], self.augment, rngs[index])]
        pixels += [augmented(crops[index], augments[index], rngs[index]) for index in range(pairs, len(crops))]
        shown = np.r_[np.arange(pairs).repeat(2), pairs : len(crops)]
        return DistillationBatch(np.stack(pixels), samples[shown], failed, targets[shown], partners[shown], pairs)

    def _partner(self, sample: int, crop: Crop, rng: np.random.Generator) -> tuple[int, Crop]:
        """Find a few lookalikes, and return the sample and the crop of the one whose pose is nearest."""
        candidates = np.setdiff1d(rng.integers(len(self.rows), size=_CANDIDATES), sample)
        ranking = np.argsort(unit_vectors(self.targets[candidates]) @ -self.targets[sample])
        crops = {index: self.crops.read(int(self.rows[index])) for index in candidates[ranking[:_LOOKALIKES]].tolist()}
        points = crop.landmarks
        readable = [(index, other) for index, other in crops.items() if isinstance(other, Crop)]
        return min(readable, key=lambda pair: np.square(pair[1].landmarks - points).sum(), default=(sample, crop))


def invented_face(crop: Crop, other: Crop, rng: np.random.Generator) -> Crop:
    """Blend parts of `other` into `crop`, in the light of `crop`, and reshape the result slightly."""
    side = len(crop.pixels)
    size = (side, side)
    matrix = np.linalg.lstsq(np.c_[other.landmarks, np.ones(5)], crop.landmarks, rcond=None)[0].T
    donor = cv2.warpAffine(other.pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    gain = cv2.copyMakeBorder(_lighting(crop.pixels) / _lighting(donor), 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    donor = cv2.multiply(donor, cv2.resize(gain, size), dtype=cv2.CV_8U)

    # The blend and the warp are smooth random fields whose right half mirrors the left, so the face stays symmetric.
    field = rng.standard_normal((4, 3), np.float32)
    share = (0.5 + cv2.resize(np.hstack([field, field[:, 1::-1]]), size, interpolation=cv2.INTER_CUBIC)).clip(0, 1)
    share *= cv2.resize(_INNER_FACE, size)
    blended = cv2.blendLinear(donor, crop.pixels, share, 1 - share)

    left = rng.standard_normal((6, 3, 2), np.float32) * (_WARP * side)
    right = left[:, ::-1] * np.array([-1, 1], np.float32)
    shifts = cv2.resize(np.hstack([left, right]), size, interpolation=cv2.INTER_CUBIC)
    steps = np.arange(side, dtype=np.float32)
    positions = np.dstack(np.meshgrid(steps, steps)) + shifts
    pixels = cv2.remap(blended, positions, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    x, y = np.rint(crop.landmarks).clip(0, side - 1).astype(int).T
    return Crop(pixels, crop.landmarks - shifts[y, x])


def _lighting(pixels: np.ndarray) -> np.ndarray:
    """Return the mean colours of 3×3 cells in the middle of a crop, raised a little so that they can divide."""
    middle = slice(len(pixels) // 4, -len(pixels) // 4)
    return cv2.resize(pixels[middle, middle], (3, 3), interpolation=cv2.INTER_AREA) + np.float32(8)

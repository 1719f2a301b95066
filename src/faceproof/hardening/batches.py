"""What the student is shown, and what it should say. No PyTorch here, so that workers start fast."""

from dataclasses import dataclass

import cv2
import numpy as np

from faceproof.datasets.crops import Crop
from faceproof.runtime.models import Model, unit_vectors
from faceproof.training.augment import augmented
from faceproof.training.batches import Batch, BatchJob
from faceproof.training.sampling import random_for

_CANDIDATES, _LOOKALIKES = 400, 8  # the most alike of so many faces have about the same sex, age and skin
_WARP = 0.012  # of the crop
_INNER_FACE = np.pad(np.ones((12, 10), np.float32), ((1, 1), (2, 2)))


@dataclass(frozen=True, eq=False)
class DistillationBatch(Batch):
    targets: np.ndarray  # (B, D)
    partners: np.ndarray  # (B,): the sample that a face was mixed with, or else its own


@dataclass(frozen=True, eq=False)
class DistillationJob(BatchJob):
    """A share of the faces is `invented`, so that the student cannot learn the few that there are by heart."""

    teacher: Model
    targets: np.ndarray  # (N, D), of the training rows
    invented: float

    def batch(self, step: int, faces: list[tuple[int, int]]) -> DistillationBatch:
        crops, samples, failed = self.read(faces)
        rngs = [random_for("augment", self.seed, step, place) for place, _ in faces]
        targets, partners = self.targets[samples], samples.copy()
        new = [at for at, rng in enumerate(rngs) if rng.random() < self.invented]
        for at in new:
            partners[at], other = self._partner(samples[at], crops[at], rngs[at])
            crops[at] = invented_face(crops[at], other, rngs[at])
        if new:
            targets[new] = self.teacher.features([crops[at].pixels for at in new])
        pixels = np.stack([augmented(crop, self.augment, rng) for crop, rng in zip(crops, rngs, strict=True)])
        return DistillationBatch(pixels, samples, failed, targets, partners)

    def _partner(self, sample: int, crop: Crop, rng: np.random.Generator) -> tuple[int, Crop]:
        """Of a few lookalikes, the one whose pose is nearest."""
        drawn = np.setdiff1d(rng.integers(len(self.rows), size=_CANDIDATES), sample)
        alike = drawn[np.argsort(unit_vectors(self.targets[drawn]) @ -self.targets[sample])[:_LOOKALIKES]].tolist()
        read = [(one, other) for one in alike if isinstance(other := self.crops.read(int(self.rows[one])), Crop)]
        return min(read, key=lambda own: np.square(own[1].landmarks - crop.landmarks).sum(), default=(sample, crop))


def invented_face(crop: Crop, other: Crop, rng: np.random.Generator) -> Crop:
    """Parts of the one and of the other, in the first's light, and slightly reshaped."""
    side = len(crop.pixels)
    size, middle = (side, side), np.s_[side // 4 : -side // 4, side // 4 : -side // 4]
    matrix = np.linalg.lstsq(np.c_[other.landmarks, np.ones(5)], crop.landmarks, rcond=None)[0].T
    donor = cv2.warpAffine(other.pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    lights = [
        cv2.resize(one, (3, 3), interpolation=cv2.INTER_AREA) + np.float32(8)
        for one in (crop.pixels[middle], donor[middle])
    ]
    gain = cv2.resize(cv2.copyMakeBorder(lights[0] / lights[1], 1, 1, 1, 1, cv2.BORDER_REPLICATE), size)
    donor = cv2.multiply(donor, gain, dtype=cv2.CV_8U)

    field = rng.standard_normal((4, 3), np.float32)
    share = (0.5 + cv2.resize(np.hstack([field, field[:, 1::-1]]), size, interpolation=cv2.INTER_CUBIC)).clip(0, 1)
    share *= cv2.resize(_INNER_FACE, size)
    mixed = cv2.blendLinear(donor, crop.pixels, share, 1 - share)

    half = rng.standard_normal((6, 3, 2), np.float32) * (_WARP * side)
    shifts = cv2.resize(
        np.hstack([half, half[:, ::-1] * np.array([-1, 1], np.float32)]), size, interpolation=cv2.INTER_CUBIC
    )
    places = np.dstack(np.meshgrid(*2 * [np.arange(side, dtype=np.float32)])) + shifts
    x, y = np.rint(crop.landmarks).clip(0, side - 1).astype(int).T
    pixels = cv2.remap(mixed, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return Crop(pixels, crop.landmarks - shifts[y, x])

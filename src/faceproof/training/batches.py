"""From a step to its pixels, in this process or in workers. It imports no PyTorch, so that workers start fast."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from faceproof.datasets.crops import Crop, Crops
from faceproof.errors import DatasetError, Failure
from faceproof.training.augment import augmented
from faceproof.training.recipe import Augment
from faceproof.training.sampling import random_for

_MAX_FAILURES_IN_A_ROW = 1000

# Each face of a pass is its position in the whole batch, which seeds its augmentation, and its index into the rows.
Faces = list[tuple[int, int]]
BatchRequest = tuple[int, list[Faces]]  # A step, and one process's passes in it.


@dataclass(frozen=True, eq=False)
class Batch:
    """The input of one forward pass."""

    pixels: np.ndarray  # RGB uint8 (B, size, size, 3)
    samples: np.ndarray  # (B,) indices into the training rows
    failed: list[int]  # The rows that could not be read.

    def __len__(self) -> int:
        return len(self.pixels)


def share_of(step: int, groups: np.ndarray, rank: int, processes: int, accumulate: int) -> BatchRequest:
    """Split a step's samples (groups, per person) among processes and passes, as evenly as whole groups allow."""
    positions = np.arange(groups.size).reshape(groups.shape)
    passes = [part.ravel().tolist() for part in np.array_split(positions, processes * accumulate)[rank::processes]]
    return step, [[(position, int(groups.flat[position])) for position in part] for part in passes]


@dataclass(frozen=True, eq=False)
class BatchJob:
    """Makes batches of augmented crops from the given rows. A task with other batches overrides `batch`."""

    crops: Crops
    rows: np.ndarray
    augment: Augment
    seed: int

    def __call__(self, requests: list[BatchRequest]) -> list[list[Batch]]:
        return [[self.batch(step, faces) for faces in passes] for step, passes in requests]

    def batch(self, step: int, faces: Faces) -> Batch:
        crops, samples, failed = self.read(faces)
        pixels = [augmented(crop, self.augment, rng) for crop, rng in zip(crops, self.rngs(step, faces), strict=True)]
        return Batch(np.stack(pixels), samples, failed)

    def batch_of(self, samples: Iterable[int], step: int = 0) -> Any:
        """Return the `batch` of these samples, each of which is seeded by its own index."""
        return self.batch(step, [(sample, sample) for sample in samples])

    def rngs(self, step: int, faces: Faces) -> list[np.random.Generator]:
        """Return a generator for each face, which does not depend on how the batch is split."""
        return [random_for("augment", self.seed, step, position) for position, _ in faces]

    def read(self, faces: Faces) -> tuple[list[Crop], np.ndarray, list[int]]:
        """Return the crops, their samples, and the rows that could not be read."""
        failed: list[int] = []
        crops, samples = zip(*(self._next_readable(sample, failed) for _, sample in faces), strict=True)
        return list(crops), np.array(samples), failed

    def _next_readable(self, wanted: int, failed: list[int]) -> tuple[Crop, int]:
        """The next face stands in for one that cannot be read. It mostly shows the same person."""
        for offset in range(_MAX_FAILURES_IN_A_ROW):
            sample = (wanted + offset) % len(self.rows)
            crop = self.crops.read(int(self.rows[sample]))
            if not isinstance(crop, Failure):
                return crop, sample
            failed.append(int(self.rows[sample]))
            error = crop.error
        raise DatasetError(f"{_MAX_FAILURES_IN_A_ROW} images in a row cannot be read. {error}")

"""From a step to its pixels, in this process or in workers. No PyTorch here, so that workers start fast."""

from dataclasses import dataclass

import numpy as np

from faceproof.datasets.crops import Crop, Crops
from faceproof.errors import DatasetError, Failure
from faceproof.training.augment import augmented
from faceproof.training.recipe import Augment
from faceproof.training.sampling import random_for

_MAX_FAILURES_IN_A_ROW = 1000


@dataclass(frozen=True, eq=False)
class Order:
    """One process's part of one step."""

    step: int
    passes: list[list[tuple[int, int]]]  # for each pass, each face's place in the whole batch and its sample


@dataclass(frozen=True, eq=False)
class Batch:
    """What one pass sees."""

    pixels: np.ndarray  # RGB uint8 (B, size, size, 3)
    samples: np.ndarray  # (B,): places among the training rows
    failed: list[int]  # rows that could not be read

    def __len__(self) -> int:
        return len(self.pixels)


def share_of(step: int, groups: np.ndarray, rank: int, processes: int, accumulate: int) -> Order:
    """Split a step's samples (groups, per person) among processes and passes, as evenly as whole groups allow."""
    places = np.arange(groups.size).reshape(groups.shape)
    own = np.array_split(places, processes * accumulate)[rank::processes]
    return Order(step, [[(place, int(groups.flat[place])) for place in part.ravel().tolist()] for part in own])


@dataclass(frozen=True, eq=False)
class BatchJob:
    crops: Crops
    rows: np.ndarray  # those to train on
    augment: Augment
    seed: int

    def __call__(self, orders: list[Order]) -> list[list[Batch]]:
        return [[self.batch(order.step, faces) for faces in order.passes] for order in orders]

    def batch(self, step: int, faces: list[tuple[int, int]]) -> Batch:
        crops, samples, failed = self.read(faces)
        rngs = (random_for("augment", self.seed, step, place) for place, _ in faces)
        pixels = [augmented(crop, self.augment, rng) for crop, rng in zip(crops, rngs, strict=True)]
        return Batch(np.stack(pixels), samples, failed)

    def read(self, faces: list[tuple[int, int]]) -> tuple[list[Crop], np.ndarray, list[int]]:
        """The crops, the samples that they are, and the rows that could not be read."""
        crops, samples, failed = [], [], []
        for _, wanted in faces:
            # The next one stands in for a face that cannot be read: mostly that is the same person.
            for sample in (at % len(self.rows) for at in range(wanted, wanted + _MAX_FAILURES_IN_A_ROW)):
                crop = self.crops.read(int(self.rows[sample]))
                if not isinstance(crop, Failure):
                    break
                failed.append(int(self.rows[sample]))
            else:
                raise DatasetError(f"{_MAX_FAILURES_IN_A_ROW} images in a row cannot be read. {crop.error}")  # type: ignore[union-attr]
            crops.append(crop)
            samples.append(sample)
        return crops, np.array(samples), failed

"""The interface through which training reads aligned crops, from a pack, a cache or the face generator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faceproof.errors import Failure


@dataclass(frozen=True, eq=False)
class Crop:
    pixels: np.ndarray  # RGB uint8 (size, size, 3)
    landmarks: np.ndarray  # (5, 2) as x and y, in pixels of the crop


class Crops(ABC):
    """A set of crops that can be read by row, in any order and from any process. It must be small when pickled.

    Attributes:
        name: The set's name in messages.
        people: An integer code (N,) for each row's person.
        fingerprint: A hash that changes with the pictures and their labels, but not with where they are stored.
        failures: The items that were left out, and so have no row.
        detector: The name of the detector that found the landmarks.
    """

    name: str
    people: np.ndarray
    fingerprint: str
    failures: Sequence[Failure] = ()
    detector = "none"

    def __len__(self) -> int:
        return len(self.people)

    @abstractmethod
    def read(self, row: int) -> Crop | Failure: ...

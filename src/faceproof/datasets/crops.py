"""Aligned crops to train on: the one interface to packs, caches and the generator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faceproof.errors import Failure


@dataclass(frozen=True, eq=False)
class Crop:
    pixels: np.ndarray  # RGB uint8 (size, size, 3)
    landmarks: np.ndarray  # (5, 2), in the crop


class Crops(ABC):
    """Read by row, in any order and from any process. Small when pickled."""

    name: str
    people: np.ndarray  # a number for each row's person
    fingerprint: str  # changes with the pictures and their labels, but not with their place
    failures: Sequence[Failure] = ()  # what was left out, and has no row
    detector = "none"  # what found the landmarks

    def __len__(self) -> int:
        return len(self.people)

    @abstractmethod
    def read(self, row: int) -> Crop | Failure: ...

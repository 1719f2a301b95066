"""The one sample table and the one protocol type that every reader gives."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Samples:
    """Photos or videos, each listed once, and whom they show."""

    name: str
    paths: list[str]
    identities: list[str]


@dataclass(frozen=True, eq=False)
class Pairs:
    """A verification protocol: rows of `samples` (P, 2), whether each pair is `genuine`, and its fold."""

    samples: Samples
    indices: np.ndarray
    genuine: np.ndarray
    folds: np.ndarray


def balanced_folds(genuine: np.ndarray, count: int) -> np.ndarray:
    """Fold k is the k-th part of the genuine pairs and the k-th of the impostor pairs.

    For LFW those are its official folds, and it also suits lists that put all genuine pairs first.
    """
    folds = np.empty(len(genuine), int)
    for kind in (genuine, ~genuine):
        folds[kind] = np.arange(kind.sum()) * count // kind.sum()
    return folds

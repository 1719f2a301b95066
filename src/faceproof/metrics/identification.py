"""Figures for gallery searches (Hörmann, sections 3.5.2.2 and 3.5.2.3). A tie counts against the right person."""

from dataclasses import dataclass

import numpy as np

from faceproof.metrics.verification import is_supported, threshold_at

MAX_RANK = 20


@dataclass(frozen=True, eq=False)
class Searches:
    """For each probe: its best score with its own person, its best with anyone else, and its own person's rank.

    A score is -inf where there is none; the rank is then infinite.
    """

    mated: np.ndarray  # whether the probe's person is enrolled
    own: np.ndarray
    other: np.ndarray
    rank: np.ndarray

    def cmc(self) -> np.ndarray:
        return cmc(self.rank[self.mated])

    def tpir_at(self, fpir: float) -> float | None:
        """The share of mated probes found at rank 1, where at most `fpir` of the others raise an alarm."""
        if not is_supported(fpir, int((~self.mated).sum())):
            return None
        threshold = threshold_at(self.other[~self.mated], fpir)
        return float(np.mean(((self.rank == 1) & (self.own >= threshold))[self.mated]))


def search(scores: np.ndarray, probe_people: np.ndarray, gallery_people: np.ndarray) -> Searches:
    """From scores (probes, gallery). The rank counts the other people's entries that score at least as high."""
    same = probe_people[:, None] == gallery_people
    own = scores.max(axis=1, where=same, initial=-np.inf)
    rank = 1.0 + ((scores >= own[:, None]) & ~same).sum(axis=1)
    other = scores.max(axis=1, where=~same, initial=-np.inf)
    return Searches(same.any(axis=1), own, other, np.where(own > -np.inf, rank, np.inf))


def cmc(ranks: np.ndarray) -> np.ndarray:
    """The share of searches that succeed by rank 1, 2, ... MAX_RANK."""
    return np.searchsorted(np.sort(ranks), np.arange(1, MAX_RANK + 1), side="right") / len(ranks)

"""Metrics of gallery searches (Hörmann, sections 3.5.2.2 and 3.5.2.3). A tie counts against the right person."""

from dataclasses import dataclass

import numpy as np

from faceproof.metrics.verification import is_supported, threshold_at

MAX_RANK = 20


@dataclass(frozen=True, eq=False)
class Searches:
    """The outcome of searching a gallery with N probes. Each attribute is an array (N,).

    Attributes:
        mated: Whether the probe's person is enrolled.
        own: The probe's best score with its own person, or -inf if there is none.
        other: The probe's best score with anyone else, or -inf if there is none.
        rank: The rank of the probe's own person, from 1. It is infinite where `own` is -inf.
    """

    mated: np.ndarray
    own: np.ndarray
    other: np.ndarray
    rank: np.ndarray

    def cmc(self) -> np.ndarray:
        return cmc(self.rank[self.mated])

    def tpir_at(self, fpir: float) -> float | None:
        """Return the share of mated probes found at rank 1 when at most `fpir` of the unmated ones raise an alarm.

        The result is None if there are too few unmated probes to measure that rate.
        """
        if not is_supported(fpir, int((~self.mated).sum())):
            return None
        threshold = threshold_at(self.other[~self.mated], fpir)
        return float(np.mean(((self.rank == 1) & (self.own >= threshold))[self.mated]))


def search(scores: np.ndarray, probe_people: np.ndarray, gallery_people: np.ndarray) -> Searches:
    """Rank the scores (probes, gallery). A rank counts the entries of other people that score at least as high."""
    is_mate = probe_people[:, None] == gallery_people
    mated_score = scores.max(axis=1, where=is_mate, initial=-np.inf)
    rank = 1.0 + ((scores >= mated_score[:, None]) & ~is_mate).sum(axis=1)
    non_mated_score = scores.max(axis=1, where=~is_mate, initial=-np.inf)
    return Searches(is_mate.any(axis=1), mated_score, non_mated_score, np.where(mated_score > -np.inf, rank, np.inf))


def cmc(ranks: np.ndarray) -> np.ndarray:
    """Return the cumulative match curve: the share of searches that succeed by rank 1, 2, ... `MAX_RANK`."""
    return np.searchsorted(np.sort(ranks), np.arange(1, MAX_RANK + 1), side="right") / len(ranks)

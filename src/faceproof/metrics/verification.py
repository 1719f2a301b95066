"""Figures for pairs (Hörmann, section 3.5.2.1).

`scores` are similarities, and a pair is accepted when its score is at or above the threshold. A score of -inf
stands for a pair that could not be compared, which no threshold accepts.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ErrorCurve:
    """Errors at every threshold that changes a decision, from the strictest (accept none) to the laxest."""

    thresholds: np.ndarray
    false_matches: np.ndarray
    false_non_matches: np.ndarray
    impostors: int
    genuines: int

    @property
    def fmr(self) -> np.ndarray:
        return self.false_matches / self.impostors

    @property
    def fnmr(self) -> np.ndarray:
        return self.false_non_matches / self.genuines


def error_curve(scores: np.ndarray, genuine: np.ndarray) -> ErrorCurve:
    """Tied scores are accepted together."""
    genuine_scores, impostor_scores = np.sort(scores[genuine]), np.sort(scores[~genuine])
    thresholds = np.concatenate([[np.inf], np.unique(scores[scores > -np.inf])[::-1]])
    return ErrorCurve(
        thresholds,
        false_matches=len(impostor_scores) - np.searchsorted(impostor_scores, thresholds),
        false_non_matches=np.searchsorted(genuine_scores, thresholds),
        impostors=len(impostor_scores),
        genuines=len(genuine_scores),
    )


def equal_error_rate(scores: np.ndarray, genuine: np.ndarray) -> float:
    """The rate at which false matches and false non-matches cross, between the two nearest thresholds.

    If more genuine pairs are lost to failures than any threshold makes false matches, it is that lost share.
    """
    curve = error_curve(scores, genuine)
    gap = curve.fmr - curve.fnmr  # rises strictly from -1
    return float(np.interp(0, gap, curve.fnmr))


def best_threshold(scores: np.ndarray, genuine: np.ndarray) -> float:
    """The threshold of the highest accuracy, midway between the scores on either side of it."""
    curve = error_curve(scores, genuine)
    best = int(np.argmin(curve.false_matches + curve.false_non_matches))
    return float(curve.thresholds[best : best + 2].mean())


def fold_accuracies(scores: np.ndarray, genuine: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """The accuracy of each fold, at the threshold that is best on all the others."""
    accuracies = []
    for fold in np.unique(folds):
        held_out = folds == fold
        threshold = best_threshold(scores[~held_out], genuine[~held_out])
        accuracies.append(np.mean((scores[held_out] >= threshold) == genuine[held_out]))
    return np.array(accuracies)

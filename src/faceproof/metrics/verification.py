"""Figures for pairs (Hörmann, section 3.5.2.1).

`scores` are similarities, and a pair is accepted when its score is at or above the threshold. A score of -inf
stands for a pair that could not be compared, which no threshold accepts.
"""

import math
from dataclasses import dataclass

import numpy as np

# Even with no error seen, n trials bound a rate only to 3/n. A lower rate than that is not reported.
NEEDED_ERRORS = 3


@dataclass(frozen=True)
class ErrorCurve:
    """Errors by threshold, from the strictest (accept none) to the laxest. Straight lines join the points."""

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

    def equal_error_rate(self) -> float:
        """Where the two rates cross. If failures alone lose more genuine pairs than that, it is their share."""
        return float(np.interp(0, self.fmr - self.fnmr, self.fnmr))

    def tar_at(self, far: float) -> float | None:
        """The highest true accept rate whose false accept rate does not exceed `far`; None for too few pairs."""
        if not is_supported(far, self.impostors):
            return None
        index = np.searchsorted(self.false_matches, allowed_errors(far, self.impostors), side="right") - 1
        return float(1 - self.fnmr[index])


def is_supported(rate: float, trials: int) -> bool:
    return allowed_errors(rate, trials) >= NEEDED_ERRORS


def allowed_errors(rate: float, trials: int) -> int:
    return math.floor(rate * trials * (1 + 1e-12))


def error_curve(scores: np.ndarray, genuine: np.ndarray) -> ErrorCurve:
    """The ROC's corners: each genuine score, and the impostor scores on either side. Ties are accepted together."""
    genuine_scores, impostor_scores = np.sort(scores[genuine]), np.sort(scores[~genuine])
    below = np.searchsorted(impostor_scores, genuine_scores) - 1
    above = np.searchsorted(impostor_scores, genuine_scores, side="right")
    lowest = np.searchsorted(impostor_scores, -np.inf, side="right")
    neighbours = np.r_[below, above, lowest, len(impostor_scores) - 1]
    neighbours = neighbours[(neighbours >= 0) & (neighbours < len(impostor_scores))]
    thresholds = np.unique(np.r_[genuine_scores, impostor_scores[neighbours], np.inf].astype(scores.dtype))[::-1]
    thresholds = thresholds[thresholds > -np.inf]
    return ErrorCurve(
        thresholds,
        false_matches=len(impostor_scores) - np.searchsorted(impostor_scores, thresholds),
        false_non_matches=np.searchsorted(genuine_scores, thresholds),
        impostors=len(impostor_scores),
        genuines=len(genuine_scores),
    )


def threshold_at(impostor_scores: np.ndarray, rate: float) -> float:
    """The laxest threshold that at most this share of the scores reaches."""
    position = len(impostor_scores) - 1 - allowed_errors(rate, len(impostor_scores))
    first_rejected = np.partition(impostor_scores, position)[position]
    return float(np.nextafter(first_rejected, first_rejected.dtype.type(np.inf)))


def best_threshold(scores: np.ndarray, genuine: np.ndarray, *, balanced: bool = False) -> float:
    """The threshold of the highest accuracy, midway between the scores on either side of it.

    With `balanced`, genuine and impostor pairs weigh the same in total, however many there are of each.
    """
    curve = error_curve(scores, genuine)
    weights = (curve.genuines, curve.impostors) if balanced else (1, 1)
    best = int(np.argmin(curve.false_matches * weights[0] + curve.false_non_matches * weights[1]))
    return float(curve.thresholds[best : best + 2].astype(float).mean())


def grid_threshold(scores: np.ndarray, genuine: np.ndarray, *, balanced: bool = False) -> float:
    """As InsightFace chooses it: the first best of the squared distances 0, 0.01, ... 3.99 between unit vectors."""
    grid = np.nextafter(1 - np.arange(0, 4, 0.01) / 2, np.inf)  # it accepts distances strictly below
    missed, rejected = (np.searchsorted(np.sort(scores[kind]), grid) for kind in (genuine, ~genuine))
    weights = ((~genuine).sum(), genuine.sum()) if balanced else (1, 1)
    return float(grid[np.argmin(missed * weights[0] - rejected * weights[1])])


def cross_validated(
    scores: np.ndarray, genuine: np.ndarray, folds: np.ndarray, *, balanced: bool = False, on_grid: bool = False
) -> np.ndarray:
    """Whether each pair is decided rightly, at the threshold that is best on all folds but its own."""
    choose = grid_threshold if on_grid else best_threshold
    correct = np.empty(len(scores), bool)
    for fold in np.flatnonzero(np.bincount(folds)):
        held_out = folds == fold
        threshold = np.float64(choose(scores[~held_out], genuine[~held_out], balanced=balanced))
        correct[held_out] = (scores[held_out] >= threshold) == genuine[held_out]
    return correct


def fold_accuracies(
    correct: np.ndarray, genuine: np.ndarray, folds: np.ndarray, *, balanced: bool = False
) -> np.ndarray:
    accuracies = []
    for fold in np.flatnonzero(np.bincount(folds)):
        own = folds == fold
        parts = (own & genuine, own & ~genuine) if balanced else (own,)
        accuracies.append(np.mean([correct[part].mean() for part in parts]))
    return np.array(accuracies)

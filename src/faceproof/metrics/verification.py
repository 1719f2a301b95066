"""Metrics of verification, which decides whether a pair shows one person (Hörmann, section 3.5.2.1).

`scores` (N,) are similarities, and `genuine` (N,) is true for the pairs of one person. A pair is accepted when its
score is at or above the threshold. A score of -inf marks a pair that could not be compared, and is never accepted.
"""

import math
from dataclasses import dataclass

import numpy as np

# Even with no error seen, n trials bound a rate only to 3/n. A lower rate than that is not reported.
NEEDED_ERRORS = 3


@dataclass(frozen=True)
class ErrorCurve:
    """The errors at each threshold, from the strictest, which accepts nothing, to the laxest.

    Attributes:
        thresholds: The thresholds (T,), in falling order.
        false_matches: The number (T,) of impostor pairs that each threshold accepts.
        false_non_matches: The number (T,) of genuine pairs that each threshold rejects.
        impostors: The number of impostor pairs.
        genuines: The number of genuine pairs.
    """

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
        """Return the rate at which FMR and FNMR cross, or the share of failed genuine pairs if they never do."""
        return float(np.interp(0, self.fmr - self.fnmr, self.fnmr))

    def tar_at(self, far: float) -> float | None:
        """Return the highest true accept rate at a false accept rate of at most `far`, or None for too few pairs."""
        if not is_supported(far, self.impostors):
            return None
        index = np.searchsorted(self.false_matches, allowed_errors(far, self.impostors), side="right") - 1
        return float(1 - self.fnmr[index])


def is_supported(rate: float, trials: int) -> bool:
    """Return whether there are enough trials to measure a rate this low."""
    return allowed_errors(rate, trials) >= NEEDED_ERRORS


def allowed_errors(rate: float, trials: int) -> int:
    return math.floor(rate * trials * (1 + 1e-12))


def error_curve(scores: np.ndarray, genuine: np.ndarray) -> ErrorCurve:
    """Return the corners of the ROC, which lie at each genuine score and at the impostor scores on either side."""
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
    """Return the laxest threshold that accepts at most the share `rate` of the impostor scores."""
    position = len(impostor_scores) - 1 - allowed_errors(rate, len(impostor_scores))
    first_rejected = np.partition(impostor_scores, position)[position]
    return float(np.nextafter(first_rejected, first_rejected.dtype.type(np.inf)))


def best_threshold(scores: np.ndarray, genuine: np.ndarray, *, balanced: bool = False) -> float:
    """Return the threshold with the highest accuracy, midway between the scores on either side of it.

    With `balanced`, genuine and impostor pairs weigh the same in total, however many there are of each.
    """
    curve = error_curve(scores, genuine)
    impostor_weight, genuine_weight = (curve.genuines, curve.impostors) if balanced else (1, 1)
    best = int(np.argmin(curve.false_matches * impostor_weight + curve.false_non_matches * genuine_weight))
    return float(curve.thresholds[best : best + 2].astype(float).mean())


def grid_threshold(scores: np.ndarray, genuine: np.ndarray, *, balanced: bool = False) -> float:
    """Choose a threshold as InsightFace does: the first best of the squared distances 0, 0.01, ... 3.99."""
    grid = np.nextafter(1 - np.arange(0, 4, 0.01) / 2, np.inf)  # InsightFace accepts distances strictly below.
    false_rejects, true_rejects = (np.searchsorted(np.sort(scores[kind]), grid) for kind in (genuine, ~genuine))
    genuine_weight, impostor_weight = ((~genuine).sum(), genuine.sum()) if balanced else (1, 1)
    return float(grid[np.argmin(false_rejects * genuine_weight - true_rejects * impostor_weight)])


def cross_validated(
    scores: np.ndarray, genuine: np.ndarray, folds: np.ndarray, *, balanced: bool = False, on_grid: bool = False
) -> np.ndarray:
    """Return whether each pair is decided correctly at the threshold that is best on all folds but its own."""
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
    """Return the accuracy of each fold, from the result of `cross_validated`."""
    accuracies = []
    for fold in np.flatnonzero(np.bincount(folds)):
        in_fold = folds == fold
        parts = (in_fold & genuine, in_fold & ~genuine) if balanced else (in_fold,)
        accuracies.append(np.mean([correct[part].mean() for part in parts]))
    return np.array(accuracies)

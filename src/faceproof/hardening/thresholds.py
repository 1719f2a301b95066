"""Derive a hardened model's thresholds from those of its original, without labels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from faceproof.runtime.calibration import Calibration

_MIN_PAIRS = 100  # A quantile is trusted if this many pairs lie beyond it.
_QUANTILES = 12


class Embeddings(NamedTuple):
    """One model's unit embeddings (N, D) of different people's faces, and of a degraded copy of each."""

    clean: np.ndarray
    degraded: np.ndarray


def carried_over(calibration: Calibration, old: Embeddings, new: Embeddings) -> Calibration:
    """Move each threshold, and each score of the normalisation, so that no more strangers pass it than did before.

    The cohort's summary stays, as both models share one embedding space.
    """
    log_angles = np.log(np.arccos(calibration.threshold))
    thresholds = np.cos(np.exp(-_moved(-log_angles, _closeness, old, new))).round(7)
    rising = np.r_[True, np.diff(np.maximum.accumulate(thresholds)) > 0]
    data = f"{calibration.data}, carried over on {len(old.clean)} faces"
    curve = {"fmr": tuple(np.array(calibration.fmr)[rising].tolist()), "threshold": tuple(thresholds[rising].tolist())}
    carried = calibration.model_copy(update={"data": data, "fnmr": (), "normalisation": None, **curve})
    if (table := calibration.normalisation) is None:
        return carried

    def normalised(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        mean, deviation = table.mixture.statistics(first).expected(table.mixture.statistics(second))
        return np.asarray((first @ second.T - mean) / deviation)

    scores = _moved(np.array(table.score), normalised, old, new)[rising]
    scores = np.maximum.accumulate(scores) + 1e-4 * np.arange(len(scores))  # They must rise.
    moved = {"curve": carried.curve_digest, "score": tuple(scores.round(5).tolist()), "fnmr": ()}
    return carried.model_copy(update={"normalisation": table.model_copy(update=moved)})


def _closeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return minus the logarithm of each pair's angle, in which the tails of two models differ by about a constant."""
    return np.asarray(-np.log(np.arccos((first @ second.T).clip(-1, 1 - 1e-9, dtype=float))))


def _moved(
    limits: np.ndarray, score: Callable[[np.ndarray, np.ndarray], np.ndarray], old: Embeddings, new: Embeddings
) -> np.ndarray:
    """Match the quantiles of the strangers' scores. Beyond the last quantile, its shift applies.

    The new model's clean and degraded faces are compared with its own clean ones, and with the original's, which a
    gallery holds. The comparison that needs the strictest limit counts.
    """
    different = ~np.eye(len(old.clean), dtype=bool)
    shares = np.geomspace(0.5, min(0.1, _MIN_PAIRS / different.sum()), _QUANTILES)

    def quantiles(*sides: np.ndarray) -> np.ndarray:
        return np.quantile(score(*sides)[different], 1 - shares)

    clean = quantiles(old.clean, old.clean)
    # Degraded faces may pass as often as they did with the original, or as clean ones do.
    degraded = np.maximum(clean, quantiles(old.degraded, old.clean))
    comparisons: Sequence[tuple[np.ndarray, np.ndarray]] = ((clean, new.clean), (degraded, new.degraded))
    shifts = [
        np.interp(limits, before, quantiles(probes, gallery) - before)
        for before, probes in comparisons
        for gallery in (old.clean, new.clean)
    ]
    return np.asarray(limits + np.max(shifts, axis=0))

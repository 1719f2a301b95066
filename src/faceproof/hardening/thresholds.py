"""Derive a hardened model's thresholds from those of its original, without labels."""

from collections.abc import Sequence

import numpy as np

from faceproof.runtime.calibration import Calibration

_MIN_PAIRS = 100  # A quantile is trusted if this many pairs lie beyond it.
_QUANTILES = 12


def carried_over(
    calibration: Calibration, old: np.ndarray, comparisons: Sequence[tuple[np.ndarray, np.ndarray]]
) -> Calibration:
    """Move each threshold so that as many pairs of different faces pass it as did before.

    `old` holds the original's unit embeddings (N, D) of some faces. Each comparison holds two more sets of embeddings
    of the same faces, and the comparison that needs the strictest threshold counts. Quantiles are matched in the
    logarithm of the angle. Beyond the last quantile, its shift applies.
    """
    different = ~np.eye(len(old), dtype=bool)
    shares = np.geomspace(min(0.1, _MIN_PAIRS / different.sum()), 0.5, _QUANTILES)

    def quantiles(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.log(np.quantile(np.arccos((first @ second.T)[different].clip(-1, 1 - 1e-9, dtype=float)), shares))

    before, angles = quantiles(old, old), np.log(np.arccos(calibration.threshold))
    shifts = np.min([np.interp(angles, before, quantiles(*sides) - before) for sides in comparisons], axis=0)
    thresholds = np.cos(np.exp(angles + shifts)).round(7)
    rising = np.r_[True, np.diff(np.maximum.accumulate(thresholds)) > 0]
    data = f"{calibration.data}, carried over on {len(old)} faces"
    curve = {"fmr": tuple(np.array(calibration.fmr)[rising].tolist()), "threshold": tuple(thresholds[rising].tolist())}
    return calibration.model_copy(update={"data": data, "fnmr": (), "normalisation": None, **curve})

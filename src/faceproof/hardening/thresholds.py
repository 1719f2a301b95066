"""A hardened model's thresholds, without labels."""

from collections.abc import Sequence

import numpy as np

from faceproof.runtime.calibration import Calibration

_LEAST_PAIRS = 100  # beyond a quantile, for it to be trusted
_KNOTS = 12


def carried_over(
    calibration: Calibration, old: np.ndarray, comparisons: Sequence[tuple[np.ndarray, np.ndarray]]
) -> Calibration:
    """Move each threshold so that as many pairs of some faces pass it as did before.

    `old` holds the original's embeddings of those faces, and each comparison two sets of embeddings of the same faces:
    the strictest one counts. Quantiles are matched in the log of the angle; further out, the last shift holds.
    """
    apart = ~np.eye(len(old), dtype=bool)
    shares = np.geomspace(min(0.1, _LEAST_PAIRS / apart.sum()), 0.5, _KNOTS)

    def knots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.log(np.quantile(np.arccos((first @ second.T)[apart].clip(-1, 1 - 1e-9, dtype=float)), shares))

    before, angles = knots(old, old), np.log(np.arccos(calibration.threshold))
    shifts = np.min([np.interp(angles, before, knots(*sides) - before) for sides in comparisons], axis=0)
    thresholds = np.cos(np.exp(angles + shifts)).round(7)
    rising = np.r_[True, np.diff(np.maximum.accumulate(thresholds)) > 0]
    return calibration.model_copy(
        update={
            "data": f"{calibration.data}, carried over on {len(old)} faces",
            "fmr": tuple(np.array(calibration.fmr)[rising].tolist()),
            "threshold": tuple(thresholds[rising].tolist()),
            "fnmr": (),
        }
    )

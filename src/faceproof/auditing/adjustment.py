"""Let one threshold of an audit stand for each pair's own, by adjusting the similarities instead."""

from dataclasses import dataclass

import numpy as np

from faceproof.recognition.backend import Backend
from faceproof.recognition.decisions import HIGHEST_THRESHOLD, OperatingPoint, operating_point
from faceproof.runtime.calibration import MAX_EXTRAPOLATION, Calibration
from faceproof.runtime.normalisation import Mixture

_BLOCK = 256  # This many rows are adjusted at a time, which bounds the memory.


@dataclass(frozen=True, eq=False)
class Adjustment:
    """Replaces each similarity by the pair's normalised score, rescaled to read like a similarity.

    Any one threshold on the result decides as `verify` does at some false match rate. At the rate that the audit asks
    for, that threshold is the flat one.
    """

    calibration: Calibration
    mixture: Mixture
    slope: float
    anchor_threshold: float
    anchor_score: float  # This normalised score is rescaled to `anchor_threshold`.

    @classmethod
    def of(cls, backend: Backend, fmr: float, *, extrapolate: bool = False) -> "Adjustment | None":
        """Return the model's adjustment, or None if it decides all pairs at one flat threshold.

        Unless it may `extrapolate`, the nearest rate that the calibration measured stands in for `fmr`.
        """
        spec = backend.model.spec
        if (calibration := spec.calibration) is None or calibration.normalisation is None:
            return None
        rate = fmr if extrapolate else min(max(fmr, calibration.fmr[-1]), calibration.fmr[0])
        point = operating_point(spec, rate, None, flat=backend.options.flat_threshold)
        if point.mixture is None or point.score is None:
            return None
        slope = float(np.ptp(calibration.threshold) / np.ptp(calibration.normalisation.score))
        return cls(calibration, point.mixture, slope, point.threshold, point.score)

    def threshold_of(self, point: OperatingPoint) -> float:
        """Return the threshold on adjusted similarities that decides as this operating point does."""
        assert point.score is not None
        return self.anchor_threshold + self.slope * (point.score - self.anchor_score)

    def matrix(self, scores: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Adjust the similarities (N, M) of the faces (N, D) and (M, D)."""
        rows, columns = self.mixture.statistics(first), self.mixture.statistics(second)
        adjusted = np.empty_like(scores)
        for start in range(0, len(scores), _BLOCK):
            block = slice(start, start + _BLOCK)
            adjusted[block] = self._adjusted(scores[block], *rows[block].expected(columns))
        return adjusted

    def pairs(self, scores: np.ndarray, faces: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Adjust the similarities (P,) of pairs (P, 2) of rows of `faces` (N, D)."""
        statistics = self.mixture.statistics(faces)
        return self._adjusted(scores, *statistics[pairs[:, 0]].expected(statistics[pairs[:, 1]], paired=True))

    def rate_at(self, threshold: float) -> float | None:
        """Return the `fmr` at which `verify` decides as this threshold does, or None if it takes no such rate."""
        rate = self.calibration.fmr_at_score(self.anchor_score + (threshold - self.anchor_threshold) / self.slope)
        return rate if 1.1 * self.calibration.fmr[-1] / MAX_EXTRAPOLATION < rate < 0.99 else None

    def _adjusted(self, scores: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        adjusted = self.anchor_threshold + self.slope * ((scores - mean) / deviation - self.anchor_score)
        # As in `verify`, no pair's threshold lies below the laxest of the calibration, or above the highest.
        too_low = scores < min(self.anchor_threshold, self.calibration.threshold[0])
        np.minimum(adjusted, self.anchor_threshold - 1e-6, out=adjusted, where=too_low)
        return np.maximum(adjusted, scores, out=adjusted, where=scores >= HIGHEST_THRESHOLD)

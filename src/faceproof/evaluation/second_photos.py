"""Simulate the embeddings of other photos of the same people, so that photos without labels predict real pairs.

A degraded photo stays close to its own clean copy long after another photo of the person would be rejected. A real
second photo shares only a part of the embedding, and the rest differs as a stranger's does. So one is simulated by
turning the face's embedding towards a stranger's, until it is as similar as a genuine pair of the calibration was.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from faceproof.runtime.calibration import Calibration
from faceproof.runtime.models import unit_vectors

_PAIRS, _MIN_PER_FACE, _MAX_PER_FACE = 12_000, 4, 100
_FITTED_RATES = (0.005, 0.95)  # Rarer rejections are mostly wrong labels and wrong faces.
_MIN_FITTED_POINTS = 3
# A typical model rejects this share of genuine pairs at a false match rate of 0.001, and their median lies this share
# of the way from that threshold to 1.
_TYPICAL_FMR, _TYPICAL_FNMR, _TYPICAL_MEDIAN = 1e-3, 0.02, 0.45
_MIN_FALSE_MATCHES = 10
_BISECTIONS = 12


@dataclass(frozen=True)
class GenuineScores:
    """The similarities of two photos of one person, as a logistic distribution."""

    median: float
    scale: float
    data: str | None  # This names the calibration's data set. It is None if the distribution is assumed.

    @classmethod
    def of(cls, calibration: Calibration | None, strangers: np.ndarray) -> Self:
        """Fit the calibration's rejections. Without enough, assume typical ones for these strangers' vectors (N, D)."""
        if calibration and calibration.fnmr:
            rates, thresholds = np.array([calibration.fnmr, calibration.threshold])
            fitted = (rates >= _FITTED_RATES[0]) & (rates <= _FITTED_RATES[1])
            if len(set(rates[fitted])) >= _MIN_FITTED_POINTS:
                scale, median = np.polyfit(_logit(rates[fitted]), thresholds[fitted], 1)
                return cls(float(median), float(scale), calibration.data)
        impostors = (strangers @ strangers.T)[np.triu_indices(len(strangers), 1)]
        threshold = float(np.quantile(impostors, 1 - _TYPICAL_FMR))
        median = threshold + _TYPICAL_MEDIAN * (1 - threshold)
        return cls(median, (median - threshold) / -float(_logit(np.array(_TYPICAL_FNMR))), None)

    def description(self, model: str) -> str:
        if self.data is not None:
            return f"For {model}, they are as alike as the genuine pairs of its calibration on {self.data}."
        return (
            f"{model} has no calibration with enough genuine pairs, so it is assumed to reject {_TYPICAL_FNMR:.0%} of "
            f"clean ones at a false match rate of {_TYPICAL_FMR:g}. Trust the changes more than the rates."
        )

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        return self.median + self.scale * _logit(shares)


def second_photos(faces: np.ndarray, both_ways: np.ndarray, genuine: GenuineScores, seed: int = 0) -> np.ndarray:
    """Return unit vectors (N, K, D) that stand for K other photos of each of N different people.

    `faces` (N, D) holds the unit embeddings of one photo each, and `both_ways` the mean of each with its mirror
    image's. The turn starts from the latter, as another photo would not share the accidents of the very same pixels.
    """
    rng = np.random.default_rng(seed)
    count = len(faces)
    per_face = min(max(_PAIRS // count, _MIN_PER_FACE), _MAX_PER_FACE)
    # Each face gets one similarity from each of K equally likely ranges, so that the rare low ones are not luck.
    offsets = (rng.permutation(count)[:, None] + 0.5) / count
    wanted = genuine.quantiles((np.arange(per_face) + offsets) / per_face)
    others = (np.arange(count)[:, None] + rng.integers(1, count, (count, per_face))) % count

    # Embeddings may share a large mean, so the turn is about that.
    centre = faces.mean(axis=0)
    own, strangers = (both_ways - centre)[:, None], (faces - centre)[others]

    def turned(angles: np.ndarray) -> np.ndarray:
        vectors = centre + np.cos(angles)[..., None] * own + np.sin(angles)[..., None] * strangers
        return unit_vectors(vectors.reshape(-1, len(centre))).reshape(vectors.shape)

    step = math.pi / 4
    angles = np.full(wanted.shape, step, np.float32)
    for _ in range(_BISECTIONS):
        step /= 2
        is_too_alike = np.einsum("nkd,nd->nk", turned(angles), faces) > wanted
        angles += np.where(is_too_alike, step, -step).astype(np.float32)
    return turned(angles)


def predicted_rejections(probes: np.ndarray, faces: np.ndarray, others: np.ndarray) -> float:
    """Return the share of `second_photos` that the probes (N, D) of the same people would not match.

    The threshold gives a false match rate of 0.001 against the `faces` (N, D), or the lowest that so many can measure.
    """
    impostors = (probes @ faces.T)[~np.eye(len(faces), dtype=bool)]
    threshold = np.quantile(impostors, 1 - min(max(_TYPICAL_FMR, _MIN_FALSE_MATCHES / len(impostors)), 0.5))
    return float(np.mean(np.einsum("nkd,nd->nk", others, probes) < threshold))


def _logit(shares: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(shares / (1 - shares)))

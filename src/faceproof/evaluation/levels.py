"""What a new calibration means at each power of ten of the false match rate, for a user who must choose one."""

import math
from dataclasses import dataclass

import numpy as np

from faceproof.errors import CalibrationError
from faceproof.metrics.labels import rows_by_label
from faceproof.metrics.pair_scores import pair_scores
from faceproof.recognition.decisions import operating_point
from faceproof.runtime.spec import ModelSpec

RATES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
# A rate is supported by 30 false matches (Doddington's rule). Pairs of the same two people are hardly independent,
# so it also takes three pairs of people.
NEEDED_PAIRS, NEEDED_PEOPLE_PAIRS = 30, 3


@dataclass(frozen=True)
class Level:
    """A value is None if the rate lies too far beyond the data, or if there are no genuine pairs to tell by."""

    fmr: float
    extrapolated: bool
    people_needed: int  # With as many photos each as these have, this many people would measure the rate.
    threshold: float | None = None  # This is the flat threshold, which rejects the share `fnmr` of genuine pairs.
    fnmr: float | None = None
    normalised_fnmr: float | None = None  # This share is rejected when each pair has its own threshold.


def levels(spec: ModelSpec, embeddings: np.ndarray, people: np.ndarray) -> list[Level]:
    """Describe each of `RATES` for a spec that was calibrated on these embeddings (N, D) of these people (N,)."""
    calibration = spec.calibration
    assert calibration
    pairs = np.vstack([np.take(rows, np.triu_indices(len(rows), 1)).T for rows in rows_by_label(people)])
    similarities = pair_scores(embeddings, pairs)
    statistics = calibration.normalisation.mixture.statistics(embeddings) if calibration.normalisation else None

    def rejected(thresholds: float | np.ndarray) -> float | None:
        return float(np.mean(similarities < thresholds)) if len(pairs) else None

    results = []
    for rate in RATES:
        people_pairs = max(NEEDED_PAIRS * (calibration.people / calibration.photos) ** 2, NEEDED_PEOPLE_PAIRS) / rate
        support = (rate, calibration.is_extrapolated(rate), math.ceil(0.5 + math.sqrt(0.25 + 2 * people_pairs)))
        try:
            point = operating_point(spec, rate, None)
        except CalibrationError:
            results.append(Level(*support))
            continue
        own = None
        if statistics is not None:
            own = rejected(point.thresholds_for(statistics[pairs[:, 0]], statistics[pairs[:, 1]], paired=True))
        results.append(Level(*support, point.threshold, rejected(point.threshold), own))
    return results

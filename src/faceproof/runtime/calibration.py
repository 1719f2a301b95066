"""A model's measured thresholds, and the way from a false match rate to a threshold and back."""

import hashlib
import math
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from faceproof.errors import CalibrationError
from faceproof.runtime.normalisation import Normalisation

MAX_EXTRAPOLATION = 1000  # An estimate is given for rates up to this many times below the lowest measured one.
_TAIL_DECADES = 2  # Its slope is that of the last so many powers of ten that were measured.
_SCORES_BELOW_LAXEST = 5  # Every stranger reaches a score that lies this many of the tail's steps below the laxest.

Rate = Annotated[float, Field(gt=0, lt=1)]


class Calibration(BaseModel):
    """A model's measured thresholds: points of the impostor curve, from lax to strict.

    Between and beyond the points, the logarithm of the rate is taken to be linear in that of the angle between the
    embeddings. The tail of a distribution on a sphere has that form, and its slope only grows towards the end, so
    estimates err on the strict side.

    Attributes:
        fingerprint: The `ModelSpec.fingerprint` of the weights and pre-processing that were measured.
        data: The name of the data set.
        detector: The detector that found its faces, or "none".
        detector_sha256: The checksum of that detector if it was a file, by which it is known wherever it lies.
        people: The number of people in it.
        photos: The number of photos that gave a face.
        impostor_pairs: The number of pairs of different people.
        genuine_pairs: The number of pairs of the same person.
        fmr: Falling false match rates, as fractions. The last is the lowest that the data supports.
        threshold: The cosine similarity that gives each of these rates.
        fnmr: The false non-match rate at each threshold. It is empty if there were no genuine pairs.
        witness: For a user's code, its embedding of a fixed picture, which shows whether the code has changed.
        normalisation: What gives each pair its own threshold. Without it, `threshold` holds for all pairs.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    fingerprint: str
    data: str
    detector: str
    detector_sha256: str | None = Field(default=None, repr=False)  # The repr is a part of journals' keys.
    people: int
    photos: int
    impostor_pairs: int
    genuine_pairs: int
    fmr: tuple[Rate, ...] = Field(min_length=2)
    threshold: tuple[Annotated[float, Field(gt=-1, lt=1)], ...]
    fnmr: tuple[float, ...] = ()
    witness: tuple[float, ...] | None = None
    normalisation: Normalisation | None = Field(default=None, repr=False)

    @model_validator(mode="after")
    def _is_a_curve(self) -> Self:
        if len(self.threshold) != len(self.fmr) or len(self.fnmr) not in (0, len(self.fmr)):
            raise ValueError("fmr, threshold and fnmr must be equally long")
        if any(a <= b for a, b in pairwise(self.fmr)) or any(a >= b for a, b in pairwise(self.threshold)):
            raise ValueError("fmr must fall and threshold must rise")
        table = self.normalisation
        if (
            table
            and table.curve == self.curve_digest
            and (
                len(table.score) != len(self.fmr)
                or len(table.fnmr) not in (0, len(self.fmr))
                or any(a >= b for a, b in pairwise(table.score))
            )
        ):
            raise ValueError("the normalisation needs a score and an fnmr for each fmr, and its scores must rise")
        return self

    @property
    def curve_digest(self) -> str:
        """A hash of the rates and their flat thresholds."""
        return hashlib.sha256(np.array([self.fmr, self.threshold], "<f8").tobytes()).hexdigest()[:16]

    def is_extrapolated(self, fmr: float) -> bool:
        """Return whether this false match rate lies outside the range that was measured."""
        return not self.fmr[-1] * (1 - 1e-9) <= fmr <= self.fmr[0] * (1 + 1e-9)

    def threshold_at(self, fmr: float) -> float:
        """Return the cosine similarity that the fraction `fmr` of pairs of strangers reaches.

        Raises:
            CalibrationError: The rate is more than a thousand times below the lowest measured one.
        """
        if fmr < self.fmr[-1] / MAX_EXTRAPOLATION:
            raise CalibrationError(
                f"A false match rate of {fmr:.2g} per comparison is beyond the calibration, whose {self.people} "
                f"people support {self.fmr[-1]:.2g}. Ask for a higher rate, or calibrate on more people."
            )
        log_rates, log_angles = self._curve()
        return math.cos(math.exp(np.interp(math.log(fmr), log_rates, log_angles)))

    def fmr_at(self, threshold: float) -> float | None:
        """Return the fraction of pairs of strangers that reach this similarity, or None if it is too low to tell."""
        log_rates, log_angles = self._curve()
        log_angle = math.log(max(math.acos(min(max(threshold, -1), 1)), 1e-12))
        return math.exp(np.interp(log_angle, log_angles, log_rates)) if log_angle >= log_angles[0] else None

    def score_at(self, fmr: float) -> float:
        """Return the normalised score that the fraction `fmr` of pairs of strangers reaches."""
        scores, log_rates = self._score_curve()
        return float(np.interp(-math.log(fmr), -log_rates, scores))

    def fmr_at_score(self, score: float) -> float:
        """Return the fraction of pairs of strangers that reach a normalised score, down to the lowest estimate."""
        return math.exp(np.interp(score, *self._score_curve()))

    def _score_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Return rising scores and falling log rates. The tail is taken to be exponential, which errs to be strict."""
        assert self.normalisation
        scores, rates = np.array(self.normalisation.score), np.log(self.fmr)
        anchor = min(rates[-1] + math.log(10), rates[0])
        slope = (scores[-1] - np.interp(-anchor, -rates, scores)) / (anchor - rates[-1])
        reach = math.log(MAX_EXTRAPOLATION)
        lowest = scores[0] - _SCORES_BELOW_LAXEST * slope
        return np.r_[lowest, scores, scores[-1] + slope * reach], np.r_[0.0, rates, rates[-1] - reach]

    def _curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Return rising log rates and log angles, from the limit of extrapolation to accepting everyone."""
        rates, angles = np.log(self.fmr[::-1]), np.log(np.arccos(self.threshold[::-1]))
        anchor = min(rates[0] + _TAIL_DECADES * math.log(10), rates[-1])
        slope = (np.interp(anchor, rates, angles) - angles[0]) / (anchor - rates[0])
        reach = math.log(MAX_EXTRAPOLATION)
        return np.r_[rates[0] - reach, rates, 0.0], np.r_[angles[0] - slope * reach, angles, math.log(math.pi)]

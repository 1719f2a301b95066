"""A model's measured thresholds, and the way from a false match rate to a threshold and back."""

import math
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from faceproof.errors import CalibrationError

# How far below the lowest measured rate an estimate is still given.
MAX_EXTRAPOLATION = 1000
_TAIL_DECADES = 2

Rate = Annotated[float, Field(gt=0, lt=1)]


class Calibration(BaseModel):
    """Points of the impostor curve, from lax to strict. The last rate is the lowest that the data supports.

    Between and beyond the points, log rate is taken as linear in the log of the angle between embeddings. That is
    how a distribution on a sphere ends, and as its slope only grows on the way there, estimates err towards strict.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    fingerprint: str  # of the weights and pre-processing that were measured
    data: str
    detector: str
    people: int
    photos: int
    impostor_pairs: int
    genuine_pairs: int
    fmr: tuple[Rate, ...] = Field(min_length=2)
    threshold: tuple[Annotated[float, Field(gt=-1, lt=1)], ...]
    fnmr: tuple[float, ...] = ()
    witness: tuple[float, ...] | None = None  # see Model.witness

    @model_validator(mode="after")
    def _is_a_curve(self) -> Self:
        if len(self.threshold) != len(self.fmr) or len(self.fnmr) not in (0, len(self.fmr)):
            raise ValueError("fmr, threshold and fnmr must be equally long")
        if any(a <= b for a, b in pairwise(self.fmr)) or any(a >= b for a, b in pairwise(self.threshold)):
            raise ValueError("fmr must fall and threshold must rise")
        return self

    def is_extrapolated(self, fmr: float) -> bool:
        return not self.fmr[-1] * (1 - 1e-9) <= fmr <= self.fmr[0] * (1 + 1e-9)

    def threshold_at(self, fmr: float) -> float:
        """The similarity that this share of strangers reaches."""
        if fmr < self.fmr[-1] / MAX_EXTRAPOLATION:
            raise CalibrationError(
                f"A false match rate of {fmr:.2g} per comparison is beyond the calibration, whose {self.people} "
                f"people support {self.fmr[-1]:.2g}. Ask for a higher rate, or calibrate on more people."
            )
        log_rates, log_angles = self._curve()
        return math.cos(math.exp(np.interp(math.log(fmr), log_rates, log_angles)))

    def fmr_at(self, threshold: float) -> float | None:
        """The share of strangers that reaches this similarity, or None where the calibration cannot tell."""
        log_rates, log_angles = self._curve()
        log_angle = math.log(max(math.acos(min(max(threshold, -1), 1)), 1e-12))
        return math.exp(np.interp(log_angle, log_angles, log_rates)) if log_angle >= log_angles[0] else None

    def _curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Rising log rates and log angles, extended to the limit of extrapolation and to accepting everyone."""
        rates, angles = np.log(self.fmr[::-1]), np.log(np.arccos(self.threshold[::-1]))
        anchor = min(rates[0] + _TAIL_DECADES * math.log(10), rates[-1])
        slope = (np.interp(anchor, rates, angles) - angles[0]) / (anchor - rates[0])
        reach = math.log(MAX_EXTRAPOLATION)
        return np.r_[rates[0] - reach, rates, 0.0], np.r_[angles[0] - slope * reach, angles, math.log(math.pi)]

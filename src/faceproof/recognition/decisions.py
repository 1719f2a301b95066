"""From an error rate that the user asks for to a threshold, and the verdicts that follow."""

import math
from dataclasses import dataclass

from faceproof.errors import CalibrationError, Failure, UsageError
from faceproof.geometry.faces import Face
from faceproof.runtime.spec import ModelSpec

DEFAULT_FMR = 1e-3
DEFAULT_FPIR = 0.01


@dataclass(frozen=True)
class OperatingPoint:
    """A threshold for single faces, and the share of strangers that it lets through (None: unknown)."""

    threshold: float
    rate: float | None
    extrapolated: bool


@dataclass(frozen=True, eq=False)
class Side:
    """What was compared on one side of a verdict."""

    path: str
    face: Face | None  # the face that was chosen; in a video its best view; None for a set
    faces_seen: int  # above 1, the most prominent was chosen
    faces_pooled: int
    left_out: list[Failure]  # the files of a set that gave no face, or someone else's
    inpainted: bool = False  # Whether the model saw invented pixels, which may have decided the verdict.

    def to_dict(self) -> dict[str, object]:
        return {
            "path": self.path,
            "box": self.face.to_dict()["box"] if self.face else None,
            "faces_seen": self.faces_seen,
            "faces_pooled": self.faces_pooled,
            "left_out": [failure.to_dict() for failure in self.left_out],
            "inpainted": self.inpainted,
        }


@dataclass(frozen=True, eq=False)
class Verdict:
    """Whether two sides show the same person. True in an `if` only for a match.

    `fmr` is the share of strangers that reach `threshold`; it is `extrapolated` if the calibration data was too
    small to measure it, and None for a threshold of the user's own on a model without calibration.
    """

    match: bool
    similarity: float
    threshold: float
    fmr: float | None
    extrapolated: bool
    a: Side
    b: Side

    @property
    def inpainted(self) -> bool:
        """Whether the model saw invented pixels on either side, which may have decided the verdict."""
        return self.a.inpainted or self.b.inpainted

    def __bool__(self) -> bool:
        return self.match

    def __repr__(self) -> str:
        figures = f"similarity={self.similarity:.4f}, threshold={self.threshold:.4f}, fmr={self.fmr}"
        if self.extrapolated:
            figures += ", extrapolated=True"
        if self.inpainted:
            figures += ", inpainted=True"
        return f"Verdict(match={self.match}, {figures})"

    def to_dict(self) -> dict[str, object]:
        return vars(self) | {"inpainted": self.inpainted, "a": self.a.to_dict(), "b": self.b.to_dict()}


def check_rate(rate: float) -> None:
    if not 0 < rate < 1:
        raise UsageError(f"An error rate is a fraction above 0 and below 1, such as 0.001, not {rate:g}.")


def check_threshold(threshold: float) -> None:
    if not -1 <= threshold <= 1:
        raise UsageError(f"A threshold is a cosine similarity from -1 to 1, not {threshold:g}.")


def operating_point(spec: ModelSpec, rate: float, threshold: float | None, comparisons: int = 1) -> OperatingPoint:
    """Where a stranger who is compared with this many faces matches any of them at no more than `rate`.

    Comparisons are taken as independent. They are not, as some faces resemble many, but that only lowers the rate.
    A `threshold` that is given wins, and its rate is looked up.
    """
    calibration, comparisons = spec.calibration, max(comparisons, 1)
    check_rate(rate)
    if threshold is not None:
        check_threshold(threshold)
        each = calibration.fmr_at(threshold) if calibration else None
        if calibration is None or each is None:
            return OperatingPoint(threshold, None, False)
        overall = -math.expm1(comparisons * math.log1p(-each)) if each < 1 else 1.0
        return OperatingPoint(threshold, overall, calibration.is_extrapolated(each))
    if calibration is None:
        published = f" (its makers use {spec.published_threshold})" if spec.published_threshold is not None else ""
        raise CalibrationError(
            f'"{spec.name}" is not calibrated for these weights and this pre-processing, so it cannot decide. Run '
            f"`faceproof calibrate PHOTOS` with this model on a folder per person, or pass --threshold{published}."
        )
    each = -math.expm1(math.log1p(-rate) / comparisons)
    return OperatingPoint(calibration.threshold_at(each), rate, calibration.is_extrapolated(each))

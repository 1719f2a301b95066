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
    """A threshold for single faces, and the fraction of strangers that reach it. That rate is None if unknown."""

    threshold: float
    rate: float | None
    extrapolated: bool


@dataclass(frozen=True, eq=False)
class Side:
    """What was compared on one side of a verdict.

    Attributes:
        path: The file or folder, or a description of a source that has no name.
        face: The face that was chosen; in a video, its best detection. It is None for a set, for an input that was a
            crop already, and for a model that takes whole photos.
        faces_seen: The number of faces in the photo, or the most in any frame. Of several, the most prominent counts.
        faces_pooled: The number of faces, from photos and frames, that went into the embedding.
        left_out: The files of a set that gave no face, or someone else's.
        inpainted: Whether the model saw invented pixels, which may have decided the verdict.
    """

    path: str
    face: Face | None
    faces_seen: int
    faces_pooled: int
    left_out: list[Failure]
    inpainted: bool = False

    def to_dict(self) -> dict[str, object]:
        """Return the side as it appears in `Verdict.to_dict`, with only the box of its face."""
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
    """Whether two sides show the same person. In an `if`, it is true only for a match.

    Attributes:
        match: Whether `similarity` reaches `threshold`.
        similarity: The cosine of the angle between the two embeddings, from -1 to 1.
        threshold: The similarity that a match needs. It is higher for videos and sets than for single faces, because
            pooling makes strangers more alike too.
        fmr: The false match rate: the fraction of pairs of strangers that reach `threshold`. It is None if the user
            gave a threshold for which no calibration knows the rate.
        extrapolated: Whether the calibration had too few people to measure that rate, so that it is an estimate.
        a: What was compared of the first argument.
        b: What was compared of the second argument.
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
        """Return the verdict as plain values, under the keys that `faceproof verify --json` prints."""
        return vars(self) | {"inpainted": self.inpainted, "a": self.a.to_dict(), "b": self.b.to_dict()}


def check_rate(rate: float) -> None:
    if not 0 < rate < 1:
        raise UsageError(f"An error rate is a fraction above 0 and below 1, such as 0.001, not {rate:g}.")


def check_threshold(threshold: float) -> None:
    if not -1 <= threshold <= 1:
        raise UsageError(f"A threshold is a cosine similarity from -1 to 1, not {threshold:g}.")


def operating_point(spec: ModelSpec, rate: float, threshold: float | None, comparisons: int = 1) -> OperatingPoint:
    """Return the point at which a stranger, compared with this many faces, matches any of them at most at `rate`.

    Comparisons are taken to be independent. They are not, as some faces resemble many, but that only lowers the rate.
    If a `threshold` is given, it is used in place of `rate`, and its own rate is looked up.
    """
    calibration = spec.calibration
    comparisons = max(comparisons, 1)
    check_rate(rate)
    if threshold is not None:
        check_threshold(threshold)
        pair_rate = calibration.fmr_at(threshold) if calibration else None
        if calibration is None or pair_rate is None:
            return OperatingPoint(threshold, None, False)
        overall_rate = -math.expm1(comparisons * math.log1p(-pair_rate)) if pair_rate < 1 else 1.0
        return OperatingPoint(threshold, overall_rate, calibration.is_extrapolated(pair_rate))
    if calibration is None:
        published = f" (its makers use {spec.published_threshold})" if spec.published_threshold is not None else ""
        raise CalibrationError(
            f'"{spec.name}" is not calibrated for these weights and this pre-processing, so it cannot decide. Run '
            f"`faceproof calibrate PHOTOS` with this model on a folder per person, or pass --threshold{published}."
        )
    pair_rate = -math.expm1(math.log1p(-rate) / comparisons)
    return OperatingPoint(calibration.threshold_at(pair_rate), rate, calibration.is_extrapolated(pair_rate))

"""From an error rate that the user asks for to a threshold, and the verdicts that follow."""

import math
from dataclasses import dataclass

import numpy as np

from faceproof.errors import CalibrationError, Failure, UsageError
from faceproof.geometry.faces import Face
from faceproof.runtime.calibration import MAX_EXTRAPOLATION, Calibration
from faceproof.runtime.normalisation import FaceStatistics, Mixture
from faceproof.runtime.spec import ModelSpec

DEFAULT_FMR = 1e-3
DEFAULT_FPIR = 0.01

HIGHEST_THRESHOLD = 0.999  # However poor a face is, it matches a copy of itself.


@dataclass(frozen=True)
class OperatingPoint:
    """The rule by which pairs are decided, and the fraction of strangers who pass it. That rate is None if unknown.

    Faces are given as `FaceTemplate.mean`, which is the embedding itself unless several were pooled. A pair matches if
    the dot product of the two reaches its threshold.
    """

    threshold: float  # This is the flat threshold.
    rate: float | None
    extrapolated: bool
    calibration: Calibration | None = None
    score: float | None = None  # If this normalised score is set, it decides in place of the flat threshold.

    @property
    def mixture(self) -> Mixture | None:
        """The cohort's summary if each pair has its own threshold, and None if the flat one holds for all."""
        normalisation = self.calibration.normalisation if self.calibration and self.score is not None else None
        return normalisation.mixture if normalisation else None

    def thresholds(self, first: np.ndarray, second: np.ndarray, *, paired: bool = False) -> np.ndarray:
        """Return the thresholds of all pairs (N, M) of the faces (N, D) and (M, D), or of each row's pair (N,)."""
        if (mixture := self.mixture) is None:
            return np.full(len(first) if paired else (len(first), len(second)), self.threshold)
        return self.thresholds_for(mixture.statistics(first), mixture.statistics(second), paired=paired)

    def thresholds_for(self, first: FaceStatistics, second: FaceStatistics, *, paired: bool = False) -> np.ndarray:
        """Do the same for faces whose `mixture.statistics` are known, which saves time if they are used often."""
        assert self.score is not None
        mean, deviation = first.expected(second, paired=paired)
        return np.clip(mean + self.score * deviation, self._lowest_threshold, max(self.threshold, HIGHEST_THRESHOLD))

    @property
    def _lowest_threshold(self) -> float:
        """A cohort knows nothing of vectors that are unlike any face's. They too must beat the typical stranger."""
        assert self.calibration
        return min(self.threshold, self.calibration.threshold[0])

    def evidence(self, first: np.ndarray, second: np.ndarray) -> float | None:
        """Return the share of strangers who would score as high as these two faces (D,), if a calibration tells."""
        if self.calibration is None:
            return None
        product, lowest = float(first @ second), self.calibration.fmr[-1] / MAX_EXTRAPOLATION
        if (mixture := self.mixture) is None or product < self._lowest_threshold:
            return self.calibration.fmr_at(product) or lowest
        if product >= max(self.threshold, HIGHEST_THRESHOLD):
            return lowest
        (mean,), (deviation,) = mixture.statistics(first).expected(mixture.statistics(second), paired=True)
        return self.calibration.fmr_at_score((product - mean) / deviation)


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
        veto: The reason if your `check` refused the face, or any of the faces that were pooled.
    """

    path: str
    face: Face | None
    faces_seen: int
    faces_pooled: int
    left_out: list[Failure]
    inpainted: bool = False
    veto: str | None = None

    def to_dict(self) -> dict[str, object]:
        """Return the side as it appears in `Verdict.to_dict`, with only the box of its face."""
        return {
            "path": self.path,
            "box": self.face.to_dict()["box"] if self.face else None,
            "faces_seen": self.faces_seen,
            "faces_pooled": self.faces_pooled,
            "left_out": [failure.to_dict() for failure in self.left_out],
            "inpainted": self.inpainted,
            "veto": self.veto,
        }


@dataclass(frozen=True, eq=False)
class Verdict:
    """Whether two sides show the same person. In an `if`, it is true only for a match.

    Attributes:
        match: Whether `similarity` reaches `threshold`, and there is no `veto`.
        similarity: The cosine of the angle between the two embeddings, from -1 to 1.
        threshold: The similarity that this pair needs for a match. It is higher for faces of a kind that the model
            confuses, such as two masked ones, and for videos and sets, because pooling makes strangers more alike too.
        fmr: The false match rate: the fraction of pairs of strangers that reach `threshold`. It is None if the user
            gave a threshold for which no calibration knows the rate.
        extrapolated: Whether the calibration had too few people to measure that rate, so that it is an estimate.
        a: What was compared of the first argument.
        b: What was compared of the second argument.
        evidence: The share of strangers who would score this high, so a smaller value speaks more for a match. It is
            not the chance that the verdict is wrong. It stops at a thousandth of the lowest rate that the calibration
            measured, and is None without a calibration.
    """

    match: bool
    similarity: float
    threshold: float
    fmr: float | None
    extrapolated: bool
    a: Side
    b: Side
    evidence: float | None = None

    @property
    def inpainted(self) -> bool:
        """Whether the model saw invented pixels on either side, which may have decided the verdict."""
        return self.a.inpainted or self.b.inpainted

    @property
    def veto(self) -> str | None:
        """The reason if your `check` refused a face on either side. The verdict is then no match."""
        return self.a.veto or self.b.veto

    def __bool__(self) -> bool:
        return self.match

    def __repr__(self) -> str:
        figures = f"similarity={self.similarity:.4f}, threshold={self.threshold:.4f}, fmr={self.fmr}"
        if self.evidence is not None:
            figures += f", evidence={self.evidence:.1g}"
        if self.extrapolated:
            figures += ", extrapolated=True"
        if self.inpainted:
            figures += ", inpainted=True"
        if self.veto:
            figures += f", veto={self.veto!r}"
        return f"Verdict(match={self.match}, {figures})"

    def to_dict(self) -> dict[str, object]:
        """Return the verdict as plain values, under the keys that `faceproof verify --json` prints."""
        sides = {"a": self.a.to_dict(), "b": self.b.to_dict()}
        return vars(self) | {"inpainted": self.inpainted, "veto": self.veto} | sides


def evidence_text(evidence: float, calibration: Calibration) -> str:
    """Below the lowest rate that was measured, a number would claim more than is known."""
    if evidence > 0.5:
        return "Most strangers score this high."
    is_measured = evidence >= calibration.fmr[-1]
    strangers = round(1 / max(evidence, calibration.fmr[-1]))
    strangers -= strangers % 10 ** (len(str(strangers)) - 1)  # One digit is kept, and never rounded up.
    return f"{'About' if is_measured else 'Fewer than'} 1 stranger in {strangers:,} scores this high."


def check_rate(rate: float) -> None:
    if not 0 < rate < 1:
        raise UsageError(f"An error rate is a fraction above 0 and below 1, such as 0.001, not {rate:g}.")


def check_threshold(threshold: float) -> None:
    if not -1 <= threshold <= 1:
        raise UsageError(f"A threshold is a cosine similarity from -1 to 1, not {threshold:g}.")


def lowest_rate(calibration: Calibration, comparisons: int) -> float:
    """Return the lowest rate, over this many comparisons, for which the calibration still gives a threshold."""
    pair_rate = 1.001 * calibration.fmr[-1] / MAX_EXTRAPOLATION  # The margin is for rounding.
    return min(-math.expm1(max(comparisons, 1) * math.log1p(-pair_rate)), 0.999)


def operating_point(
    spec: ModelSpec, rate: float, threshold: float | None, comparisons: int = 1, *, flat: bool = False
) -> OperatingPoint:
    """Return the point at which a stranger, compared with this many faces, matches any of them at most at `rate`.

    Comparisons are taken to be independent. They are not, as some faces resemble many, but that only lowers the rate.
    If a `threshold` is given, it is used in place of `rate`, and its own rate is looked up. With that, with `flat` or
    without a normalisation, one threshold holds for all pairs.
    """
    calibration = spec.calibration
    comparisons = max(comparisons, 1)
    check_rate(rate)
    if threshold is not None:
        check_threshold(threshold)
        pair_rate = calibration.fmr_at(threshold) if calibration else None
        if calibration is None or pair_rate is None:
            return OperatingPoint(threshold, None, False, calibration)
        overall_rate = -math.expm1(comparisons * math.log1p(-pair_rate)) if pair_rate < 1 else 1.0
        return OperatingPoint(threshold, overall_rate, calibration.is_extrapolated(pair_rate), calibration)
    if calibration is None:
        published = f" (its makers use {spec.published_threshold})" if spec.published_threshold is not None else ""
        raise CalibrationError(
            f'"{spec.name}" is not calibrated for these weights and this pre-processing, so it cannot decide. Run '
            f"`faceproof calibrate PHOTOS` with this model on a folder per person, or pass --threshold{published}."
        )
    pair_rate = -math.expm1(math.log1p(-rate) / comparisons)
    score = None if flat or calibration.normalisation is None else calibration.score_at(pair_rate)
    flat_threshold, extrapolated = calibration.threshold_at(pair_rate), calibration.is_extrapolated(pair_rate)
    return OperatingPoint(flat_threshold, rate, extrapolated, calibration, score)

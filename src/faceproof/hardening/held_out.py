"""Judge a student on the held-out faces, by the share of other photos of the same people that it would reject."""

import numpy as np

from faceproof.evaluation.second_photos import GenuineScores, predicted_rejections, second_photos
from faceproof.hardening.thresholds import Embeddings, carried_over
from faceproof.recognition.decisions import DEFAULT_FMR, operating_point
from faceproof.runtime.spec import ModelSpec

_CLEAN_WEIGHT = 5  # Most faces in service are clean, so a rejection there counts as this many of degraded faces.


def merit_of(clean_rejections: float, degraded_rejections: float) -> float:
    return -_CLEAN_WEIGHT * clean_rejections - degraded_rejections


class HeldOutJudge:
    """`references` (N, D) are the teacher's unit embeddings, and `both_ways` their means with the mirror images'."""

    def __init__(self, teacher: ModelSpec, references: np.ndarray, both_ways: np.ndarray) -> None:
        self._references = references
        self._others = second_photos(references, both_ways, GenuineScores.of(teacher.calibration, references))

    def rejections(self, student: Embeddings) -> tuple[float, float]:
        """Return the shares for clean and for degraded faces, each at a threshold that these strangers set."""
        clean, degraded = (predicted_rejections(probes, self._references, self._others) for probes in student)
        return clean, degraded

    def rejections_as_shipped(self, spec: ModelSpec, original: Embeddings, student: Embeddings) -> tuple[float, float]:
        """Return the same shares at the thresholds that the student would inherit from the original's `spec`."""
        if spec.calibration is None:
            return self.rejections(student)
        inherited = spec.model_copy(update={"calibration": carried_over(spec.calibration, original, student)})
        point = operating_point(inherited, DEFAULT_FMR, None)

        def rejected(probes: np.ndarray) -> float:
            pairs = zip(probes[:, None], self._others, strict=True)
            return float(np.mean([probe @ others.T < point.thresholds(probe, others) for probe, others in pairs]))

        return rejected(student.clean), rejected(student.degraded)

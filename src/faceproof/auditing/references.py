"""Compare an audit's probes with its references: real ones, or other photos that are predicted for unlabelled faces."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from faceproof.auditing.results import ModelAudit
from faceproof.auditing.sampling import Design
from faceproof.errors import Failure
from faceproof.evaluation.second_photos import GenuineScores, second_photos
from faceproof.metrics.pair_scores import score_matrix


class ProbeScores(NamedTuple):
    """The scores of some probes. They are -inf where a face is missing."""

    scores: np.ndarray  # (probes, references)
    adjusted: np.ndarray  # The thresholds are applied to these.
    genuine: np.ndarray  # This is the adjusted score of each genuine pair,
    genuine_probes: np.ndarray  # and this the position of its probe.


@dataclass(frozen=True, eq=False)
class References:
    """The clean references of one model."""

    model: ModelAudit
    vectors: np.ndarray  # (references, D)
    failed: list[Failure]
    predicted: np.ndarray | None = None  # (references, K, D): K other photos of each reference's person
    note: str = ""

    @classmethod
    def embed(cls, model: ModelAudit, design: Design, *, predict: bool) -> "References":
        embedder, samples = model.reference_embedder or model.embedder, design.samples.take(design.references)
        enrolled = embedder(samples, label=f"{model.name}: references")
        vectors = enrolled.vectors[0]
        if not predict or (has_face := vectors.any(axis=1)).sum() < 2:
            return cls(model, vectors, enrolled.failed)
        both_ways = replace(embedder, mirror=True)(samples, label=f"{model.name}: mirror images").vectors[0]
        genuine = GenuineScores.of(embedder.recognizer.spec.calibration, vectors[has_face])
        found = second_photos(vectors[has_face], both_ways[has_face], genuine, design.seed)
        predicted = np.zeros((len(vectors), *found.shape[1:]), np.float32)
        predicted[has_face] = found
        return cls(model, vectors, enrolled.failed, predicted, genuine.description(embedder.recognizer.spec.name))

    def compare(self, probes: np.ndarray, same: np.ndarray) -> ProbeScores:
        """Score probes (P, D). `same` (P, references) marks the genuine pairs."""
        scores = score_matrix(probes, self.vectors)
        adjusted = self.model.adjusted(scores, probes, self.vectors)
        rows, columns = np.nonzero(same)
        if self.predicted is None:
            return ProbeScores(scores, adjusted, adjusted[rows, columns], rows)

        pairs = [self._with_predicted(probes[[row]], column) for row, column in zip(rows, columns, strict=True)]
        plain, genuine = np.concatenate(pairs, axis=1)
        # Searches and accuracies need one reference for each person, so the predicted photos take turns.
        turns = (np.arange(len(rows)), columns % plain.shape[1])
        scores[rows, columns], adjusted[rows, columns] = plain[turns], genuine[turns]
        return ProbeScores(scores, adjusted, genuine.ravel(), np.repeat(rows, plain.shape[1]))

    def _with_predicted(self, probe: np.ndarray, reference: np.integer) -> np.ndarray:
        """Return the plain and the adjusted scores (2, 1, K) of one probe (1, D) with a person's predicted photos."""
        assert self.predicted is not None
        scores = score_matrix(probe, self.predicted[reference])
        return np.stack([scores, self.model.adjusted(scores, probe, self.predicted[reference])])

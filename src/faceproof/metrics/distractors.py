"""MegaFace's protocol: each photo of a person is enrolled in turn among the distractors, and the others are probes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faceproof.metrics.identification import MAX_RANK
from faceproof.metrics.labels import rows_by_label
from faceproof.metrics.pair_scores import score_matrix
from faceproof.metrics.verification import ErrorCurve, error_curve

_BLOCK_SCORES = 2**23
_TAIL = 1_000_000  # This many of the highest impostor scores are kept, which covers rates up to 2.8e-4 on MegaFace.


@dataclass(frozen=True, eq=False)
class DistractorSearch:
    """The outcome of `search_distractors`.

    Attributes:
        trials: The row of the probe and the row of its enrolled mate (T, 2) in each trial.
        ranks: For each number of distractors, the mate's rank (T,). A rank beyond `MAX_RANK` is infinite.
        curve: The error curve of the mated pairs against the pairs of a probe and a distractor.
        curve_is_whole: False if the curve ends early, because only the highest impostor scores were kept.
    """

    trials: np.ndarray
    ranks: dict[int, np.ndarray]
    curve: ErrorCurve
    curve_is_whole: bool


def search_distractors(
    probes: np.ndarray, people: np.ndarray, distractors: np.ndarray, sizes: Sequence[int]
) -> DistractorSearch:
    """Rank the mates of probes (P, D), whose people are (P,), among the first `size` distractors (N, D).

    `sizes` must rise. The distractors are read once, a block at a time. A zero vector matches nothing.
    """
    trials, mate_scores = _mated_trials(probes, people)
    top = np.full((len(probes), MAX_RANK), -np.inf, np.float32)  # each probe's best scores, the lowest first
    impostors = _HighestScores()
    ranks = {}
    block_rows = max(1, _BLOCK_SCORES // len(probes))
    searched = 0
    for size in sizes:
        for start in range(searched, size, block_rows):
            searched = min(start + block_rows, size)
            scores = score_matrix(probes, distractors[start:searched])
            best = scores.max(axis=1)
            rows = np.flatnonzero(best > top[:, 0])
            top[rows] = np.partition(np.hstack([top[rows], scores[rows]]), -MAX_RANK, axis=1)[:, -MAX_RANK:]
            impostors.add(scores[best > impostors.floor])
        ahead = (top[trials[:, 0]] >= mate_scores[:, None]).sum(axis=1)
        ranks[size] = np.where(ahead < MAX_RANK, ahead + 1.0, np.inf)

    genuine = mate_scores[trials[:, 0] < trials[:, 1]]
    scores = np.concatenate([genuine, *impostors.parts])
    curve = error_curve(scores, np.arange(len(scores)) < len(genuine))
    known = curve.thresholds > impostors.floor
    points = (curve.thresholds[known], curve.false_matches[known], curve.false_non_matches[known])
    curve = ErrorCurve(*points, impostors=len(probes) * searched, genuines=curve.genuines)
    return DistractorSearch(trials, ranks, curve, curve_is_whole=impostors.floor == -np.inf)


def _mated_trials(probes: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every ordered pair (T, 2) of two photos of one person, and its score."""
    pairs, scores = [], []
    for rows in rows_by_label(people):
        first, second = np.nonzero(~np.eye(len(rows), dtype=bool))
        pairs.append(np.column_stack([rows[first], rows[second]]))
        scores.append((probes[rows] @ probes[rows].T)[first, second])
    trials = np.concatenate(pairs)
    has_face = np.asarray(probes.any(axis=1))
    return trials, np.where(has_face[trials].all(axis=1), np.concatenate(scores), -np.inf)


class _HighestScores:
    """Keeps every score above a floor, and raises the floor whenever too many have gathered."""

    def __init__(self) -> None:
        self.floor = -np.inf
        self.parts: list[np.ndarray] = []

    def add(self, scores: np.ndarray) -> None:
        self.parts.append(scores[scores > self.floor])
        if sum(map(len, self.parts)) > 2 * _TAIL:
            kept = np.partition(np.concatenate(self.parts), -_TAIL - 1)[-_TAIL - 1 :]
            self.floor = float(kept[0])
            self.parts = [kept[kept > self.floor]]

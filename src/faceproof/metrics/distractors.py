"""MegaFace's protocol: each photo of a person is enrolled in turn beside the distractors, and sought by the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from faceproof.metrics.identification import MAX_RANK
from faceproof.metrics.labels import rows_by_label
from faceproof.metrics.pair_scores import score_matrix
from faceproof.metrics.verification import ErrorCurve, error_curve

_BLOCK_SCORES = 2**23
_TAIL = 1_000_000  # the highest impostor scores that are kept: at MegaFace's size, a rate of up to 2.8e-4


@dataclass(frozen=True, eq=False)
class DistractorSearch:
    trials: np.ndarray  # (T, 2): rows of the probe and of its enrolled mate
    ranks: dict[int, np.ndarray]  # by number of distractors; all ranks beyond MAX_RANK are infinite
    curve: ErrorCurve  # mates against probe-distractor pairs
    curve_is_whole: bool  # else it ends where the kept impostor scores do


def search_distractors(
    probes: np.ndarray, people: np.ndarray, distractors: np.ndarray, sizes: Sequence[int]
) -> DistractorSearch:
    """One pass over the first `sizes[-1]` distractors (N, D), in flat memory. A zero vector matches nothing."""
    found = np.asarray(probes.any(axis=1))
    trials, mates = [], []
    for rows in rows_by_label(people):
        first, second = np.nonzero(~np.eye(len(rows), dtype=bool))
        trials.append(np.column_stack([rows[first], rows[second]]))
        mates.append((probes[rows] @ probes[rows].T)[first, second])
    pairs = np.concatenate(trials)
    mate = np.where(found[pairs].all(axis=1), np.concatenate(mates), -np.inf)

    top = np.full((len(probes), MAX_RANK), -np.inf, np.float32)  # each probe's best scores, the lowest first
    tail, ranks, start = _Tail(), {}, 0
    step = max(1, _BLOCK_SCORES // len(probes))
    for size in sizes:
        while start < size:
            block, start = distractors[start : min(start + step, size)], min(start + step, size)
            scores = score_matrix(probes, block)
            best = scores.max(axis=1)
            rows = np.flatnonzero(best > top[:, 0])
            top[rows] = np.partition(np.hstack([top[rows], scores[rows]]), -MAX_RANK, axis=1)[:, -MAX_RANK:]
            tail.add(scores[best > tail.floor])
        ahead = (top[pairs[:, 0]] >= mate[:, None]).sum(axis=1)
        ranks[size] = np.where(ahead < MAX_RANK, ahead + 1.0, np.inf)

    genuine = mate[pairs[:, 0] < pairs[:, 1]]
    scores = np.concatenate([genuine, *tail.parts])
    curve = error_curve(scores, np.arange(len(scores)) < len(genuine))
    known = curve.thresholds > tail.floor
    counts = {name: getattr(curve, name)[known] for name in ("thresholds", "false_matches", "false_non_matches")}
    return DistractorSearch(
        pairs, ranks, replace(curve, impostors=len(probes) * start, **counts), tail.floor == -np.inf
    )


class _Tail:
    """Every score above a floor, which rises whenever too many have gathered."""

    def __init__(self) -> None:
        self.floor = -np.inf
        self.parts: list[np.ndarray] = []

    def add(self, scores: np.ndarray) -> None:
        self.parts.append(scores[scores > self.floor])
        if sum(map(len, self.parts)) > 2 * _TAIL:
            kept = np.partition(np.concatenate(self.parts), -_TAIL - 1)[-_TAIL - 1 :]
            self.floor = float(kept[0])
            self.parts = [kept[kept > self.floor]]

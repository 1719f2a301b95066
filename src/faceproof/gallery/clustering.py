"""Sort embeddings into people, in memory that is linear in their number.

The method is average linkage on a graph of nearest neighbours. The threshold follows from the calibration and the
number of people, as a gallery's does, and is raised for faces that lie close to many strangers. Most false links join
two lone faces, so small groups need more similarity, if the calibration shows that the model can spare it.
"""

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from faceproof.parallel.progress import progress
from faceproof.runtime.calibration import MAX_EXTRAPOLATION, Calibration

_NEIGHBOURS = 16
_BLOCK_SCORES = 2**22
_FALSE_LINKS = 1.0  # This many strangers may pass the threshold for each person.
# Between two lone faces, only this many may, unless the calibration then rejects more genuine pairs than this share.
_LONE_FALSE_LINKS, _SPARED_FNMR = 0.01, 0.05
_HIGHEST_FMR = 2e-4
# The score of the stranger at this rank, as a share of all people, says how crowded a face's surroundings are.
_CROWD_SHARE, _MIN_CROWD_RANK = 0.003, 10
_MANY_PEOPLE = 1000  # With fewer, that rank may well hold the person's own faces.

Appearance = tuple[int, list[list[float]]]  # The number of a face's file, and the start and end of each time in it.
_Link = tuple[float, int, int]  # The negated score, so that the best link sorts first, and the two faces.
# The score that a merge needs, from the number of groups that are left and the pairs of faces between the two groups.
_Threshold = Callable[[int, float], float]


@dataclass(frozen=True, eq=False)
class Faces:
    means: np.ndarray  # (N, D): unit vectors times their coherence.
    is_good: np.ndarray  # (N,): whether a face may link others. A poor one only joins a finished group.
    appearances: list[Appearance]  # Faces that appear together are never one person.


def cluster(faces: Faces, calibration: Calibration | None, threshold: float | None = None) -> np.ndarray:
    """Return a person's number for each face, with 0 for the largest group. A given `threshold` is never adjusted."""
    no_offsets = np.zeros(len(faces.means))
    if threshold is not None:
        return _Linkage(faces, no_offsets).run(lambda people, pairs: threshold)
    assert calibration is not None
    spared = [fmr for fmr, fnmr in zip(calibration.fmr, calibration.fnmr, strict=False) if fnmr <= _SPARED_FNMR]

    @cache
    def threshold_for(people: int, pairs: float) -> float:
        lone_rate = max(_LONE_FALSE_LINKS / people, min(spared, default=1))
        rate = min(lone_rate * pairs, _FALSE_LINKS / people, _HIGHEST_FMR)
        return calibration.threshold_at(max(rate, calibration.fmr[-1] / MAX_EXTRAPOLATION))

    first_pass = _Linkage(faces, no_offsets).run(threshold_for)
    return _Linkage(faces, _crowding(faces, first_pass, calibration)).run(threshold_for)


def _crowding(faces: Faces, people: np.ndarray, calibration: Calibration) -> np.ndarray:
    """Measure how much nearer each face is to its nearest strangers than the calibration expects."""
    good = np.flatnonzero(faces.is_good)
    cohort = faces.means[good[np.unique(people[good], return_index=True)[1]]]
    rank = max(_MIN_CROWD_RANK, round(_CROWD_SHARE * len(cohort)))
    if len(cohort) < 10 * rank:
        return np.zeros(len(people))
    blocks = _score_blocks(faces.means, cohort)
    at_rank = np.concatenate([np.partition(scores, -rank - 1)[:, -rank - 1].copy() for _, scores in blocks])
    return (at_rank - calibration.threshold_at(rank / len(cohort))) * min(1, len(cohort) / _MANY_PEOPLE)


class _Linkage:
    """Groups of faces as a union-find forest, whose roots hold each group's mean vector and mean penalty.

    The mean score of two groups is the dot product of their means, less both penalties. A face's penalty is half of
    its offset.
    """

    def __init__(self, faces: Faces, offsets: np.ndarray) -> None:
        self._is_good = faces.is_good
        self._means = faces.means.astype(np.float32)
        self._penalties = (offsets / 2).astype(np.float32)
        self._sizes = np.ones(len(offsets))
        self._parents = np.arange(len(offsets))
        self._spans_by_file = [{file: list(spans)} for file, spans in faces.appearances]

    def run(self, threshold_for: _Threshold) -> np.ndarray:
        """Merge groups until none is close enough."""
        faces = np.arange(len(self._parents))
        while len(roots := faces[(self._parents == faces) & self._is_good]):
            needed = partial(threshold_for, len(roots))
            lowest = needed(math.inf)
            if not self._merge(self._links(roots, roots, lowest), needed):
                self._attach(self._links(faces[~self._is_good], roots, lowest), needed)
                break
        _, firsts, people, sizes = np.unique(
            list(map(self._root, range(len(faces)))), return_index=True, return_inverse=True, return_counts=True
        )
        is_lone_poor_face = ~self._is_good[firsts] & (sizes == 1)
        return np.lexsort((firsts, is_lone_poor_face, -sizes)).argsort()[people]

    def _links(self, queries: np.ndarray, candidates: np.ndarray, threshold: float) -> list[_Link]:
        """Link each query to its nearest candidates above the threshold. The best link comes first."""
        links = []
        for start, scores in _score_blocks(self._means[queries], self._means[candidates]):
            block = queries[start : start + len(scores)]
            scores -= self._penalties[candidates]
            scores -= self._penalties[block, None]
            for row in np.flatnonzero(scores.max(axis=1) >= threshold):
                near = np.flatnonzero(scores[row] >= threshold)
                near = near[np.argsort(-scores[row, near])[: _NEIGHBOURS + 1]]
                links += [(-float(scores[row, column]), int(block[row]), int(candidates[column])) for column in near]
        return sorted(links)

    def _merge(self, links: list[_Link], needed: Callable[[float], float]) -> bool:
        """Merge groups along the links, the best first. Return whether any were merged."""
        has_merged = False
        while links:
            _, *ends = heapq.heappop(links)
            larger, smaller = sorted(map(self._root, ends), key=lambda root: -self._sizes[root])
            score = float(
                self._means[larger] @ self._means[smaller] - self._penalties[larger] - self._penalties[smaller]
            )
            if larger == smaller or score < needed(self._sizes[larger] * self._sizes[smaller]):
                continue
            if links and score < -links[0][0] - 1e-6:  # The groups have grown, and another link is better by now.
                heapq.heappush(links, (-score, larger, smaller))
            elif self._join(larger, smaller):
                self._sizes[larger] += self._sizes[smaller]
                for means in (self._means, self._penalties):
                    means[larger] += (means[smaller] - means[larger]) * (self._sizes[smaller] / self._sizes[larger])
                has_merged = True
        return has_merged

    def _attach(self, links: list[_Link], needed: Callable[[float], float]) -> None:
        """Let each poor face join its best group, whose mean it does not change."""
        for negated_score, face, group in links:
            if self._parents[face] == face and -negated_score >= np.float32(needed(self._sizes[group])):
                self._join(group, face)

    def _join(self, root: int, other: int) -> bool:
        """Put the group `other` under `root`, unless the two appear together. Return whether it was done."""
        root_spans, other_spans = self._spans_by_file[root], self._spans_by_file[other]
        for file, spans in other_spans.items():
            if any(
                start <= until and since <= end for start, end in spans for since, until in root_spans.get(file, ())
            ):
                return False
        for file, spans in other_spans.items():
            root_spans.setdefault(file, []).extend(spans)
        self._parents[other] = root
        self._spans_by_file[other] = {}
        return True

    def _root(self, face: int) -> int:
        while self._parents[face] != face:
            face = self._parents[face]
        return int(face)


def _score_blocks(queries: np.ndarray, candidates: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the matrix of scores in blocks of rows, each with the index of its first row."""
    rows = max(1, _BLOCK_SCORES // len(candidates))
    starts = range(0, len(queries), rows)
    for start in progress(starts, "Grouping", total=len(starts), unit="block"):
        yield start, queries[start : start + rows] @ candidates.T

"""Sort embeddings into people, in memory that is linear in their number.

The method is average linkage on a graph of nearest neighbours. Groups are compared by their normalised score, which
gives each pair its own threshold, or else by their similarity. The score that they need follows from the calibration
and the number of people, as a gallery's does, and is raised for faces that lie close to many strangers of the
collection. Most false links join two lone faces, so small groups need more, if the model can spare it.
"""

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from faceproof.parallel.progress import progress
from faceproof.recognition.decisions import HIGHEST_THRESHOLD
from faceproof.runtime.calibration import MAX_EXTRAPOLATION, Calibration
from faceproof.runtime.normalisation import FaceStatistics, Mixture

_NEIGHBOURS = 16
_BLOCK_SCORES = 2**22
_NORMALISED_BLOCK_SCORES = 2**20  # Normalising needs several arrays of this size at once.
_FALSE_LINKS = 1.0  # This many strangers may pass the threshold for each person.
# Between two lone faces, only this many may, unless the calibration then rejects more genuine pairs than this share.
_LONE_FALSE_LINKS, _SPARED_FNMR = 0.01, 0.05
_HIGHEST_FMR = 2e-4
_MAX_RATE_FACTOR = 30
_COPY_SCORE = 1e4  # However poor a face is, it joins a copy of itself.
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


def cluster(
    faces: Faces, calibration: Calibration | None, threshold: float | None = None, *, flat: bool = False
) -> np.ndarray:
    """Return a person's number for each face, with 0 for the largest group.

    A given `threshold` is never adjusted. With `flat`, the calibration's normalisation is not used.
    """
    if threshold is not None:
        return _Linkage(faces).run(lambda people, pairs: threshold)
    assert calibration is not None
    spared = [fmr for fmr, fnmr in zip(calibration.fmr, calibration.fnmr, strict=False) if fnmr <= _SPARED_FNMR]

    def rate_for(people: int, pairs: float) -> float:
        lone_rate = max(_LONE_FALSE_LINKS / people, min(spared, default=1))
        rate = min(lone_rate * pairs, _FALSE_LINKS / people, _HIGHEST_FMR)
        return max(rate, calibration.fmr[-1] / MAX_EXTRAPOLATION)

    threshold_for = cache(lambda people, pairs: calibration.threshold_at(rate_for(people, pairs)))
    first_pass = _Linkage(faces).run(threshold_for)  # This only picks one face of each person, so it may be rough.
    mixture = None
    if calibration.normalisation and not flat:
        mixture, factor = calibration.normalisation.mixture, _rate_factor(calibration)
        threshold_for = cache(lambda people, pairs: calibration.score_at(factor * rate_for(people, pairs)))
    linkage = _Linkage(faces, mixture)
    linkage.penalise_crowding(first_pass, calibration)
    return linkage.run(threshold_for)


def _rate_factor(calibration: Calibration) -> float:
    """Return how many times higher a normalised score's rate is than that of a flat threshold that rejects as many.

    A normalised score's rate holds among look-alikes, and fewer of all strangers reach it. At the same rate, it would
    split more people.
    """
    assert calibration.normalisation
    if not (calibration.fnmr and calibration.normalisation.fnmr):
        return 1
    strictness = -np.log(calibration.fmr)
    flat = min(-math.log(_HIGHEST_FMR), strictness[-1])
    normalised = np.interp(np.interp(flat, strictness, calibration.fnmr), calibration.normalisation.fnmr, strictness)
    return min(max(math.exp(flat - normalised), 1), _MAX_RATE_FACTOR)


class _Linkage:
    """Groups of faces as a union-find forest, whose roots hold the mean vector, penalty and statistics of their faces.

    The score of two groups is the dot product of their means, normalised if there is a mixture, less both penalties.
    The statistics are not those of the mean vector: they would lower a group's threshold as it grows, until large
    groups of look-alikes merge.
    """

    def __init__(self, faces: Faces, mixture: Mixture | None = None) -> None:
        self._is_good = faces.is_good
        self._means = faces.means.astype(np.float32)
        self._statistics = mixture.statistics(self._means) if mixture else None
        self._penalties = np.zeros(len(self._means), np.float32)
        self._sizes = np.ones(len(self._means))
        self._parents = np.arange(len(self._means))
        self._spans_by_file = [{file: list(spans)} for file, spans in faces.appearances]

    def penalise_crowding(self, people: np.ndarray, calibration: Calibration) -> None:
        """Give each face half of the score by which its nearest strangers are nearer than expected."""
        good = np.flatnonzero(self._is_good)
        cohort = good[np.unique(people[good], return_index=True)[1]]
        rank = max(_MIN_CROWD_RANK, round(_CROWD_SHARE * len(cohort)))
        if len(cohort) < 10 * rank:
            return
        blocks = self._score_blocks(np.arange(len(people)), cohort)
        at_rank = np.concatenate([np.partition(scores, -rank - 1)[:, -rank - 1].copy() for _, scores in blocks])
        # The calibration's normalised scores are those of look-alikes, so they do not say what to expect of everyone.
        expected = np.median(at_rank[cohort]) if self._statistics else calibration.threshold_at(rank / len(cohort))
        self._penalties[:] = (at_rank - expected) * min(1, len(cohort) / _MANY_PEOPLE) / 2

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
        for block, scores in self._score_blocks(queries, candidates):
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
            if larger == smaller:
                continue
            score = self._score(larger, smaller)
            if score < needed(self._sizes[larger] * self._sizes[smaller]):
                continue
            if links and score < -links[0][0] - 1e-6:  # The groups have grown, and another link is better by now.
                heapq.heappush(links, (-score, larger, smaller))
            elif self._join(larger, smaller):
                self._sizes[larger] += self._sizes[smaller]
                statistics = vars(self._statistics).values() if self._statistics else ()
                for means in (self._means, self._penalties, *statistics):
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

    def _score(self, first: int, second: int) -> float:
        score = self._means[first] @ self._means[second]
        if statistics := self._statistics:
            score = _normalised(score, statistics[first : first + 1], statistics[second : second + 1])[0, 0]
        return float(score - self._penalties[first] - self._penalties[second])

    def _score_blocks(self, queries: np.ndarray, candidates: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of the queries, each with its scores against all candidates, before any penalty."""
        means, statistics = self._means[candidates], self._statistics and self._statistics[candidates]
        rows = max(1, (_NORMALISED_BLOCK_SCORES if statistics else _BLOCK_SCORES) // len(candidates))
        starts = range(0, len(queries), rows)
        for start in progress(starts, "Grouping", total=len(starts), unit="block"):
            block = queries[start : start + rows]
            scores = self._means[block] @ means.T
            if self._statistics and statistics:
                scores = _normalised(scores, self._statistics[block], statistics)
            yield block, scores


def _normalised(products: np.ndarray, first: FaceStatistics, second: FaceStatistics) -> np.ndarray:
    mean, deviation = first.expected(second)
    return np.where(products >= HIGHEST_THRESHOLD, _COPY_SCORE, (products - mean) / deviation)

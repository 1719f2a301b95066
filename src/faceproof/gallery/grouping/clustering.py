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

from faceproof.gallery.neighbours import nearest_neighbours
from faceproof.parallel.progress import progress
from faceproof.recognition.decisions import HIGHEST_THRESHOLD
from faceproof.runtime.calibration import MAX_EXTRAPOLATION, Calibration
from faceproof.runtime.normalisation import FaceStatistics, Mixture

_NEIGHBOURS = 32  # A group is scored against this many of the most similar,
_LINKS = 16  # and is linked to this many of those.
# A link waits for a better one only if that is better by this share of its own lead over the threshold. Far above the
# threshold the order hardly matters, and keeping it exactly would score a large group's links again and again.
_ORDER_SLACK = 0.5
_BLOCK_SCORES = 2**20
_BLOCK_ROWS = 4096
_SAMPLED_FACES, _MAX_COHORT = 20_000, 6000  # The strangers that show how crowded a face is come from a sample.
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
_LINK = np.dtype([("negated_score", "f4"), ("first", "i4"), ("second", "i4")])  # The best link sorts first.
# The score that a merge needs, from the number of groups that are left and the pairs of faces between the two groups.
_Threshold = Callable[[int, float], float]


@dataclass(frozen=True, eq=False)
class Faces:
    means: np.ndarray  # (N, D): unit vectors times their coherence.
    is_good: np.ndarray  # (N,): whether a face may link others. A poor one only joins a finished group.
    appearances: list[Appearance]  # Faces that appear together are never one person.
    labels: np.ndarray | None = None  # (N,): faces with different labels are never one person. -1 is no label.

    def sample(self, rows: np.ndarray) -> "Faces":
        return Faces(self.means[rows], self.is_good[rows], [self.appearances[row] for row in rows])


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
    cohort = _one_face_each(faces, threshold_for)
    mixture = None
    if calibration.normalisation and not flat:
        mixture, factor = calibration.normalisation.mixture, _rate_factor(calibration)
        threshold_for = cache(lambda people, pairs: calibration.score_at(factor * rate_for(people, pairs)))
    linkage = _Linkage(faces, mixture)
    linkage.penalise_crowding(cohort, calibration)
    return linkage.run(threshold_for)


def _one_face_each(faces: Faces, threshold_for: _Threshold) -> np.ndarray:
    """Return the rows of good faces of different people. A rough grouping is enough for that."""
    random = np.random.default_rng(0)
    rows = np.sort(random.permutation(np.flatnonzero(faces.is_good))[:_SAMPLED_FACES])
    people = _Linkage(faces.sample(rows)).run(threshold_for)
    return random.permutation(rows[np.unique(people, return_index=True)[1]])[:_MAX_COHORT]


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
        self._statistics = _statistics(mixture, self._means) if mixture else None
        self._penalties = np.zeros(len(self._means), np.float32)
        self._sizes: np.ndarray = np.ones(len(self._means))
        self._parents = list(range(len(self._means)))
        self._labels = np.full(len(self._means), -1) if faces.labels is None else faces.labels.copy()
        self._spans_by_file = [{file: list(spans)} for file, spans in faces.appearances]

    def penalise_crowding(self, cohort: np.ndarray, calibration: Calibration) -> None:
        """Give each face half of the score by which its nearest strangers in the cohort are nearer than expected."""
        rank = max(_MIN_CROWD_RANK, round(_CROWD_SHARE * len(cohort)))
        if len(cohort) < 10 * rank:
            return
        blocks = self._scores_against(cohort)
        at_rank = np.concatenate([np.partition(scores, -rank - 1)[:, -rank - 1].copy() for scores in blocks])
        # The calibration's normalised scores are those of look-alikes, so they do not say what to expect of everyone.
        expected = np.median(at_rank[cohort]) if self._statistics else calibration.threshold_at(rank / len(cohort))
        self._penalties[:] = (at_rank - expected) * min(1, len(cohort) / _MANY_PEOPLE) / 2

    def run(self, threshold_for: _Threshold) -> np.ndarray:
        """Merge groups until none is close enough."""
        faces: np.ndarray = np.arange(len(self._parents))
        roots: np.ndarray = faces[self._is_good]
        changed = roots
        while len(roots):
            needed = partial(threshold_for, len(roots))
            lowest, sizes = needed(math.inf), self._sizes.copy()
            if not len(changed):
                self._attach(self._links(faces[~self._is_good], roots, lowest), needed)
                break
            self._merge(self._links(changed, roots, lowest, is_mutual=True), needed)
            roots = roots[np.array(self._parents)[roots] == roots]
            # The threshold falls as groups merge, so a small job compares all groups again. To save time, a large
            # job compares only those that have grown.
            is_small_job = len(roots) <= _SAMPLED_FACES and (self._sizes != sizes).any()
            changed = roots if is_small_job else roots[self._sizes[roots] != sizes[roots]]
        _, firsts, people, sizes = np.unique(
            list(map(self._root, range(len(faces)))), return_index=True, return_inverse=True, return_counts=True
        )
        is_lone_poor_face = ~self._is_good[firsts] & (sizes == 1)
        return np.lexsort((firsts, is_lone_poor_face, -sizes)).argsort()[people]

    def _links(
        self, queries: np.ndarray, candidates: np.ndarray, threshold: float, *, is_mutual: bool = False
    ) -> Iterator[tuple[float, int, int]]:
        """Link each query to its nearest candidates above the threshold. The best link comes first.

        With `is_mutual`, a link has no direction, and is given only once.
        """
        blocks = [np.empty(0, _LINK)]
        for rows, nearest in nearest_neighbours(self._means, queries, candidates, _NEIGHBOURS):
            first, second = rows.repeat(nearest.shape[1]), nearest.ravel()
            scores = np.where(first == second, -np.inf, self._scores(first, second))
            best = (
                np.argsort(-scores.reshape(nearest.shape))[:, :_LINKS]
                + np.arange(len(rows))[:, None] * nearest.shape[1]
            )
            kept = best[scores[best] >= threshold]
            ends = np.sort([first[kept], second[kept]], axis=0) if is_mutual else (first[kept], second[kept])
            blocks.append(np.rec.fromarrays([-scores[kept], *ends], _LINK))
        links = np.concatenate(blocks)
        links = links[np.unique(links["first"].astype(np.int64) << 32 | links["second"], return_index=True)[1]]
        links = links[np.argsort(links["negated_score"], kind="stable")]
        for start in progress(range(0, len(links), _BLOCK_ROWS), "Grouping", unit="block"):
            yield from links[start : start + _BLOCK_ROWS].tolist()

    def _merge(self, links: Iterator[tuple[float, int, int]], needed: Callable[[float], float]) -> None:
        """Merge groups along the links, the best first."""
        # A link whose groups have grown may be worse than the next one by now. It then waits here.
        delayed: list[tuple[float, int, int]] = []
        # These pairs of groups, at these sizes, have been delayed or refused. Further links between them add nothing.
        judged: set[tuple[int, int, float]] = set()
        upcoming = next(links, None)
        while upcoming or delayed:
            is_delayed = upcoming is None or bool(delayed and delayed[0] < upcoming)
            if upcoming is None or is_delayed:
                _, first, second = heapq.heappop(delayed)
            else:
                (_, first, second), upcoming = upcoming, next(links, None)
            larger, smaller = self._root(first), self._root(second)
            if larger == smaller:
                continue
            if (self._sizes[larger], larger) < (self._sizes[smaller], smaller):
                larger, smaller = smaller, larger
            pairs = float(self._sizes[larger] * self._sizes[smaller])
            is_own_turn = is_delayed and (first, second) == (larger, smaller)
            if (larger, smaller, pairs) in judged and not is_own_turn:
                continue
            if len(judged) > len(self._parents):
                judged.clear()
            judged.add((larger, smaller, pairs))
            score = self._score(larger, smaller)
            if score < needed(pairs):
                continue
            next_best = -min(upcoming[0] if upcoming else math.inf, delayed[0][0] if delayed else math.inf)
            if score < next_best - _ORDER_SLACK * (score - needed(math.inf)) - 1e-6:
                heapq.heappush(delayed, (-score, larger, smaller))
            elif self._join(larger, smaller):
                self._sizes[larger] += self._sizes[smaller]
                statistics = vars(self._statistics).values() if self._statistics else ()
                for means in (self._means, self._penalties, *statistics):
                    means[larger] += (means[smaller] - means[larger]) * (self._sizes[smaller] / self._sizes[larger])

    def _attach(self, links: Iterator[tuple[float, int, int]], needed: Callable[[float], float]) -> None:
        """Let each poor face join its best group, whose mean it does not change."""
        for negated_score, face, group in links:
            if self._parents[face] == face and -negated_score >= np.float32(needed(self._sizes[group])):
                self._join(group, face)

    def _join(self, root: int, other: int) -> bool:
        """Put the group `other` under `root`, unless the two must stay apart. Return whether it was done."""
        if min(self._labels[root], self._labels[other]) >= 0 and self._labels[root] != self._labels[other]:
            return False
        root_spans, other_spans = self._spans_by_file[root], self._spans_by_file[other]
        for file, spans in other_spans.items():
            if any(
                start <= until and since <= end for start, end in spans for since, until in root_spans.get(file, ())
            ):
                return False
        for file, spans in other_spans.items():
            root_spans.setdefault(file, []).extend(spans)
        self._parents[other] = root
        self._labels[root] = max(self._labels[root], self._labels[other])
        self._spans_by_file[other] = {}
        return True

    def _root(self, face: int) -> int:
        while self._parents[face] != face:
            face = self._parents[face]
        return face

    def _score(self, first: int, second: int) -> float:
        return float(self._scores(slice(first, first + 1), slice(second, second + 1))[0])

    def _scores(self, first: np.ndarray | slice, second: np.ndarray | slice) -> np.ndarray:
        """Return the score of each pair of groups."""
        scores = np.einsum("ij,ij->i", self._means[first], self._means[second])
        if statistics := self._statistics:
            scores = _normalised(scores, *statistics[first].expected(statistics[second], paired=True))
        return scores - self._penalties[first] - self._penalties[second]

    def _scores_against(self, cohort: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the scores of all faces against those of the cohort, a block of faces at a time, before any penalty."""
        means, statistics = self._means[cohort], self._statistics and self._statistics[cohort]
        rows = max(1, _BLOCK_SCORES // len(cohort))
        for start in progress(range(0, len(self._means), rows), "Comparing", unit="block"):
            block = slice(start, start + rows)
            scores = self._means[block] @ means.T
            if self._statistics and statistics:
                scores = _normalised(scores, *self._statistics[block].expected(statistics))
            yield scores


def _statistics(mixture: Mixture, means: np.ndarray) -> FaceStatistics:
    """Describe the faces block by block, as that needs many times the memory of its result."""
    blocks = [mixture.statistics(means[start : start + _BLOCK_ROWS]) for start in range(0, len(means), _BLOCK_ROWS)]
    return FaceStatistics(*map(np.concatenate, zip(*(vars(block).values() for block in blocks), strict=True)))


def _normalised(products: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    return np.where(products >= HIGHEST_THRESHOLD, _COPY_SCORE, (products - mean) / deviation)

"""Sort embeddings into people, in memory that is linear in their number.

Average linkage on a graph of nearest neighbours. The threshold follows from the calibration and the number of people,
as a gallery's does, and is raised for faces that lie close to many strangers.
"""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from faceproof.parallel.progress import progress
from faceproof.runtime.calibration import MAX_EXTRAPOLATION, Calibration

_NEIGHBOURS = 16
_BLOCK_SCORES = 2**22
_FALSE_LINKS = 1.0  # strangers that may pass the threshold, for each person
_HIGHEST_FMR = 2e-4
_CROWD, _LEAST_CROWD = 0.003, 10  # the rank of the stranger that says how crowded a face's surroundings are
_MANY_PEOPLE = 1000  # with fewer, that rank may well hold the person's own faces

Appearance = tuple[int, list[list[float]]]  # the file, and the start and end of each time in it


@dataclass(frozen=True, eq=False)
class Faces:
    means: np.ndarray  # (N, D): unit vectors, times their coherence
    is_good: np.ndarray
    appearances: list[Appearance]


def cluster(faces: Faces, calibration: Calibration | None, threshold: float | None = None) -> np.ndarray:
    """A person's number for each face, the largest group first. A `threshold` is used as it is."""
    if threshold is not None or calibration is None:
        assert threshold is not None
        return _Groups(faces, np.zeros(len(faces.means))).settled(lambda _: threshold)

    def needed(people: int) -> float:
        rate = min(_FALSE_LINKS / people, _HIGHEST_FMR)
        return calibration.threshold_at(max(rate, calibration.fmr[-1] / MAX_EXTRAPOLATION))

    rough = _Groups(faces, np.zeros(len(faces.means))).settled(needed)
    return _Groups(faces, _crowding(faces, rough, calibration)).settled(needed)


def _crowding(faces: Faces, people: np.ndarray, calibration: Calibration) -> np.ndarray:
    """How much nearer each face is to its nearest strangers than the calibration expects."""
    good = np.flatnonzero(faces.is_good)
    cohort = faces.means[good[np.unique(people[good], return_index=True)[1]]]
    rank = max(_LEAST_CROWD, round(_CROWD * len(cohort)))
    if len(cohort) < 10 * rank:
        return np.zeros(len(people))
    seen = np.concatenate(
        [np.partition(one, -rank - 1)[:, -rank - 1].copy() for _, one in _blocks(faces.means, cohort)]
    )
    return (seen - calibration.threshold_at(rank / len(cohort))) * min(1, len(cohort) / _MANY_PEOPLE)


class _Groups:
    """The mean score of two groups is the dot product of their means, less half of each one's mean offset."""

    def __init__(self, faces: Faces, offsets: np.ndarray) -> None:
        self._is_good = faces.is_good
        self._means = np.c_[faces.means, offsets / 2].astype(np.float32)
        self._sizes, self._parents = np.ones(len(offsets)), np.arange(len(offsets))
        self._seen = [{file: list(spans)} for file, spans in faces.appearances]

    def settled(self, needed: Callable[[int], float]) -> np.ndarray:
        everyone = np.arange(len(self._parents))
        while len(roots := everyone[(self._parents == everyone) & self._is_good]):
            threshold = needed(len(roots))
            if not self._merge(self._links(roots, roots, threshold), threshold):
                self._attach(self._links(everyone[~self._is_good], roots, threshold))
                break
        _, firsts, people, sizes = np.unique(
            list(map(self._root, range(len(everyone)))), return_index=True, return_inverse=True, return_counts=True
        )
        return np.lexsort((firsts, ~self._is_good[firsts] & (sizes == 1), -sizes)).argsort()[people]

    def _links(self, these: np.ndarray, those: np.ndarray, threshold: float) -> list[tuple[float, int, int]]:
        """The nearest of `those` for each of `these`, the best first."""
        links, nearest, (ours, theirs) = [], min(_NEIGHBOURS + 1, len(those)), (self._means[these], self._means[those])
        for start, scores in _blocks(ours[:, :-1], theirs[:, :-1]):
            scores -= theirs[:, -1]
            scores -= ours[start : start + len(scores), -1:]
            for row in np.flatnonzero(scores.max(axis=1) >= threshold):
                near = np.flatnonzero(scores[row] >= threshold)
                near = near[np.argsort(-scores[row, near])[:nearest]]
                links += [(-float(scores[row, at]), int(these[start + row]), int(those[at])) for at in near]
        return sorted(links)

    def _merge(self, links: list[tuple[float, int, int]], threshold: float) -> bool:
        merged = False
        while links:
            _, *ends = heapq.heappop(links)
            a, b = sorted(map(self._root, ends), key=lambda root: -self._sizes[root])
            score = float(self._means[a, :-1] @ self._means[b, :-1] - self._means[a, -1] - self._means[b, -1])
            if a == b or score < threshold:
                continue
            if links and score < -links[0][0] - 1e-6:  # the groups have grown, and another link is now better
                heapq.heappush(links, (-score, a, b))
            elif self._join(a, b):
                self._sizes[a] += self._sizes[b]
                self._means[a] += (self._means[b] - self._means[a]) * (self._sizes[b] / self._sizes[a])
                merged = True
        return merged

    def _attach(self, links: list[tuple[float, int, int]]) -> None:
        """A poor face joins a group, and changes nothing else."""
        for _, face, group in links:
            if self._parents[face] == face:
                self._join(group, face)

    def _join(self, a: int, b: int) -> bool:
        """Unless the two are seen together."""
        ours, theirs = self._seen[a], self._seen[b]
        for file, spans in theirs.items():
            if any(start <= until and since <= end for start, end in spans for since, until in ours.get(file, ())):
                return False
        for file, spans in theirs.items():
            ours.setdefault(file, []).extend(spans)
        self._parents[b], self._seen[b] = a, {}
        return True

    def _root(self, face: int) -> int:
        while (parent := self._parents[face]) != face:
            face = parent
        return int(face)


def _blocks(these: np.ndarray, those: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    starts = range(0, len(these), rows := max(1, _BLOCK_SCORES // len(those)))
    for start in progress(starts, "Grouping", total=len(starts), unit="block"):
        yield start, these[start : start + rows] @ those.T

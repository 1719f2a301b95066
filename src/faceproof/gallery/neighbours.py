"""Find the nearest faces of many faces at once, as grouping and checking a gallery need."""

from collections.abc import Iterator

import numpy as np

from faceproof.gallery.contents import StoredFaces
from faceproof.gallery.search import nearest_people
from faceproof.parallel.progress import progress

_QUERIES_PER_BLOCK = 256
_MANY_PAIRS = 10**9
_SHORT_DIMENSIONS = 128
_SAMPLE = 20_000


def nearest_neighbours(
    vectors: np.ndarray, queries: np.ndarray, candidates: np.ndarray, count: int, *, people: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield blocks of the rows `queries` (Q,), each with the rows (Q, count) of its nearest candidates, best first.

    If the `people` of the rows are given, only each person's nearest face is listed. Every pair is compared, as an
    index of cells or a graph would miss people who have only two photos. To make that fast, a large job compares the
    vectors along their main axes only. The order is then approximate, so the caller must score what is found.
    """
    is_large = len(queries) * len(candidates) > _MANY_PAIRS and vectors.shape[1] > _SHORT_DIMENSIONS
    short = vectors @ _main_axes(vectors) if is_large else vectors
    # In a random order, few candidates beat the best so far, however the photos were sorted.
    shuffled = np.random.default_rng(0).permutation(candidates)
    labels = shuffled if people is None else people[shuffled]
    faces = StoredFaces(labels, short[shuffled], np.ones(len(shuffled), np.float32))
    starts = range(0, len(queries), _QUERIES_PER_BLOCK)
    for start in progress(starts, "Comparing", total=len(starts), unit="block"):
        block = queries[start : start + _QUERIES_PER_BLOCK]
        yield block, shuffled[np.array(nearest_people(faces, short[block], count))]


def _main_axes(vectors: np.ndarray) -> np.ndarray:
    sample = vectors[:: max(1, len(vectors) // _SAMPLE)]
    _, axes = np.linalg.eigh(sample.T @ sample)
    return np.ascontiguousarray(axes[:, -_SHORT_DIMENSIONS:], np.float32)

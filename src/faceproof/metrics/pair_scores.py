"""Dot products of listed pairs, at IJB-C's size."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from faceproof.parallel.workers import default_threads

_GATHER_LIMIT = 2**23  # numbers; below it, plain indexing is done before numba has been imported
_CACHED_BYTES = 2**18  # of first vectors, which stay in the processor's cache while the second ones pass by
_MAX_TILES = 2**20


def pair_scores(vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The score of each pair (P, 2) of rows of `vectors` (N, D); -inf where either is a zero vector."""
    vectors = np.ascontiguousarray(vectors, np.float32)
    if len(pairs) and not 0 <= pairs.min() <= pairs.max() < len(vectors):
        raise IndexError("A pair names a row that does not exist.")
    if len(pairs) * vectors.shape[1] <= _GATHER_LIMIT:
        scores = np.einsum("ij,ij->i", vectors[pairs[:, 0]], vectors[pairs[:, 1]])
    else:
        scores, threads = np.empty(len(pairs), np.float32), default_threads()
        height = max(1, _CACHED_BYTES // vectors[0].nbytes, len(vectors) // 1024)
        width = max(16, len(vectors) ** 2 // height // _MAX_TILES)
        parts = zip(np.array_split(np.ascontiguousarray(pairs), threads), np.array_split(scores, threads), strict=True)
        kernel = _compiled()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda part: kernel(vectors, *part, height, width), parts))
    if not (found := np.asarray(vectors.any(axis=1))).all():
        scores[~(found[pairs[:, 0]] & found[pairs[:, 1]])] = -np.inf
    return scores


@cache
def _compiled() -> Any:
    from faceproof.parallel.compiled import compiled

    return compiled(_score_by_tiles)


def _score_by_tiles(vectors: np.ndarray, pairs: np.ndarray, scores: np.ndarray, height: int, width: int) -> None:
    """Gathering is bound by memory. A counting sort into tiles of the score matrix lets each fetch serve many pairs."""
    columns = len(vectors) // width + 1
    ends = np.zeros((len(vectors) // height + 1) * columns + 1, np.int64)
    for index in range(len(pairs)):
        ends[pairs[index, 0] // height * columns + pairs[index, 1] // width + 1] += 1
    ends = np.cumsum(ends)
    tiled = np.empty((len(pairs), 3), np.uint32)
    for index in range(len(pairs)):
        tile = pairs[index, 0] // height * columns + pairs[index, 1] // width
        at = ends[tile]
        tiled[at, 0], tiled[at, 1], tiled[at, 2] = pairs[index, 0], pairs[index, 1], index
        ends[tile] += 1
    for at in range(len(tiled)):
        first, second, total = vectors[tiled[at, 0]], vectors[tiled[at, 1]], np.float32(0)
        for dimension in range(len(first)):
            total += first[dimension] * second[dimension]
        scores[tiled[at, 2]] = total


def score_matrix(probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """Dot products; -inf where either side has no face."""
    scores = probes @ gallery.T
    scores[~probes.any(axis=1)], scores[:, ~gallery.any(axis=1)] = -np.inf, -np.inf
    return scores

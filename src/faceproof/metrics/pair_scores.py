"""Score embeddings by their dot products, quickly enough for the 15.7 million pairs of IJB-C."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from faceproof.parallel.workers import default_threads

_GATHER_LIMIT = 2**23  # Up to this many numbers, plain indexing takes less time than importing numba.
_CACHED_BYTES = 2**18  # This many bytes of first vectors stay in the processor's cache while the second ones pass by.
_MAX_TILES = 2**20


def pair_scores(vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the score (P,) of each pair (P, 2) of rows of `vectors` (N, D), or -inf where either is a zero vector."""
    vectors = np.ascontiguousarray(vectors, np.float32)
    if len(pairs) and not 0 <= pairs.min() <= pairs.max() < len(vectors):
        raise IndexError("A pair names a row that does not exist.")
    if len(pairs) * vectors.shape[1] <= _GATHER_LIMIT:
        scores = np.einsum("ij,ij->i", vectors[pairs[:, 0]], vectors[pairs[:, 1]])
    else:
        scores = np.empty(len(pairs), np.float32)
        threads = default_threads()
        height = max(1, _CACHED_BYTES // vectors[0].nbytes, len(vectors) // 1024)
        width = max(16, len(vectors) ** 2 // height // _MAX_TILES)
        parts = zip(np.array_split(np.ascontiguousarray(pairs), threads), np.array_split(scores, threads), strict=True)
        kernel = _compiled()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda part: kernel(vectors, *part, height, width), parts))
    has_face = np.asarray(vectors.any(axis=1))
    if not has_face.all():
        scores[~(has_face[pairs[:, 0]] & has_face[pairs[:, 1]])] = -np.inf
    return scores


@cache
def _compiled() -> Any:
    from faceproof.parallel.compiled import compiled

    return compiled(_score_by_tiles)


def _score_by_tiles(vectors: np.ndarray, pairs: np.ndarray, scores: np.ndarray, height: int, width: int) -> None:
    """Score pairs tile by tile of the score matrix, so that each vector fetched from memory serves many pairs.

    The pairs are put in that order by a counting sort. A row of `tiled` holds a pair and its original position.
    """
    columns = len(vectors) // width + 1
    ends = np.zeros((len(vectors) // height + 1) * columns + 1, np.int64)
    for index in range(len(pairs)):
        ends[pairs[index, 0] // height * columns + pairs[index, 1] // width + 1] += 1
    ends = np.cumsum(ends)
    tiled = np.empty((len(pairs), 3), np.uint32)
    for index in range(len(pairs)):
        tile = pairs[index, 0] // height * columns + pairs[index, 1] // width
        slot = ends[tile]
        tiled[slot, 0], tiled[slot, 1], tiled[slot, 2] = pairs[index, 0], pairs[index, 1], index
        ends[tile] += 1
    for slot in range(len(tiled)):
        first, second, total = vectors[tiled[slot, 0]], vectors[tiled[slot, 1]], np.float32(0)
        for dimension in range(len(first)):
            total += first[dimension] * second[dimension]
        scores[tiled[slot, 2]] = total


def score_matrix(probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """Return the scores (P, G) of probes (P, D) against a gallery (G, D), with -inf where either is a zero vector."""
    scores = probes @ gallery.T
    scores[~probes.any(axis=1)] = -np.inf
    scores[:, ~gallery.any(axis=1)] = -np.inf
    return scores

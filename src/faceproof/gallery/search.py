"""Exact search for the nearest people, in blocks that stay in the processor's cache."""

import numpy as np

from faceproof.gallery.store import StoredFaces

_BLOCK_SCORES = 2**19
_QUERIES = 256


def nearest_people(faces: StoredFaces, queries: np.ndarray, top: int) -> list[np.ndarray]:
    """For each query (Q, D), the row of the best face of each of its `top` people, best first.

    Faces are ranked by similarity times their coherence, which is what the threshold applies to.
    """
    return [
        rows for start in range(0, len(queries), _QUERIES) for rows in _search(faces, queries[start:][:_QUERIES], top)
    ]


def _search(faces: StoredFaces, queries: np.ndarray, top: int) -> list[np.ndarray]:
    query, row, score = np.empty(0, int), np.empty(0, int), np.empty(0, np.float32)
    floor = np.full(len(queries), -np.inf, np.float32)  # the score of each query's last place so far
    start, size = 0, 64
    while start < len(faces.people):
        block = slice(start, start + size)
        scores = faces.embeddings[block] @ queries.T
        if faces.coherence[block].min() < 1:
            scores *= faces.coherence[block, None]
        # Few scores beat the floor, and fewer with each block, so all but the product is cheap.
        hits = np.flatnonzero(scores > floor)
        if len(hits):
            new_row, new_query = np.divmod(hits, len(queries))
            query, row, score = np.r_[query, new_query], np.r_[row, start + new_row], np.r_[score, scores.flat[hits]]
            kept, rank = _best_people(query, faces.people[row], score, top)
            query, row, score = query[kept], row[kept], score[kept]
            floor[query[rank == top - 1]] = score[rank == top - 1]
        start, size = start + size, min(2 * size, max(_BLOCK_SCORES // len(queries), top))
    return np.split(row, np.searchsorted(query, np.arange(1, len(queries))))


def _best_people(query: np.ndarray, person: np.ndarray, score: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of each query's `top` people at their best score, by query and then by rank, and those ranks."""
    order = np.lexsort((-score, query))
    _, firsts = np.unique(person[order] * _QUERIES + query[order], return_index=True)
    order = order[np.sort(firsts)]
    rank = np.arange(len(order)) - np.searchsorted(query[order], query[order])
    return order[rank < top], rank[rank < top]

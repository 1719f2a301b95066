"""Exact search for the nearest people, in blocks that stay in the processor's cache."""

import numpy as np

from faceproof.gallery.contents import StoredFaces
from faceproof.recognition.decisions import OperatingPoint
from faceproof.recognition.face_templates import FaceTemplate

_SCORES_PER_BLOCK = 2**19
_QUERIES_PER_BATCH = 256


def nearest_people(faces: StoredFaces, queries: np.ndarray, top: int) -> list[np.ndarray]:
    """For each of the unit vectors (Q, D), return the rows of its `top` people's best faces, best first.

    Faces are ranked by similarity times their coherence, which is what the threshold applies to.
    """
    starts = range(0, len(queries), _QUERIES_PER_BATCH)
    return [rows for start in starts for rows in _search(faces, queries[start : start + _QUERIES_PER_BATCH], top)]


def thresholds_of(point: OperatingPoint, faces: StoredFaces, query: FaceTemplate, rows: np.ndarray) -> np.ndarray:
    """Return the thresholds between a query and the faces in these rows. The rest of the gallery needs none."""
    stored = faces.embeddings[rows] * faces.coherence[rows, None]
    return point.thresholds(query.mean[None], stored)[0] if len(rows) else np.empty(0)


def _search(faces: StoredFaces, queries: np.ndarray, top: int) -> list[np.ndarray]:
    # Each entry has the query, the row and the score of some hits. Now and then they are reduced to the best.
    found = [(np.empty(0, int), np.empty(0, int), np.empty(0, np.float32))]
    floor = np.full(len(queries), -np.inf, np.float32)  # the score of each query's last place so far
    start, size, unsorted = 0, 64, 0
    while start < len(faces.people):
        block = slice(start, start + size)
        scores = faces.embeddings[block] @ queries.T
        if faces.coherence[block].min() < 1:
            scores *= faces.coherence[block, None]
        # Few scores beat the floor, and fewer with each block, so only the matrix product takes time.
        hits = np.flatnonzero(scores > floor)
        found.append((hits % len(queries), start + hits // len(queries), scores.ravel()[hits]))
        unsorted += len(hits)
        start += size
        size = min(2 * size, max(_SCORES_PER_BLOCK // len(queries), top))
        if unsorted >= top * len(queries) or start >= len(faces.people):
            query, row, score = map(np.concatenate, zip(*found, strict=True))
            kept, rank = _best_people(query, faces.people[row], score, top)
            found, unsorted = [(query[kept], row[kept], score[kept])], 0
            last_places = kept[rank == top - 1]
            floor[query[last_places]] = score[last_places]
    ((query, row, _),) = found
    return np.split(row, np.searchsorted(query, np.arange(1, len(queries))))


def _best_people(query: np.ndarray, person: np.ndarray, score: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of each query's `top` people at their best score, by query and rank, and those ranks."""
    order = np.argsort(4.0 * query - score)  # Scores lie from -1 to 1, and one key sorts many times faster than two.
    pairs = person[order] * _QUERIES_PER_BATCH + query[order]
    if not np.diff(np.sort(pairs)).all():
        order = order[np.sort(np.unique(pairs, return_index=True)[1])]
    counts = np.bincount(query[order])
    rank = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
    return order[rank < top], rank[rank < top]

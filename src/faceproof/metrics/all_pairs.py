"""Error rates over every pair of a labelled set, in memory that does not grow with the pairs."""

from collections.abc import Callable, Iterator

import numpy as np

from faceproof.metrics.verification import ErrorCurve

_BINS = 2**16
_BLOCK_SCORES = 2**22

BlockFunction = Callable[[slice, slice], np.ndarray]  # It gives a value for each pair of these rows and columns.


def all_pairs_curve(embeddings: np.ndarray, labels: np.ndarray) -> ErrorCurve:
    """Return the error curve of all pairs of unit vectors (N, D) with integer labels (N,).

    Scores are counted in bins of equal angle, which stay fine for models whose scores crowd near 1.
    """

    def bins(rows: slice, columns: slice) -> np.ndarray:
        return np.asarray(np.arccos((embeddings[rows] @ embeddings[columns].T).clip(-1, 1)) * (_BINS / np.pi))

    return _binned_curve(bins, labels, np.cos(np.arange(1, _BINS + 1) * (np.pi / _BINS)))


def all_scores_curve(scores: BlockFunction, labels: np.ndarray, limit: float) -> ErrorCurve:
    """Do the same for any other scores, which are counted in equal bins from `limit` down to minus `limit`."""
    width = 2 * limit / _BINS
    edges = limit - width * np.arange(1, _BINS + 1)
    return _binned_curve(lambda rows, columns: (limit - scores(rows, columns)) / width, labels, edges)


def upper_blocks(count: int) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Cut the pairs of this many items into blocks. Yield their rows and columns, and which pairs are new."""
    block_rows = max(1, _BLOCK_SCORES // max(count, 1))
    for start in range(0, count, block_rows):
        rows = slice(start, min(start + block_rows, count))
        yield rows, slice(start, count), np.arange(count - start) > np.arange(rows.stop - start)[:, None]


def _binned_curve(bins_of: BlockFunction, labels: np.ndarray, thresholds: np.ndarray) -> ErrorCurve:
    impostors, genuines = np.zeros(_BINS, np.int64), np.zeros(_BINS, np.int64)
    for rows, columns, is_new in upper_blocks(len(labels)):
        bins = bins_of(rows, columns).clip(0, _BINS - 1).astype(np.int32)
        is_genuine = labels[rows, None] == labels[columns]
        impostors += np.bincount(bins[is_new & ~is_genuine], minlength=_BINS)
        genuines += np.bincount(bins[is_new & is_genuine], minlength=_BINS)
    return ErrorCurve(
        thresholds=np.concatenate([[np.inf], thresholds]),
        false_matches=np.concatenate([[0], impostors.cumsum()]),
        false_non_matches=genuines.sum() - np.concatenate([[0], genuines.cumsum()]),
        impostors=int(impostors.sum()),
        genuines=int(genuines.sum()),
    )

"""Error rates over every pair of a labelled set, in memory that does not grow with the pairs."""

import numpy as np

from faceproof.metrics.verification import ErrorCurve

_BINS = 2**16
_BLOCK_SCORES = 2**22


def all_pairs_curve(embeddings: np.ndarray, labels: np.ndarray) -> ErrorCurve:
    """Return the error curve of all pairs of unit vectors (N, D) with integer labels (N,).

    Scores are counted in bins of equal angle, which stay fine for models whose scores crowd near 1.
    """
    count = len(embeddings)
    impostors, genuines = np.zeros(_BINS, np.int64), np.zeros(_BINS, np.int64)
    block_rows = max(1, _BLOCK_SCORES // max(count, 1))
    for start in range(0, count, block_rows):
        block = slice(start, start + block_rows)
        angles = np.arccos((embeddings[block] @ embeddings[start:].T).clip(-1, 1))
        bins = (angles * (_BINS / np.pi)).astype(np.int32).clip(max=_BINS - 1)
        is_upper_triangle = np.arange(count - start) > np.arange(len(bins))[:, None]
        is_genuine = labels[block, None] == labels[start:]
        impostors += np.bincount(bins[is_upper_triangle & ~is_genuine], minlength=_BINS)
        genuines += np.bincount(bins[is_upper_triangle & is_genuine], minlength=_BINS)
    return ErrorCurve(
        thresholds=np.concatenate([[np.inf], np.cos(np.arange(1, _BINS + 1) * (np.pi / _BINS))]),
        false_matches=np.concatenate([[0], impostors.cumsum()]),
        false_non_matches=genuines.sum() - np.concatenate([[0], genuines.cumsum()]),
        impostors=int(impostors.sum()),
        genuines=int(genuines.sum()),
    )

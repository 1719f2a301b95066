"""Lay the aligned crops of a clip exactly onto each other, as landmarks leave them a few pixels apart."""

from collections.abc import Sequence

import cv2
import numpy as np

_SIDE = 38
_ROUNDS = 3
_OUTLIER = 0.5  # deviations of grey; a larger difference is a cover, and no motion
_MAX_STEP = 1.5  # pixels of the small picture
_BORDER = 3


def registration(crops: Sequence[np.ndarray]) -> np.ndarray:
    """For RGB crops of one size, the similarities (N, 2, 3) from the result's pixels to each crop's.

    Lucas and Kanade's method, towards the crops' mean. On average they stay in place, and their order does not count.
    """
    centre, inner = (_SIDE - 1) / 2, np.s_[..., _BORDER:-_BORDER, _BORDER:-_BORDER]
    y, x = (np.indices((_SIDE, _SIDE), np.float32) - centre) / centre
    small, moves = [_small(crop) for crop in crops], np.zeros((len(crops), 4))
    for _ in range(_ROUNDS):
        moved = np.array([resampled(*one) for one in zip(small, _matrices(moves, _SIDE), strict=True)], float)
        down, across = np.gradient(mean := moved.mean(axis=0))
        slopes = np.stack([across * x + down * y, down * x - across * y, across, down])[inner].reshape(4, -1)
        errors = (moved - mean)[inner].reshape(len(crops), -1).clip(-_OUTLIER, _OUTLIER)
        moves -= np.linalg.solve(slopes @ slopes.T + np.eye(4), slopes @ errors.T).T.clip(-_MAX_STEP, _MAX_STEP)
        moves -= moves.mean(axis=0)
    return _matrices(moves, len(crops[0]))


def resampled(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, image.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _small(crop: np.ndarray) -> np.ndarray:
    grey = cv2.resize(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1)
    mean, deviation = (float(one[0, 0]) for one in cv2.meanStdDev(smooth))
    return (smooth - mean) / (deviation + 1)


def _matrices(moves: np.ndarray, side: int) -> np.ndarray:
    """A move is a zoom and a turn, by how far they carry the edge, and a shift."""
    (zoom, turn), centre = moves[:, :2].T / ((_SIDE - 1) / 2), (side - 1) / 2
    linear = np.array([[1 + zoom, -turn], [turn, 1 + zoom]]).transpose(2, 0, 1)
    return np.dstack([linear, centre * (1 - linear.sum(axis=2)) + moves[:, 2:] * side / _SIDE])

"""Register the aligned crops of a clip to each other, because noisy landmarks leave them a few pixels apart."""

from collections.abc import Sequence

import cv2
import numpy as np

_SIDE = 38  # Crops are registered as grey thumbnails of this many pixels a side.
_ROUNDS = 3
_OUTLIER = 0.5  # in standard deviations of grey; a larger difference comes from an occlusion, not from motion
_MAX_STEP = 1.5  # in pixels of the thumbnail
_BORDER = 3


def registration(crops: Sequence[np.ndarray]) -> np.ndarray:
    """Return, for N square RGB crops of one size, the similarity transforms (N, 2, 3) to pass to `resampled`.

    Lucas and Kanade's method moves each crop towards the mean of all. The crops stay in place on average, and their
    order does not matter.
    """
    centre = (_SIDE - 1) / 2
    inner = np.s_[..., _BORDER:-_BORDER, _BORDER:-_BORDER]
    y, x = (np.indices((_SIDE, _SIDE), np.float32) - centre) / centre
    thumbnails = [_thumbnail(crop) for crop in crops]
    motions = np.zeros((len(crops), 4))
    for _ in range(_ROUNDS):
        warped = np.array(list(map(resampled, thumbnails, _matrices(motions, _SIDE))), float)
        mean = warped.mean(axis=0)
        down, across = np.gradient(mean)
        jacobian = np.stack([across * x + down * y, down * x - across * y, across, down])[inner].reshape(4, -1)
        residuals = (warped - mean)[inner].reshape(len(crops), -1).clip(-_OUTLIER, _OUTLIER)
        steps = np.linalg.solve(jacobian @ jacobian.T + np.eye(4), jacobian @ residuals.T).T
        motions -= steps.clip(-_MAX_STEP, _MAX_STEP)
        motions -= motions.mean(axis=0)
    return _matrices(motions, len(crops[0]))


def resampled(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Warp an image by a transform (2, 3) from the result's pixels to the image's, repeating its edge."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, image.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _thumbnail(crop: np.ndarray) -> np.ndarray:
    grey = cv2.resize(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1)
    mean, deviation = (float(statistic[0, 0]) for statistic in cv2.meanStdDev(smooth))
    return (smooth - mean) / (deviation + 1)


def _matrices(motions: np.ndarray, side: int) -> np.ndarray:
    """Convert motions (N, 4) to transforms (N, 2, 3) for an image of this side.

    A motion is a zoom, a rotation and a shift in x and y, each given by how many pixels it moves a thumbnail's edge.
    """
    zoom, turn = motions[:, :2].T / ((_SIDE - 1) / 2)
    centre = (side - 1) / 2
    linear = np.array([[1 + zoom, -turn], [turn, 1 + zoom]]).transpose(2, 0, 1)
    return np.dstack([linear, centre * (1 - linear.sum(axis=2)) + motions[:, 2:] * side / _SIDE])

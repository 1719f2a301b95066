"""Tell from pixels alone which crops show nearly the same picture, despite blur, noise or a partial occlusion."""

from collections.abc import Sequence

import cv2
import numpy as np

_THUMBNAIL_SIDE = 10
# On the validation split, nearly every sharp frame is within the first difference of some blurred frame of its clip,
# and within the second of all of them.
_MAX_NEAREST_DIFFERENCE, MAX_DIFFERENCE = 0.24, 0.36


def thumbnail(crop: np.ndarray) -> np.ndarray:
    """Return a tiny copy of an RGB crop, as a list of pixels (100, 3)."""
    return cv2.resize(crop, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA).reshape(-1, 3)


def pairwise_differences(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
    """Return the median difference of the pixels of each pair (N, N), as a share of the lower contrast of the two."""
    pixels = np.array(thumbnails, np.float32)
    contrast = pixels.std(axis=1).mean(axis=1) + 1
    medians = [np.median(np.abs(pixels - other).sum(axis=2), axis=1) / 3 for other in pixels]
    return np.array(medians) / np.minimum.outer(contrast, contrast)


def near_duplicate_groups(
    crops: Sequence[np.ndarray], frame_numbers: Sequence[int] | None = None, alone: Sequence[int] = ()
) -> list[list[int]]:
    """Sort the indices of the crops into groups that can be fused. Crops that differ more would blend into a ghost.

    Crops with the same frame number stay apart, and the crops whose indices are in `alone` join no other.
    """
    frames = range(len(crops)) if frame_numbers is None else frame_numbers
    differences = pairwise_differences([thumbnail(crop) for crop in crops])
    differences[list(alone)] = differences[:, list(alone)] = np.inf
    pairs = np.argwhere(np.triu(differences < _MAX_NEAREST_DIFFERENCE, 1))
    nearest_first = pairs[np.argsort(differences[tuple(pairs.T)], kind="stable")]
    group_of = [[index] for index in range(len(crops))]
    for first, second in nearest_first.tolist():
        group_a, group_b = group_of[first], group_of[second]
        share_no_frame = {frames[index] for index in group_a}.isdisjoint(frames[index] for index in group_b)
        # Without the limit on the mean, a slow turn of the head would be chained into one group.
        if share_no_frame and differences[np.ix_(group_a, group_b)].mean() < MAX_DIFFERENCE:
            merged = sorted(group_a + group_b)
            for index in merged:
                group_of[index] = merged
    return [group for index, group in enumerate(group_of) if group[0] == index]

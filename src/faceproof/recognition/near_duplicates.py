"""Tell from the pixels alone which crops are nearly one picture, but for blur, noise or a cover over less than half."""

from collections.abc import Sequence

import cv2
import numpy as np

_SIDE = 10
# On the validation split, nearly every sharp frame lies so near to some blurred one of its clip, and so near to each.
_NEAR_SOME, NEAR_EACH = 0.24, 0.36


def thumbnail(crop: np.ndarray) -> np.ndarray:
    return cv2.resize(crop, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).reshape(-1, 3)


def differences(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
    """(N, N): the median difference, as a share of the contrast."""
    tiny = np.array(thumbnails, np.float32)
    contrast = tiny.std(axis=1).mean(axis=1) + 1
    gaps = [np.median(np.abs(tiny - one).sum(axis=2), axis=1) / 3 for one in tiny]
    return np.array(gaps) / np.minimum.outer(contrast, contrast)


def shots(
    crops: Sequence[np.ndarray], moments: Sequence[int] | None = None, alone: Sequence[int] = ()
) -> list[list[int]]:
    """The sets that can be fused: others would blend into a ghost.

    Crops of one of the `moments` stay apart, and those `alone` join no other.
    """
    gaps, sets = differences(list(map(thumbnail, crops))), [[at] for at in range(len(crops))]
    moments = range(len(crops)) if moments is None else moments
    gaps[list(alone)] = gaps[:, list(alone)] = np.inf
    near = np.argwhere(np.triu(gaps < _NEAR_SOME, 1))
    for first, second in near[np.argsort(gaps[tuple(near.T)], kind="stable")].tolist():
        ours, theirs = sets[first], sets[second]
        apart = {moments[at] for at in ours}.isdisjoint(moments[at] for at in theirs)
        if apart and gaps[np.ix_(ours, theirs)].mean() < NEAR_EACH:  # else a slow turn would be one shot
            joined = sorted(ours + theirs)
            for at in joined:
                sets[at] = joined
    return [one for at, one in enumerate(sets) if one[0] == at]

"""Turn the crops of one shot into one face, with PIFAN."""

from collections.abc import Sequence

import cv2
import numpy as np

from faceproof.geometry.registration import registration, resampled
from faceproof.media.files import PathLike
from faceproof.runtime.crop_networks import AGGREGATORS
from faceproof.runtime.engines import Engine

GROUP = 10  # frames, Hörmann's N
_THUMBNAIL = 10
_SAME_SHOT = 0.24  # on the validation split, nearly all sharp frames lie so near to a blurred one of their clip


class Aggregator:
    def __init__(self, source: PathLike, engine: Engine) -> None:
        loaded = AGGREGATORS.load(source, engine)
        self.name, self.checksum = loaded.name, loaded.checksum
        self._size, self._network = loaded.template.size, loaded.run

    def __call__(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """From any number of RGB crops in one template, in any order. One crop is its own aggregate."""
        if len(crops) == 1:
            return crops[0]
        frames = [_resized(crop, self._size) for crop in crops]
        (face,) = self._network(np.array(list(map(resampled, frames, registration(frames)))))
        return _resized(face.round().clip(0, 255).astype(np.uint8), len(crops[0]))


def shots(crops: Sequence[np.ndarray], moments: Sequence[int] | None = None) -> list[list[int]]:
    """Sort crops into those that are nearly one picture, but for blur, noise or a cover over less than half.

    Others would blend into a ghost, or into a mixture of two people. Crops of one of the `moments` stay apart.
    """
    gaps, sets = differences(crops), [[at] for at in range(len(crops))]
    moments = range(len(crops)) if moments is None else moments
    near = np.argwhere(np.triu(gaps < _SAME_SHOT, 1))
    for first, second in near[np.argsort(gaps[tuple(near.T)], kind="stable")].tolist():
        if {moments[at] for at in sets[first]}.isdisjoint(moments[at] for at in sets[second]):
            joined = sorted(sets[first] + sets[second])
            for at in joined:
                sets[at] = joined
    return [one for at, one in enumerate(sets) if one[0] == at]


def differences(crops: Sequence[np.ndarray]) -> np.ndarray:
    """(N, N): the median difference of tiny copies, as a share of their contrast."""
    tiny = np.array([cv2.resize(one, (_THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA) for one in crops], np.float32)
    tiny = tiny.reshape(len(crops), -1, 3)
    contrast = tiny.std(axis=1).mean(axis=1) + 1
    gaps = [np.median(np.abs(tiny - one).mean(axis=2), axis=1) for one in tiny]
    return np.array(gaps) / np.minimum.outer(contrast, contrast)


def _resized(crop: np.ndarray, size: int) -> np.ndarray:
    return cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA if size < len(crop) else cv2.INTER_CUBIC)

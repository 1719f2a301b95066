"""Fuse the crops of nearly equal frames into one face, with PIFAN."""

from collections.abc import Sequence

import cv2
import numpy as np

from faceproof.geometry.registration import registration, resampled
from faceproof.runtime.crop_networks import AGGREGATORS
from faceproof.runtime.engines import Engine
from faceproof.storage.files import PathLike

GROUP_SIZE = 10  # At most this many frames are fused at once. Hörmann calls it N.


class Aggregator:
    def __init__(self, source: PathLike, engine: Engine) -> None:
        network = AGGREGATORS.load(source, engine)
        self.checksum = network.checksum
        self._size, self._network = network.template.size, network.run

    def __call__(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """Fuse any number of RGB uint8 crops of one size and template, in any order, into one crop of that size."""
        if len(crops) == 1:
            return crops[0]
        frames = [_resize(crop, self._size) for crop in crops]
        (face,) = self._network(np.array(list(map(resampled, frames, registration(frames)))))
        return _resize(face.round().clip(0, 255).astype(np.uint8), len(crops[0]))


def _resize(crop: np.ndarray, size: int) -> np.ndarray:
    return cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA if size < len(crop) else cv2.INTER_CUBIC)

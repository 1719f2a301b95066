"""Turn the crops of one shot into one face, with PIFAN."""

from collections.abc import Sequence

import cv2
import numpy as np

from faceproof.geometry.registration import registration, resampled
from faceproof.runtime.crop_networks import AGGREGATORS
from faceproof.runtime.engines import Engine
from faceproof.storage.files import PathLike

GROUP = 10  # frames, Hörmann's N


class Aggregator:
    def __init__(self, source: PathLike, engine: Engine) -> None:
        loaded = AGGREGATORS.load(source, engine)
        self.checksum = loaded.checksum
        self._size, self._network = loaded.template.size, loaded.run

    def __call__(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """From any number of RGB crops in one template, in any order. One crop is its own aggregate."""
        if len(crops) == 1:
            return crops[0]
        frames = [_resized(crop, self._size) for crop in crops]
        (face,) = self._network(np.array(list(map(resampled, frames, registration(frames)))))
        return _resized(face.round().clip(0, 255).astype(np.uint8), len(crops[0]))


def _resized(crop: np.ndarray, size: int) -> np.ndarray:
    return cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA if size < len(crop) else cv2.INTER_CUBIC)

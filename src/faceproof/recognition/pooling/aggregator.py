"""Fuse the crops of nearly equal frames into one face, with PIFAN."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from faceproof.errors import Failure, MediaError
from faceproof.geometry.registration import registration, resampled
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.pooling.near_duplicates import near_duplicate_groups
from faceproof.runtime.crop_networks import AGGREGATORS
from faceproof.runtime.engines import Engine
from faceproof.storage.files import PathLike

GROUP_SIZE = 10  # At most this many frames are fused at once. Hörmann calls it N.


@dataclass(frozen=True, eq=False)
class Aggregate:
    """The one face that `Recognizer.aggregate` made of many frames.

    Frames are fused in groups of up to ten, and the faces of the best groups are fused again. Groups in another pose
    or light than the best one are not used.

    Attributes:
        image: The fused face, an RGB uint8 crop (size, size, 3) in the model's template.
        groups: For each group that went into `image`, its own fused crop and the crops of its frames.
        faces: The number of faces of the person that were read, whether they were used or not.
        left_out: The files that gave no face, or someone else's.
    """

    image: np.ndarray
    groups: list[tuple[np.ndarray, list[np.ndarray]]]
    faces: int
    left_out: list[Failure]


class Aggregator:
    def __init__(self, source: PathLike, engine: Engine) -> None:
        self._network = AGGREGATORS.load(source, engine)
        self.checksum = self._network.checksum

    def __call__(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """Fuse any number of RGB uint8 crops of one size and template, in any order, into one crop of that size."""
        if len(crops) == 1:
            return crops[0]
        frames = [_resize(crop, self._network.template.size) for crop in crops]
        (face,) = self._network.run(np.array(list(map(resampled, frames, registration(frames)))))
        return _resize(face.round().clip(0, 255).astype(np.uint8), len(crops[0]))

    def fuse_best_groups(self, person: FaceTemplate, left_out: list[Failure]) -> Aggregate:
        """Fuse the best groups of frames of a whole video or set into one face (Hörmann, figure 6.2)."""
        if not person.groups:
            raise MediaError("The best faces show other people than most do. Sort them with `faceproof group` first.")
        like_best = near_duplicate_groups([group.crop for group in person.groups])[0]
        groups = [person.groups[index] for index in like_best]
        image = self([group.crop for group in groups])
        return Aggregate(image, [(group.crop, group.frames) for group in groups], person.count, left_out)


def _resize(crop: np.ndarray, size: int) -> np.ndarray:
    return cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA if size < len(crop) else cv2.INTER_CUBIC)

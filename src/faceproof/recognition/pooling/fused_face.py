"""Fuse the best groups of frames of a whole video or set into one face (Hörmann, figure 6.2)."""

from dataclasses import dataclass

import numpy as np

from faceproof.errors import Failure, MediaError
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.pooling.aggregator import Aggregator
from faceproof.recognition.pooling.near_duplicates import near_duplicate_groups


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


def fuse_best_groups(person: FaceTemplate, left_out: list[Failure], aggregator: Aggregator) -> Aggregate:
    if not person.groups:
        raise MediaError("The best faces show other people than most do. Sort them with `faceproof group` first.")
    like_best = near_duplicate_groups([group.crop for group in person.groups])[0]
    groups = [person.groups[index] for index in like_best]
    image = aggregator([group.crop for group in groups])
    return Aggregate(image, [(group.crop, group.frames) for group in groups], person.count, left_out)

"""The one face of a whole video or set, from the faces of its groups (Hörmann, figure 6.2)."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from faceproof.errors import Failure, MediaError
from faceproof.recognition.aggregation import Aggregator
from faceproof.recognition.face_templates import FaceTemplate
from faceproof.recognition.jobs import Scan
from faceproof.recognition.near_duplicates import shots

_FILES_WITH_VIEWS = 200


@dataclass(frozen=True, eq=False)
class Aggregate:
    """`image` is an RGB crop in the model's template. `groups` went into it: each group's face, and its frames' crops.

    `faces` is how many of the person were read. Those in another pose or light than the best group's are not used.
    """

    image: np.ndarray
    groups: list[tuple[np.ndarray, list[np.ndarray]]]
    faces: int
    left_out: list[Failure]


def joined(subject: FaceTemplate, left_out: list[Failure], aggregator: Aggregator) -> Aggregate:
    if not subject.views:
        raise MediaError("The best faces show others than most do. Sort them with `faceproof group` first.")
    like_best = [subject.views[at] for at in shots([view.crop for view in subject.views])[0]]
    image = aggregator([view.crop for view in like_best])
    return Aggregate(image, [(view.crop, view.frames) for view in like_best], subject.count, left_out)


def with_few_views(results: Iterable[Scan | Failure]) -> list[Scan | Failure]:
    """Only the best files keep their pixels, so that memory does not grow with a set beyond its embeddings."""
    listed, holding = list[Scan | Failure](), list[tuple[float, int, Scan]]()
    for result in results:
        listed.append(result)
        if isinstance(result, Scan) and result.subjects[0].views:
            heapq.heappush(holding, (result.subjects[0].quality, len(listed) - 1, result))
        if len(holding) > _FILES_WITH_VIEWS:
            _, at, worst = heapq.heappop(holding)
            listed[at] = Scan(worst.path, [replace(worst.subjects[0], views=())])
    return listed

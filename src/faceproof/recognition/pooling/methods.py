"""How the faces of a video or a set become one embedding (Hörmann, section 6.1)."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faceproof.errors import UsageError
from faceproof.recognition.face_templates import FaceTemplate, best_groups, with_mean
from faceproof.recognition.pooling.aggregator import Aggregator
from faceproof.recognition.pooling.near_duplicates import MAX_DIFFERENCE, pairwise_differences
from faceproof.recognition.quality import POOR_QUALITY
from faceproof.runtime.calibration import Calibration
from faceproof.runtime.catalog import AGGREGATOR
from faceproof.runtime.engines import Engine
from faceproof.storage.files import PathLike

POOLS = ("mean", "norm", "hierarchical", "quality", "pifan")
POOLS_WITHOUT_CROPS = ("mean", "hierarchical")  # These weigh all frames alike, so they need only the embeddings.
DEFAULT_POOL, ROBUST_POOL = "quality", "pifan"

_QUALITY_EXPONENT = 6
# A face is taken for someone else's only if it is as far from the rest of its set as 99 in 100 strangers are.
_STRANGER_FMR = 0.01
DEGRADED_COPY_FMR = 0.25  # This laxer rate holds for a degraded copy of a face that belongs to the person.


@dataclass(frozen=True)
class Pooling:
    """The pooling stage: a weighted mean of embeddings. With an aggregator, the pipeline fuses crops beforehand."""

    name: str = DEFAULT_POOL
    aggregator: Aggregator | None = None

    @classmethod
    def named(cls, source: PathLike, engine: Engine) -> "Pooling":
        """Build one of `POOLS`, or the pooling that uses the aggregator in this file."""
        if source in POOLS:
            return cls(str(source), Aggregator(AGGREGATOR, engine) if source == "pifan" else None)
        if source != AGGREGATOR and not os.path.isfile(source):  # noqa: PTH113 (unlike Path.is_file, it never raises)
            raise UsageError(
                f'There is no pooling "{source}". Choose from {", ".join(POOLS)}, or a trained model.onnx.'
            )
        return cls(os.fspath(source), Aggregator(source, engine))

    def weight(self, face: FaceTemplate) -> float:
        """Return the weight of one frame within its video."""
        if self.name in POOLS_WITHOUT_CROPS:
            return 1
        return face.norm if self.name == "norm" else face.quality**_QUALITY_EXPONENT

    def weight_in_set(self, member: FaceTemplate) -> float:
        """Return the weight of a photo or a whole video within a set."""
        return self.weight(member) * (member.count if self.name in ("mean", "norm") else 1)

    def __call__(self, members: Sequence[FaceTemplate]) -> FaceTemplate:
        """Pool the templates of the photos and videos of one person."""
        if len(members) == 1:
            return members[0]
        weights = [self.weight_in_set(member) for member in members]
        counts = [member.count for member in members]
        mean = np.average([member.mean for member in members], axis=0, weights=weights)
        pooled = FaceTemplate(
            mean,
            faces_seen=max(member.faces_seen for member in members),
            quality=float(np.average([member.quality for member in members], weights=weights)),
            norm=float(np.average([member.norm for member in members], weights=counts)),
            groups=best_groups(group for member in members for group in member.groups),
            inpainted=any(member.inpainted for member in members),
            veto=next((member.veto for member in members if member.veto), None),
        )
        return with_mean(pooled, mean, sum(counts))


def is_degraded_copy(a: FaceTemplate, b: FaceTemplate) -> bool:
    """Whether two faces are nearly the same picture, and one is poor. Blur alone may then explain a low similarity."""
    if a.thumbnail is None or b.thumbnail is None or min(a.quality, b.quality) >= POOR_QUALITY:
        return False
    return bool(pairwise_differences([a.thumbnail, b.thumbnail])[0, 1] < MAX_DIFFERENCE)


def find_strangers(members: Sequence[FaceTemplate], calibration: Calibration | None) -> np.ndarray:
    """Return a boolean for each member of a set: whether it shows someone else than most do.

    All are False if there is no majority, or no calibration to tell people apart by.
    """
    nobody = np.zeros(len(members), bool)
    if len(members) < 3 or calibration is None:
        return nobody
    means = np.array([member.mean for member in members])
    similarity_to_others = means @ means.sum(axis=0) - (means**2).sum(axis=1)
    typical = int(np.argmax(similarity_to_others))
    scores = means @ means[typical]
    is_stranger = scores < calibration.threshold_at(_STRANGER_FMR)
    for index in np.flatnonzero(is_stranger & (scores >= calibration.threshold_at(DEGRADED_COPY_FMR))).tolist():
        is_stranger[index] = not is_degraded_copy(members[index], members[typical])
    is_stranger[typical] = False
    return is_stranger if 2 * is_stranger.sum() < len(members) else nobody

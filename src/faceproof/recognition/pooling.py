"""How the faces of a video or a set become one embedding (Hörmann, section 6.1)."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faceproof.errors import UsageError
from faceproof.recognition.aggregation import Aggregator
from faceproof.recognition.face_templates import FaceTemplate, best_views, with_mean
from faceproof.recognition.near_duplicates import NEAR_EACH, differences
from faceproof.recognition.quality import POOR
from faceproof.runtime.calibration import Calibration
from faceproof.runtime.catalog import AGGREGATOR
from faceproof.runtime.engines import Engine
from faceproof.storage.files import PathLike

POOLS = ("mean", "norm", "hierarchical", "quality", "pifan")
DEFAULT_POOL, ROBUST_POOL = "quality", "pifan"

_POWER = 6  # of the quality score
# A face is taken for someone else's only if it is as far from the rest of its set as 99 in 100 strangers are.
_STRANGER_FMR = 0.01
EXCUSED_FMR = 0.25


@dataclass(frozen=True)
class Pooling:
    name: str = DEFAULT_POOL
    aggregator: Aggregator | None = None
    asked: bool = False  # by name, so that it replaces a benchmark's own

    @classmethod
    def named(cls, source: PathLike, engine: Engine) -> "Pooling":
        """One of `POOLS`, or the file of an aggregator."""
        if source in POOLS:
            return cls(str(source), Aggregator(AGGREGATOR, engine) if source == "pifan" else None)
        if source != AGGREGATOR and not os.path.isfile(source):  # noqa: PTH113 (never raises)
            raise UsageError(
                f'There is no pooling "{source}". Choose from {", ".join(POOLS)}, or a trained model.onnx.'
            )
        return cls(os.fspath(source), Aggregator(source, engine))

    def weight(self, face: FaceTemplate) -> float:
        """Of one frame, within its medium."""
        if self.name in ("mean", "hierarchical"):
            return 1
        return face.norm if self.name == "norm" else face.quality**_POWER

    def weight_in_set(self, medium: FaceTemplate) -> float:
        """Of a photo or a whole video, among others."""
        return self.weight(medium) * (medium.count if self.name in ("mean", "norm") else 1)

    def __call__(self, subjects: Sequence[FaceTemplate]) -> FaceTemplate:
        if len(subjects) == 1:
            return subjects[0]
        weights, counts = [self.weight_in_set(one) for one in subjects], [one.count for one in subjects]
        mean = np.average([one.mean for one in subjects], axis=0, weights=weights)
        whole = FaceTemplate(
            mean,
            faces_seen=max(one.faces_seen for one in subjects),
            quality=float(np.average([one.quality for one in subjects], weights=weights)),
            norm=float(np.average([one.norm for one in subjects], weights=counts)),
            views=best_views(view for one in subjects for view in one.views),
            inpainted=any(one.inpainted for one in subjects),
        )
        return with_mean(whole, mean, sum(counts))


def is_excused(a: FaceTemplate, b: FaceTemplate) -> bool:
    """Blur carries a face far from its sharp self. That excuses a distance, if the two are nearly one picture."""
    if a.thumbnail is None or b.thumbnail is None or min(a.quality, b.quality) >= POOR:
        return False
    return bool(differences([a.thumbnail, b.thumbnail])[0, 1] < NEAR_EACH)


def strangers(subjects: Sequence[FaceTemplate], calibration: Calibration | None) -> np.ndarray:
    """Which members of a set show someone else than most do. None, where no majority or no threshold tells."""
    nobody = np.zeros(len(subjects), bool)
    if len(subjects) < 3 or calibration is None:
        return nobody
    means = np.array([one.mean for one in subjects])
    typical = int(np.argmax(means @ means.sum(axis=0) - (means**2).sum(axis=1)))
    strict, lax = map(calibration.threshold_at, (_STRANGER_FMR, EXCUSED_FMR))
    scores = means @ means[typical]
    apart = scores < strict
    for at in np.flatnonzero(apart & (scores >= lax)).tolist():
        apart[at] = not is_excused(subjects[at], subjects[typical])
    apart[typical] = False
    return apart if 2 * apart.sum() < len(subjects) else nobody

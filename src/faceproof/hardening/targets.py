"""The original model's features of each clean face. They are cached for other processes and later runs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from faceproof.datasets.crops import Crop, Crops
from faceproof.errors import Failure
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import Workers, chunked, map_chunks
from faceproof.runtime.models import Model
from faceproof.runtime.user_code import UserCode
from faceproof.storage.cache import CachedStore, cache_path
from faceproof.storage.records import numbered_keys
from faceproof.training.crop_cache import CachedCrops

_CHUNK = 32


@dataclass(frozen=True, eq=False)
class _Target:
    features: np.ndarray


def teacher_targets(teacher: Model, crops: Crops, rows: np.ndarray, workers: Workers) -> np.ndarray:
    """Return the teacher's float32 features (N, D) of these rows of `crops`, with zeros for an unreadable crop."""
    job = _TeacherJob(teacher, crops)

    def compute(positions: list[int]) -> Iterator[_Target | Failure]:
        targets = map_chunks(job, chunked(rows[positions].tolist(), _CHUNK), workers=workers)
        return progress(targets, "Embedding with the original", total=len(positions), unit="face")

    # A user's model or detector may change unnoticed, so what it gave is not kept.
    if isinstance(teacher.network, UserCode) or (isinstance(crops, CachedCrops) and not crops.is_reusable):
        return _table(compute(list(range(len(rows)))))
    aligned_by = crops.store.path.name if isinstance(crops, CachedCrops) else ""
    # The first features show whatever else has changed, such as the engine or its precision.
    sample = _table(job(rows[:_CHUNK].tolist()))
    inputs: tuple[object, ...] = (crops.fingerprint, aligned_by, teacher.spec.fingerprint, rows.tobytes())
    inputs += (sample.tobytes(),)
    if isinstance(crops, CachedCrops) and crops.filled_share:
        inputs += (crops.filled_share,)
    store = CachedStore(cache_path("crops/targets-", *inputs), _Target)
    store.fill(numbered_keys(len(rows)), compute, record_bytes=sample[0].nbytes)
    return _table(store[position] if row else None for position, row in enumerate(store.rows))


def _table(targets: Iterable[_Target | Failure | None]) -> np.ndarray:
    features = [target.features if isinstance(target, _Target) else None for target in targets]
    zeros = np.zeros(max((len(vector) for vector in features if vector is not None), default=0), np.float32)
    return np.array([zeros if vector is None else vector for vector in features])


@dataclass(frozen=True)
class _TeacherJob:
    """Gives the mean features of each crop and its mirror image."""

    teacher: Model
    crops: Crops

    def __call__(self, rows: list[int]) -> list[_Target | Failure]:
        crops = [self.crops.read(row) for row in rows]
        pixels = [crop.pixels[:, ::step] for crop in crops if isinstance(crop, Crop) for step in (1, -1)]
        features = iter(self.teacher.features(pixels).astype(np.float32))
        return [_Target((next(features) + next(features)) / 2) if isinstance(crop, Crop) else crop for crop in crops]

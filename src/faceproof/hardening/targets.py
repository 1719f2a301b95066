"""The original's features of each clean face. They are kept beside the crops, for other processes and later runs."""

import hashlib
from dataclasses import dataclass

import numpy as np

from faceproof.datasets.crops import Crop, Crops
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import Workers, chunked, map_chunks
from faceproof.runtime.models import Model
from faceproof.runtime.user_code import UserCode
from faceproof.storage.cache import cache_folder, filling_cache, lease
from faceproof.storage.files import atomic_path, touch_private
from faceproof.training.crop_cache import CachedCrops

_CHUNK = 32


def teacher_targets(teacher: Model, crops: Crops, rows: np.ndarray, workers: Workers) -> np.ndarray:
    """(N, D), with zeros for a crop that cannot be read."""
    job, chunks = _TeacherJob(teacher, crops), list(chunked(rows.tolist(), _CHUNK))

    def targets() -> np.ndarray:
        taught = map_chunks(job, chunks, workers=workers)
        features = list(progress(taught, "Asking the original", total=len(rows), unit="face"))
        nothing = np.zeros(max((len(one) for one in features if one is not None), default=0), np.float32)
        return np.array([nothing if one is None else one for one in features])

    if isinstance(teacher.network, UserCode) or (isinstance(crops, CachedCrops) and not crops.is_reusable):
        return targets()  # a user's code may change unseen
    aligned_by = crops.folder.name if isinstance(crops, CachedCrops) else ""
    key = hashlib.sha256(f"{crops.fingerprint} {aligned_by} {teacher.spec.fingerprint}".encode() + rows.tobytes())
    # The first answers show whatever else has changed, such as the engine or its precision.
    key.update(b"".join(one.tobytes() for one in job(chunks[0]) if one is not None))
    file = cache_folder() / "crops" / f"targets-{key.hexdigest()[:16]}.npy"
    _lease = lease(file)  # held until this function returns
    with filling_cache(file.with_suffix(".lock"), "original's embeddings"):
        if not file.exists():
            with atomic_path(file) as temporary, temporary.open("wb") as stream:
                np.save(stream, targets())
        touch_private(file)  # version 0.1.0 left it readable by all
        return np.load(file)


@dataclass(frozen=True)
class _TeacherJob:
    """The mean features of each crop and its mirror image."""

    teacher: Model
    crops: Crops

    def __call__(self, rows: list[int]) -> list[np.ndarray | None]:
        read = [self.crops.read(row) for row in rows]
        pixels = [crop.pixels[:, ::side] for crop in read if isinstance(crop, Crop) for side in (1, -1)]
        features = iter(self.teacher.features(pixels).astype(np.float32))
        return [(next(features) + next(features)) / 2 if isinstance(crop, Crop) else None for crop in read]

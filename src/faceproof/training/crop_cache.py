"""Photos, aligned once into a store in the cache folder.

Each photo has its own record, so an interrupted job goes on, and a changed folder costs only its changes. Nothing
tells whether a user's own detector has changed, so its crops serve one run only.
"""

import hashlib
import os
import secrets
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from faceproof.datasets.crops import Crop, Crops
from faceproof.datasets.protocols import Samples
from faceproof.errors import DatasetError, Failure, MediaError
from faceproof.geometry.alignment import alignment_matrix, transform_points
from faceproof.media.inputs import NamedSource, Source
from faceproof.media.opening import change_key, content_digest
from faceproof.media.video import Video
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import Workers
from faceproof.recognition.aligner import AlignedFace, Aligner
from faceproof.recognition.jobs import AlignerJob, no_face
from faceproof.storage.cache import RELEASED_CROP_FILES, CachedStore, cache_path, remove_unused_stores
from faceproof.storage.records import fingerprint, key_array
from faceproof.training.borders import without_border

_FORMAT = 1
_SINGLE_USE = "crops/single-use-"
_RELEASED_INDEX = np.dtype([("key", "S16"), ("digest", "S8"), ("slot", "<i8"), ("landmarks", "<f4", (5, 2))])


@dataclass(frozen=True, eq=False)
class CropRecord:
    digest: bytes  # Eight bytes that stand for the photo's content. A photo without a face has none.
    pixels: np.ndarray
    landmarks: np.ndarray


_NO_FACE = CropRecord(b"", np.zeros(0), np.zeros(0))


class CachedCrops(Crops):
    """The most prominent face of each sample, in the template of the aligner.

    The share `filled_share` of the crops is read without the black border that a tightly cut photo leaves.
    """

    def __init__(self, name: str, samples: Samples, aligner: Aligner, workers: Workers, filled_share: float) -> None:
        self.name, self.filled_share = name, filled_share
        self.detector = aligner.detector_name
        self.is_reusable = bool(aligner.aligned) or not aligner.finder.is_custom
        remove_unused_stores(_SINGLE_USE)  # Killed runs leave these.
        if self.is_reusable:
            self.store = CachedStore(store_path(samples, aligner), CropRecord)
            _import_released_crops(self.store, aligner.template.size)
        else:
            self.store = CachedStore(cache_path(_SINGLE_USE, secrets.token_bytes()), CropRecord)
            weakref.finalize(self, _remove_single_use, self.store, os.getpid())

        sources: Sequence[Source] = samples.paths
        if samples.contents is not None:
            sources = [NamedSource(*named, b"") for named in zip(samples.paths, samples.contents, strict=True)]

        def align(missing: list[int]) -> Iterator[CropRecord | Failure]:
            return _AlignJob(aligner).run([sources[index] for index in missing], "Aligning", workers)

        digests, unreadable = self.store.fill(photo_keys(sources), align, record_bytes=3 * aligner.template.size**2)
        has_face = digests != b""
        faceless = np.flatnonzero((self.store.rows > 0) & ~has_face)
        self.failures = unreadable + [no_face(samples.paths[index]) for index in faceless]
        if not has_face.any():
            raise DatasetError(f"None of the {len(samples)} photos of {name} gave a face. {self.failures[0].error}")
        self._rows = self.store.rows[has_face]
        self.people = samples.people()[has_face]
        # Checkpoints store this hash, so its inputs must never change.
        aligned_by = repr((self.detector, aligner.aligned)).encode()
        contents = digests[has_face].astype("S8").tobytes()
        self.fingerprint = hashlib.sha256(aligned_by + contents + self.people.tobytes()).hexdigest()

    def read(self, row: int) -> Crop:
        record = self.store.read(self._rows[row], CropRecord)
        is_filled = int((row + 1) * self.filled_share) > int(row * self.filled_share)
        return Crop(without_border(record.pixels) if is_filled else record.pixels, record.landmarks)

    def mean_crop(self) -> list[float]:
        """Average all crops at 4×4 pixels. That shows another alignment, and hardly moves with rounding errors."""
        total = np.zeros((4, 4, 3))
        for row in progress(range(len(self)), "Checking crops"):
            total += cv2.resize(self.read(row).pixels.astype(np.float32), (4, 4), interpolation=cv2.INTER_AREA)
        return (total / len(self)).round(4).ravel().tolist()


def store_path(samples: Samples, aligner: Aligner) -> Path:
    """Name the store. A run resumes only with the same faces, so the name must outlast improvements of the detector."""
    finder = aligner.finder
    parts = [_FORMAT, Path(samples.root).resolve(), aligner.template, aligner.aligned]
    parts += [finder.checksum or finder.name, finder.min_face]
    if finder.min_score:
        parts.append(finder.min_score)
    return cache_path("crops/", tuple(parts))


def photo_keys(sources: Sequence[Source]) -> np.ndarray:
    return key_array(fingerprint(change_key(source)) for source in progress(sources, "Checking photos"))


def _remove_single_use(store: CachedStore, owner: int) -> None:
    if os.getpid() == owner:  # A forked child that ends must leave the crops to its parent.
        store.remove()


def _import_released_crops(store: CachedStore, size: int) -> None:
    """Move the crops of version 0.1.0 into the store, so that a run of that version resumes with the same faces.

    Its folder has the store's name and keys. `pixels` holds the crops end to end, and `index` a row for each photo,
    with a slot of -1 for one without a face.
    """
    folder = store.path.with_suffix("")
    crop_bytes = 3 * size**2
    try:
        index = np.fromfile(folder / "index", _RELEASED_INDEX)
        index = index[index["slot"] < (folder / "pixels").stat().st_size // crop_bytes]  # A kill may have cut it short.
    except OSError:
        return

    def read(missing: list[int]) -> Iterator[CropRecord]:
        for row in progress(index[missing], "Converting crops", total=len(missing)):
            if row["slot"] < 0:
                yield _NO_FACE
            else:
                pixels = np.fromfile(folder / "pixels", np.uint8, crop_bytes, offset=row["slot"] * crop_bytes)
                yield CropRecord(row["digest"], pixels.reshape(size, size, 3), row["landmarks"])

    store.fill(index["key"], read, crop_bytes)
    if not folder.is_symlink():
        with suppress(OSError):
            for name in RELEASED_CROP_FILES:
                (folder / name).unlink(missing_ok=True)
            folder.rmdir()


@dataclass(frozen=True)
class _AlignJob(AlignerJob[CropRecord]):
    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[CropRecord]:
        found = zip(sources, self.aligner.align(images), strict=True)
        return [self._record(source, faces[0]) if faces else _NO_FACE for source, faces in found]

    def video(self, source: Source, video: Video) -> Failure:
        raise MediaError(f"{video.name} is a video. `faceproof align` turns it into crops to train on.")

    def _record(self, source: Source, aligned: AlignedFace) -> CropRecord:
        template = self.aligner.template
        landmarks = template.landmarks
        if aligned.face is not None:
            landmarks = transform_points(aligned.face.landmarks, alignment_matrix(aligned.face.landmarks, template))
        digest = content_digest(aligned.crop if isinstance(source, NamedSource) else source)
        return CropRecord(digest[:8], aligned.crop, landmarks.astype(np.float32))

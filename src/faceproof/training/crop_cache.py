"""Photos, aligned once into files in the cache folder that are read by memory map.

`pixels` holds the crops end to end, and `index` a row for each photo. Both only grow, pixels first, so an interrupted
job goes on, a changed folder costs only its changes, and a run may read while another adds.
Nothing tells whether a user's own detector has changed, so its crops serve one run only.
"""

import hashlib
import os
import secrets
import shutil
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from faceproof.datasets.crops import Crop, Crops
from faceproof.datasets.tables import Samples
from faceproof.errors import DatasetError, Failure, MediaError, NoFaceError, OutputError
from faceproof.geometry.alignment import alignment_matrix, moved
from faceproof.media.images import NamedSource, Source
from faceproof.media.sources import change_key, content_digest
from faceproof.media.video import Video
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import Workers, chunked
from faceproof.recognition.aligner import Aligner
from faceproof.recognition.jobs import AlignerJob, no_face
from faceproof.storage.cache import cache_folder, cache_lock, filling_cache, is_leased, lease
from faceproof.storage.files import touch_private

_FORMAT = 1
_FACELESS = -1
_PHOTOS_PER_WRITE = 256
_SINGLE_USE = "single-use-"
CROP_FILES = ("pixels", "lock", "index")
ROW = np.dtype([("key", "S16"), ("content", "S8"), ("slot", "<i8"), ("landmarks", "<f4", (5, 2))])


class CachedCrops(Crops):
    """The most prominent face of each sample, in the template of the aligner."""

    def __init__(self, name: str, samples: Samples, aligner: Aligner, workers: Workers) -> None:
        self.name, self.detector, self._side = name, aligner.detector_name, aligner.template.size
        self.folder = folder = cache_of(samples, aligner)
        self.is_reusable = not folder.name.startswith(_SINGLE_USE)
        self._lease = lease(folder)
        _remove_abandoned_crops()
        if not self.is_reusable:
            weakref.finalize(self, _remove_own_crops, folder, os.getpid())
        self._pixels, self._index = folder / "pixels", folder / "index"
        sources: Sequence[Source] = samples.paths
        if samples.contents is not None:
            sources = [NamedSource(*one, b"") for one in zip(samples.paths, samples.contents, strict=True)]
        keys = photo_keys(sources)
        with filling_cache(folder / "lock", "crops"):
            rows, known = self._find(keys)
            unreadable = []
            if not known.all():
                unreadable = self._add(
                    [sources[at] for at in np.flatnonzero(~known).tolist()], keys[~known], aligner, workers
                )
                rows, known = self._find(keys)
        usable = known & (rows["slot"] != _FACELESS)
        self.failures = unreadable + [no_face(samples.paths[at]) for at in np.flatnonzero(known & ~usable)]
        if not usable.any():
            raise DatasetError(f"None of the {len(samples)} photos of {name} gave a face. {self.failures[0].error}")
        self._rows, self.people = rows[usable], samples.people()[usable]
        aligned_by = repr((self.detector, aligner.aligned)).encode()
        self.fingerprint = hashlib.sha256(
            aligned_by + self._rows["content"].tobytes() + self.people.tobytes()
        ).hexdigest()

    def read(self, row: int) -> Crop:
        # A map of its own for each crop: the pages of a lasting one would pile up in the process's memory.
        offset = int(self._rows["slot"][row]) * self._crop_bytes
        with self._pixels.open("rb") as file:
            pixels = np.array(np.memmap(file, np.uint8, "r", offset, (self._side, self._side, 3)))
        return Crop(pixels, self._rows["landmarks"][row])

    def mean_crop(self) -> list[float]:
        """The mean of all crops, at 4×4 pixels. It shows another alignment, and hardly moves with rounding errors."""
        total = np.zeros((4, 4, 3))
        for row in progress(range(len(self._rows)), "Checking crops"):
            total += cv2.resize(self.read(row).pixels.astype(np.float32), (4, 4), interpolation=cv2.INTER_AREA)
        return (total / len(self._rows)).round(4).ravel().tolist()

    @property
    def _crop_bytes(self) -> int:
        return 3 * self._side**2

    def _find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The index's row for each key, and whether it has one. What a kill left half written is cut off first."""
        for file in (self._index, self._pixels):
            touch_private(file)
        slots = self._pixels.stat().st_size // self._crop_bytes
        rows = np.fromfile(self._index, ROW, self._index.stat().st_size // ROW.itemsize)
        rows = rows[np.maximum.accumulate(rows["slot"]) < slots]
        os.truncate(self._index, rows.nbytes)
        os.truncate(self._pixels, (rows["slot"].max(initial=-1) + 1) * self._crop_bytes)
        if not len(rows):
            return np.zeros(len(keys), ROW), np.zeros(len(keys), bool)
        order = rows["key"].argsort()
        found = rows[order[rows["key"][order].searchsorted(keys) % len(rows)]]
        return found, found["key"] == keys

    def _add(self, paths: list[Source], keys: np.ndarray, aligner: Aligner, workers: Workers) -> list[Failure]:
        """Returns the photos that cannot be read. They are tried again next time, as the cause may pass."""
        needed, free = len(paths) * self._crop_bytes, shutil.disk_usage(self._pixels).free
        if needed > free:
            raise OutputError(
                f"The crops need {needed / 1e9:.1f} GB, and {self._pixels.parent} has {free / 1e9:.1f} GB free. "
                "Set FACEPROOF_CACHE to a folder on a larger disk."
            )
        unreadable = []
        results: Iterator = zip(keys, _AlignJob(aligner).run(paths, "Aligning", workers), strict=True)
        with self._pixels.open("ab") as pixels, self._index.open("ab") as index:
            for chunk in chunked(results, _PHOTOS_PER_WRITE):
                rows = []
                for key, result in chunk:
                    if not isinstance(result, Failure):
                        content, crop = result
                        rows.append((key, content, pixels.tell() // self._crop_bytes, crop.landmarks))
                        pixels.write(crop.pixels.tobytes())
                    elif isinstance(result.error, NoFaceError):
                        rows.append((key, b"", _FACELESS, 0))
                    else:
                        unreadable.append(result)
                pixels.flush()
                os.fsync(pixels.fileno())
                index.write(np.array(rows, ROW).tobytes())
                index.flush()
        return unreadable


def cache_of(samples: Samples, aligner: Aligner) -> Path:
    finder = aligner.finder
    if finder.is_custom and not aligner.aligned:
        return cache_folder() / "crops" / f"{_SINGLE_USE}{secrets.token_hex(8)}"
    # An interrupted run goes on only with the same faces, so this key must outlast improvements of the search.
    parts = [_FORMAT, Path(samples.root).resolve(), aligner.template, aligner.aligned]
    parts += [finder.checksum or finder.name, finder.min_face]
    if finder.min_score:
        parts.append(finder.min_score)
    return cache_folder() / "crops" / hashlib.sha256(ascii(tuple(parts)).encode()).hexdigest()[:16]


def _remove_own_crops(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child that ends must leave them to its parent
        _remove_crops(folder)


def _remove_abandoned_crops() -> None:
    """Those of killed runs with a user's own detector."""
    for folder in cache_folder().glob(f"crops/{_SINGLE_USE}{16 * '[0-9a-f]'}"):
        with suppress(OSError), cache_lock("erasing"):
            if not folder.is_symlink() and not is_leased(folder):
                _remove_crops(folder)


def _remove_crops(folder: Path) -> None:
    with suppress(OSError):
        for name in CROP_FILES:
            (folder / name).unlink(missing_ok=True)
        folder.rmdir()


def photo_keys(paths: Sequence[Source]) -> np.ndarray:
    keys = (hashlib.sha256(change_key(path)).digest()[:16] for path in progress(paths, "Checking photos"))
    return np.fromiter(keys, ROW["key"], len(paths))


@dataclass(frozen=True)
class _AlignJob(AlignerJob[tuple[bytes, Crop]]):
    def photos(self, sources: list[Source], images: list[np.ndarray]) -> list[tuple[bytes, Crop] | Failure]:
        template, results = self.aligner.template, list[tuple[bytes, Crop] | Failure]()
        for source, faces in zip(sources, self.aligner.align(images), strict=True):
            if not faces:
                results.append(no_face(source))
                continue
            pixels, face, landmarks = faces[0].crop, faces[0].face, template.landmarks
            if face is not None:
                landmarks = moved(face.landmarks, alignment_matrix(face.landmarks, template))
            results.append(
                (content_digest(pixels if isinstance(source, NamedSource) else source)[:8], Crop(pixels, landmarks))
            )
        return results

    def video(self, source: Source, video: Video) -> Failure:
        raise MediaError(f"{video.name} is a video. `faceproof align` turns it into crops to train on.")

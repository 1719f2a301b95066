"""Read InsightFace's `.rec` training packs, which are in MXNet's RecordIO format, without MXNet."""

import hashlib
import struct
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from faceproof.datasets.crops import Crop, Crops
from faceproof.errors import DatasetError, Failure, MediaError
from faceproof.geometry.alignment import Template, refit
from faceproof.media.images import read_image
from faceproof.media.inputs import NamedSource
from faceproof.parallel.progress import progress

_MAGIC = 0xCED7230A
_FRAME = struct.Struct("<II")  # the magic; then which piece this is in three bits, and its length in the rest
_HEADER = struct.Struct("<If16x")  # the number of labels that follow, or else the label itself
_WHOLE_RECORD, _LAST_PIECE = 0, 3
_MAX_RECORD_BYTES = 2**26
_EXACT_FLOATS = 2**24  # the pack holds keys as float32, which skips whole numbers above this
_HEAD_BYTES = 64
_FINGERPRINT_RECORDS = 64  # The bytes of about this many records go into the fingerprint.


@dataclass(frozen=True)
class _Record:
    labels: tuple[float, ...]
    image: bytes


class RecordCrops(Crops):
    """Crops that are stored in `pack_template` and read in `template`. Only the index and labels are in memory."""

    def __init__(self, file: Path, pack_template: Template, template: Template) -> None:
        self.name = file.name
        self._file = file.absolute()
        self._pack_template, self._template = pack_template, template
        keys, offsets = _read_index(file)
        with file.open("rb", buffering=0) as pack:
            labels = _listed_labels(pack, keys, offsets)
            if labels is None:
                labels = _scanned_labels(pack, keys, offsets)
            usable = labels >= 0
            self._keys, self._offsets = keys[usable], offsets[usable]
            self.people = labels[usable].astype(np.int64)
            digest = hashlib.sha256(np.stack([self._offsets, self.people]).tobytes())
            for offset in self._offsets[:: len(self) // _FINGERPRINT_RECORDS + 1].tolist():
                pack.seek(offset)
                digest.update(pack.read(4096))
        self.fingerprint = hashlib.sha256(digest.digest() + repr(pack_template).encode()).hexdigest()
        self.failures = [self._failure(key, "its header is damaged") for key in keys[np.isnan(labels)].tolist()]
        if not len(self):
            raise DatasetError(f"{file} holds no labelled images. Expected a RecordIO pack of InsightFace.")

    def read(self, row: int) -> Crop | Failure:
        key = int(self._keys[row])
        with self._file.open("rb") as pack:
            record = _read_record(pack, int(self._offsets[row]))
        if record is None:
            return self._failure(key, "it is damaged or cut off")
        try:
            image = read_image(NamedSource(f"{self.name}#{key}", record.image, b""))
        except MediaError as error:
            return Failure(f"{self.name}#{key}", error)
        if image.shape[0] != image.shape[1]:
            return self._failure(key, "it is not square, as an aligned crop is")
        return Crop(refit(image, self._pack_template, self._template), self._template.landmarks)

    def _failure(self, key: int, cause: str) -> Failure:
        return Failure(f"{self.name}#{key}", MediaError(f"{self.name}#{key} cannot be used: {cause}."))


def _read_index(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys of a pack's records in rising order, and their offsets in the file."""
    index = file.with_suffix(".idx")
    for needed in (file, index):
        if not needed.is_file():
            raise DatasetError(f"{needed} does not exist. A pack is a .rec file with its .idx file beside it.")
    try:
        with warnings.catch_warnings(action="error", category=UserWarning):  # NumPy only warns of an empty file.
            keys, offsets = np.loadtxt(index, np.int64, encoding="utf-8-sig", ndmin=2).T
    except (ValueError, UserWarning) as error:
        raise DatasetError(f"{index} is not a pack's index, with a key and an offset on each line: {error}") from error
    if offsets.min() < 0 or offsets.max() >= file.stat().st_size:
        raise DatasetError(f"{index} points outside {file}, which is cut off or belongs to another index.")
    keys, first = np.unique(keys, return_index=True)
    return keys, offsets[first]


def _read_record(pack: BinaryIO, offset: int, limit: int = _MAX_RECORD_BYTES) -> _Record | None:
    """Read the first `limit` bytes of a record, or return None if it is damaged.

    MXNet's writer splits a record into pieces wherever the magic number occurs in it, and drops that occurrence.
    """
    pack.seek(offset)
    data = bytearray()
    try:
        while len(data) < limit:
            magic, word = _FRAME.unpack(pack.read(_FRAME.size))
            piece, length = divmod(word, 2**29)
            if magic != _MAGIC:
                return None
            data += pack.read(min(length, limit - len(data)))
            if piece in (_WHOLE_RECORD, _LAST_PIECE):
                break
            data += _MAGIC.to_bytes(4, "little")
        count, label = _HEADER.unpack_from(data)
        labels = struct.unpack_from(f"<{min(count, 2)}f", data, _HEADER.size) or (label,)
    except struct.error:
        return None
    return _Record(labels, bytes(data[_HEADER.size + 4 * count :]))


def _listed_labels(pack: BinaryIO, keys: np.ndarray, offsets: np.ndarray) -> np.ndarray | None:
    """Return each key's person, or -1, from the records that hold each person's range of keys.

    Record 0 holds the range of those records. They lie together, so this spares a seek for every image. The result
    is None if the pack lacks them, or if they do not cover all images.
    """

    def key_range(key: int) -> range:
        record = _read_record(pack, int(offsets[key]), _HEAD_BYTES)
        if record is None or record.image or len(record.labels) != 2:
            return range(0)
        return range(*map(int, record.labels)) if all(0 < end <= len(keys) for end in record.labels) else range(0)

    are_consecutive = keys[0] == 0 and keys[-1] == len(keys) - 1
    person_records = key_range(0) if are_consecutive and 0 < keys[-1] < _EXACT_FLOATS else None
    if not person_records:
        return None
    labels = np.full(len(keys), -1.0)
    for person, images in enumerate(map(key_range, person_records)):
        labels[images.start : images.stop] = person
    return labels if np.array_equal(np.flatnonzero(labels >= 0), np.arange(1, person_records.start)) else None


def _scanned_labels(pack: BinaryIO, keys: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Read the label in every record's header. It is -1 if the record holds no image, and NaN if it is damaged."""

    def label(offset: int) -> float:
        record = _read_record(pack, offset, _HEAD_BYTES)
        if record is not None and not record.image:  # it lists keys, or has more labels than were read
            record = _read_record(pack, offset)
        if record is None or not 0 <= record.labels[0] < 2**53:
            return np.nan
        return record.labels[0] if record.image else -1

    return np.fromiter(map(label, progress(map(int, offsets), "Reading labels", total=len(keys), unit="record")), float)

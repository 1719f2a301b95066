"""Whole pictures with their labels, for classifiers. They are never aligned or mirrored, which would erase a bias."""

import hashlib
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from PIL import Image

from faceproof.datasets.crops import Crop, Crops
from faceproof.datasets.protocols import Samples
from faceproof.errors import Failure, MediaError
from faceproof.media.images import read_image
from faceproof.media.inputs import Source
from faceproof.media.opening import change_key, content_digest
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import Workers, chunked, map_chunks
from faceproof.storage.cache import CachedStore, cache_path
from faceproof.storage.records import Record, fingerprint, key_array
from faceproof.storage.text_tables import decimal_number

IDENTITY = "identity"
_CHUNK = 33  # The studies' grid has this many yaws for each person, so a worker builds each head once.
_NO_LANDMARKS = np.zeros((5, 2))

Columns = dict[str, np.ndarray]  # A column holds text, or numbers with NaN for an empty cell.


class Pictures(ABC):
    """A table of pictures. A row may be shown several times, as numbered copies. A pickled table holds no pixels."""

    name: str
    columns: Columns
    readable: np.ndarray
    for_training: np.ndarray | bool = True  # These are masks if some rows are meant for one side only.
    for_tests: np.ndarray | bool = True
    failures: Sequence[Failure] = ()

    def __len__(self) -> int:
        return len(self.columns[IDENTITY])

    @abstractmethod
    def picture(self, row: int, copy: int, *, for_test: bool) -> np.ndarray:
        """Return one copy of a row as RGB uint8 (size, size, 3)."""

    @abstractmethod
    def digest(self, rows: np.ndarray) -> bytes:
        """Return bytes that change whenever the pictures of these rows do."""

    def keep(self, workers: Workers) -> None:  # noqa: B027 (only some have work to do)
        """Fill the cache, so that reading is quick afterwards."""


class SplitPictures(Crops):
    """The pictures of one side of a split: `copies[row]` copies of each row that can be read."""

    def __init__(self, pictures: Pictures, copies: np.ndarray, *, for_test: bool) -> None:
        self.pictures = pictures
        self.name = pictures.name
        self._for_test = for_test
        copies = np.where(pictures.readable, copies, 0)
        self.rows = np.repeat(np.arange(len(pictures)), copies)
        self._first_copy = np.cumsum(copies) - copies
        self.identities, people = np.unique(pictures.columns[IDENTITY], return_inverse=True)
        self.people = people[self.rows]
        labels = self.people.tobytes() + ascii((self.identities.tolist(), for_test)).encode()
        self.fingerprint = hashlib.sha256(pictures.digest(self.rows) + labels).hexdigest()

    def read(self, row: int) -> Crop:
        table_row = int(self.rows[row])
        copy = row - int(self._first_copy[table_row])
        return Crop(self.pictures.picture(table_row, copy, for_test=self._for_test), _NO_LANDMARKS)


class Photos(Pictures):
    """The central square of each photo, resized to `size`. Its side is the share `crop` of the photo's shorter side.

    `contents` holds a digest of each square's pixels, so that a photo that was saved twice is known as one.
    """

    def __init__(self, name: str, samples: Samples, size: int, crop: float, workers: Workers) -> None:
        sources: Sequence[Source] = samples.contents or list(map(os.path.abspath, samples.paths))
        key_of = content_digest if samples.contents else change_key
        keys = key_array(fingerprint(key_of(source)) for source in sources)
        self._store = picture_store(_Square, Path(samples.root).resolve(), size, crop)
        job = _SquareJob(samples.paths, sources, size, crop)
        self.contents, self.failures = self._store.fill(keys, in_chunks(job, "Reading", workers), 3 * size**2)
        self.name = name
        self.columns = columns_of(samples)
        self.readable = self.contents != b""

    def picture(self, row: int, copy: int, *, for_test: bool) -> np.ndarray:
        return self._store[row].pixels

    def digest(self, rows: np.ndarray) -> bytes:
        return self.contents[rows].tobytes()


@dataclass(frozen=True, eq=False)
class _Square:
    pixels: np.ndarray
    digest: bytes


@dataclass(frozen=True, eq=False)
class _SquareJob:
    names: list[str]
    sources: Sequence[Source]
    size: int
    crop: float

    def __call__(self, row: int) -> _Square | Failure:
        try:
            image = Image.fromarray(read_image(self.sources[row]))
        except MediaError as error:
            return Failure(self.names[row], error)
        x, y = image.width / 2, image.height / 2
        half = self.crop * min(image.size) / 2
        pixels = np.asarray(image.resize((self.size, self.size), box=(x - half, y - half, x + half, y + half)))
        return _Square(pixels, content_digest(pixels)[:16])

    @property
    def shared_paths(self) -> list[str]:
        """The files that a cluster's workers must see."""
        return [source for source in self.sources[:16] if isinstance(source, str)]


def picture_store(record_type: type[Record], *inputs: object) -> CachedStore[Record]:
    """Open the cache's store for pictures that depend on `inputs`."""
    return CachedStore(cache_path("pictures/", version("faceproof"), record_type.__name__, *inputs), record_type)


def in_chunks(job: Callable[[int], object], label: str, workers: Workers) -> Callable[[list[int]], Iterator]:
    """Turn a job on one row into a function that runs it on many, on the workers and with a progress bar."""

    def run(rows: list[int]) -> Iterator:
        results = map_chunks(lambda chunk: list(map(job, chunk)), chunked(rows, _CHUNK), workers=workers)
        return progress(results, label, total=len(rows), unit="picture")

    return run


def columns_of(samples: Samples) -> Columns:
    """Convert the samples' labels to arrays. A column becomes numeric if all its filled cells are numbers."""
    columns = {name: _column(cells) for name, cells in samples.columns.items()}
    return columns | {IDENTITY: np.array(samples.identities, str)}


def _column(cells: Sequence[str]) -> np.ndarray:
    numbers = [decimal_number(cell.removesuffix("°")) if cell else math.nan for cell in cells]
    return np.array(cells, str) if None in numbers else np.array(numbers, float)


def held_out(columns: Columns, axes: Iterable[str], share: float) -> np.ndarray:
    """Mask a `share` of each person's rows, spread evenly over the values of `axes`. No seed changes the choice."""
    count = len(columns[IDENTITY])
    order = np.lexsort([np.random.default_rng(0).random(count), *(columns[name] for name in (*axes, IDENTITY))])
    people = np.unique(columns[IDENTITY], return_inverse=True)[1][order]
    rank_in_person = np.arange(count) - people.searchsorted(people)
    # Each person starts at another offset, or all would lose the same cells of a small grid.
    positions = (rank_in_person + people) * share + 1e-9
    has_other_rows = np.bincount(people)[people] > 1
    mask = np.empty(count, bool)
    mask[order] = (np.floor(positions + share) > np.floor(positions)) & has_other_rows
    return mask

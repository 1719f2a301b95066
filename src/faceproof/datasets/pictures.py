"""Whole pictures with their labels, for classifiers. They are never aligned or mirrored, which would erase a bias."""

import hashlib
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from faceproof.datasets.crops import Crop, Crops
from faceproof.datasets.tables import Samples
from faceproof.errors import Failure, MediaError
from faceproof.media.images import Source, read_image
from faceproof.media.sources import change_key, content_digest
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import Workers
from faceproof.storage.records import Store
from faceproof.storage.text_tables import decimal_number

IDENTITY = "identity"
_NO_LANDMARKS = np.zeros((5, 2))

Columns = dict[str, np.ndarray]  # each of numbers, where NaN is an empty cell, or of text


class Pictures(ABC):
    """A row may be shown several times, as numbered copies. Small when pickled."""

    name: str
    columns: Columns
    readable: np.ndarray
    for_training: np.ndarray | bool = True  # masks, where the rows are made for one side
    for_tests: np.ndarray | bool = True
    failures: Sequence[Failure] = ()

    def __len__(self) -> int:
        return len(self.columns[IDENTITY])

    @abstractmethod
    def picture(self, row: int, copy: int, *, for_test: bool) -> np.ndarray: ...

    @abstractmethod
    def digest(self, rows: np.ndarray) -> bytes: ...

    def keep(self, workers: Workers) -> None:  # noqa: B027 (only some have work to do)
        """Do now, and once, what makes reading quick."""


class Chosen(Crops):
    """So many copies of each row. A row that cannot be read has none."""

    def __init__(self, pictures: Pictures, copies: np.ndarray, *, for_test: bool) -> None:
        self.pictures, self.name, self._for_test = pictures, pictures.name, for_test
        copies = copies * pictures.readable
        self.rows = np.repeat(np.arange(len(pictures)), copies)
        self._first = np.cumsum(copies) - copies
        self.identities, people = np.unique(pictures.columns[IDENTITY], return_inverse=True)
        self.people = people[self.rows]
        self.fingerprint = hashlib.sha256(
            pictures.digest(self.rows) + self.people.tobytes() + ascii((self.identities.tolist(), for_test)).encode()
        ).hexdigest()

    def read(self, row: int) -> Crop:
        own = int(self.rows[row])
        return Crop(self.pictures.picture(own, row - int(self._first[own]), for_test=self._for_test), _NO_LANDMARKS)


class Photos(Pictures):
    """The central square of each photo, whose side is the share `crop` of the shorter one."""

    failures: list[Failure]

    def __init__(self, name: str, samples: Samples, size: int, crop: float, workers: Workers) -> None:
        sources: Sequence[Source] = samples.contents or list(map(os.path.abspath, samples.paths))
        keys = map(content_digest if samples.contents else change_key, sources)
        record = np.dtype([("content", "S16"), ("pixels", np.uint8, (size, size, 3))])
        self._store = Store((hashlib.sha256(b"".join(keys)).digest(), crop), record, len(sources))
        job = _Squares(sources, size, crop)
        self._store.fill(job, "Reading", workers)
        rows = progress(range(len(sources)), "Checking photos")
        self.contents = np.array([self._store[row]["content"] for row in rows], "S16")
        self._late, self.failures = dict[int, np.ndarray](), []
        for row in np.flatnonzero(self.contents == b"").tolist():  # the cause may have passed
            if isinstance(square := job.square(row), MediaError):
                self.failures.append(Failure(samples.paths[row], square))
            else:
                self.contents[row], self._late[row] = content_digest(square)[:16], square
        self.name, self.columns, self.readable = name, columns_of(samples), self.contents != b""

    def picture(self, row: int, copy: int, *, for_test: bool) -> np.ndarray:
        return self._late[row] if row in self._late else self._store[row]["pixels"]

    def digest(self, rows: np.ndarray) -> bytes:
        return self.contents[rows].tobytes()


@dataclass(frozen=True, eq=False)
class _Squares:
    sources: Sequence[Source]
    size: int
    crop: float

    def __call__(self, rows: list[int]) -> list[tuple[bytes, np.ndarray | int]]:
        """Known by their pixels, so that a photo that was saved twice is known as one."""
        squares = (self.square(row) for row in rows)
        return [(b"", 0) if isinstance(one, MediaError) else (content_digest(one)[:16], one) for one in squares]

    def square(self, row: int) -> np.ndarray | MediaError:
        try:
            image = Image.fromarray(read_image(self.sources[row]))
        except MediaError as error:
            return error
        x, y, half = image.width / 2, image.height / 2, self.crop * min(image.size) / 2
        return np.asarray(image.resize((self.size, self.size), box=(x - half, y - half, x + half, y + half)))


def columns_of(samples: Samples) -> Columns:
    columns = {name: _column(cells) for name, cells in samples.columns.items()}
    return columns | {IDENTITY: np.array(samples.identities, str)}


def _column(cells: Sequence[str]) -> np.ndarray:
    numbers = [decimal_number(cell.removesuffix("°")) if cell else math.nan for cell in cells]
    return np.array(cells, str) if None in numbers else np.array(numbers, float)


def held_out(columns: Columns, axes: Iterable[str], share: float) -> np.ndarray:
    """A mask of that share of each person's rows, spread evenly over the axes' values. It has no seed."""
    count = len(columns[IDENTITY])
    order = np.lexsort([np.random.default_rng(0).random(count), *(columns[name] for name in (*axes, IDENTITY))])
    people = np.unique(columns[IDENTITY], return_inverse=True)[1][order]
    # Each person starts elsewhere, or all would lose the same cells of a small grid.
    places = (np.arange(count) - people.searchsorted(people) + people) * share + 1e-9
    mask = np.empty(count, bool)
    mask[order] = (np.floor(places + share) > np.floor(places)) & (np.bincount(people)[people] > 1)
    return mask

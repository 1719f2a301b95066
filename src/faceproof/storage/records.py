"""Records that are slow to make, kept in the cache folder. The file only grows, so an interrupted job goes on."""

import hashlib
import os
import shutil
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np

from faceproof.parallel.progress import progress
from faceproof.parallel.workers import Workers, chunked, map_chunks
from faceproof.storage.cache import cache_folder, filling_cache, lease
from faceproof.storage.files import touch_private

_CHUNK = 33


class Store:
    """`key` holds all that the records depend on. A record is a tuple with the fields of `record`."""

    def __init__(self, key: object, record: np.dtype, count: int) -> None:
        name = hashlib.sha256(ascii((version("faceproof"), key, record, count)).encode()).hexdigest()[:16]
        self._file, self._record, self._count = cache_folder() / "pictures" / name, record, count
        self.is_filled = False

    def fill(self, make: Callable[[list[int]], list[Any]], label: str, workers: Workers) -> None:
        size = self._record.itemsize
        self._lease = lease(self._file)
        with filling_cache(self._file.with_suffix(".lock"), "pictures"):
            touch_private(self._file)
            done = self._file.stat().st_size // size
            os.truncate(self._file, done * size)
            if (needed := (self._count - done) * size) > shutil.disk_usage(self._file).free:
                raise OSError(0, f"they need {needed / 1e9:.1f} GB, and less is free")
            records = map_chunks(make, chunked(range(done, self._count), _CHUNK), workers=workers)
            with self._file.open("ab") as file:
                for record in progress(records, label, total=self._count, done=done, unit="picture"):
                    file.write(np.array(record, self._record).tobytes())
        self.is_filled = True

    def __getitem__(self, row: int) -> np.void:
        return np.fromfile(self._file, self._record, 1, offset=row * self._record.itemsize)[0]

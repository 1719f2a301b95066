"""Pictures that are slow to render or to read, kept in the cache folder."""

from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np

from faceproof.errors import Failure
from faceproof.parallel.progress import progress
from faceproof.parallel.workers import Workers, chunked, map_chunks
from faceproof.storage.cache import CachedStore, cache_path

_CHUNK = 33  # One person's row of yaws in the studies' grid, so that a worker builds each head once.


class PictureCache:
    """Square pictures of `size` pixels, each in a record of `record_type`. `inputs` are what else they depend on."""

    def __init__(self, record_type: type, size: int, *inputs: object) -> None:
        self._store = CachedStore(cache_path("pictures/", version("faceproof"), record_type.__name__, size, *inputs))
        self._record_type = record_type
        self._size = size
        self._rows = np.zeros(0, np.int64)

    @property
    def is_filled(self) -> bool:
        return len(self._rows) > 0

    def fill(
        self, keys: np.ndarray, job: Callable[[list[int]], list[Any]], label: str, workers: Workers
    ) -> tuple[np.ndarray, list[Failure]]:
        """Run `job` on chunks of the positions whose keys have no record. Return all digests, and the failures."""

        def compute(missing: list[int]) -> Iterator[Any]:
            records = map_chunks(job, chunked(missing, _CHUNK), workers=workers)
            return progress(records, label, total=len(keys), done=len(keys) - len(missing), unit="picture")

        entries, failures = self._store.fill(keys, compute, record_bytes=4 * self._size**2)
        self._rows = entries["row"].copy()
        return entries["digest"].copy(), failures

    def __getitem__(self, position: int) -> Any:
        return self._store.read(self._rows[position], self._record_type)

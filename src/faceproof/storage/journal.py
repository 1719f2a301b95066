"""The finished results of a long job, kept so that the job can go on after Ctrl-C or a kill."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from faceproof.errors import Failure, OutputError, warn
from faceproof.storage.cache import Lease, cache_path, lease, remove_unused_stores
from faceproof.storage.files import PathLike
from faceproof.storage.records import Record, RecordStore, fingerprint, key_array, refuse_foreign

Input = TypeVar("Input")

_ABANDONED_SECONDS = 7 * 24 * 3600


class Journal:
    """A scratch store of a job's results, which is deleted when the outermost `with` block ends well.

    A journal merely saves time, so if it cannot be written the job goes on without it. A `path` that holds anything
    but a journal is refused. With a `path` of None, nothing is kept.
    """

    def __init__(self, path: PathLike | None) -> None:
        if path:
            refuse_foreign(Path(path))
        self._path = path
        self._store = RecordStore(Path(path)) if path else None
        self._has_failed = False
        self._lease: Lease | None = None
        self._depth = 0

    def __enter__(self) -> Self:
        self._depth += 1
        self._lease = lease(self._store.path) if self._store else None
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._depth -= 1
        if self._store is None:
            return
        if error_type or self._depth:
            with self._giving_up_on_error():
                self._store.commit()
        else:
            self._store.remove()
        if not self._depth:
            self._store.close()
            self._lease = None

    def results(
        self,
        record_type: type[Record],
        settings: object,
        inputs: Sequence[Input],
        change_keys: Iterable[bytes],
        compute: Callable[[Sequence[Input]], Iterator[Record | Failure]],
    ) -> Iterator[Record | Failure]:
        """Yield a result for each input, in order. Only those that the journal lacks are computed.

        Args:
            record_type: The dataclass of a result.
            settings: All that the results depend on beside their inputs. With None, nothing is kept.
            inputs: The items of the job.
            change_keys: For each input, bytes that change when it does. An input with empty bytes is not kept.
            compute: Takes the missing inputs, and yields a record or a `Failure` for each. Failures are not kept.
        """
        store = self._store
        if store is None or settings is None or self._has_failed:
            yield from compute(inputs)
            return
        prefix = fingerprint(record_type.__name__, settings)
        keys = key_array(fingerprint(prefix, key) if key else b"" for key in change_keys)
        rows = np.zeros(len(keys), np.int64)
        with self._giving_up_on_error():
            rows = store.find(keys)["row"].copy()
        computed = compute(list(compress(inputs, rows == 0)) if rows.any() else inputs)
        for key, row in zip(keys, rows, strict=True):
            if row:
                yield store.read(row, record_type)
                continue
            result = next(computed)
            if key and not self._has_failed and not isinstance(result, Failure):
                with self._giving_up_on_error():
                    store.add(key, result)
            yield result
        next(computed, None)  # This lets the workers and the progress bar finish.

    @contextmanager
    def _giving_up_on_error(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, OutputError) as error:
            self._has_failed = True
            warn(f"Progress cannot be kept in {self._path} ({error}), so an interrupted job would start again.")


def journal_at(checkpoint: PathLike | Journal | None) -> Journal:
    """Open a journal, or pass one on. A caller who still has to save the results passes one that it has entered."""
    return checkpoint if isinstance(checkpoint, Journal) else Journal(checkpoint)


def cached_journal(*job: object) -> Journal:
    """Open a journal in the cache folder, for a job that has no output folder. The arguments identify the job."""
    path = cache_path("interrupted/", (Path.cwd(), job))
    remove_unused_stores("interrupted/", unchanged_seconds=_ABANDONED_SECONDS, keep=path)
    try:
        return Journal(path)
    except (OSError, OutputError) as error:  # The file is damaged or another user's, and the caller did not name it.
        warn(f"An interrupted job would start again, as {path} cannot be used: {error}")
        return Journal(None)

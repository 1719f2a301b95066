"""Finished rows of a long job, kept so that the job can go on after Ctrl-C or a kill."""

import hashlib
import sqlite3
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np

from faceproof.errors import FaceproofWarning, Failure
from faceproof.media.files import PathLike
from faceproof.media.images import Source
from faceproof.media.sources import change_key

_FORMAT = 1
_COMMIT_SECONDS = 1.0
_NO_KEY = bytes(20)

Outcome = np.ndarray | Failure  # float32 rows (N, D) for one source, or why there are none


class Journal:
    """Results by source in a scratch SQLite file, deleted when the outermost `with` block ends well.

    The journal merely saves time, so if it cannot be used the job goes on without it.
    """

    def __init__(self, path: PathLike | None) -> None:
        self._path = Path(path) if path else None
        self._connection: sqlite3.Connection | None = None
        self._pending: list[tuple[bytes, int, bytes]] = []
        self._committed, self._depth = time.monotonic(), 0

    def __enter__(self) -> Self:
        self._depth += 1
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._depth -= 1
        if failure or self._depth:
            self._commit()
        if self._depth:
            return
        if self._connection:
            self._connection.close()
        if self._path and not failure:
            with suppress(OSError):
                self._path.unlink()

    def outcomes(
        self, settings: str | None, sources: Sequence[Source], run: Callable[[Sequence[Source]], Iterator[Outcome]]
    ) -> Iterator[Outcome]:
        """An outcome for each source, in order. `run` gets those that are not stored, unchanged, for these settings.

        Nothing is stored for `settings` of None.
        """
        if self._path is None or settings is None:
            yield from run(sources)
            return
        prefix = f"{_FORMAT} {settings} ".encode()
        digests = (hashlib.sha256(prefix + key).digest()[:20] if key else _NO_KEY for key in map(change_key, sources))
        keys, stored = np.fromiter(digests, "V20", len(sources)), self._stored()
        rows = np.fromiter((stored.get(key, 0) for key in map(bytes, keys)), np.int64, len(keys))
        del stored
        fresh = run(list(compress(sources, rows == 0)) if rows.any() else sources)
        for key, row in zip(map(bytes, keys), map(int, rows), strict=True):
            if row:
                query = "SELECT count, value FROM results WHERE rowid = ?"
                count, value = self._connect().execute(query, [row]).fetchone()
                yield np.frombuffer(value, np.float32).reshape(count, -1)
                continue
            outcome = next(fresh)
            if key != _NO_KEY and not isinstance(outcome, Failure):
                self._pending.append((key, len(outcome), outcome.astype(np.float32).tobytes()))
                if time.monotonic() - self._committed > _COMMIT_SECONDS:
                    self._commit()
            yield outcome
        next(fresh, None)  # lets the workers and the progress bar finish

    def _stored(self) -> dict[bytes, int]:
        if self._path is None or not self._path.exists():
            return {}
        try:
            return dict(self._connect().execute("SELECT key, rowid FROM results"))
        except sqlite3.Error as error:
            self._give_up(error)
            return {}

    def _commit(self) -> None:
        if self._path and self._pending:
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with self._connect() as connection:
                    connection.executemany("INSERT INTO results VALUES (?, ?, ?)", self._pending)
            except (sqlite3.Error, OSError) as error:
                self._give_up(error)
        self._pending, self._committed = [], time.monotonic()

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            assert self._path is not None
            self._connection = sqlite3.connect(self._path)
            self._connection.execute("CREATE TABLE IF NOT EXISTS results (key BLOB, count INTEGER, value BLOB)")
        return self._connection

    def _give_up(self, error: Exception) -> None:
        message = f"Progress cannot be kept in {self._path} ({error}), so an interrupted job would start again."
        warnings.warn(message, FaceproofWarning, stacklevel=2)
        self._path = None


def journal_at(checkpoint: PathLike | Journal | None) -> Journal:
    """A caller who has results to save passes a journal that it has entered, so that a full disk loses nothing."""
    return checkpoint if isinstance(checkpoint, Journal) else Journal(checkpoint)

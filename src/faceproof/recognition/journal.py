"""Finished rows of a long job, kept so that the job can go on after Ctrl-C or a kill."""

import sqlite3
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Self

from faceproof.errors import FaceproofWarning

_FORMAT = 1
_COMMIT_SECONDS = 1.0


class Journal:
    """Bytes by key in a scratch SQLite file, deleted when the job ends well.

    Rows are returned only to a job with the same `settings`. The journal merely saves time, so if it cannot be used
    the job goes on without it.
    """

    def __init__(self, path: Path | None, settings: str) -> None:
        self._path, self._settings = path, f"{_FORMAT} {settings}"
        self._connection: sqlite3.Connection | None = None
        self._pending: list[tuple[str, bytes, bytes]] = []
        self._committed = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self._commit()
        if self._connection:
            self._connection.close()
        if self._path and not failure:
            with suppress(OSError):
                self._path.unlink()

    def read(self) -> dict[bytes, bytes]:
        if self._path is None or not self._path.exists():
            return {}
        try:
            return dict(self._connect().execute("SELECT key, value FROM rows WHERE settings = ?", [self._settings]))
        except sqlite3.Error as error:
            self._give_up(error)
            return {}

    def add(self, key: bytes, value: bytes) -> None:
        if self._path:
            self._pending.append((self._settings, key, value))
            if time.monotonic() - self._committed > _COMMIT_SECONDS:
                self._commit()

    def _commit(self) -> None:
        if self._path and self._pending:
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with self._connect() as connection:
                    connection.executemany("INSERT INTO rows VALUES (?, ?, ?)", self._pending)
            except (sqlite3.Error, OSError) as error:
                self._give_up(error)
        self._pending, self._committed = [], time.monotonic()

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            assert self._path is not None
            self._connection = sqlite3.connect(self._path)
            self._connection.execute("CREATE TABLE IF NOT EXISTS rows (settings TEXT, key BLOB, value BLOB)")
        return self._connection

    def _give_up(self, error: Exception) -> None:
        message = f"Progress cannot be kept in {self._path} ({error}), so an interrupted job would start again."
        warnings.warn(message, FaceproofWarning, stacklevel=2)
        self._path = None

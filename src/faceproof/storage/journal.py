"""Finished rows of a long job, kept so that the job can go on after Ctrl-C or a kill."""

import hashlib
import os
import sqlite3
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np

from faceproof.errors import FaceproofWarning, Failure, OutputError
from faceproof.media.images import Source
from faceproof.media.sources import change_key
from faceproof.storage.cache import Lease, lease
from faceproof.storage.files import SQLITE_HEADER, PathLike, first_bytes, is_open_database, make_folder, touch_private

_FORMAT = 1
_COMMIT_SECONDS = 1.0
_NO_KEY = bytes(20)
_TABLE = "results (key BLOB, count INTEGER, value BLOB)"
_ONE_TABLE = b"\x0d\0\0\0\x01"  # at byte 100: SQLite's schema page is a leaf with a single row
_ROLLBACK_HEADERS = (b"", bytes(8), bytes.fromhex("d9d505f920a163d7"))

Outcome = np.ndarray | Failure  # float32 rows (N, D) for one source, or why there are none


class Journal:
    """Results by source in a scratch SQLite file, deleted when the outermost `with` block ends well.

    The journal merely saves time, so if it cannot be used the job goes on without it. A `path` that holds
    anything but a journal is refused.
    """

    def __init__(self, path: PathLike | None) -> None:
        self._path = Path(path) if path else None
        if self._path:
            _refuse_foreign(self._path)
        self._is_usable = self._path is not None
        self._lease: Lease | None = None
        self._connection: sqlite3.Connection | None = None
        self._pending: list[tuple[bytes, int, bytes]] = []
        self._committed, self._depth = time.monotonic(), 0

    def __enter__(self) -> Self:
        self._depth += 1
        self._lease = lease(self._path) if self._path else None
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
            remove_journal(self._path)
        self._connection = self._lease = None

    def outcomes(
        self, settings: str | None, sources: Sequence[Source], run: Callable[[Sequence[Source]], Iterator[Outcome]]
    ) -> Iterator[Outcome]:
        """An outcome for each source, in order. `run` gets those that are not stored, unchanged, for these settings.

        Nothing is stored for `settings` of None.
        """
        if not self._is_usable or settings is None:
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
        if self._path is None or not os.path.exists(self._path):  # noqa: PTH110 (never raises)
            return {}
        try:
            return dict(self._connect().execute("SELECT key, rowid FROM results"))
        except (sqlite3.Error, OSError, OutputError) as error:
            self._give_up(error)
            return {}

    def _commit(self) -> None:
        if self._is_usable and self._pending:
            try:
                with self._connect() as connection:
                    connection.executemany("INSERT INTO results VALUES (?, ?, ?)", self._pending)
            except (sqlite3.Error, OSError, OutputError) as error:
                self._give_up(error)
        self._pending, self._committed = [], time.monotonic()

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            assert self._path is not None
            _refuse_foreign(self._path)  # again, as the job itself may have put a file there
            make_folder(self._path.parent)
            touch_private(self._path)  # SQLite gives its side file the same mode
            self._connection = sqlite3.connect(self._path.absolute())
            self._connection.execute(f"CREATE TABLE IF NOT EXISTS {_TABLE}")
        return self._connection

    def _give_up(self, error: Exception) -> None:
        message = f"Progress cannot be kept in {self._path} ({error}), so an interrupted job would start again."
        warnings.warn(message, FaceproofWarning, stacklevel=2)
        self._is_usable = False


def is_journal(path: Path) -> bool:
    """Whether the file is a journal, or empty. It is judged by its bytes, as SQLite would write beside it."""
    if path.is_symlink() or not path.is_file() or is_open_database(path):
        return False
    start = first_bytes(path, 65536)
    return not start or (
        start.startswith(SQLITE_HEADER)
        and start.startswith(_ONE_TABLE, 100)
        and f"CREATE TABLE {_TABLE}".encode() in start
    )


def remove_journal(path: Path) -> None:
    with suppress(OSError, OutputError):
        _refuse_foreign(path)
        path.unlink()
        Path(f"{path}-journal").unlink()


def _refuse_foreign(path: Path) -> None:
    """SQLite would also delete whatever lies at the names of its side files."""
    rollback = Path(f"{path}-journal")
    if os.path.lexists(path) and not is_journal(path):
        foreign = path
    elif is_open_database(path):
        foreign = Path(f"{path}-wal")
    elif os.path.lexists(rollback) and not _is_rollback_file(rollback):
        foreign = rollback
    else:
        return
    raise OutputError(
        f"{foreign} is not the saved progress of a faceproof job, and would be lost. "
        "Move it away, or choose another name for the checkpoint or the output."
    )


def _is_rollback_file(path: Path) -> bool:
    try:
        return not path.is_symlink() and not path.is_dir() and first_bytes(path, 8) in _ROLLBACK_HEADERS
    except FileNotFoundError:  # the same job in another process has just committed
        return True


def journal_at(checkpoint: PathLike | Journal | None) -> Journal:
    """A caller who has results to save passes a journal that it has entered, so that a full disk loses nothing."""
    return checkpoint if isinstance(checkpoint, Journal) else Journal(checkpoint)

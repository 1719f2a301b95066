"""Connections to an SQLite file in write-ahead mode, also for a process that may only read it.

SQLite keeps a `-wal` and a `-shm` file beside such a database while it is in use. A reader without the right to write
either cannot make them, or makes them in its own name, which locks the owner out. `read_without_writing` makes none.
"""

import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from faceproof.storage.files import takes_files

Result = TypeVar("Result")

BUSY_SECONDS = 30
_SECONDS_FOR_LOG = 2  # a writer needs a moment to set its log up


def connect(path: Path, options: str, timeout: float = BUSY_SECONDS) -> sqlite3.Connection:
    """`options` is the query of an SQLite URI, such as "mode=ro"."""
    # Slashes are escaped too, or SQLite would take the server of a Windows UNC path for the URI's host and refuse it.
    uri = f"file:{quote(os.fsencode(path), safe='')}?{options}"
    return sqlite3.connect(uri, timeout, uri=True, isolation_level=None, check_same_thread=False)


def error_code(error: BaseException) -> int:
    """SQLite's primary result code, or 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def log_files(path: Path) -> tuple[Path, Path]:
    """The write-ahead log and its index."""
    return Path(f"{path}-wal"), Path(f"{path}-shm")


def log_state(path: Path) -> tuple[int, int] | None:
    """The size and time of the log, or None if it holds nothing."""
    try:
        status = log_files(path)[0].stat()
    except FileNotFoundError:
        return None
    return (status.st_size, status.st_mtime_ns) if status.st_size else None


def is_writable(path: Path) -> bool:
    if sys.platform == "win32" and path.is_dir():  # where `access` calls every folder writable
        return _took_files(path)
    return os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


_took_files = cache(takes_files)


def share_log(path: Path) -> None:
    """Give the log the database's group. SQLite copies only the mode, which leaves that group's readers out."""
    if sys.platform != "win32":
        with suppress(OSError):
            for file in log_files(path):
                os.chown(file, -1, path.stat().st_gid)


def read_without_writing(path: Path, read: Callable[[sqlite3.Connection], Result]) -> Result:
    """Call `read` on one committed state of the database. It is called again if a writer got in its way."""
    deadline = time.monotonic() + _SECONDS_FOR_LOG
    while True:
        try:
            with _shared_lock(path):
                return _read_locked(path, read)
        except sqlite3.OperationalError as error:
            log_is_not_ready = error_code(error) in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
            if not log_is_not_ready or time.monotonic() > deadline:
                raise
        time.sleep(0.01)


def _read_locked(path: Path, read: Callable[[sqlite3.Connection], Result]) -> Result:
    """A writer makes the log before it changes the file, and cannot delete it while the shared lock is held.

    So if there is no log after the file was read, the file stood still. If there is one, it stays for SQLite to open.
    """

    def has_log() -> bool:
        return all(file.exists() for file in log_files(path))

    if not has_log() and log_state(path) is None:
        try:
            with closing(connect(path, "immutable=1")) as db:
                result = read(db)
            if not has_log():
                return result
        except Exception:  # a file that changes while it is read can cause any error
            if not has_log():
                raise
    with closing(connect(path, "mode=ro&readonly_shm=1")) as db:
        db.execute("BEGIN")
        return read(db)


@contextmanager
def _shared_lock(path: Path) -> Iterator[None]:
    """Hold SQLite's shared lock on the database, without opening its log.

    In exclusive locking mode, SQLite takes the shared lock, asks for the exclusive one before it opens the log, and
    gives no lock back. A read-only connection is refused the second lock, and so stops with the first. A lock on a
    descriptor of our own would not do: closing that would drop the locks of all this process's connections.
    """
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        with closing(connect(path, "mode=ro", timeout=0)) as db:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
            try:
                db.execute("PRAGMA schema_version").fetchall()
            except sqlite3.OperationalError as error:
                if error_code(error) == sqlite3.SQLITE_BUSY and time.monotonic() < deadline:
                    db.close()
                    time.sleep(0.002)
                    continue
                if error.sqlite_errorcode != sqlite3.SQLITE_IOERR_LOCK:
                    raise
            yield
            return

"""Connections to an SQLite file in write-ahead mode, also for a process that may only read it.

SQLite keeps a `-wal` and a `-shm` file beside such a database while it is in use. A reader without the right to write
either cannot make them, or makes them in its own name, which locks the owner out. `read_without_writing` makes none.
"""

import os
import sqlite3
import sys
import time
from collections.abc import Callable, Container
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from faceproof.storage.files import is_writable_folder

Result = TypeVar("Result")

BUSY_SECONDS = 30
_SECONDS_FOR_LOG = 2  # a writer needs a moment to set its log up
_takes_files_cached = cache(is_writable_folder)


def connect(path: Path, options: str, timeout: float = BUSY_SECONDS) -> sqlite3.Connection:
    """Open a database. `options` is the query of an SQLite URI, such as "mode=ro"."""
    # Slashes are escaped too, or SQLite would take the server of a Windows UNC path for the URI's host and refuse it.
    uri = f"file:{quote(os.fsencode(path), safe='')}?{options}"
    return sqlite3.connect(uri, timeout, uri=True, isolation_level=None, check_same_thread=False)


def error_code(error: BaseException) -> int:
    """Return SQLite's primary result code, or 0 for an error that has none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def retry(action: Callable[[], Result], codes: Container[int], seconds: float = BUSY_SECONDS) -> Result:
    """Call `action` until it no longer fails with one of these result codes, or the time is up."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return action()
        except sqlite3.OperationalError as error:
            if error_code(error) not in codes or time.monotonic() > deadline:
                raise
        time.sleep(0.002)


def log_files(path: Path) -> tuple[Path, Path]:
    """Return the paths of the write-ahead log and of its index."""
    return Path(f"{path}-wal"), Path(f"{path}-shm")


def log_state(path: Path) -> tuple[int, int] | None:
    """Return the log's size and modification time, or None if it holds nothing."""
    try:
        status = log_files(path)[0].stat()
    except FileNotFoundError:
        return None
    return (status.st_size, status.st_mtime_ns) if status.st_size else None


def is_writable(path: Path) -> bool:
    if sys.platform == "win32" and path.is_dir():  # where `access` calls every folder writable
        return _takes_files_cached(path)
    return os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def share_log(path: Path) -> None:
    """Give the log the database's group. SQLite copies only the mode, which leaves that group's readers out."""
    if sys.platform != "win32":
        with suppress(OSError):
            for file in log_files(path):
                os.chown(file, -1, path.stat().st_gid)


def read_without_writing(path: Path, read: Callable[[sqlite3.Connection], Result]) -> Result:
    """Call `read` on one committed state of the database. It is called again if a writer got in its way."""

    def attempt() -> Result:
        with closing(retry(lambda: _take_shared_lock(path), [sqlite3.SQLITE_BUSY])):
            return _read_locked(path, read)

    return retry(attempt, [sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY], _SECONDS_FOR_LOG)


def _read_locked(path: Path, read: Callable[[sqlite3.Connection], Result]) -> Result:
    """Read the database while the shared lock is held.

    A writer makes the log before it changes the file, and cannot delete it under that lock. So if there is no log
    after the file was read, the file did not change. If there is one, it stays for SQLite to open.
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


def _take_shared_lock(path: Path) -> sqlite3.Connection:
    """Return a connection that holds SQLite's shared lock until it is closed, and has not opened the log.

    In exclusive locking mode, SQLite takes the shared lock, asks for the exclusive one before it opens the log, and
    gives no lock back. A read-only connection is refused the second lock, and so stops with the first. A lock on a
    descriptor of our own would not do: closing that would drop the locks of all this process's connections.
    """
    db = connect(path, "mode=ro", timeout=0)
    try:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        db.execute("PRAGMA schema_version").fetchall()
    except BaseException as error:
        if getattr(error, "sqlite_errorcode", 0) != sqlite3.SQLITE_IOERR_LOCK:
            db.close()
            raise
    return db

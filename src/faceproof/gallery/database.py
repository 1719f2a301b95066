"""Transactions on the gallery's SQLite file, shared safely among threads, processes and forks.

No connection outlives an operation. Between operations the file is therefore whole, and may be copied or replaced.
No connection crosses a fork either: a child would inherit SQLite's record of the file's locks, but not the locks.
"""

import ctypes
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

from faceproof.errors import GalleryError
from faceproof.gallery.connections import connect, error_code, is_writable, log_state, read_without_writing, share_log
from faceproof.gallery.schema import check_header, mark_changed, read_header, upgrade

Result = TypeVar("Result")

_SECONDS_BEFORE_FORK = 10  # how long a fork waits for the transactions of other threads
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
_REMEDIES = {
    sqlite3.SQLITE_NOTADB: "Name a file that `faceproof gallery add` made.",
    sqlite3.SQLITE_BUSY: "Another program is writing to it; try again.",
    sqlite3.SQLITE_CORRUPT: "It is damaged or cut off; restore it from a backup.",
    sqlite3.SQLITE_FULL: "Free some space on its disk.",
    sqlite3.SQLITE_IOERR: "Check that its disk has free space.",
    sqlite3.SQLITE_READONLY: "A change needs the right to write to the file and to its folder.",
    sqlite3.SQLITE_CANTOPEN: "Check that you may read it and any -wal and -shm files beside it, or have its owner "
    "open it once.",
}

_databases: "weakref.WeakSet[Database]" = weakref.WeakSet()
_fork_lock = threading.RLock()  # held during a fork, so that no new operation begins
_held_for_fork: list["Database"] = []
_busy_at_fork: set[Path] = set()  # files that this process inherited in the middle of a transaction


class UnusableGalleryError(GalleryError):
    """The file cannot be read or written, whatever is asked of it."""


class FileState(NamedTuple):
    """What the file system says about the file and its write-ahead log."""

    identity: tuple[int, int]  # device and inode
    size: int
    modified_ns: int
    changed_ns: int
    log: tuple[int, int] | None


class Database:
    """One gallery file. Each call of `read`, `peek`, `write` or `connection` is an operation, and threads take turns.

    The header is checked in every transaction, as another file may have taken the place of the first.
    """

    def __init__(self, path: Path) -> None:
        self._name = path  # as the user gave it, for messages
        self.path = Path(os.path.realpath(path))
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None  # one that may write
        self._file_identity: tuple[int, int] | None = None  # when the last operation began
        self._writing_thread: int | None = None
        self._is_busy = self._keeps_connection = self._is_closed = False
        with _fork_lock:
            _databases.add(self)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._disconnect()

    def file_state(self) -> FileState:
        try:
            log = log_state(self.path)  # first, as changes move from the log to the file
            status = self.path.stat()
        except OSError as error:
            raise UnusableGalleryError(f"The gallery {self._name} cannot be used: {error.strerror}.") from error
        return FileState((status.st_dev, status.st_ino), status.st_size, status.st_mtime_ns, status.st_ctime_ns, log)

    def read(self, read: Callable[[sqlite3.Connection], Result]) -> Result:
        """Call `read` on one consistent view. It may be called more than once, so it must change nothing."""
        if db := self._own_transaction():
            return read(db)

        def checked_read(db: sqlite3.Connection) -> Result:
            check_header(self._name, read_header(db))
            return read(db)

        with self._operation():
            if self._may_write():
                try:
                    with self._transaction("BEGIN") as db:
                        return checked_read(db)
                except sqlite3.OperationalError as error:
                    # A full disk has no room for the log's index, but a search can do without that.
                    if error_code(error) not in _NO_ROOM:
                        raise
                    self._disconnect()
            return read_without_writing(self.path, checked_read)

    def peek(self, read: Callable[[sqlite3.Connection], Result], *, with_log: bool) -> Result:
        """Read a file that may belong to another program: it is not checked, and its log is not merged into it."""
        with self._operation():
            if with_log and not self._may_write():
                return read_without_writing(self.path, read)
            with closing(connect(self.path, "mode=ro" if with_log else "immutable=1")) as db:
                db.execute("PRAGMA writable_schema = ON")  # else a file that a writer is extending counts as cut off
                return read(db)

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """Commit all the changes of the block, or none. Reads and writes within it join its transaction."""
        if db := self._own_transaction():
            yield db
            return
        with self._operation(), self._transaction("BEGIN IMMEDIATE") as db:
            check_header(self._name, read_header(db))
            changes_before = db.total_changes
            upgrade(db)
            self._writing_thread = threading.get_ident()
            yield db
            self._check_usable()
            if db.total_changes != changes_before:
                mark_changed(db)

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        """Give a connection for the statements that SQLite does not allow in a transaction."""
        with self._operation():
            yield self._connect()

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        """Use one connection for many small transactions, as closing one waits for the disk. A fork still closes it."""
        self._keeps_connection = True
        try:
            yield
        finally:
            with self._lock:
                self._keeps_connection = False
                if not self._is_busy:
                    self._disconnect()

    @contextmanager
    def _operation(self) -> Iterator[None]:
        """Keep other threads out, name the gallery in errors, and close the connection at the end."""
        with _fork_lock:  # a fork that is waiting goes first
            pass
        with self._lock:
            self._is_busy = True
            try:
                self._check_usable()
                self._disconnect_if_replaced()
                yield
            except sqlite3.Error as error:
                remedy = _REMEDIES.get(error_code(error), "")
                raise UnusableGalleryError(
                    f"The gallery {self._name} cannot be used: {error}. {remedy}".strip()
                ) from error
            finally:
                self._is_busy = False
                if not self._keeps_connection:
                    self._disconnect()

    def _own_transaction(self) -> sqlite3.Connection | None:
        """Return the connection if the calling thread is within `write`."""
        return self._connection if self._writing_thread == threading.get_ident() else None

    def _check_usable(self) -> None:
        if self._is_closed:
            raise UnusableGalleryError(f"The gallery {self._name} is closed. Open it again.")
        if self.path in _busy_at_fork:
            raise UnusableGalleryError(
                f"This process was forked in the middle of a transaction on {self._name}, so it cannot use that "
                'gallery safely. Fork when the transaction has ended, or start processes by the method "spawn".'
            )

    def _disconnect_if_replaced(self) -> None:
        identity = self.file_state().identity
        if self._connection is not None and identity != self._file_identity:
            # The log beside the new file belongs to the old one, and must not be merged into the new.
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            self._disconnect()
        self._file_identity = identity

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        db = self._connect()
        db.execute(begin)
        try:
            yield db
            self._check_usable()
            db.commit()
        finally:
            self._writing_thread = None
            if db is self._connection:  # and was neither closed meanwhile, nor inherited by a fork
                db.rollback()  # does nothing after a commit

    def _may_write(self) -> bool:
        return is_writable(self.path) and is_writable(self.path.parent)

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            if not is_writable(self.path):  # SQLite would leave a log behind that the owner cannot write to
                raise UnusableGalleryError(f"The gallery {self._name} is read-only for you, so it cannot be changed.")
            self._connection = connect(self.path, "mode=rw")
            try:
                self._connection.execute("PRAGMA secure_delete = ON")
                self._connection.execute("PRAGMA foreign_keys = ON")
                self._connection.execute("PRAGMA schema_version").fetchall()  # makes the log
            except BaseException:
                self._disconnect()
                raise
            share_log(self.path)
        return self._connection

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def _start_in_child(self) -> None:
        if self._is_busy or self._connection is not None:
            # To close the connection would roll back, in shared memory, what the parent is writing. So it is leaked.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._connection))
            _busy_at_fork.add(self.path)
        self._lock = threading.RLock()
        self._is_busy = self._keeps_connection = False
        self._connection = self._writing_thread = None


def _before_fork() -> None:
    """Wait for running operations to end, and close every connection that is idle."""
    _fork_lock.acquire()
    deadline = time.monotonic() + _SECONDS_BEFORE_FORK
    for database in list(_databases):
        if database._lock.acquire(timeout=max(0, deadline - time.monotonic())):
            _held_for_fork.append(database)
            if not database._is_busy:
                database._disconnect()


def _after_fork_in_parent() -> None:
    while _held_for_fork:
        _held_for_fork.pop()._lock.release()
    _fork_lock.release()


def _after_fork_in_child() -> None:
    _held_for_fork.clear()
    for database in _databases:
        database._start_in_child()
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)

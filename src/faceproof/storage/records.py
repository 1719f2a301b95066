"""The one store for results that are slow to compute, and the one function that makes its keys.

A store is an SQLite file to which records are only ever added. A record is a dataclass whose fields are arrays,
numbers or bytes. It is saved as a NumPy structured value beside its layout, so reading one never unpickles.
"""

import hashlib
import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, SupportsInt, TypeVar

import numpy as np

from faceproof.errors import OutputError
from faceproof.storage.files import SQLITE_HEADER, first_bytes, is_open_database, make_folder, touch_private

Record = TypeVar("Record")

PAGE_BYTES = 16384  # A crop of 112 px spans three pages, where SQLite's default would take ten reads.
_COMMIT_SECONDS = 1.0
_COMMIT_BYTES = 2**24
_LOCK_WAIT_SECONDS = 60
_KEY = np.dtype("S16")
_ENTRY = np.dtype([("row", np.int64), ("key", _KEY), ("digest", "S16")])

_APPLICATION_ID = int.from_bytes(b"FPRS")
# `entries` lets `find` list a store without reading its records. `results` is the table of version 0.1.0's journals.
_SCHEMA = f"""
PRAGMA page_size = {PAGE_BYTES};
BEGIN IMMEDIATE;
PRAGMA application_id = {_APPLICATION_ID};
DROP TABLE IF EXISTS results;
CREATE TABLE IF NOT EXISTS records (row INTEGER PRIMARY KEY, key BLOB, digest BLOB, layout TEXT, value BLOB);
CREATE INDEX IF NOT EXISTS entries ON records (row, key, digest);
COMMIT;
"""
_RELEASED_TABLE = b"CREATE TABLE results (key BLOB, count INTEGER, value BLOB)"
_ONE_TABLE = b"\x0d\0\0\0\x01"  # At byte 100, this says that the schema is a leaf page with a single row.
_ROLLBACK_HEADERS = (b"", bytes(8), bytes.fromhex("d9d505f920a163d7"))


def fingerprint(*parts: object) -> bytes:
    """Hash everything that a result depends on into 16 bytes. Bytes count as they are, and other parts by `ascii`.

    The `ascii` of a long array leaves values out, so pass its `tobytes()`.
    """
    encoded = [part if isinstance(part, bytes) else ascii(part).encode() for part in parts]
    return hashlib.sha256(b"\0".join(encoded)).digest()[: _KEY.itemsize]


def key_array(keys: Iterable[bytes]) -> np.ndarray:
    """Pack keys of at most 16 bytes for `RecordStore.find`."""
    return np.fromiter(keys, _KEY)


def numbered_keys(count: int) -> np.ndarray:
    """Make keys for records that are known by their position alone."""
    return np.arange(count).astype(_KEY)


class RecordStore:
    """Records by key, in a file that only its owner can read. Rows are numbered from 1 in the order of their adding.

    The file is created with the first record. A store may be pickled or forked, and any number of processes may
    read it while another adds. A kill loses only the records that were not yet committed.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._connections: dict[tuple[int, int], sqlite3.Connection] = {}
        self._is_prepared = False
        self._pending: list[tuple[bytes, bytes, str, bytes]] = []
        self._committed_at = time.monotonic()

    def entries(self) -> np.ndarray:
        """List the `row`, `key` and `digest` of every record. The digest is the record's field of that name, if any."""
        if not os.path.lexists(self.path):
            return np.zeros(0, _ENTRY)
        return np.fromiter(self._prepared().execute("SELECT row, key, digest FROM records INDEXED BY entries"), _ENTRY)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Return the entry of each key. A key that has no record gets row 0 and an empty digest."""
        entries = self.entries()
        if not len(entries):
            return np.zeros(len(keys), _ENTRY)
        order = entries["key"].argsort()
        found = entries[order[entries["key"][order].searchsorted(keys) % len(entries)]]
        found[found["key"] != keys] = np.zeros((), _ENTRY)
        return found

    def read(self, row: SupportsInt, record_type: type[Record]) -> Record:
        query = "SELECT layout, value FROM records WHERE row = ?"
        [(layout, value)] = self._connection().execute(query, [int(row)])
        return record_type(*np.frombuffer(bytearray(value), _dtype(layout)).item())

    def add(self, key: bytes, record: Any) -> None:
        """Add a record. Records are committed about once a second, so the caller must `commit` the last ones."""
        fields = {name: np.asarray(value) for name, value in vars(record).items()}
        layout = json.dumps([(name, value.dtype.str, value.shape) for name, value in fields.items()])
        packed = np.zeros((), _dtype(layout))
        for name, value in fields.items():
            packed[name] = value
        self._pending.append((bytes(key), bytes(getattr(record, "digest", b"")), layout, packed.tobytes()))
        is_due = time.monotonic() - self._committed_at > _COMMIT_SECONDS
        if is_due or len(self._pending) * packed.nbytes > _COMMIT_BYTES:
            self.commit()

    def commit(self) -> None:
        pending, self._pending = self._pending, []
        if pending:
            with self._prepared() as connection:
                connection.executemany("INSERT INTO records VALUES (NULL, ?, ?, ?, ?)", pending)
        self._committed_at = time.monotonic()

    def close(self) -> None:
        """Drop the connections and any records that were not committed. The store can still be used afterwards."""
        self._pending = []
        self._is_prepared = False
        while self._connections:
            self._connections.popitem()[1].close()

    __del__ = close

    def remove(self) -> None:
        """Delete the file, unless something other than a store has taken its place."""
        self.close()
        with suppress(OSError, OutputError):
            refuse_foreign(self.path)
            self.path.unlink()
            rollback_file(self.path).unlink()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_connections": {}, "_pending": []}

    def _connection(self) -> sqlite3.Connection:
        """Each thread of each process has its own connection, as SQLite forbids using one across a fork."""
        user = (os.getpid(), threading.get_ident())
        if user not in self._connections:
            self._connections[user] = sqlite3.connect(self.path, _LOCK_WAIT_SECONDS, check_same_thread=False)
        return self._connections[user]

    def _prepared(self) -> sqlite3.Connection:
        """Connect, after making sure that the file is ours, is private and has its table."""
        if not self._is_prepared:
            refuse_foreign(self.path)
            make_folder(self.path.parent)
            touch_private(self.path)  # SQLite gives its rollback file the same mode.
            if self._connection().execute("PRAGMA application_id").fetchall() != [(_APPLICATION_ID,)]:
                self._connection().executescript(_SCHEMA)
            self._is_prepared = True
        return self._connection()


@lru_cache(256)
def _dtype(layout: str) -> np.dtype:
    return np.dtype([(name, kind, tuple(shape)) for name, kind, shape in json.loads(layout)], align=True)


def is_store(path: Path) -> bool:
    """Whether the file is a store, a journal of version 0.1.0, or empty.

    The file is judged by its bytes, as SQLite would write beside a database that it opens.
    """
    if path.is_symlink() or not path.is_file() or is_open_database(path):
        return False
    start = first_bytes(path, 65536)
    if not start.startswith(SQLITE_HEADER):
        return not start
    is_released = start.startswith(_ONE_TABLE, 100) and _RELEASED_TABLE in start
    return is_released or int.from_bytes(start[68:72]) == _APPLICATION_ID


def rollback_file(store: Path) -> Path:
    """Name the file that SQLite keeps beside a store during a commit."""
    return Path(f"{store}-journal")


def refuse_foreign(path: Path) -> None:
    """Refuse a path at which a store would destroy a user's file. SQLite also deletes what has a side file's name."""
    rollback = rollback_file(path)
    if os.path.lexists(path) and not is_store(path):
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
    except FileNotFoundError:  # The same job in another process has just committed.
        return True

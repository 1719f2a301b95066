"""The gallery file: one SQLite database. It knows nothing of models beyond the identity that it keeps."""

import sqlite3
import threading
import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faceproof.errors import GalleryError, check_format
from faceproof.media.files import PathLike, check_writable, takes_files

GALLERY_FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"FPRF")
_BUSY_SECONDS = 30
_MAX_NAME_LENGTH = 1000

_SCHEMA = (
    """CREATE TABLE model (
        name TEXT NOT NULL, source TEXT NOT NULL, fingerprint TEXT NOT NULL, witness BLOB, dimensions INTEGER NOT NULL
    )""",
    # `key` is the name in Unicode's NFC, as macOS spells accents in folder names differently from a keyboard.
    "CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT NOT NULL, key TEXT NOT NULL UNIQUE)",
    """CREATE TABLE faces (
        id INTEGER PRIMARY KEY,
        person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
        digest BLOB NOT NULL UNIQUE,
        source TEXT NOT NULL,
        coherence REAL NOT NULL,
        embedding BLOB NOT NULL
    )""",
    "CREATE INDEX faces_by_person ON faces (person)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {GALLERY_FORMAT}",
)


@dataclass(frozen=True)
class Person:
    name: str
    faces: int


@dataclass(frozen=True, eq=False)
class StoredModel:
    name: str
    source: str
    fingerprint: str
    witness: np.ndarray | None
    dimensions: int


@dataclass(frozen=True, eq=False)
class StoredFaces:
    """All faces at one moment, those of one person together."""

    people: np.ndarray  # (N,) ids, rising
    embeddings: np.ndarray  # (N, D)
    coherence: np.ndarray  # (N,)


def name_key(name: str) -> str:
    """What makes two names the same. Raises for what cannot be a name."""
    if not isinstance(name, str) or not name.strip() or len(name) > _MAX_NAME_LENGTH:
        raise GalleryError(f"A person's name is text of 1 to {_MAX_NAME_LENGTH} characters, not {name!r:.60}.")
    if not name.isprintable() and any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise GalleryError(f"The name {name!r} holds a control character or bytes that are not UTF-8. Rename it.")
    return unicodedata.normalize("NFC", name.strip())


def _storable(path: str) -> str:
    """A file name need not be valid UTF-8, but SQLite's text does."""
    return path.encode(errors="backslashreplace").decode()


class Store:
    """In write-ahead mode, so readers never wait for a writer, and a kill loses only the open transaction."""

    def __init__(self, path: PathLike, *, create: bool) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            if not create:
                raise GalleryError(f"There is no gallery {path}. Enrol someone with `faceproof gallery add`.")
            check_writable(path)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(mode=0o600)  # biometric data: for its owner alone, until they say otherwise
        self._lock = threading.RLock()
        self._writes = 0
        # Write-ahead mode needs files beside the database. Where none can be made, none can be written either.
        frozen = not takes_files(self.path.resolve().parent) and not Path(f"{path}-wal").exists()
        with self._named_errors():
            address = f"{self.path.resolve().as_uri()}?immutable=1" if frozen else self.path.resolve()
            self._db = sqlite3.connect(address, _BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False)
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """One consistent view of the file; with `write`, all its changes or none. Transactions may nest."""
        with self._lock, self._named_errors():
            if self._db.in_transaction:
                yield self._db
                return
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                with self._db:
                    yield self._db
            finally:
                self._writes += write

    def revision(self) -> tuple[int, int]:
        """Changes whenever this or another process has written."""
        with self.transaction() as db:
            db.execute("SELECT 1 FROM model").fetchall()  # begins the snapshot
            return db.execute("PRAGMA data_version").fetchone()[0], self._writes

    def model(self) -> StoredModel | None:
        """The model of the first enrolment."""
        with self.transaction() as db:
            row = db.execute("SELECT name, source, fingerprint, witness, dimensions FROM model").fetchone()
        return row and StoredModel(row[0], row[1], row[2], row[3] and np.frombuffer(row[3], "<f4"), row[4])

    def set_model(self, model: StoredModel) -> None:
        witness = None if model.witness is None else model.witness.astype("<f4").tobytes()
        with self.transaction(write=True) as db:
            row = (_storable(model.name), _storable(model.source), model.fingerprint, witness, model.dimensions)
            db.execute("INSERT INTO model VALUES (?, ?, ?, ?, ?)", row)

    def people(self) -> list[Person]:
        query = "SELECT name, (SELECT count(*) FROM faces WHERE person = people.id) FROM people ORDER BY key"
        with self.transaction() as db:
            return [Person(*row) for row in db.execute(query)]

    def name_of(self, person: int) -> str:
        with self.transaction() as db:
            return db.execute("SELECT name FROM people WHERE id = ?", [person]).fetchone()[0]

    def owner(self, digest: bytes) -> str | None:
        """Who is enrolled with this content."""
        query = "SELECT name FROM faces JOIN people ON people.id = person WHERE digest = ?"
        with self.transaction() as db:
            return (db.execute(query, [digest]).fetchone() or [None])[0]

    def insert(self, name: str, digest: bytes, source: str, embedding: np.ndarray, coherence: float) -> None:
        key, source = name_key(name), _storable(source)
        with self.transaction(write=True) as db:
            db.execute("INSERT OR IGNORE INTO people (name, key) VALUES (?, ?)", (name.strip(), key))
            db.execute(
                "INSERT INTO faces SELECT NULL, id, ?, ?, ?, ? FROM people WHERE key = ?",
                (digest, source, coherence, embedding.astype("<f4").tobytes(), key),
            )

    def faces(self) -> StoredFaces:
        with self.transaction() as db:
            model = self.model()
            (count,) = db.execute("SELECT count(*) FROM faces").fetchone()
            width = model.dimensions if model else 0
            faces = StoredFaces(np.empty(count, int), np.empty((count, width), np.float32), np.empty(count, np.float32))
            cursor, start = db.execute("SELECT person, coherence, embedding FROM faces ORDER BY person, id"), 0
            while rows := cursor.fetchmany(256):
                block, start = slice(start, start + len(rows)), start + len(rows)
                try:
                    faces.people[block], faces.coherence[block], blobs = zip(*rows, strict=True)
                    faces.embeddings[block] = np.frombuffer(b"".join(blobs), "<f4").reshape(len(rows), width)
                except (ValueError, TypeError) as error:
                    raise sqlite3.DatabaseError("an embedding is malformed") from error
        return faces

    def labels(self) -> list[tuple[str, str]]:
        """The name and source of each face, in the order of `faces`."""
        query = "SELECT name, source FROM faces JOIN people ON people.id = person ORDER BY person, faces.id"
        with self.transaction() as db:
            return db.execute(query).fetchall()

    def erase(self, names: list[str]) -> int:
        """Delete people, and every old copy of their rows in the file and its log. Returns the number of faces."""
        faces, missing = 0, []
        with self.transaction(write=True) as db:
            for key, name in {name_key(name): name for name in names}.items():
                query = "DELETE FROM faces WHERE person = (SELECT id FROM people WHERE key = ?)"
                faces += db.execute(query, [key]).rowcount
                if not db.execute("DELETE FROM people WHERE key = ?", [key]).rowcount:
                    missing.append(name)
            if missing:
                db.rollback()
        # Also after a wrong name, so that repeating a removal that was cut short finishes it.
        with self._lock, self._named_errors():
            self._db.execute("VACUUM")
            blocked, _, _ = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if missing:
            raise GalleryError(f'{self.path} has nobody called "{missing[0]}", so nobody was removed.')
        if blocked:
            raise GalleryError(
                f"Removed from {self.path}, but another program is still reading the old data, so it is not yet "
                "erased from the disk. Close that program and remove the name again."
            )
        return faces

    def _prepare(self) -> None:
        with self._named_errors():
            self._db.execute("PRAGMA secure_delete = ON")
            self._db.execute("PRAGMA foreign_keys = ON")
            if self._is_blank():
                self._switch_to_write_ahead()
                with self.transaction(write=True) as db:
                    for statement in _SCHEMA if self._is_blank() else ():  # another process may have been first
                        db.execute(statement)
            if self._pragma("application_id") != _APPLICATION_ID:
                raise GalleryError(f"{self.path} is a database of another program, not a gallery. Name another file.")
            check_format(self.path, self._pragma("user_version"), GALLERY_FORMAT, GalleryError)

    def _switch_to_write_ahead(self) -> None:
        """SQLite does not wait for a lock here, which two first enrolments at once would run into."""
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _is_blank(self) -> bool:
        return self._pragma("schema_version") == 0 and self._pragma("application_id") == 0

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            remedy = {
                sqlite3.SQLITE_NOTADB: "Name a file that `faceproof gallery add` made.",
                sqlite3.SQLITE_BUSY: "Another program is writing to it; try again.",
                sqlite3.SQLITE_CORRUPT: "It is damaged or cut off; restore it from a backup.",
            }.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "")
            raise GalleryError(f"The gallery {self.path} cannot be used: {error}. {remedy}".strip()) from error

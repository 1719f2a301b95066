"""The gallery file: one SQLite database. It knows nothing of models beyond the identity that it keeps."""

import sqlite3
import time
import unicodedata
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from faceproof.errors import FaceproofWarning, GalleryError, OutputError, check_format
from faceproof.gallery.connections import BUSY_SECONDS, error_code, log_state
from faceproof.gallery.contents_cache import Cache
from faceproof.gallery.database import Database
from faceproof.storage.files import PathLike, check_writable

Result = TypeVar("Result")

GALLERY_FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"FPRF")
_HEADER_FIELDS = ("application_id", "user_version", "schema_version")
_BLANK_HEADER = (0, 0, 0)
_PERSON_BY_KEY = "SELECT id FROM people WHERE key = ?"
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


@dataclass(frozen=True, eq=False)
class Contents:
    """All that a search needs, from one state of the file."""

    model: StoredModel | None
    faces: StoredFaces
    names: dict[int, str]  # by the person's id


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
        self._database = Database(self.path, partial(_check_gallery, self.path), _mark_changed)
        self._contents = Cache(self._database, _read_contents, _revision)
        file = self._database.path
        if not file.is_file():
            if not create:
                raise GalleryError(f"There is no gallery {path}. Enrol someone with `faceproof gallery add`.")
            try:
                check_writable(file)
            except OutputError:
                if not file.is_file():  # Otherwise another process has just made the gallery.
                    raise
            file.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                file.touch(mode=0o600, exist_ok=False)
        header = self._peek_header()
        if header == _BLANK_HEADER and create:
            self._create()
        else:
            _check_header(self.path, header)

    def close(self) -> None:
        self._database.close()
        self._contents.clear()

    def read(self, read: Callable[[], Result]) -> Result:
        """Call `read`, whose queries all see one state of the file. It is repeated if a writer got in its way."""
        return self._database.read(lambda _: read())

    def write(self) -> AbstractContextManager[sqlite3.Connection]:
        """A transaction: all the changes of the block, or none. It may nest."""
        return self._database.write()

    def kept_open(self) -> AbstractContextManager[None]:
        """Makes many small transactions in a row faster."""
        return self._database.kept_open()

    def contents(self) -> Contents:
        """The present contents. They are read again only if the file has changed, whoever changed it."""
        return self._contents.get()

    def model(self) -> StoredModel | None:
        """The model of the first enrolment."""
        return self._database.read(_read_model)

    def set_model(self, model: StoredModel) -> None:
        witness = None if model.witness is None else model.witness.astype("<f4").tobytes()
        with self.write() as db:
            row = (_storable(model.name), _storable(model.source), model.fingerprint, witness, model.dimensions)
            db.execute("INSERT INTO model VALUES (?, ?, ?, ?, ?)", row)

    def people(self) -> list[Person]:
        query = "SELECT name, (SELECT count(*) FROM faces WHERE person = people.id) FROM people ORDER BY key"
        return [Person(*row) for row in self._rows(query)]

    def owner(self, digest: bytes) -> str | None:
        """Who is enrolled with this content."""
        rows = self._rows("SELECT name FROM faces JOIN people ON people.id = person WHERE digest = ?", digest)
        return rows[0][0] if rows else None

    def insert(self, name: str, digest: bytes, source: str, embedding: np.ndarray, coherence: float) -> None:
        key, source = name_key(name), _storable(source)
        with self.write() as db:
            db.execute("INSERT OR IGNORE INTO people (name, key) VALUES (?, ?)", (name.strip(), key))
            db.execute(
                "INSERT INTO faces SELECT NULL, id, ?, ?, ?, ? FROM people WHERE key = ?",
                (digest, source, coherence, embedding.astype("<f4").tobytes(), key),
            )

    def labels(self) -> list[tuple[str, str]]:
        """The name and source of each face, in the order of `contents`."""
        return self._rows("SELECT name, source FROM faces JOIN people ON people.id = person ORDER BY person, faces.id")

    def erase(self, names: list[str]) -> int:
        """Delete people, and every old copy of their rows in the file and its log. Returns the number of faces."""
        keys = {name_key(name): name for name in names}
        faces = 0
        try:
            with self.write() as db:
                missing = [name for key, name in keys.items() if not self._rows(_PERSON_BY_KEY, key)]
                for key in () if missing else keys:
                    faces += db.execute(f"DELETE FROM faces WHERE person = ({_PERSON_BY_KEY})", [key]).rowcount
                    db.execute("DELETE FROM people WHERE key = ?", [key])
        except GalleryError as error:
            raise GalleryError(f"{error} Nobody was removed.") from error
        self._contents.clear()
        # Also after a wrong name, so that repeating a removal that was cut short finishes it.
        try:
            is_wiped, failure = self._wipe(), None
        except GalleryError as error:
            is_wiped, failure = False, error.__cause__ or error
        if missing:
            wiping = "What earlier removals left on the disk is erased." if is_wiped else ""
            raise GalleryError(f'{self.path} has nobody called "{missing[0]}", so nobody was removed. {wiping}'.strip())
        if failure:
            message = (
                f"Removed from {self.path}, and no search finds them. But old copies of their data may remain on the "
                f"disk, as the file could not be rewritten ({failure}). Free some space and remove the name again."
            )
            warnings.warn(message, FaceproofWarning, stacklevel=3)
        elif not is_wiped:
            raise GalleryError(
                f"Removed from {self.path}, but another program is still reading the old data, so it is not yet "
                "erased from the disk. Close that program and remove the name again."
            )
        return faces

    def _wipe(self) -> bool:
        """Rewrite the file and empty its log. Returns False if a reader still needs the old pages."""
        with self._database.connection() as db:
            try:
                db.execute("VACUUM")
            finally:  # this needs no free space, and overwrites the deleted rows
                ((blocked, _, _),) = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        return not blocked

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        return self._database.read(lambda db: db.execute(query, parameters).fetchall())

    def _peek_header(self) -> tuple[int, ...]:
        """The file's header, read so that a file of another program stays as it is."""
        file = self._database.path
        if not file.is_file() or file.stat().st_size == 1:  # SQLite would take one byte for an empty database
            raise GalleryError(f"{self.path} is not a database. Name a file that `faceproof gallery add` made.")
        header = self._database.peek(_header, with_log=False)
        if header == _BLANK_HEADER and file.stat().st_size and log_state(file):  # all may still be in the log
            return self._database.peek(_header, with_log=True)
        return header

    def _create(self) -> None:
        with self._database.connection() as db:
            with suppress(PermissionError):  # some file systems have no modes
                self._database.path.chmod(0o600)  # biometric data: for its owner alone, until they say otherwise
            _switch_to_write_ahead(db)
            db.execute("BEGIN IMMEDIATE")
            with db:
                if _header(db) == _BLANK_HEADER:  # another process may have been first
                    for statement in _SCHEMA:
                        db.execute(statement)


def _read_model(db: sqlite3.Connection) -> StoredModel | None:
    rows = db.execute("SELECT name, source, fingerprint, witness, dimensions FROM model").fetchall()
    if not rows:
        return None
    name, source, fingerprint, witness, dimensions = rows[0]
    return StoredModel(name, source, fingerprint, witness and np.frombuffer(witness, "<f4"), dimensions)


def _read_contents(db: sqlite3.Connection) -> Contents:
    model = _read_model(db)
    faces = _read_faces(db, model.dimensions if model else 0)
    return Contents(model, faces, dict(db.execute("SELECT id, name FROM people")))


def _read_faces(db: sqlite3.Connection, width: int) -> StoredFaces:
    (count,) = db.execute("SELECT count(*) FROM faces").fetchone()
    faces = StoredFaces(np.empty(count, int), np.empty((count, width), np.float32), np.empty(count, np.float32))
    # A cursor that an error left open would keep its connection, and so the file's locks, beyond `close`.
    with closing(db.execute("SELECT person, coherence, embedding FROM faces ORDER BY person, id")) as cursor:
        start = 0
        while rows := cursor.fetchmany(256):
            block, start = slice(start, start + len(rows)), start + len(rows)
            try:
                faces.people[block], faces.coherence[block], blobs = zip(*rows, strict=True)
                faces.embeddings[block] = np.frombuffer(b"".join(blobs), "<f4").reshape(len(rows), width)
            except (ValueError, TypeError) as error:
                raise sqlite3.DatabaseError("an embedding is malformed") from error
    return faces


def _revision(db: sqlite3.Connection) -> object:
    """A value that changes whenever the contents do."""
    has_token = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'revision'").fetchall()
    token = db.execute("SELECT token FROM revision").fetchall() if has_token else None
    # Older releases write no token. Their additions change the last face, and their removals the header.
    last_face = db.execute("SELECT id, person, digest FROM faces ORDER BY id DESC LIMIT 1").fetchall()
    return token, last_face, _header(db)


def _header(db: sqlite3.Connection) -> tuple[int, ...]:
    """The application's number, the format's version, and the count of changes to the schema."""
    return tuple(db.execute(f"PRAGMA {name}").fetchall()[0][0] for name in _HEADER_FIELDS)


def _check_gallery(path: Path, db: sqlite3.Connection) -> None:
    _check_header(path, _header(db))


def _check_header(path: Path, header: tuple[int, ...]) -> None:
    application, version, _ = header
    if header == _BLANK_HEADER:
        raise GalleryError(f"{path} is empty, and not a gallery. Enrol someone with `faceproof gallery add`.")
    if application != _APPLICATION_ID:
        raise GalleryError(f"{path} is a database of another program, not a gallery. Name another file.")
    check_format(path, version, GALLERY_FORMAT, GalleryError)


def _mark_changed(db: sqlite3.Connection) -> None:
    """Tell other processes that their copy of the faces is out of date. A file's time is too coarse for that."""
    db.execute("CREATE TABLE IF NOT EXISTS revision (id INTEGER PRIMARY KEY, token BLOB NOT NULL)")
    db.execute("REPLACE INTO revision VALUES (1, randomblob(16))")


def _switch_to_write_ahead(db: sqlite3.Connection) -> None:
    """SQLite does not wait for a lock here, which two first enrolments at once would run into."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)

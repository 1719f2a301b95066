"""The queries that add, list and erase a gallery's people. No model is loaded here."""

import sqlite3
import unicodedata
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from faceproof.errors import GalleryError, OutputError, warn
from faceproof.gallery.connections import log_state, retry
from faceproof.gallery.contents import Contents, ContentsCache, StoredModel, read_model
from faceproof.gallery.database import Database
from faceproof.gallery.results import Person
from faceproof.gallery.schema import BLANK_HEADER, RECOGNIZER_TABLE, SCHEMA, check_header, read_header
from faceproof.storage.files import PathLike, check_writable

_PERSON_BY_KEY = "SELECT id FROM people WHERE key = ?"
_MAX_NAME_LENGTH = 1000


def name_key(name: str) -> str:
    """Return the form in which names are compared. Raises GalleryError for what cannot be a name."""
    if not isinstance(name, str) or not name.strip() or len(name) > _MAX_NAME_LENGTH:
        raise GalleryError(f"A person's name is text of 1 to {_MAX_NAME_LENGTH} characters, not {name!r:.60}.")
    if not name.isprintable() and any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise GalleryError(f"The name {name!r} holds a control character or bytes that are not UTF-8. Rename it.")
    return unicodedata.normalize("NFC", name.strip())


def _storable(path: str) -> str:
    """Escape what is not valid UTF-8, which a file name may hold and SQLite's text may not."""
    return path.encode(errors="backslashreplace").decode()


def stored_model(path: PathLike, *, may_be_new: bool) -> StoredModel | None:
    """Return the model that enrolled a gallery, or None if none has yet. No file is created."""
    try:
        with closing(Store(path, create=False)) as store:
            return store.model()
    except GalleryError:
        if may_be_new:  # Opening the gallery then reports any fault other than a missing or empty file.
            return None
        raise


class Store:
    """The file is in write-ahead mode, so readers never wait for a writer, and a kill loses only one transaction."""

    def __init__(self, path: PathLike, *, create: bool) -> None:
        self.path = Path(path)
        self.database = Database(self.path)
        self.contents = ContentsCache(self.database)
        file = self.database.path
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
        if header == BLANK_HEADER and create:
            self._create()
        else:
            check_header(self.path, header)

    def close(self) -> None:
        self.database.close()
        self.contents.clear()

    def model(self) -> StoredModel | None:
        """Return the model of the first enrolment, or None before it."""
        return self.database.read(read_model)

    def set_model(self, model: StoredModel) -> None:
        witness = None if model.witness is None else model.witness.astype("<f4").tobytes()
        with self.database.write() as db:
            row = (_storable(model.name), _storable(model.source), model.fingerprint, witness, model.dimensions)
            db.execute("INSERT INTO model VALUES (?, ?, ?, ?, ?)", row)
            db.execute(RECOGNIZER_TABLE)
            db.execute("INSERT INTO recognizer VALUES (?)", [model.record])

    def people(self) -> list[Person]:
        query = "SELECT name, (SELECT count(*) FROM faces WHERE person = people.id) FROM people ORDER BY key"
        return [Person(*row) for row in self._rows(query)]

    def owner(self, digest: bytes) -> str | None:
        """Return the name under which a photo, video or vector with this digest is enrolled, if it is."""
        rows = self._rows("SELECT name FROM faces JOIN people ON people.id = person WHERE digest = ?", digest)
        return rows[0][0] if rows else None

    def insert(self, name: str, digest: bytes, source: str, embedding: np.ndarray, coherence: float) -> None:
        key, source = name_key(name), _storable(source)
        with self.database.write() as db:
            db.execute("INSERT OR IGNORE INTO people (name, key) VALUES (?, ?)", (name.strip(), key))
            db.execute(
                "INSERT INTO faces SELECT NULL, id, ?, ?, ?, ? FROM people WHERE key = ?",
                (digest, source, coherence, embedding.astype("<f4").tobytes(), key),
            )

    def labelled_contents(self) -> tuple[Contents, list[tuple[str, str]]]:
        """Return the contents, and the name and source of each of their faces, from one state of the file."""
        query = "SELECT name, source FROM faces JOIN people ON people.id = person ORDER BY person, faces.id"
        state = self.database.file_state()
        return self.database.read(lambda db: (self.contents.read(db, state), db.execute(query).fetchall()))

    def erase(self, names: list[str]) -> int:
        """Delete people, and every old copy of their rows in the file and its log. Returns the number of faces."""
        keys = {name_key(name): name for name in names}
        faces = 0
        try:
            with self.database.write() as db:
                missing = [name for key, name in keys.items() if not self._rows(_PERSON_BY_KEY, key)]
                if not missing:
                    for key in keys:
                        faces += db.execute(f"DELETE FROM faces WHERE person = ({_PERSON_BY_KEY})", [key]).rowcount
                        db.execute("DELETE FROM people WHERE key = ?", [key])
        except GalleryError as error:
            raise GalleryError(f"{error} Nobody was removed.") from error
        self.contents.clear()
        # The file is wiped even after an unknown name, so that repeating an interrupted removal finishes it.
        try:
            is_wiped, failure = self._wipe(), None
        except GalleryError as error:
            is_wiped, failure = False, error.__cause__ or error
        if missing:
            wiping = "What earlier removals left on the disk is erased." if is_wiped else ""
            raise GalleryError(f'{self.path} has nobody called "{missing[0]}", so nobody was removed. {wiping}'.strip())
        if failure:
            warn(
                f"Removed from {self.path}, and no search finds them. But old copies of their data may remain on the "
                f"disk, as the file could not be rewritten ({failure}). Free some space and remove the name again."
            )
        elif not is_wiped:
            raise GalleryError(
                f"Removed from {self.path}, but another program is still reading the old data, so it is not yet "
                "erased from the disk. Close that program and remove the name again."
            )
        return faces

    def _wipe(self) -> bool:
        """Rewrite the file and empty its log. Returns False if a reader still needs the old pages."""
        with self.database.connection() as db:
            try:
                db.execute("VACUUM")
            finally:  # this needs no free space, and overwrites the deleted rows
                ((blocked, _, _),) = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        return not blocked

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        return self.database.read(lambda db: db.execute(query, parameters).fetchall())

    def _peek_header(self) -> tuple[int, ...]:
        """Read the file's header in such a way that a file of another program stays as it is."""
        file = self.database.path
        if not file.is_file() or file.stat().st_size == 1:  # SQLite would take one byte for an empty database
            raise GalleryError(f"{self.path} is not a database. Name a file that `faceproof gallery add` made.")
        header = self.database.peek(read_header, with_log=False)
        if header == BLANK_HEADER and file.stat().st_size and log_state(file):  # all may still be in the log
            return self.database.peek(read_header, with_log=True)
        return header

    def _create(self) -> None:
        with self.database.connection() as db:
            with suppress(PermissionError):  # some file systems have no modes
                self.database.path.chmod(0o600)  # biometric data: for its owner alone, until they say otherwise
            # SQLite does not wait for a lock here, which two first enrolments at once would run into.
            retry(lambda: db.execute("PRAGMA journal_mode = WAL").fetchall(), [sqlite3.SQLITE_BUSY])
            db.execute("BEGIN IMMEDIATE")
            with db:
                if read_header(db) == BLANK_HEADER:  # another process may have been first
                    for statement in SCHEMA:
                        db.execute(statement)
